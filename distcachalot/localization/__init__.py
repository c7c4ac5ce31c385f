"""Click-train association, multipath ranging and smoothing."""
