"""Training settings from a preset, a TOML file and flags, in increasing order of precedence."""

import tomllib
from pathlib import Path
from typing import Any, get_origin

from distcachalot.errors import InputError
from distcachalot.settings import PRESETS, TrainingSettings

# A list for one of these settings is a single value, not an axis of a grid.
_SEQUENCE_SETTINGS = frozenset(
    name
    for name, field in TrainingSettings.model_fields.items()
    if get_origin(field.annotation) is tuple
)
_PAPER_EXPERIMENT_AXES = ("mu", "atoms", "pyramid")


def merge_config_sources(
    preset: str | None,
    config_path: Path | None,
    flags: dict[str, Any],
    default_preset: str = "default",
) -> dict[str, Any]:
    """Return the values of the preset, overridden by the TOML file and then by `flags`.

    The preset is `preset`, or else the file's key 'preset', or else `default_preset`.
    """
    file_values = _read_config_file(config_path) if config_path else {}
    file_preset = file_values.pop("preset", default_preset)
    preset_name = preset or file_preset
    if not isinstance(preset_name, str) or preset_name not in PRESETS:
        raise InputError(
            f"{config_path}: 'preset' must be {' or '.join(map(repr, PRESETS))}; "
            f"got {preset_name!r}."
        )
    return PRESETS[preset_name] | file_values | flags


def split_grid(
    preset: str | None, config_path: Path | None, flags: dict[str, list[str]]
) -> tuple[dict[str, list], TrainingSettings]:
    """Return the grid of a sweep, as values by setting name, and the fixed settings.

    If no setting varies, the grid is empty and the preset defaults to "paper".
    """
    flag_values = {name: _split_flag_values(name, values) for name, values in flags.items()}
    explicit_values = merge_config_sources("default", config_path, flag_values)
    # A single value on an axis of the paper's experiments selects that point, not the experiments.
    grid = {
        name: values
        for name, values in explicit_values.items()
        if _is_value_list(name, values) and (len(values) != 1 or name in _PAPER_EXPERIMENT_AXES)
    }
    default_preset = "default" if grid else "paper"
    merged_values = merge_config_sources(preset, config_path, flag_values, default_preset)
    fixed_values = {
        name: value[0] if _is_value_list(name, value) else value
        for name, value in merged_values.items()
        if name not in grid
    }
    return grid, TrainingSettings(**fixed_values)


def _read_config_file(path: Path) -> dict[str, Any]:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    values = {name.replace("-", "_"): value for name, value in document.items()}
    for name in values:
        if name != "preset" and name not in TrainingSettings.model_fields:
            raise InputError(f"{path}: {TrainingSettings.describe_unknown_name(name)}")
    return values


def _split_flag_values(name: str, arguments: list[str]) -> list[str]:
    """Split the `arguments` of a flag at commas, except for 'pyramid', whose values have commas."""
    if name == "pyramid":
        return arguments
    return [value for argument in arguments for value in argument.split(",")]


def _is_value_list(name: str, value: Any) -> bool:
    """Return whether `value` lists alternative values of the setting `name`."""
    return isinstance(value, list) and name not in _SEQUENCE_SETTINGS
