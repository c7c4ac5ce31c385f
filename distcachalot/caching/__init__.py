"""Fingerprints, the overwrite policy, locks, and the outputs that they protect."""
