"""The commands: cluster connection, order of stages, progress display and output files."""

# Allocations between garbage collections. At the default, collections take 25% of the import time.
GC_THRESHOLD_ALLOCATION_COUNT = 50_000
