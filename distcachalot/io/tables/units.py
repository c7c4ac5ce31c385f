"""The units that a heading can state, and their conversion to those of the package."""

import re
from collections.abc import Mapping
from typing import NamedTuple


class Conversion(NamedTuple):
    """The value in the package's unit is `scale` × value + `offset`."""

    scale: float = 1.0
    offset: float = 0.0


class Quantity(NamedTuple):
    description: str  # of the package's unit, for messages
    conversions: Mapping[str, Conversion]  # by pattern for a unit's letters and digits

    def find_conversion(self, unit: str) -> Conversion | None:
        for pattern, conversion in self.conversions.items():
            if re.fullmatch(pattern, unit):
                return conversion
        return None


_METRE = "m|met(re|er)s?"
_FOOT = "ft|feet|foot"
_SECOND = "s|secs?|seconds?"
_DEGREE = "deg|degrees?"
_DECIMAL_DEGREE = f"(wgs84)?(dd|dec|(dec|decimal)?({_DEGREE})?)(wgs84)?"
_METRES_PER_FOOT = 0.3048

LENGTH = Quantity(
    "metres",
    {
        _METRE: Conversion(),
        "km|kilomet(re|er)s?": Conversion(1000),
        "cm": Conversion(0.01),
        _FOOT: Conversion(_METRES_PER_FOOT),
        "fm|fathoms?": Conversion(6 * _METRES_PER_FOOT),
    },
)
DURATION = Quantity(
    "seconds",
    {
        _SECOND: Conversion(),
        "ms|msecs?|millis|milliseconds?": Conversion(1e-3),
        "mins?|minutes?": Conversion(60),
        "h|hrs?|hours?": Conversion(3600),
    },
)
TIME = Quantity(
    "UTC, a stated offset such as 'UTC+2', or seconds",
    {
        "utc|gmt|z|zulu|iso(8601)?(utc)?": Conversion(),
        "epoch|unix|posix": Conversion(),
        "(y{2,4}m+d+|m+d+y{2,4}|d+m+y{2,4})?t?(hhmm(ss[sf0]*)?)?(utc|gmt|z)?": Conversion(),
        **DURATION.conversions,
    },
)
ANGLE = Quantity("degrees", {_DEGREE: Conversion()})
LATITUDE = Quantity(
    "decimal degrees",
    {
        f"{_DECIMAL_DEGREE}(n|north)?": Conversion(),
        f"({_DEGREE})(s|south)|south": Conversion(-1),
    },
)
LONGITUDE = Quantity(
    "decimal degrees",
    {
        f"{_DECIMAL_DEGREE}(e|east)?": Conversion(),
        f"{_DECIMAL_DEGREE}(w|west)": Conversion(-1),
    },
)
LEVEL = Quantity("dB", {"db.*": Conversion()})
SPEED = Quantity(
    "m/s",
    {
        f"mps|({_METRE})(per)?({_SECOND})1?": Conversion(),
        f"km(per)?({_SECOND})1?": Conversion(1000),
        f"fps|({_FOOT})(per)?({_SECOND})1?": Conversion(_METRES_PER_FOOT),
    },
)
PRESSURE = Quantity(
    "dbar",
    {
        "db|dbars?|decibars?": Conversion(),
        "bars?": Conversion(10),
        "kpa": Conversion(0.1),
        "mpa": Conversion(100),
        "psi": Conversion(0.6894757),
    },
)
TEMPERATURE = Quantity(
    "°C",
    {
        f"(its90)?({_DEGREE})?(c|celsius)?(its90)?": Conversion(),
        f"({_DEGREE})?(f|fahrenheit)": Conversion(5 / 9, -160 / 9),
        "k|kelvin": Conversion(1, -273.15),
    },
)
SALINITY = Quantity("PSU", {"psu|ppt|pss(78)?|1|1e3": Conversion()})
