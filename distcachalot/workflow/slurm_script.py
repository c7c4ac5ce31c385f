"""The arguments from which dask-jobqueue builds a job script. It quotes nothing itself."""

import re
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

from distcachalot.errors import InputError
from distcachalot.workflow import tls_errors
from distcachalot.workflow.slurm_options import SlurmOptions

_DEFAULT_MEMORY_GB_PER_CORE = 4
_LIFETIME_WALLTIME_FRACTION = 0.85
_LIFETIME_STAGGER_FRACTION = 0.05
_LIFETIME_MARGIN_SECONDS = 30
_MIN_LIFETIME_SECONDS = 20

_JOB_ID_PLACEHOLDER = "\0"  # no path contains it
_VARIABLE_PATTERN = re.compile(r"(\$[A-Za-z_]\w*|\$\{[A-Za-z_]\w*(?::-[\w/.-]*)?\})", re.ASCII)
_SHELL_WORDS_PATTERN = re.compile(r"""-[\w-]+\s.*|'[^']*'|"[^"]*\"""")


def build_job_arguments(options: SlurmOptions, security: Any) -> dict[str, Any]:
    """Return the keyword arguments of `SLURMJob`, and create the directory of its logs."""
    unquoted_names = {
        "cores",
        "job_cpu",
        "job_directives_skip",
        "job_mem",
        "job_script_prologue",
        "shebang",
        "walltime",
        "worker_command",
    }
    return options.model_dump(include=unquoted_names) | {
        "processes": options.cores,
        "memory": options.memory or f"{_DEFAULT_MEMORY_GB_PER_CORE * options.cores} GB",
        "job_name": _quote_directive_value(options.name),
        "queue": options.queue and _quote_directive_value(options.queue),
        "account": options.account and _quote_directive_value(options.account),
        "death_timeout": options.death_timeout and shlex.quote(options.death_timeout),
        "python": _quote_python_command(options.python),
        "job_extra_directives": [*_build_log_directives(options), *options.job_extra_directives],
        "worker_extra_args": _build_worker_arguments(options, security),
    }


def get_log_path(options: SlurmOptions, job_id: str) -> Path:
    """Return the file with the job's stderr, unless a directive of the user names another."""
    if not options.log_directory:
        return Path.cwd() / f"slurm-{job_id}.out"
    return Path(options.log_directory).expanduser().absolute() / f"{options.name}-{job_id}.err"


def _build_log_directives(options: SlurmOptions) -> list[str]:
    """Name the logs by absolute paths, because SLURM also expands % in the working directory."""
    log_path = get_log_path(options, _JOB_ID_PLACEHOLDER)
    if set("\\\n") & set(str(log_path)):
        raise InputError(
            "SLURM cannot write logs to a path with backslashes or line breaks. Change "
            f"'log-directory' or 'name'; got {str(log_path.parent)!r} and {options.name!r}."
        )
    log_path.parent.mkdir(parents=True, exist_ok=True)
    # Without --error, stderr goes to the file of --output.
    paths = {"--output": log_path.with_suffix(".out")}
    if options.log_directory:
        paths["--error"] = log_path
    directives = [f"{flag}={_quote_directive_value(str(path))}" for flag, path in paths.items()]
    return [text.replace("%", "%%").replace(_JOB_ID_PLACEHOLDER, "%j") for text in directives]


def _build_worker_arguments(options: SlurmOptions, security: Any) -> list[str]:
    """Return the arguments of 'dask worker', quoted for the shell."""
    tls_paths = security.get_tls_config_for_role("worker")
    values = {
        "--dashboard-address": "127.0.0.1:0",
        "--preload": tls_errors.__name__,
        "--preload-nanny": tls_errors.__name__,
        "--tls-ca-file": tls_paths["ca_file"],
        "--tls-cert": tls_paths["cert"],
        "--tls-key": tls_paths["key"],
    }
    if options.walltime_seconds:
        # Workers exit before SLURM kills them at the walltime, and new jobs replace them.
        usable_seconds = _LIFETIME_WALLTIME_FRACTION * options.walltime_seconds
        lifetime_seconds = max(usable_seconds - _LIFETIME_MARGIN_SECONDS, _MIN_LIFETIME_SECONDS)
        values["--lifetime"] = f"{lifetime_seconds:.0f}s"
        values["--lifetime-stagger"] = f"{_LIFETIME_STAGGER_FRACTION * lifetime_seconds:.0f}s"
    user_words = ["--local-directory", options.local_directory] if options.local_directory else []
    for argument in options.worker_extra_args:
        user_words += _split_argument(argument)
    own_words = [word for flag_and_value in values.items() for word in flag_and_value]
    return [*map(shlex.quote, own_words), *map(_quote_except_variables, user_words)]


def _split_argument(argument: str) -> list[str]:
    """Return the words of an item such as '--resources GPU=1', or of one that is already quoted."""
    try:
        return shlex.split(argument) if _SHELL_WORDS_PATTERN.fullmatch(argument) else [argument]
    except ValueError:
        raise InputError(f"'worker-extra-args' has an unclosed quote in {argument!r}.") from None


def _quote_python_command(python: str | None) -> str:
    """Quote the path of an executable. Other text is a command, such as one for a container."""
    if python and not shutil.which(Path(python).expanduser()):
        return python
    return shlex.quote(str(Path(python or sys.executable).expanduser()))


def _quote_except_variables(word: str) -> str:
    """Quote `word` for the shell, which then expands only a leading ~/ and variables."""
    parts = _VARIABLE_PATTERN.split(re.sub(r"^~/", "${HOME}/", word))
    quoted_parts = [
        f'"{part}"' if index % 2 else shlex.quote(part) for index, part in enumerate(parts) if part
    ]
    return "".join(quoted_parts) or "''"


def _quote_directive_value(value: str) -> str:
    """Quote `value` for an #SBATCH line. Within double quotes, only the backslash escapes."""
    return '"' + re.sub(r'["\\]', r"\\\g<0>", value) + '"'
