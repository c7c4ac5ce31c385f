"""Plain files that a command writes together: tables, figures, reports and audio."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from upath import UPath

from distcachalot.caching.fingerprints import is_same_content
from distcachalot.caching.manifest import (
    FileDigests,
    Manifest,
    compute_file_digest,
    read_manifest_details,
)
from distcachalot.caching.overwrite import OutputState, OutputStatus
from distcachalot.errors import InputError
from distcachalot.io.paths import get_hidden_sibling, move_path, remove_path, write_atomically


def get_sidecar_path(table_path: UPath) -> UPath:
    return table_path.with_name(f"{table_path.name}.json")


@dataclass(frozen=True)
class FileOutput:
    """The files `names`, relative to the manifest that records them. The first is the main one."""

    manifest_path: UPath
    names: tuple[str, ...]
    fingerprint: str
    protects_foreign_files: bool = False  # refuse to replace them even with `overwrite=True`

    @classmethod
    def from_table(cls, path: UPath, fingerprint: str, has_figure: bool = False) -> Self:
        """Describe a table, its sidecar and optionally a PNG of the same name."""
        if path.is_dir():
            raise InputError(f"The output {path} is a directory, not a file.")
        figure_names = [path.with_suffix(".png").name] if has_figure else []
        return cls(get_sidecar_path(path), (path.name, *figure_names), fingerprint)

    @classmethod
    def from_command(cls, directory: UPath, command: str, names: Sequence[str]) -> Self:
        """Describe files that `command` always rewrites from stores, which hold the fingerprint."""
        return cls(directory / f".{command}.json", tuple(names), fingerprint=command)

    @property
    def directory(self) -> UPath:
        return self.manifest_path.parent

    @property
    def paths(self) -> list[UPath]:
        return [self.manifest_path, *(self.directory / name for name in self.names)]

    def get_status(self, is_strict: bool) -> OutputStatus:
        manifest = Manifest.from_file(self.manifest_path)
        statuses = [self._get_file_status(name, manifest, is_strict) for name in self.names]
        if manifest is None and self.manifest_path.exists():
            statuses.append(self._get_foreign_status(self.manifest_path))
        if manifest and manifest.previous_files:
            statuses.append(OutputStatus(OutputState.MISSING))
        return max(statuses, key=lambda status: status.state)

    def read_details(self) -> dict[str, Any]:
        return read_manifest_details(self.manifest_path)

    def write_files(self, contents: Sequence[bytes], details: Mapping[str, Any] = {}) -> None:
        """Write `contents`, in the order of `names`. On failure the old files stay."""
        try:
            for name, content in zip(self.names, contents, strict=True):
                write_atomically(self.get_staging_path(name), content)
            self.commit_staged_files(details)
        finally:
            remove_path(self._staging_directory)

    def get_staging_path(self, name: str) -> UPath:
        """Return where to write `name` before `commit_staged_files`."""
        return self._staging_directory / self.fingerprint / name

    def list_missing_names(self) -> list[str]:
        """Return the names that are neither staged nor up to date."""
        manifest = Manifest.from_file(self.manifest_path)
        return [
            name
            for name in self.names
            if not self.get_staging_path(name).exists()
            and self._get_file_status(name, manifest, is_strict=True).state
            is not OutputState.CURRENT
        ]

    def commit_staged_files(self, details: Mapping[str, Any] = {}) -> None:
        """Move the staged files into place, and remove unmodified files of the previous output."""
        staged_names = {name for name in self.names if self.get_staging_path(name).exists()}
        digests: FileDigests = {
            name: compute_file_digest(
                self.get_staging_path(name) if name in staged_names else self.directory / name
            )
            for name in self.names
        }
        manifest = Manifest(self.fingerprint, digests, dict(details))
        previous_files = self._find_unmodified_files()
        # Both versions are recorded first, so that the manifest lists every file after a crash.
        replace(manifest, previous_files=previous_files).write_file(self.manifest_path)
        for name in staged_names:
            move_path(self.get_staging_path(name), self.directory / name)
        for name in previous_files.keys() - digests.keys():
            remove_path(self.directory / name)
        manifest.write_file(self.manifest_path)
        remove_path(self._staging_directory)

    @property
    def _staging_directory(self) -> UPath:
        return get_hidden_sibling(self.manifest_path, "staging")

    def _get_file_status(
        self, name: str, manifest: Manifest | None, is_strict: bool
    ) -> OutputStatus:
        path = self.directory / name
        if not path.exists():
            return OutputStatus(OutputState.MISSING)
        if manifest is None or path.is_dir() or not manifest.has_file(name):
            return self._get_foreign_status(path)
        digest = compute_file_digest(path)
        if not manifest.is_unmodified(name, digest):
            return OutputStatus(OutputState.DIFFERENT, f"{path} was modified after it was written.")
        if is_same_content(manifest.fingerprint, self.fingerprint, is_strict):
            is_replaced = manifest.files.get(name) == digest  # false after an interrupted commit
            return OutputStatus(OutputState.CURRENT if is_replaced else OutputState.MISSING)
        if name != self.names[0]:  # it is obsolete once the user has removed the main file
            return OutputStatus(OutputState.MISSING)
        reason = f"{path} was computed from other inputs or settings, or by another release."
        return OutputStatus(OutputState.DIFFERENT, reason)

    def _get_foreign_status(self, path: UPath) -> OutputStatus:
        if path.is_dir():
            return OutputStatus(OutputState.PROTECTED, f"{path} is a directory, not a file.")
        state = OutputState.PROTECTED if self.protects_foreign_files else OutputState.DIFFERENT
        return OutputStatus(state, f"{path} exists, and is not a recorded output of this command.")

    def _find_unmodified_files(self) -> FileDigests:
        manifest = Manifest.from_file(self.manifest_path)
        if manifest is None:
            return {}
        names = [name for name in manifest.list_file_names() if (self.directory / name).is_file()]
        digests = {name: compute_file_digest(self.directory / name) for name in names}
        return {
            name: digest for name, digest in digests.items() if manifest.is_unmodified(name, digest)
        }
