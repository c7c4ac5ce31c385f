"""The JSON file that records which plain files a command wrote, and from what."""

import hashlib
import json
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any, Self

from upath import UPath

from distcachalot.io.migrations import migrate_manifest
from distcachalot.io.paths import write_atomically

# `SIZE:SHA256` by path relative to the manifest. A part that was not recorded is `*`.
FileDigests = dict[str, str]


@dataclass(frozen=True)
class Manifest:
    fingerprint: str
    files: FileDigests
    details: dict[str, Any] = field(default_factory=dict)  # the command's own keys
    previous_files: FileDigests = field(default_factory=dict)  # only while they are being replaced

    @classmethod
    def from_file(cls, path: UPath) -> Self | None:
        """Return None if `path` is absent or is not a manifest."""
        path.fs.invalidate_cache()
        try:
            record = json.loads(path.read_bytes())
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError, ValueError):
            return None
        details = migrate_manifest(record, path.name) if isinstance(record, dict) else {}
        if not ({"made_from", "name"} <= details.keys() and isinstance(details.get("files"), dict)):
            return None
        fingerprint, files = details.pop("made_from"), details.pop("files")
        previous_files = details.pop("previous_files", {})
        if details.pop("name") != path.name:  # a renamed copy does not own the original's files
            return cls(fingerprint, {}, details)
        return cls(fingerprint, files, details, previous_files)

    def write_file(self, path: UPath) -> None:
        record = {"made_from": self.fingerprint, "name": path.name, "files": self.files}
        if self.previous_files:
            record["previous_files"] = self.previous_files
        write_atomically(path, json.dumps(record | self.details, indent=1).encode())

    def list_file_names(self) -> set[str]:
        """Return the recorded paths, except any outside the manifest's directory."""
        paths = map(PurePosixPath, {*self.files, *self.previous_files})
        return {str(path) for path in paths if not path.is_absolute() and ".." not in path.parts}

    def has_file(self, name: str) -> bool:
        return name in self.files or name in self.previous_files

    def is_unmodified(self, name: str, digest: str) -> bool:
        """Return whether the file `name` was written with the content that has `digest`."""
        return any(
            fnmatchcase(digest, digests.get(name, ""))
            for digests in (self.files, self.previous_files)
        )


def read_manifest_details(path: UPath) -> dict[str, Any]:
    manifest = Manifest.from_file(path)
    return manifest.details if manifest else {}


def compute_file_digest(path: UPath) -> str:
    with path.open("rb") as file:
        content_hash = hashlib.file_digest(file, "sha256")  # type: ignore[call-overload]
    return f"{path.stat().st_size}:{content_hash.hexdigest()}"
