"""Input files behind URLs. They are read by range requests, or downloaded if the server has none."""

from __future__ import annotations

import contextlib
import shutil
import threading
import time
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, cast

from textfeed._base.files import StorageOptions
from textfeed._base.identity.digests import digest_files, digest_ranges, remembered
from textfeed._base.remote import Remote, details_of, files_matching, split_query, without_secrets
from textfeed._base.temporary import temporary_folder
from textfeed._base.threads import side_by_side
from textfeed.errors import MissingFileError, TransferError
from textfeed.reading.files.hidden import is_hidden
from textfeed.reading.files.ranges import RangeFile

# Validators, as HTTP calls them: the stores' names for an object's version, checksum or modification time.
_VALIDATORS = (
    "ETag", "etag", "VersionId", "generation", "blob_id", "Last-Modified", "LastModified", "mtime", "created",
)  # fmt: skip
_READ_AHEAD_BYTES = 1 << 23
_FILES_HASHED_AT_ONCE = 4  # Each takes up to 64 MB.
_BYTES_HASHED_BEFORE_SAVING = 1 << 32


class RemoteInput:
    """A remote file, with its size and validators as last fetched. If not given, they are fetched on use."""

    def __init__(
        self, remote: Remote, details: dict[str, Any] | None, has_ranges: bool | None = None
    ) -> None:
        self.name = str(remote)
        self._remote, self._has_ranges = remote, has_ranges
        self._known = None if details is None else _size_and_validators(details)
        self._is_settled = _is_settled(self._known or {})
        self._copy: str | None = None
        self._digest: str | None = None
        self._should_save = False
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteInput, (self._remote, self._known, self._has_ranges)

    @property
    def _details(self) -> dict[str, Any]:
        refresh([self], only_unknown=True)
        return self._known or {}

    def _update(self, details: dict[str, Any]) -> None:
        details = _size_and_validators(details)
        with self._lock:
            if details != self._known or (_has_validator(details) and not self._is_settled):
                self._known, self._copy, self._digest = details, None, None
                self._is_settled = _is_settled(details)

    @property
    def size(self) -> int:
        size = self._details.get("size")
        return Path(self._copied()).stat().st_size if size is None else int(size)

    @property
    def has_ranges(self) -> bool:
        """Ranges need a validator, or the file could change unnoticed between two requests."""
        if self._has_ranges is None:
            is_steady = bool(self._details.get("size")) and _has_validator(self._details)
            self._has_ranges = is_steady and self._remote.has_ranges(self.size)
        return self._has_ranges and "size" in self._details

    def open(self) -> IO[bytes]:
        if self.has_ranges:
            return cast(IO[bytes], RangeFile(self.read_range, self.size, _READ_AHEAD_BYTES))
        return Path(self._copied()).open("rb")

    def read_range(self, start: int, stop: int) -> bytes:
        data = self._remote.read_range(start, stop)
        if len(data) != stop - start:
            raise TransferError(f"{self.name} changed while it was being read; run again once it is written")
        return data

    def _copied(self) -> str:
        with self._lock:
            if self._copy is None:
                folder = temporary_folder()
                weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
                self._remote.download(copy := str(folder / "download"))
                self._copy = copy
            return self._copy

    def digest(self) -> str:
        """The same as that of a local copy. It is cached on disk under the file's validators."""
        return self._digest or digests_of([self])[0]

    def _unsaved_digest(self) -> str:
        if self._digest is None:
            self._digest = remembered(self._digest_key, self._compute_digest, lambda: False)
        return self._digest

    @property
    def _digest_key(self) -> Any:
        return [self._remote.address_digest, self._details]

    def _compute_digest(self) -> str:
        self._should_save = self._is_settled
        return (
            digest_ranges(self.read_range, self.size) if self.has_ranges else digest_files([self._copied()])
        )


def refresh(files: Sequence[RemoteInput], *, only_unknown: bool = False) -> None:
    """Fetches the files' details again, and forgets the digests and copies of those that changed."""
    files = [file for file in files if file._known is None or not only_unknown]
    for file, details in zip(files, details_of([file._remote for file in files]), strict=True):
        file._update(details)


def digests_of(files: Sequence[RemoteInput]) -> list[str]:
    """The files' current digests. New ones are saved in groups, so an interruption loses few."""
    refresh(files)
    digests: list[str] = []
    group: list[RemoteInput] = []
    size = 0
    for index, file in enumerate(files, 1):
        group.append(file)
        size += file._details.get("size", 0)
        if index == len(files) or (
            size >= _BYTES_HASHED_BEFORE_SAVING and len(group) >= _FILES_HASHED_AT_ONCE
        ):
            digests += side_by_side(RemoteInput._unsaved_digest, group, _FILES_HASHED_AT_ONCE)
            _save_digests([each for each in group if each._should_save])
            group, size = [], 0
    return digests


def _save_digests(files: Sequence[RemoteInput]) -> None:
    """Skips the files that changed while they were being hashed."""
    for file, details in zip(files, details_of([file._remote for file in files]), strict=True):
        file._should_save = False
        if _size_and_validators(details) == file._details:
            remembered(file._digest_key, file.digest, lambda: True)


def _size_and_validators(details: dict[str, Any]) -> dict[str, Any]:
    """As JSON. Other details are dropped, since they may hold the URL with its credentials."""
    found = ((key, details.get(key)) for key in ("size", *_VALIDATORS))
    return {
        key: value if isinstance(value, int | float) else str(value)
        for key, value in found
        if value is not None
    }


def _has_validator(details: dict[str, Any]) -> bool:
    return bool(details.keys() - {"size"})


def _is_settled(details: dict[str, Any]) -> bool:
    """Whether another write would change a validator. Within a second of the last, it may not."""
    import email.utils

    changed = details.get("mtime")
    with contextlib.suppress(KeyError, ValueError):
        changed = email.utils.parsedate_to_datetime(details["Last-Modified"]).timestamp()
    is_recent = isinstance(changed, int | float) and time.time() - changed < 2
    return _has_validator(details) and not is_recent


def find_remote_inputs(url: str, options: StorageOptions) -> list[RemoteInput]:
    """What a URL or a pattern names. A folder stands for the files directly in it."""
    remote = Remote.at(url, options or {})
    folder, parts = remote.as_pattern()
    details = None
    # As with a local path, a name that holds `?` or `[` first stands for itself.
    if not any("*" in part for part in parts):
        if remote.is_listed_on_hub():
            return [RemoteInput(remote, None)]
        with contextlib.suppress(MissingFileError) if parts else contextlib.nullcontext():
            details = remote.details()
    if details and details["type"] != "directory":
        return [RemoteInput(remote, details)]
    if details and not (parts and remote.is_http):
        files = [file for (name,), file in _matching(remote, ["*"]).items() if not name.startswith("_")]
        fault = f"{remote} holds no files; name those below it with a pattern, or pass format='folders'"
    else:
        names_folders = split_query(url)[0].endswith("/")
        files = [] if names_folders else list(_matching(folder, parts).values())
        fault = f"no file matches {without_secrets(f'{folder}/' + '/'.join(parts))}"
    if not files:
        raise MissingFileError(fault)
    return _inputs(files)


def find_remote_classes(url: str, options: StorageOptions) -> list[tuple[str, RemoteInput]]:
    """The files below each subfolder, with its name."""
    found = _matching(Remote.at(url, options or {}), ["*", "**"])
    found = {names: file for names, file in found.items() if not is_hidden(names[0])}
    return list(zip((names[0] for names in found), _inputs(list(found.values())), strict=True))


def _matching(folder: Remote, parts: list[str]) -> dict[tuple[str, ...], Remote]:
    found = files_matching(folder, parts).items()
    return {names: file for names, file in found if parts[-1][0] == "." or not is_hidden(names[-1])}


def _inputs(files: list[Remote]) -> list[RemoteInput]:
    return list(map(RemoteInput, files, details_of(files, afresh=False)))
