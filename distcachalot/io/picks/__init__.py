"""Picks: clicks that a person or another program marked in the recordings."""

from distcachalot.io.picks.sources import Picks, read_picks

__all__ = ["Picks", "read_picks"]
