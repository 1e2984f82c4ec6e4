"""A file or folder behind a URL. It acts like a `Path`."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib.util
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any, TypeVar, cast
from urllib.parse import unquote

from textfeed._base.remote import listing
from textfeed._base.remote.attempts import attempt, status_of
from textfeed._base.remote.connection import Connection
from textfeed._base.remote.uploads import Upload, uploading
from textfeed._base.remote.urls import split_query, without_secrets
from textfeed._base.threads import side_by_side
from textfeed.errors import MissingExtraError, MissingFileError, UsageError

_Result = TypeVar("_Result")
_RANGE_NOT_SATISFIABLE = 416


@dataclass(frozen=True, repr=False)
class Remote:
    """Make one with `files.place_of`. Its pickle holds the credentials, for workers; its text does not."""

    _connection: Connection
    _path: str
    _query: str  # It may hold a signature, so every file of a folder inherits it.
    _shown: str  # The URL without credentials.
    _prefix: str = ""

    @classmethod
    def at(cls, url: str, options: Mapping[str, Any]) -> Remote:
        connection, shown = Connection(url, options), without_secrets(url).rstrip("/")
        if re.search("(^|::)https?://", url) and not importlib.util.find_spec("aiohttp"):
            raise MissingExtraError(f"Reading {shown} needs aiohttp: pip install aiohttp")
        path = attempt(shown, "reached", connection.open)[1]
        path, mark, query = path.partition("#")[0].partition("?") if connection.is_http else (path, "", "")
        return cls(connection, path.rstrip("/") or path, mark + query, shown)

    def __str__(self) -> str:
        return self._shown

    def __repr__(self) -> str:
        return f"Remote({self._shown!r})"

    def __truediv__(self, name: str) -> Remote:
        stored = self._prefix + name
        path, shown = posixpath.join(self._path, stored), f"{self._shown}/{stored}"
        return Remote(self._connection, path, self._query, shown, self._prefix)

    def with_prefix(self, prefix: str) -> Remote:
        """A view of this folder in which every stored name begins with `prefix`."""
        return dataclasses.replace(self, _prefix=prefix)

    @property
    def name(self) -> str:
        return posixpath.basename(self._shown).removeprefix(self._prefix)

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.name)[1]

    @property
    def parent(self) -> Remote:
        path, shown = self._path.rpartition("/")[0], self._shown.rpartition("/")[0]
        return Remote(self._connection, path, self._query, shown, self._prefix)

    def with_name(self, name: str) -> Remote:
        return self.parent / name

    def _do(self, verb: str, action: Callable[[Any, str], _Result]) -> _Result:
        filesystem = self._connection.open()[0]
        return attempt(self._shown, verb, lambda: action(filesystem, self._path + self._query))

    def _do_uncached(self, action: Callable[[Any, str], _Result]) -> _Result:
        """Like `_do`, but past fsspec's cache of listings."""

        def ask(filesystem: Any, path: str) -> _Result:
            filesystem.invalidate_cache(self._path)
            return action(filesystem, path)

        return self._do("fetched", ask)

    def details(self) -> dict[str, Any]:
        """What fsspec's `info` gives. It may hold the whole URL."""
        return self._do_uncached(listing.info)

    def is_listed_on_hub(self) -> bool:
        """Whether it is a file on the Hub. A cached listing may answer, since the Hub limits requests."""
        return self._do(
            "fetched", lambda filesystem, path: listing.is_hub(filesystem) and filesystem.isfile(path)
        )

    def exists(self) -> bool:
        with contextlib.suppress(MissingFileError):
            return bool(self.details())
        return False

    def is_file(self) -> bool:
        with contextlib.suppress(MissingFileError):
            return bool(self.details()["type"] == "file")
        return False

    def iterdir(self) -> Iterator[Remote]:
        """The folder's children, sorted. A missing folder has none."""
        with contextlib.suppress(MissingFileError):
            paths = self._do_uncached(lambda filesystem, path: filesystem.ls(path, detail=False))
            names = (posixpath.basename(path.rstrip("/")) for path in paths if path.rstrip("/") != self._path)
            ours = sorted(name for name in names if name.startswith(self._prefix))
            yield from (self / name.removeprefix(self._prefix) for name in ours)

    def as_pattern(self) -> tuple[Remote, list[str]]:
        """Split the URL given to `at` into the folder before its first wildcard, and the remaining parts."""
        filesystem, given = self._connection.open()
        path, query = split_query(given.partition("#")[0] if self.is_http else given)
        parts = path.split("/")
        host_parts = 3 if self.is_http else 0
        first = next((at for at in range(host_parts, len(parts)) if re.search(r"[*?\[]", parts[at])), None)
        if first is None:
            return self, []
        path = "/".join(parts[:first]) or filesystem.root_marker
        shown = without_secrets(filesystem.unstrip_protocol(path)).removesuffix("/")
        rest = [unquote(part) if self.is_http else part for part in parts[first:] if part not in ("", ".")]
        return Remote(self._connection, path, query * self.is_http, shown), rest

    def tree(self, depth: int | None) -> Callable[[Remote], list[tuple[str, Remote, bool]]]:
        """A function that lists any folder down to `depth` below this one, as (name, child, is_folder)."""
        whole = self._do("listed", lambda filesystem, _: listing.whole_tree(filesystem, self._path, depth))

        def children_of(folder: Remote) -> list[tuple[str, Remote, bool]]:
            found: dict[str, bool] = {}
            if whole is not None:
                found = whole.get(folder._path, {})
            else:
                with contextlib.suppress(MissingFileError):
                    found = folder._do_uncached(listing.links if self.is_http else listing.children)
            return [
                (unquote(name) if self.is_http else name, folder / name, is_folder)
                for name, is_folder in found.items()
            ]

        return children_of

    @property
    def is_http(self) -> bool:
        return self._connection.is_http

    @property
    def address_digest(self) -> str:
        """A digest of the URL with its query, but without a cloud's signature, which changes over time."""
        import hashlib

        query = re.sub(r"(?i)\bx-(amz|goog)-[^&]*&?", "", (self._path + self._query).partition("?")[2])
        return hashlib.sha256((self._shown + query).encode(errors="replace")).hexdigest()

    def read_bytes(self) -> bytes:
        return bytes(self._do("fetched", lambda filesystem, path: filesystem.cat_file(path)))

    def read_range(self, start: int, stop: int) -> bytes:
        """Returns fewer bytes at the end of the file, and the whole file if the server ignores ranges."""

        def read(filesystem: Any, path: str) -> bytes:
            try:
                return bytes(filesystem.cat_file(path, start=start, end=stop))
            except Exception as error:
                if status_of(error) != _RANGE_NOT_SATISFIABLE:
                    raise
                return b""

        return self._do("fetched", read)

    def has_ranges(self, size: int) -> bool:
        """Asks for one byte, and hangs up if the answer is the whole file."""

        def probe(filesystem: Any, path: str) -> bool:
            with contextlib.suppress(ValueError), filesystem.open(path, size=size, cache_type="none") as file:
                return bool(file.seek(size - 1) and file.read(1))
            return False

        return not self.is_http or self._do("fetched", probe)

    def download(self, target: str) -> None:
        self._do("fetched", lambda filesystem, path: filesystem.get_file(path, target))

    def copy_to(self, target: Remote) -> bool:
        """Have the server copy the file. False if the target was not opened from the same URL."""
        if self._connection is not target._connection:
            return False

        def copy(filesystem: Any, path: str) -> None:
            filesystem.cp_file(path, target._path + target._query)

        self._do("copied", copy)
        return True

    def mkdir(self, *, parents: bool = True, exist_ok: bool = True) -> None:
        """Nothing to do: writing a file makes its folders."""

    def unlink(self, *, missing_ok: bool = False) -> None:
        with contextlib.suppress(*[MissingFileError] * missing_ok):
            self._do("removed", lambda filesystem, path: filesystem.rm_file(path))

    def write_bytes(self, content: Any) -> None:
        """Write the file atomically."""
        self.check_writable()

        def upload(filesystem: Any, path: str) -> None:
            if filesystem.async_impl:  # An object store, where one request does it.
                filesystem.pipe_file(path, bytes(content))
                return
            with uploading(filesystem, path) as file:
                file.write(content)

        self._do("written", upload)

    @contextlib.contextmanager
    def writing(self) -> Iterator[IO[bytes]]:
        """A stream that becomes the file when the block ends without an error. It cannot seek."""
        self.check_writable()
        with contextlib.ExitStack() as stack:
            file = self._do("written", lambda *at: stack.enter_context(uploading(*at)))
            yield cast(IO[bytes], Upload(file, self._shown))
            attempt(self._shown, "written", stack.close, retry=False)

    def check_writable(self) -> None:
        if self.is_http:
            raise UsageError(f"{self} cannot be written: HTTP is for reading")


def details_of(files: Sequence[Remote], *, afresh: bool = True) -> list[dict[str, Any]]:
    """Each file's `details`. The Hub limits requests, so the files of a repository share a listing."""
    repositories: dict[tuple[int, str], list[Remote]] = {}
    for file in files:
        if listing.is_hub(filesystem := file._connection.open()[0]):
            repository = "/".join(file._path.split("/")[:-1][:3])
            repositories.setdefault((id(filesystem), repository), []).append(file)
            if afresh:
                filesystem.dircache.clear()
    listed: dict[Remote, dict[str, Any] | None] = {}
    for group in repositories.values():
        ask = functools.partial(listing.hub_details, paths=[file._path for file in group])
        listed |= zip(group, group[0]._do("fetched", ask), strict=True)
    return side_by_side(lambda file: listed.get(file) or file.details(), files)
