"""The grid layout of atom waveforms. The scheduler imports it, so it must not import Matplotlib."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

MAX_GRID_ATOM_COUNT = 32
_COLUMN_COUNT = 4
_WAVEFORM_WIDTH_CELLS = 0.9
_PEAK_AMPLITUDE_CELLS = 0.42


def compute_atom_grid(waveforms: Iterable[ArrayLike]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return the x and the y coordinates of one line per waveform, normalized to its peak.

    The cells have unit size, and are filled row by row from the top left.
    """
    x_coordinates = []
    y_coordinates = []
    for index, waveform in enumerate(map(np.asarray, waveforms)):
        row, column = divmod(index, _COLUMN_COUNT)
        peak = np.abs(waveform).max() or 1
        x_coordinates.append(column + np.linspace(0, _WAVEFORM_WIDTH_CELLS, len(waveform)))
        y_coordinates.append(_PEAK_AMPLITUDE_CELLS * waveform / peak - row)
    return x_coordinates, y_coordinates
