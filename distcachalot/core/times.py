"""Conversion of timestamps to seconds."""

import numpy as np

UNIX_EPOCH = np.datetime64(0, "s")


def to_seconds(times: np.ndarray, origin: np.ndarray | np.datetime64 = UNIX_EPOCH) -> np.ndarray:
    """Return the seconds from `origin` to the datetime64 values `times`. NaT gives NaN."""
    return (times - origin) / np.timedelta64(1, "s")
