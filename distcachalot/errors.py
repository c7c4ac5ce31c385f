"""Errors that the user can correct.

A message names a parameter in backticks, as in `sound_speed` or `overwrite=True`. The command line
shows the corresponding flag instead.
"""

from collections.abc import Iterable
from itertools import islice

_MAX_LISTED_NAME_COUNT = 20


def format_names(names: Iterable[str]) -> str:
    """Return the first of `names`, quoted and separated by commas, for use in a message."""
    return ", ".join(repr(str(name)) for name in islice(names, _MAX_LISTED_NAME_COUNT))


class InputError(ValueError):
    """Invalid input. The message names the parameter or file, the value and the expected value.

    The command line prints the message and exits with status 2.
    """


class AudioReadError(InputError):
    """The content of an audio file is invalid. I/O failures raise `OSError` instead."""

    def __init__(self, path: object, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"{self.path} cannot be searched: {self.cause}."


class DamagedStoreError(InputError):
    """A chunk or the metadata of a Zarr store is missing, corrupt or modified."""

    def __init__(self, path: object, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"{self.path} is damaged: {self.cause}. Restore it, or create it again."
