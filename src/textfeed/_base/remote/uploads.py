"""A remote file that appears whole or not at all."""

import contextlib
import io
import os
import posixpath
from collections.abc import Iterator
from typing import Any

from textfeed._base.remote.attempts import attempt
from textfeed._base.remote.listing import is_hub


@contextlib.contextmanager
def uploading(filesystem: Any, path: str) -> Iterator[Any]:
    """An object store shows a file when its upload ends. Elsewhere, we write a copy and rename it."""
    is_store = filesystem.async_impl or is_hub(filesystem)
    temporary = path if is_store else f"{path}.{os.urandom(6).hex()}.tmp"
    if not is_store:
        filesystem.makedirs(posixpath.dirname(path), exist_ok=True)
    file = filesystem.open(temporary, "wb")
    try:
        yield file
        file.close()
        if not is_store:
            filesystem.mv(temporary, path)
    except BaseException:
        with contextlib.suppress(Exception):
            file.discard() if is_store else filesystem.rm_file(temporary)
        if is_store:
            file.closed = True  # Or the garbage collector would close it, and publish a partial file.
        raise


class Upload(io.RawIOBase):
    """An open remote file whose errors show no credentials."""

    def __init__(self, file: Any, shown: str) -> None:
        self._file, self._shown = file, shown

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return int(self._file.tell())

    def write(self, data: Any) -> int:
        return int(attempt(self._shown, "written", lambda: self._file.write(data), retry=False))
