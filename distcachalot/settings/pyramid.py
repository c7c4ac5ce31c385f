"""Parser of the `pyramid` setting."""

from fractions import Fraction
from typing import NamedTuple

from distcachalot.errors import InputError

PULSE_PYRAMID = "pulses"
_THIRDS = "1,1,1;1/3,1/3,1"
# The pulses need an onset. Without one, their levels are those of lambda2.
_NAMED_PYRAMIDS = {"lambda1": "1,1,1", "lambda2": _THIRDS, PULSE_PYRAMID: _THIRDS}


class PyramidLevel(NamedTuple):
    """Pooling regions of equal size. `width` and `step` are exact fractions of the click length."""

    width: Fraction
    step: Fraction
    weight: Fraction


def parse_pyramid(pyramid: str) -> list[PyramidLevel]:
    rows = _NAMED_PYRAMIDS.get(pyramid.lower(), pyramid).split(";")
    try:
        levels = [PyramidLevel(*map(Fraction, row.split(","))) for row in rows]
    except (TypeError, ValueError, ZeroDivisionError):
        raise InputError(
            "`pyramid` must be pulses, lambda1, lambda2, or rows of width,step,weight such as "
            f'"1,1,1;1/3,1/3,1"; got {pyramid!r}.'
        ) from None
    if not all(0 < width <= 1 and 0 < step <= 1 and weight > 0 for width, step, weight in levels):
        raise InputError(
            f"`pyramid` must have widths and steps in (0, 1] and positive weights; got {pyramid!r}."
        )
    return levels
