"""Input streams: decompression with a limit on the output, and conversion of other encodings to UTF-8."""

import codecs
import contextlib
import copy
import functools
import io
from collections.abc import Callable, Iterator
from typing import IO, Any, cast

import numpy as np
import pyarrow as pa

from textfeed._base.kernels import U8
from textfeed.errors import DataError, TextfeedError, show
from textfeed.reading import limits

_BLOCK_BYTES = 1 << 20
_PACKED_BYTES = 8 << 10
_WINDOW_BYTES = 16 << 20  # Far more than a decompressor reads ahead.
_USUAL_ENCODINGS = (
    "'cp1252' (Western European), 'cp1250' (Central European), 'cp1251' (Cyrillic), 'cp1256' (Arabic), "
    "'gb18030' or 'big5' (Chinese), 'cp932' (Japanese), 'cp949' (Korean) or 'utf-16'. "
    "Then look at the rows, since a wrong one may garble them"
)


def count_byte(data: bytes | U8, byte: int) -> int:
    """`bytes.count` takes several times as long."""
    text = np.frombuffer(data, np.uint8)
    starts = range(0, len(text), _BLOCK_BYTES // 4)
    return sum(int(np.count_nonzero(text[start : start + starts.step] == byte)) for start in starts)


def _cost(data: bytes | U8) -> int:
    """What the bytes count against an `Allowance`."""
    return len(data) + limits.LINE_BYTES * count_byte(data, ord("\n"))


def undecodable(bad: bytes, encoding: str) -> str:
    return f"{show(bad)} is not valid {encoding}; pass the file's encoding=, such as {_USUAL_ENCODINGS}"


@contextlib.contextmanager
def unpacking(name: str) -> Iterator[None]:
    """Turns any library's error for a damaged file into a `DataError`. Several raise built-in ones."""
    try:
        yield
    except (TextfeedError, MemoryError, FileNotFoundError, PermissionError):
        raise
    except (AttributeError, NameError, ImportError):
        raise  # A bug in the reader or a missing library, and no fault of the file.
    except Exception as error:
        raise DataError(f"{name} is damaged, or not what its name says: {str(error)[:200]!r}") from error


class Allowance:
    """How many more bytes one packed file may unpack to."""

    def __init__(self, name: str, packed_bytes: int, expansion: float | None) -> None:
        self._name = name
        self.expansion = expansion or limits.EXPANSION
        self._left = max(limits.FREE_EXPANSION_BYTES, packed_bytes * self.expansion)

    def share(self, fraction: float) -> "Allowance":
        """For a section of the file that is read apart from the others."""
        if fraction == 1:
            return self  # The members of an archive spend from one allowance.
        section = copy.copy(self)
        section._left *= fraction
        return section

    def spend(self, count: int) -> None:
        self._left -= count
        if self._left < 0:
            raise DataError(
                f"{self._name} unpacks to more than {self.expansion:g} times its size; "
                "if you trust it, raise max_expansion="
            )


class Growth:
    """Charges what a file unpacks to against its `Allowance`, and detects a decompression bomb early.

    If 16 MiB of output exceed the allowed ratio, the whole file is measured before any more is parsed, which
    is far quicker than parsing up to the limit. `costs` makes that extra pass; it is None if the file cannot
    be rewound.

    """

    def __init__(self, allowance: Allowance, costs: Callable[[], Iterator[int]] | None) -> None:
        self._allowance, self._trial, self._costs = allowance, copy.copy(allowance), costs
        self._window_start = self._window_cost = 0

    def add(self, cost: int, position: int) -> None:
        """`position` counts the packed bytes that have been read."""
        self._allowance.spend(cost)
        self._window_cost += cost
        if self._costs and self._window_cost > _WINDOW_BYTES:
            if self._window_cost > (position - self._window_start) * self._allowance.expansion:
                for each in self._costs():
                    self._trial.spend(each)
                self._costs = None
            self._window_start, self._window_cost = position, 0


def costs_of(stream: Any) -> Iterator[int]:
    return map(_cost, iter(lambda: stream.read(_BLOCK_BYTES), b""))


class Unpacked:
    def __init__(self, file: IO[bytes], compression: str | None, name: str, allowance: Allowance) -> None:
        self._file, self._name = file, name
        costs = functools.partial(_costs_anew, file, compression)
        self._growth = Growth(allowance, costs if file.seekable() else None) if compression else None
        with unpacking(name):
            self._stream = _decompress(file, compression)

    def read(self, count: int = _BLOCK_BYTES) -> bytes:
        with unpacking(self._name):
            data: bytes = self._stream.read(count)
            self._charge(data)
        return data

    def read_into(self, room: U8) -> int:
        """`read` without a copy."""
        with unpacking(self._name):
            size: int = self._stream.readinto(room.data)
            self._charge(room[:size])
        return size

    def _charge(self, data: bytes | U8) -> None:
        if self._growth and len(data):
            self._growth.add(_cost(data), self._file.tell())


def _costs_anew(file: IO[bytes], compression: str | None) -> Iterator[int]:
    position = file.tell()
    file.seek(0)
    yield from costs_of(_decompress(cast(IO[bytes], _Unclosable(file)), compression))
    file.seek(position)


class _Unclosable(io.BufferedIOBase):
    """Keeps Arrow from closing a file that is still needed."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        return self._file.read(-1 if size is None else size)


class _JoinedStreams(io.RawIOBase):
    """The content of an xz or bzip2 file's streams, which zero bytes may separate.

    `lzma.open` and `bz2.open` end silently at such padding, and at a later stream whose start is damaged.
    """

    def __init__(self, file: IO[bytes], new_decompressor: Callable[[], Any]) -> None:
        self._file, self._new_decompressor = file, new_decompressor
        self._decompressor = new_decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, room: Any) -> int:
        while True:
            packed = b""
            if self._decompressor.eof:
                packed = self._decompressor.unused_data.lstrip(b"\0")
                while not packed and (more := self._file.read(_PACKED_BYTES)):
                    packed = more.lstrip(b"\0")
                if not packed:
                    return 0
                self._decompressor = self._new_decompressor()
            elif self._decompressor.needs_input and not (packed := self._file.read(_PACKED_BYTES)):
                raise EOFError("the file ends in the middle of a compressed stream")
            if data := self._decompressor.decompress(packed, len(room)):
                room[: len(data)] = data
                return len(data)


def _decompress(file: IO[bytes], compression: str | None) -> Any:
    if compression == "gzip":
        from isal import igzip  # Over twice as fast as zlib. For zstd, no library beats Arrow's.

        return igzip.open(file)  # type: ignore[no-untyped-call]
    if compression == "xz":
        import lzma

        return io.BufferedReader(_JoinedStreams(file, lzma.LZMADecompressor))
    if compression == "bz2":
        import bz2

        return io.BufferedReader(_JoinedStreams(file, bz2.BZ2Decompressor))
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
