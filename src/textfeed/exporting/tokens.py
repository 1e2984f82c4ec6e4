"""One text column as a stream of ids: a flat token file, and the index that makes it Megatron's."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np

from textfeed._base.ragged import Ragged, offsets_from
from textfeed.encoding import Text
from textfeed.encoding.features.text import Template
from textfeed.errors import DataError, UsageError

_MAGIC, _VERSION = b"MMIDIDX\0\0", 1
_DTYPE_CODES = {"int32": 4, "uint16": 8}
_LENGTH = np.dtype("<i4")
_ENTRIES_AT_A_TIME = 1 << 18


def template_of(column: str, text: Text) -> Template:
    """What `CausalLM` puts around a document."""
    template = text.document_template
    if not template.end and text.needs_end_token:
        raise UsageError(
            f"the tokenizer of {column!r} has no token that ends a document. Name one with Text(end=), "
            "or pass special_tokens=False to join the documents without one"
        )
    return template


def surrounded(documents: Ragged, template: Template) -> Ragged:
    if not len(template):
        return documents
    count, ids = len(documents), np.array(template.start + template.end, documents.values.dtype)
    pieces = Ragged.concat([documents, Ragged(np.array([0, len(template.start), len(ids)]), ids)])
    order = np.empty((count, 3), np.int32)
    order[:, 0], order[:, 1], order[:, 2] = count, np.arange(count), count + 1
    return pieces.take(order.ravel(), np.arange(0, order.size + 1, 3))


def write_ids(parts: Iterable[Ragged], file: IO[bytes]) -> int:
    """Write the ids of all parts, and return how many there were."""
    count = 0
    for part in parts:
        file.write(part.values.view(np.uint8).data)
        count += len(part.values)
    return count


class MegatronIndex:
    """The `.idx` file: each sequence's length and byte offset in the `.bin`, and each document's first one.

    Here every document is one sequence. The lengths are buffered in the file `spool`, not in memory.
    """

    def __init__(self, spool: IO[bytes], dtype: np.dtype[Any]) -> None:
        self._spool = spool
        self._dtype = dtype
        self._count = 0

    def note(self, part: Ragged) -> Ragged:
        lengths = part.lengths
        if lengths.max(initial=0) > np.iinfo(_LENGTH).max:
            row = self._count + int(lengths.argmax())
            raise DataError(f"row {row} has {lengths.max():,} tokens, too many for a sequence of Megatron's")
        self._spool.write(lengths.astype(_LENGTH).tobytes())
        self._count += len(part)
        return part

    def write(self, file: IO[bytes]) -> None:
        borders = self._count + 1
        file.write(
            _MAGIC + struct.pack("<QBQQ", _VERSION, _DTYPE_CODES[self._dtype.name], self._count, borders)
        )
        for block in self._spooled():
            file.write(block)
        tokens = 0
        for block in self._spooled():
            starts = tokens + offsets_from(np.frombuffer(block, _LENGTH))
            file.write((starts[:-1] * self._dtype.itemsize).astype("<i8").tobytes())
            tokens = int(starts[-1])
        for first in range(0, borders, _ENTRIES_AT_A_TIME):
            file.write(np.arange(first, min(first + _ENTRIES_AT_A_TIME, borders), dtype="<i8").tobytes())

    def _spooled(self) -> Iterator[bytes]:
        self._spool.seek(0)
        return iter(lambda: self._spool.read(_ENTRIES_AT_A_TIME * _LENGTH.itemsize), b"")
