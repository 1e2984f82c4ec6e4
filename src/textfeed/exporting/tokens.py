"""One text column as a stream of ids: a flat token file, and the index that makes it Megatron's."""

from __future__ import annotations

import shutil
import struct
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np

from textfeed._base.ragged import Ragged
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


def with_megatron_index(
    parts: Iterable[Ragged], rows: int, dtype: str, index: IO[bytes], spool: IO[bytes]
) -> Iterator[Ragged]:
    """Pass `parts` on, and write their `.idx` file, in which every document is one sequence.

    That file has three arrays: the sequences' lengths, their byte offsets in the `.bin`, and each document's
    first sequence. The offsets wait in the file `spool`, not in memory, until the lengths are written.
    """
    index.write(_MAGIC + struct.pack("<QBQQ", _VERSION, _DTYPE_CODES[dtype], rows, rows + 1))
    row = size = 0
    for part in parts:
        lengths = part.lengths
        if lengths.max(initial=0) > np.iinfo(_LENGTH).max:
            row += int(lengths.argmax())
            raise DataError(f"row {row} has {lengths.max():,} tokens, too many for a sequence of Megatron's")
        index.write(lengths.astype(_LENGTH).tobytes())
        spool.write((size + part.offsets[:-1] * part.values.itemsize).astype("<i8").tobytes())
        row, size = row + len(part), size + part.values.nbytes
        yield part
    spool.seek(0)
    shutil.copyfileobj(spool, index)
    for first in range(0, rows + 1, _ENTRIES_AT_A_TIME):
        index.write(np.arange(first, min(first + _ENTRIES_AT_A_TIME, rows + 1), dtype="<i8").tobytes())
