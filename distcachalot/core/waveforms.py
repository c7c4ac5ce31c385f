"""Validation and levels of waveforms with shape (click, sample)."""

import numpy as np

from distcachalot.errors import InputError


def check_finite_waveforms(waveforms: np.ndarray, source_name: str, first_index: int = 0) -> None:
    """Raise `InputError` for a NaN or infinite sample. Row 0 has the index `first_index`."""
    is_finite = np.isfinite(waveforms).all(axis=1)
    if not is_finite.all():
        raise InputError(
            f"The click at index {first_index + is_finite.argmin()} of {source_name} has NaN or "
            "infinite samples. Remove such clicks."
        )


def compute_peak_levels(waveforms: np.ndarray) -> np.ndarray:
    """Return the peak level of each waveform in dB re full scale."""
    peaks = np.maximum(waveforms.max(axis=1), -waveforms.min(axis=1))
    return 20 * np.log10(peaks.clip(min=1e-30))
