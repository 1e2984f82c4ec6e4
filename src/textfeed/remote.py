"""A file or folder behind a URL. It acts like a `Path`, tries again after failures, and shows no secret."""

from __future__ import annotations

import contextlib
import io
import os
import posixpath
import re
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import IO, Any, TypeVar, cast

from textfeed.errors import MissingExtraError, MissingFileError, TextfeedError, TransferError, UsageError

_Result = TypeVar("_Result")
_URL = re.compile(r"([\w+.-]+::)*[A-Za-z][\w+.-]+://")
# Seconds before each further attempt.
PAUSES = (0.0, 0.1, 0.5, 2.0, 5.0)
_LASTING = (FileNotFoundError, PermissionError, IsADirectoryError, NotImplementedError, ValueError, TypeError)


def is_url(location: str) -> bool:
    return _URL.match(location) is not None


def without_secrets(url: str) -> str:
    """A URL without its user, password and query."""
    without_query = re.split("[?#]", re.sub("://[^/]*@", "://", url))[0]
    return re.sub("://.*@", "://", without_query)


class _Connection:
    """Holds the credentials. Each process makes its own file system, which does not survive a fork."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self._url, self._options = url, dict(options)
        self._opened: dict[int, tuple[Any, str]] = {}
        self.is_http = re.match("https?://", url) is not None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Connection, (self._url, self._options)

    def open(self) -> tuple[Any, str]:
        """The file system, and the URL's path in it."""
        if os.getpid() not in self._opened:
            import fsspec

            self._opened[os.getpid()] = fsspec.url_to_fs(self._url, **self._options)
        return self._opened[os.getpid()]


@dataclass(frozen=True, repr=False)
class Remote:
    """Make one with `files.place_of`. Its pickle holds the credentials, for workers; its text does not."""

    _connection: _Connection
    _path: str
    _query: str  # A signature in it goes with every file of a folder.
    _shown: str

    @classmethod
    def at(cls, url: str, options: Mapping[str, Any]) -> Remote:
        connection, shown = _Connection(url, options), without_secrets(url).rstrip("/")
        path = _attempt(shown, "reached", connection.open)[1]
        path, mark, query = path.partition("?") if connection.is_http else (path, "", "")
        return cls(connection, path.rstrip("/"), mark + query, shown)

    def __str__(self) -> str:
        return self._shown

    def __repr__(self) -> str:
        return f"Remote({self._shown!r})"

    def __truediv__(self, name: str) -> Remote:
        return Remote(self._connection, f"{self._path}/{name}", self._query, f"{self._shown}/{name}")

    @property
    def name(self) -> str:
        return posixpath.basename(self._shown)

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.name)[1]

    @property
    def parent(self) -> Remote:
        path, shown = self._path.rpartition("/")[0], self._shown.rpartition("/")[0]
        return Remote(self._connection, path, self._query, shown)

    def with_name(self, name: str) -> Remote:
        return self.parent / name

    def _do(self, verb: str, action: Callable[[Any, str], _Result]) -> _Result:
        filesystem = self._connection.open()[0]
        return _attempt(self._shown, verb, lambda: action(filesystem, self._path + self._query))

    def _ask(self, action: Callable[[Any, str], _Result]) -> _Result:
        """Of the store itself, not of what fsspec remembers."""
        self._connection.open()[0].invalidate_cache()
        return self._do("fetched", action)

    def details(self) -> dict[str, Any]:
        """What fsspec's `info` gives. It may hold the whole URL."""
        return self._ask(lambda filesystem, path: dict(filesystem.info(path)))

    def exists(self) -> bool:
        with contextlib.suppress(MissingFileError):
            return bool(self.details())
        return False

    def iterdir(self) -> Iterator[Remote]:
        """Nothing, if there is no such folder."""
        with contextlib.suppress(MissingFileError):
            paths = self._ask(lambda filesystem, path: filesystem.ls(path, detail=False))
            names = (posixpath.basename(path.rstrip("/")) for path in paths if path.rstrip("/") != self._path)
            yield from (self / name for name in sorted(names))

    def read_bytes(self, start: int | None = None, stop: int | None = None) -> bytes:
        """A server that knows no ranges answers with the whole file."""
        return bytes(
            self._do("fetched", lambda filesystem, path: filesystem.cat_file(path, start=start, end=stop))
        )

    def mkdir(self, *, parents: bool = True, exist_ok: bool = True) -> None:
        """Nothing to do: writing a file makes its folders."""

    def unlink(self, *, missing_ok: bool = False) -> None:
        with contextlib.suppress(*[MissingFileError] * missing_ok):
            self._do("removed", lambda filesystem, path: filesystem.rm_file(path))

    def copy_to(self, target: Remote) -> None:
        """Within one store, which does the work."""
        self._do("copied", lambda filesystem, path: filesystem.cp_file(path, target._path))

    def write_bytes(self, content: Any) -> None:
        """Whole or not at all."""
        self._check_writable()

        def upload(filesystem: Any, path: str) -> None:
            with _uploading(filesystem, path) as file:
                file.write(content)

        self._do("written", upload)

    @contextlib.contextmanager
    def writing(self) -> Iterator[IO[bytes]]:
        """A stream that becomes the file when the block ends well. It cannot seek."""
        self._check_writable()
        with contextlib.ExitStack() as stack:
            file = self._do("written", lambda *at: stack.enter_context(_uploading(*at)))
            yield cast(IO[bytes], _Upload(file, self._shown))
            _attempt(self._shown, "written", stack.close, pauses=())

    def _check_writable(self) -> None:
        if self._connection.is_http:
            raise UsageError(f"{self} cannot be written: HTTP is for reading")


@contextlib.contextmanager
def _uploading(filesystem: Any, path: str) -> Iterator[Any]:
    file = filesystem.open(path, "wb", autocommit=False)
    try:
        yield file
        file.close()
        file.commit()
    except BaseException:
        with contextlib.suppress(Exception):
            file.discard()
        with contextlib.suppress(AttributeError):
            file.closed = True  # Some stores would publish the part when the file is collected.
        raise


class _Upload(io.RawIOBase):
    def __init__(self, file: Any, shown: str) -> None:
        self._file, self._shown = file, shown

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return int(self._file.tell())

    def write(self, data: Any) -> int:
        return int(_attempt(self._shown, "written", lambda: self._file.write(data), pauses=()))


def _attempt(
    shown: str, verb: str, action: Callable[[], _Result], pauses: tuple[float, ...] | None = None
) -> _Result:
    """Libraries put whole URLs and keys in their messages, so only the kind of a failure is passed on."""
    for pause in (*(PAUSES if pauses is None else pauses), None):
        try:
            return action()
        except TextfeedError:
            raise
        except Exception as error:
            failure, may_pass = _explain(error, shown, verb)
        if pause is None or not may_pass:
            break
        time.sleep(pause)
    raise failure  # Outside the handler, so that the library's error is not its context.


def _explain(error: Exception, shown: str, verb: str) -> tuple[TextfeedError, bool]:
    """The error to show, and whether another attempt may succeed."""
    if isinstance(error, ImportError):
        return MissingExtraError(f"{shown}: {error}"), False
    cause = error.__cause__ or error  # Over HTTP, fsspec calls every failure a missing file.
    status = getattr(cause, "status", None) or getattr(getattr(cause, "response", None), "status_code", None)
    reason = (
        f"HTTP status {status}"
        if status
        else type(error if not status and _is_store(cause) else cause).__name__
    )
    if isinstance(error, FileNotFoundError) and (status in (404, 410) or (not status and _is_store(cause))):
        return MissingFileError(f"{shown} was not found ({reason})"), False
    is_lasting = isinstance(error if _is_store(cause) else cause, _LASTING)
    may_pass = status in (408, 429) or status >= 500 if isinstance(status, int) else not is_lasting
    return TransferError(f"{shown} could not be {verb} ({reason})"), may_pass


def _is_store(cause: BaseException) -> bool:
    """Whether this is a store's answer, which its file system has translated, and no broken connection."""
    return isinstance(cause, FileNotFoundError) or hasattr(cause, "response")
