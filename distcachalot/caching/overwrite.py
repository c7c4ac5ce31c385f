"""The overwrite policy. Every command and stage calls `check_overwrite` before it writes."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from enum import IntEnum, auto
from typing import NamedTuple, Protocol

from upath import UPath

from distcachalot.errors import InputError
from distcachalot.io.paths import Location, as_path, check_removable, is_local
from distcachalot.io.stores import Store


class OutputState(IntEnum):
    """In increasing order of what writing would destroy."""

    CURRENT = auto()  # it is what would be written
    MISSING = auto()  # absent or unfinished, so writing destroys nothing
    DIFFERENT = auto()  # only `overwrite=True` replaces it
    PROTECTED = auto()  # it is never replaced


class OutputStatus(NamedTuple):
    state: OutputState
    reason: str = ""  # a sentence that names the path


class Output(Protocol):
    @property
    def paths(self) -> Sequence[UPath]:
        """Every file or store that would be written."""

    def get_status(self, is_strict: bool) -> OutputStatus:
        """Compare what exists with what would be written.

        If `is_strict`, it is current only if it is verified to equal the result of a fresh run.
        """


def check_overwrite(output: Output, overwrite: bool, inputs: Iterable[Location] = ()) -> bool:
    """Return whether `output` is up to date. If it is not, the caller may write it.

    Raises
    ------
    InputError
        If `output` is one of `inputs`, is inside a store or is protected, or if it differs from
        what would be written and `overwrite` is False.
    """
    check_distinct_paths(output.paths, inputs)
    state, reason = output.get_status(is_strict=overwrite)
    if state is OutputState.PROTECTED:
        raise InputError(f"{reason} Choose another output.")
    if state is OutputState.DIFFERENT and not overwrite:
        raise InputError(f"{reason} Choose another output, or use `overwrite=True` to replace it.")
    return state is OutputState.CURRENT


def check_distinct_paths(outputs: Sequence[UPath], inputs: Iterable[Location] = ()) -> None:
    """Raise `InputError` if one of `outputs` is another of them, an input, or inside a store."""
    outputs_by_identity: dict[Hashable, UPath] = {}
    for path in outputs:
        check_removable(path)
        identity = _get_file_identity(path)
        if identity in outputs_by_identity:
            raise InputError(f"Two outputs would be written to {path}. Choose another output.")
        outputs_by_identity[identity] = path
    for location in inputs if any(path.exists() for path in outputs) else ():
        input_path = location if isinstance(location, UPath) else as_path(location)
        if conflict := outputs_by_identity.get(_get_file_identity(input_path)):
            raise InputError(f"The output {conflict} is also an input. Choose another output.")
    # The files of a store are at most two levels below it.
    for parent in {parent for path in outputs for parent in (path.parent, path.parent.parent)}:
        with suppress(OSError):  # a parent need not be readable
            if Store(parent).read_metadata():
                raise InputError(f"The output is inside the store {parent}. Choose another output.")


def _get_file_identity(path: UPath) -> Hashable:
    """Return a value that is equal for all spellings of a path, and for links to it."""
    if not is_local(path):
        return str(path).rstrip("/")
    if not path.exists():
        return str(path.resolve())
    status = path.stat()
    return status.st_dev, status.st_ino
