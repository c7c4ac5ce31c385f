"""Errors and log messages as the command line shows them, with flags in place of parameters."""

import errno
import re
from functools import cache

from cyclopts import MissingArgumentError
from pydantic import ValidationError

from distcachalot.cli.commands import app

_PARAMETER_PATTERN = re.compile(r"`(?P<name>[\w.-]+)(?:=(?P<value>[^`]*))?`")
_WRITE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
_RENAMED_PARAMETERS = {
    "distcachalot.worker-timeout": "--wait",
    "run": "--output",
    "trains": "--plot-trains",
    "variables": "--variable",
}


def replace_parameters_with_flags(message: str) -> str:
    """Replace `sample_rate=8000` with --sample-rate 8000, and `overwrite=True` with --overwrite."""

    def format_flag(match: re.Match[str]) -> str:
        flag = _RENAMED_PARAMETERS.get(match["name"], "--" + match["name"].replace("_", "-"))
        if flag not in _list_flags():
            return match[0]
        return flag if match["value"] in (None, "True") else f"{flag} {match['value']}"

    return _PARAMETER_PATTERN.sub(format_flag, message)


def format_error(error: Exception) -> str:
    if isinstance(error, OSError):
        return _format_os_error(error)
    if (
        isinstance(error, MissingArgumentError)
        and error.argument
        and error.argument.name == "--output"
    ):
        return "Missing required option --output (-o)."
    message = str(error)
    if isinstance(error.__cause__, ValidationError):
        details = error.__cause__.errors()
        message = " ".join(detail["msg"].removeprefix("Value error, ") for detail in details)
    return replace_parameters_with_flags(message)


def _format_os_error(error: OSError) -> str:
    cause = error.strerror or str(error)
    if not error.errno and type(error) is not OSError:  # fsspec gives only a path as the message
        cause = f"{type(error).__name__} ({cause})" if cause else type(error).__name__
    subject = error.filename or (error.errno in _WRITE_ERRNOS and "The output cannot be written")
    message = f"{subject}: {cause}" if subject else cause
    message = message.removesuffix(".") + "."
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        message += " Free some space, and run the command again to resume."
    return message


@cache
def _list_flags() -> set[str]:
    commands = [app[name] for name in app if not name.startswith("-")]
    arguments = [
        argument for command in commands for argument in command.assemble_argument_collection()
    ]
    return {name for argument in arguments for name in argument.names}
