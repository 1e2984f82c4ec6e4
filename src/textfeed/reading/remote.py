"""Files behind URLs. Each is copied to a temporary file once, since its identity is its content."""

import contextlib
import re
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from textfeed.errors import DataError, MissingExtraError, MissingFileError, TextfeedError
from textfeed.extras import require

_URL = re.compile(r"([\w+.-]+::)*[A-Za-z][\w+.-]+://")
_SIGNS_OF_CHANGE = ("size", "ETag", "etag", "Last-Modified", "LastModified", "mtime", "created", "generation")


def is_url(location: str) -> bool:
    return _URL.match(location) is not None


def without_secrets(url: str) -> str:
    """A URL without its user, password and query."""
    without_query = re.split("[?#]", re.sub("://[^/]*@", "://", url))[0]
    return re.sub("://.*@", "://", without_query)


@contextlib.contextmanager
def _reaching(url: str) -> Iterator[None]:
    """Libraries put the whole URL in their messages, so only the kind of a failure is passed on."""
    name = without_secrets(url)
    try:
        yield
    except TextfeedError:
        raise
    except ImportError as error:
        raise MissingExtraError(f"{name}: {error}") from None
    except Exception as error:
        cause = error.__cause__ or error
        status = getattr(cause, "status", None)
        reason = f"HTTP status {status}" if status else type(cause).__name__
        if isinstance(error, FileNotFoundError):
            raise MissingFileError(f"{name} was not found ({reason})") from None
        raise DataError(f"{name} could not be fetched ({reason})") from None


class Download:
    def __init__(self, url: str, filesystem: Any, remote_path: str) -> None:
        self.name = without_secrets(url)
        self._url, self._filesystem, self._remote_path = url, filesystem, remote_path
        self._copy: str | None = None
        self._copied_version: list[Any] = []
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Download, (self._url, self._filesystem, self._remote_path)

    def version(self) -> list[Any]:
        with _reaching(self._url):
            self._filesystem.invalidate_cache(self._remote_path)
            details = self._filesystem.info(self._remote_path)
        return [details.get(sign) for sign in _SIGNS_OF_CHANGE]

    def local_path(self, *, refresh: bool = False) -> str:
        """The copy. With `refresh`, it is made again if the server reports a change."""
        with self._lock, _reaching(self._url):
            if self._copy is None or (refresh and self.version() != self._copied_version):
                folder = tempfile.mkdtemp(prefix="textfeed-")
                weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
                copy, version = str(Path(folder) / "download"), self.version()
                self._filesystem.get_file(self._remote_path, copy)
                self._copy, self._copied_version = copy, version
            return self._copy


def find_downloads(url: str) -> list[Download]:
    import fsspec

    with _reaching(url):
        if re.search("(^|::)https?://", url):
            require("aiohttp", f"Reading {without_secrets(url)}")
        filesystem, path = fsspec.url_to_fs(url)
        if "*" not in without_secrets(url):
            download = Download(url, filesystem, path)
            download.version()
            return [download]
        found = filesystem.glob(path, detail=True)
        matches = sorted(match for match, details in found.items() if details["type"] != "directory")
    if not matches:
        raise MissingFileError(f"no file matches {without_secrets(url)}")
    return [Download(filesystem.unstrip_protocol(match), filesystem, match) for match in matches]
