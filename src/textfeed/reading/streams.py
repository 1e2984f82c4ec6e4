"""Bytes on their way in: unpacked within a limit, and decoded if they are not UTF-8."""

import codecs
import contextlib
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa

from textfeed.errors import DataError, TextfeedError
from textfeed.reading import limits
from textfeed.reading.faults import show


def undecodable(bad: bytes, encoding: str) -> str:
    return f"{show(bad)} is not valid {encoding}; pass the file's encoding=, such as 'cp1252' or 'utf-16'"


@contextlib.contextmanager
def unpacking(name: str) -> Iterator[None]:
    """Each library has its own errors for a damaged file, and several use bare built-in ones."""
    try:
        yield
    except (TextfeedError, MemoryError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:
        raise DataError(f"{name} is damaged, or not what its name says: {str(error)[:200]!r}") from None


class Allowance:
    """How many more bytes one packed file may unpack to."""

    def __init__(self, name: str, packed_bytes: int, expansion: float | None) -> None:
        self._name = name
        self._expansion = expansion or limits.EXPANSION
        self._left = max(limits.FREE_EXPANSION_BYTES, packed_bytes * self._expansion)

    def spend(self, count: int) -> None:
        self._left -= count
        if self._left < 0:
            raise DataError(
                f"{self._name} unpacks to more than {self._expansion:g} times its size; "
                "if you trust it, raise max_expansion="
            )


class Unpacked:
    def __init__(self, file: IO[bytes], compression: str | None, name: str, allowance: Allowance) -> None:
        self._name = name
        self._allowance = allowance if compression else None
        with unpacking(name):
            self._stream = _decompress(file, compression)

    def read(self, count: int = 1 << 20) -> bytes:
        with unpacking(self._name):
            data: bytes = self._stream.read(count)
        if self._allowance:
            self._allowance.spend(len(data))
        return data


def _decompress(file: IO[bytes], compression: str | None) -> Any:
    if compression == "xz":
        import lzma

        return lzma.open(file)
    if compression == "bz2":
        import bz2

        return bz2.open(file)
    return pa.CompressedInputStream(file, compression) if compression else file


class Recoded:
    """A stream in some encoding, as UTF-8. A read gives about as many bytes as asked.

    With `marks_faults`, an undecodable byte becomes a surrogate, so that only its own line is not UTF-8.
    """

    def __init__(self, stream: Unpacked, name: str, encoding: str, *, marks_faults: bool) -> None:
        self._stream, self._name, self._encoding = stream, name, encoding
        self._decoder = codecs.getincrementaldecoder(encoding)(
            "surrogateescape" if marks_faults else "strict"
        )
        self._errors = "surrogatepass" if marks_faults else "strict"
        self._line = 1

    def read(self, count: int) -> bytes:
        while True:
            data = self._stream.read(count)
            try:
                text = self._decoder.decode(data, final=not data)
                recoded = text.encode(errors=self._errors)
            except UnicodeDecodeError as error:
                before = error.object[: error.start].decode(error.encoding, "replace")
                raise self._error(
                    before, undecodable(error.object[error.start : error.end], self._encoding)
                ) from None
            except UnicodeError as error:
                raise self._error("", f"{error}; check encoding={self._encoding!r}") from None
            self._line += text.count("\n")
            if recoded or not data:
                return recoded

    def _error(self, text_before: str, cause: str) -> DataError:
        line = self._line + text_before.count("\n")
        return DataError(f"{self._name}, line {line}: {cause}")
