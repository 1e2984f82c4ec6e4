"""TFRecord files of `tf.Example` messages. They declare no types, so a first pass finds the columns'."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa

from textfeed._base.ragged import to_arrow
from textfeed.errors import DataError, RowError, UsageError, show
from textfeed.reading import limits
from textfeed.reading.files.inputs import Files, Input
from textfeed.reading.formats.tfrecord.examples import (
    BYTES,
    FLOATS,
    INTEGERS,
    KIND_NAMES,
    NO_KIND,
    Column,
    Examples,
)
from textfeed.reading.formats.tfrecord.frames import read_frames
from textfeed.reading.options import Options
from textfeed.reading.tables.buffers import list_array, table_of
from textfeed.reading.tables.joining import needed_columns, select_columns
from textfeed.reading.tables.slices import BATCH_ROWS, Slice, cut_table

_Result = TypeVar("_Result")
_TYPES = {NO_KIND: pa.null(), BYTES: pa.binary(), FLOATS: pa.float32(), INTEGERS: pa.int64()}


@dataclass
class Shape:
    """What all the records have under one key."""

    kind: int = NO_KIND
    is_single: bool = True
    is_text: bool = True

    def check_kind(self, name: str, column: Column) -> None:
        if column.kind not in (NO_KIND, self.kind):
            found, known = KIND_NAMES[column.kind], KIND_NAMES.get(self.kind, "nothing")
            row = (
                column.present.argmax() if not len(column.values) else np.diff(column.offsets).nonzero()[0][0]
            )
            raise RowError(int(row), f"the key {show(name)} holds {found} instead of {known}")

    def widen(self, name: str, column: Column) -> None:
        self.kind = self.kind or column.kind
        self.check_kind(name, column)
        self.is_single &= np.array_equal(np.diff(column.offsets), column.present)
        self.is_text = self.is_text and (column.kind != BYTES or _is_text(column.values))

    def array(self, name: str, column: Column) -> pa.Array:
        self.check_kind(name, column)
        values = column.values if column.kind else pa.nulls(0, _TYPES[self.kind])
        if self.kind == BYTES and self.is_text:
            if not _is_text(values):
                raise RowError(_first_not_text(column), f"the text of {show(name)} is not UTF-8")
            values = values.view(pa.string())
        is_whole = column.present.all()
        if not self.is_single:
            return list_array(column.offsets, values, None if is_whole else column.present)
        if len(wrong := np.flatnonzero(np.diff(column.offsets) != column.present)):
            raise RowError(int(wrong[0]), f"the key {show(name)} should hold one value")
        if is_whole:
            return values
        places = np.where(column.present, column.offsets[:-1], len(values))
        return pa.concat_arrays([values, pa.nulls(1, values.type)]).take(to_arrow(places))


def _is_text(values: pa.Array) -> bool:
    try:
        values.view(pa.string()).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _first_not_text(column: Column) -> int:
    place = next(place for place in range(len(column.values)) if not _is_text(column.values.slice(place, 1)))
    return int(np.searchsorted(column.offsets, place, "right")) - 1


def each_batch(file: Input, work: Callable[[Examples], _Result]) -> Iterator[tuple[_Result, int, int]]:
    """`work` on each batch of a file's records, with the first one's number and the batch's stored bytes."""
    number, position = 1, 0
    with file.open() as stored:
        stream = file.unpacked(stored)
        try:
            for frames in read_frames(stream.read, BATCH_ROWS, limits.RECORD_BYTES):
                examples = Examples(frames, limits.KEYS)
                yield work(examples), number, stored.tell() - position
                number, position = number + len(examples), stored.tell()
        except RowError as error:
            raise DataError(f"{file.name}, record {number + error.row}: {error.cause}") from None


def survey_records(files: Iterable[Input]) -> dict[str, Shape] | None:
    """The files declare no types, so this reads them all. None if they hold no record."""
    shapes: dict[str, Shape] = {}

    def survey(examples: Examples) -> None:
        for name in examples:
            shapes.setdefault(name, Shape()).widen(name, examples.column(name))
        if len(shapes) > limits.KEYS:
            raise RowError(0, f"the records have more than {limits.KEYS:,} different keys")

    return shapes if sum(1 for file in files for _ in each_batch(file, survey)) else None


def cut_records(
    files: Files, shapes: dict[str, Shape] | None, options: Options, chunk_bytes: int
) -> Iterator[Slice]:
    name = files.name
    if shapes is None:
        empty = table_of({column: pa.nulls(0) for column in options.columns or ()}, 0)
        yield from cut_table(empty, f"{name}, record", 1, 0, chunk_bytes)
        return

    def table(examples: Examples) -> pa.Table:
        columns = {name: shapes[name].array(name, examples.column(name)) for name in names}
        return select_columns(table_of(columns, len(examples)), options.columns)

    try:
        names = needed_columns(sorted(shapes), options.columns)  # A record's keys come in any order.
    except UsageError as error:
        raise UsageError(f"{name}: {error}") from None
    for file in files:
        for rows, number, size in each_batch(file, table):
            share = file.share * size // max(file.stored_bytes, 1)
            yield from cut_table(rows, f"{file.name}, record", number, share, chunk_bytes)
