"""word2vec's binary files: a header line, then for each row a token, a space and float32 values."""

import re
from collections.abc import Iterator

import numpy as np

from textfeed._base.ragged import Ragged
from textfeed.errors import DataError, count_of, show
from textfeed.reading.formats.text.blocks import Block
from textfeed.reading.formats.text.extents import HEAD_BYTES, Extent, ExtentReader
from textfeed.reading.formats.text.parsing import Parsed
from textfeed.vectors.header import HEADER, Header, is_utf8, table_from
from textfeed.vectors.text import numbers_at_end

_FASTTEXT_MODEL = (793712314).to_bytes(4, "little")
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x1f]")


def is_binary(head: bytes, name: str) -> bool:
    """Decided by the content, since word2vec writes either kind under any name."""
    if head.startswith(_FASTTEXT_MODEL):
        raise DataError(f"{name} is a whole fastText model; read the .vec file that comes with it")
    if not (match := HEADER.match(head)):
        return False
    rows = head[match.end() :]
    line = rows.lstrip(b"\r\n").partition(b"\n")[0]
    if numbers_at_end(line) >= int(match[2]):
        return False
    return bool(_CONTROL.search(rows)) or not is_utf8(rows.partition(b" ")[2][: 4 * int(match[2])])


def parse(block: Block, header: Header, encoding: str | None) -> Parsed:
    def recoded(token: bytes) -> bytes:
        try:
            return token.decode(str(encoding)).encode()
        except UnicodeError:
            raise DataError(f"{header.file}: the token {show(token)} is not {encoding}") from None

    rows = _row_pattern(header.dim).findall(block.data.data[: block.size])
    tokens = [recoded(token) if encoding else token for token, _ in rows]
    vectors = np.frombuffer(b"".join([values for _, values in rows]), "<f4").reshape(len(rows), header.dim)
    return Parsed(table_from(Ragged.of_bytes(tokens), vectors), np.zeros(len(rows), np.int32))  # No lines.


def _row_pattern(dim: int) -> re.Pattern[bytes]:
    """word2vec ends each row with a line feed, and gensim does not."""
    return re.compile(rb"\n*+([^ ]*+) (.{%d})" % (4 * dim), re.DOTALL)


def cut_rows(cursor: ExtentReader, header: Header, limit: int | None, chunk_bytes: int) -> Iterator[Extent]:
    """Only the header's count shows that the rows were cut at the right places, so it must be exact."""
    name, pattern = header.file, _row_pattern(header.dim)
    rows = kept = 0

    def border(window: bytes, is_last: bool) -> int:
        nonlocal rows, kept
        end = 0
        while rows != header.declared_rows and kept != limit and (row := pattern.match(window, end)):
            end, rows = row.end(), rows + 1
            kept += limit is not None and is_utf8(row[1])
        return end

    while rows != header.declared_rows and kept != limit:
        if not (end := cursor.find(border, chunk_bytes)):
            raise DataError(f"{name}, vector {rows + 1:,}: the file ends here, but {_promise(header)}")
        yield cursor.take(end, header)
    if kept != limit and cursor.peek(HEAD_BYTES).strip():
        raise DataError(f"{name}, vector {rows + 1:,}: the file goes on here, but {_promise(header)}")


def _promise(header: Header) -> str:
    return f"its header gives {count_of(header.declared_rows or 0, 'binary vector')} of {header.dim:,} values"
