"""Grids of training settings, for sweeps."""

import math
from collections.abc import Mapping, Sequence, Sized
from itertools import product
from typing import Any

from distcachalot.errors import InputError
from distcachalot.settings.training import TrainingSettings

Grid = Mapping[str, Sequence[Any]]

PAPER_EXPERIMENTS: tuple[Grid, ...] = (
    {"mu": (1, 2, 3, 4, 6, 10, 20, math.inf), "atoms": (128,), "pyramid": ("lambda1",)},
    {"atoms": (128, 256, 512, 1024, 2048, 4096), "pyramid": ("lambda1", "lambda2"), "mu": (3,)},
)
_MAX_POINT_COUNT = 10_000


def expand_grid(grid: Grid, settings: TrainingSettings) -> list[TrainingSettings]:
    """Return `settings` with each distinct combination of the values in `grid`."""
    for name, values in grid.items():
        if isinstance(values, str) or not isinstance(values, Sized):
            raise InputError(
                f"`grids` must give a sequence of values for {name!r}; got {values!r}."
            )
    point_count = math.prod(map(len, grid.values()))
    if not 0 < point_count <= _MAX_POINT_COUNT:
        raise InputError(f"A grid must have 1 to {_MAX_POINT_COUNT:,} points; got {point_count:,}.")
    points = (
        settings.with_overrides(**dict(zip(grid, values, strict=True)))
        for values in product(*grid.values())
    )
    return list(dict.fromkeys(points))
