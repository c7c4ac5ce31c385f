"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter
from pydantic import ConfigDict, Field, create_model

from distcachalot.settings import (
    DEFAULT_SOUND_SPEED_METRES_PER_SECOND,
    ClusterSettings,
    DetectionSettings,
    MultilaterationSettings,
    MultipathSettings,
    SourceSettings,
    SurveySettings,
    TrackingSettings,
    TrainingSettings,
)


def _create_flag_group(title: str, **options: Any) -> Parameter:
    """Expose each field of a settings class as a flag."""
    return Parameter(
        name="*", group=Group.create_ordered(title), show_default=_format_default, **options
    )


def _format_default(default: Any) -> str | None:
    if isinstance(default, tuple):
        return " ".join(map(str, default)) or None
    return None if default is None else str(default)


_GRID_FIELDS: dict[str, Any] = {
    name: (list[str] | None, Field(None, description=field.description))
    for name, field in TrainingSettings.model_fields.items()
}
_GridValues: Any = create_model("Grid", __config__=ConfigDict(defer_build=True), **_GRID_FIELDS)

DEFAULT_SOUND_SPEED_TEXT = f"{DEFAULT_SOUND_SPEED_METRES_PER_SECOND:g}"

OutputOption = Annotated[str, Parameter(name=["--output", "-o"])]
OverwriteFlag = Annotated[
    bool,
    Parameter(
        help="Replace output that differs from what a fresh run would write.", show_default=False
    ),
]
VerboseFlag = Annotated[
    bool, Parameter(help="Show Dask's logs, and the traceback of an error.", show_default=False)
]
PresetOption = Annotated[
    Literal["default", "paper"] | None,
    Parameter(help="Start from the default settings, or from the paper's."),
]
ConfigOption = Annotated[
    Path | None,
    Parameter(help="TOML file of settings. It overrides the preset, and flags override it."),
]
SoundSpeedOption = Annotated[
    str,
    Parameter(
        help="Speed in m/s, or a file: a table of depth and sound_speed, a table of depth or "
        "pressure, temperature and salinity, or a Sea-Bird, XBT, Argo or WHP-Exchange cast."
    ),
]
SurveyFlags = Annotated[SurveySettings, _create_flag_group("Survey")]
SourceFlags = Annotated[SourceSettings, _create_flag_group("Recordings", consume_multiple=True)]
DetectionFlags = Annotated[DetectionSettings, _create_flag_group("Detection")]
TrainingFlags = Annotated[TrainingSettings, _create_flag_group("Settings", consume_multiple=True)]
GridFlags = Annotated[
    _GridValues, _create_flag_group("Settings, each with one or more values", consume_multiple=True)
]
TrackingFlags = Annotated[TrackingSettings, _create_flag_group("Tracking")]
MultipathFlags = Annotated[MultipathSettings, _create_flag_group("Site")]
MultilaterationFlags = Annotated[MultilaterationSettings, _create_flag_group("Array")]
ClusterFlags = Annotated[ClusterSettings, _create_flag_group("Cluster")]
