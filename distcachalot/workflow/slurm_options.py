"""The options of SLURM jobs, from Dask's configuration and the file of `cluster_config`."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import dask
import yaml
from dask.utils import parse_bytes, parse_timedelta
from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from distcachalot.errors import InputError
from distcachalot.settings.base import PositiveCount, Settings

_MIN_JOB_MEMORY_BYTES = 10**8
_WALLTIME_PATTERN = re.compile(r"(\d+-)?\d+(:\d+){0,2}")
_UNLIMITED_WALLTIMES = ("infinite", "unlimited", "-1")
_DEPRECATED_NAMES = {
    "env_extra": "job_script_prologue",
    "extra": "worker_extra_args",
    "header_skip": "job_directives_skip",
    "job_extra": "job_extra_directives",
    "project": "account",
}


def _check_single_line(text: str) -> str:
    if "\n" in text:
        raise ValueError(f"An option of a SLURM job must be one line; got {text!r}.")
    return text


def _convert_to_text(value: Any) -> Any:
    """Convert the numbers that Dask parses from environment variables."""
    return str(value) if isinstance(value, int | float) else value


_Text = Annotated[str, BeforeValidator(_convert_to_text)]
_Line = Annotated[_Text, AfterValidator(_check_single_line)]
_TextList = Annotated[
    list[_Text], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


class SlurmOptions(Settings):
    """The keys under 'jobqueue: slurm:', as dask-jobqueue defines them."""

    name: _Line = "dask-worker"
    cores: PositiveCount = 1
    processes: PositiveCount | None = None  # has no effect, because each core gets one worker
    memory: _Line | None = None
    walltime: _Line | None = None
    queue: _Line | None = None
    account: _Line | None = None
    job_cpu: PositiveCount | None = None
    job_mem: _Line | None = None
    python: _Line | None = None
    shebang: _Line | None = None
    interface: _Line | None = None
    death_timeout: _Line | None = None
    log_directory: _Line | None = None
    local_directory: _Line | None = None
    shared_temp_directory: _Line | None = None
    worker_command: _Line | None = None
    worker_extra_args: _TextList = Field(default_factory=list)
    job_script_prologue: _TextList = Field(default_factory=list)
    job_extra_directives: _TextList = Field(default_factory=list)
    job_directives_skip: _TextList = Field(default_factory=list)
    scheduler_options: dict[str, Any] = Field(default_factory=dict)

    @field_validator("memory")
    @classmethod
    def _check_memory(cls, memory: str) -> str:
        with suppress(ValueError):
            if parse_bytes(memory) >= _MIN_JOB_MEMORY_BYTES:
                return memory
        raise ValueError(
            f"'memory' must be at least {_MIN_JOB_MEMORY_BYTES / 1e6:g} MB and have a unit, as in "
            f"'4 GB'; got {memory!r}."
        )

    @field_validator("walltime")
    @classmethod
    def _check_walltime(cls, walltime: str) -> str:
        if _WALLTIME_PATTERN.fullmatch(walltime) or walltime.lower() in _UNLIMITED_WALLTIMES:
            return walltime
        raise ValueError(
            "'walltime' must be 'hours:minutes:seconds', 'days-hours', 'minutes' or another format "
            f"of sbatch --time; got {walltime!r}."
        )

    @property
    def walltime_seconds(self) -> float:
        """The time limit of a job, or 0 if it has none."""
        if not self.walltime or self.walltime.lower() in _UNLIMITED_WALLTIMES:
            return 0
        days, _, clock_time = self.walltime.rpartition("-")
        fields = clock_time.split(":")
        units = ("h", "m", "s") if days or len(fields) == 3 else ("m", "s")
        durations = [field + unit for field, unit in zip(fields, units, strict=False)]
        return sum(map(parse_timedelta, [f"{days or 0}d", *durations]))


class _TextLoader(yaml.SafeLoader):
    """Keeps scalars as text. YAML 1.1 reads 12:00:00 as 43200, 0123 as 83 and no as False."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        character: [entry for entry in resolvers if entry[0].endswith((":null", ":merge"))]
        for character, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def read_slurm_options(path: Path | None) -> SlurmOptions:
    """Return the options in Dask's configuration, overridden by the YAML file at `path`."""
    options = _read_dask_options()
    if path is not None:
        try:
            options |= _parse_options(path.read_bytes(), _TextLoader)
        except yaml.YAMLError as error:
            cause = " ".join(str(error).split())
            raise InputError(f"`cluster_config` {path} is not valid YAML: {cause}") from None
        except (KeyError, TypeError, AttributeError):
            raise InputError(
                f"`cluster_config` {path} must be a YAML file with a mapping under "
                "'jobqueue: slurm:'."
            ) from None
    for deprecated_name, name in _DEPRECATED_NAMES.items():
        deprecated_value = options.pop(deprecated_name, None)
        options[name] = options.get(name) or deprecated_value
    try:
        return SlurmOptions(**{name: value for name, value in options.items() if value is not None})
    except InputError as error:
        message = str(error).replace("`", "'")  # the names are keys of a file, not parameters
        raise InputError(f"{path or 'The Dask configuration'}: {message}") from None


def _read_dask_options() -> dict[str, Any]:
    """Return the options in Dask's configuration, with the text that its YAML files have."""
    options = _normalize_names(dask.config.get("jobqueue.slurm", {}))
    for config_path in map(Path, dask.config.paths):
        # Unlike Path.is_dir, os.path.isdir returns False without the permission to search.
        is_directory = os.path.isdir(config_path)  # noqa: PTH112
        for path in sorted(config_path.glob("*.y*ml")) if is_directory else [config_path]:
            with suppress(OSError, yaml.YAMLError, KeyError, TypeError, AttributeError):
                content = path.read_bytes()
                text_options = _parse_options(content, _TextLoader)
                for name, value in _parse_options(content, yaml.SafeLoader).items():
                    if options.get(name) == value:  # no other source overrides it
                        options[name] = text_options[name]
    known_names = {*SlurmOptions.model_fields, *_DEPRECATED_NAMES}
    return {name: value for name, value in options.items() if name in known_names}


def _parse_options(content: bytes, loader: type[yaml.SafeLoader]) -> dict[str, Any]:
    options = _normalize_names(yaml.load(content, loader)["jobqueue"]["slurm"])
    if options.get("scheduler_options"):  # Python arguments, which need their types
        typed_options = _normalize_names(yaml.safe_load(content)["jobqueue"]["slurm"])
        options["scheduler_options"] = _normalize_names(typed_options["scheduler_options"])
    return options


def _normalize_names(options: dict[str, Any]) -> dict[str, Any]:
    return {name.replace("-", "_"): value for name, value in options.items()}
