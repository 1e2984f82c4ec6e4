"""TFRecord files of `tf.Example` messages."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from textfeed._base.ragged import to_arrow
from textfeed.errors import DataError, RowError, show
from textfeed.reading import limits
from textfeed.reading.files.inputs import Files, Input
from textfeed.reading.formats.table_reader import TableReader
from textfeed.reading.formats.tfrecord.examples import (
    BYTES,
    FLOATS,
    INTEGERS,
    KIND_NAMES,
    NO_KIND,
    Column,
    Examples,
)
from textfeed.reading.formats.tfrecord.frames import Frames, read_frames
from textfeed.reading.source import CHUNK_BYTES
from textfeed.reading.tables.buffers import list_array, table_of
from textfeed.reading.tables.joining import needed_columns, select_columns
from textfeed.reading.tables.slices import BATCH_ROWS

_MOST_TASKS = 4096
_TYPES = {NO_KIND: pa.null(), BYTES: pa.binary(), FLOATS: pa.float32(), INTEGERS: pa.int64()}


@dataclass
class ColumnType:
    """One key's kind of value, whether each record has just one, and whether its bytes are UTF-8."""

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


_Types = dict[str, ColumnType]


def _merged(of_runs: list[_Types]) -> _Types:
    merged: _Types = {}
    for types in of_runs:
        for name, new in types.items():
            old = merged.get(name, new)
            if old.kind and new.kind not in (NO_KIND, old.kind):
                raise DataError(f"the key {show(name)} holds values of two kinds")
            is_single, is_text = old.is_single and new.is_single, old.is_text and new.is_text
            merged[name] = ColumnType(old.kind or new.kind, is_single, is_text)
    _check_keys(merged)
    return merged


def _check_keys(types: _Types) -> None:
    if len(types) > limits.KEYS:
        raise RowError(0, f"the records have more than {limits.KEYS:,} different keys")


def _is_text(values: pa.Array) -> bool:
    try:
        values.view(pa.string()).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _first_not_text(column: Column) -> int:
    place = next(place for place in range(len(column.values)) if not _is_text(column.values.slice(place, 1)))
    return int(np.searchsorted(column.offsets, place, "right")) - 1


class RecordReader(TableReader):
    """Every TFRecord file is read through this. A subclass's `to_table` makes columns of the `Examples`."""

    unit = "record"

    def batches(self, file: Input, chunk_bytes: int) -> Iterator[tuple[Examples, float]]:
        with file.open() as stored:
            found = read_frames(file.unpacked(stored).read, BATCH_ROWS, limits.RECORD_BYTES)
            no_records = Frames(np.empty(0, np.uint8), np.zeros(1, np.int64))  # It still gives the columns.
            position = 0
            for frames in itertools.chain([next(found, no_records)], found):
                yield Examples(frames, limits.KEYS), (stored.tell() - position) / max(file.stored_bytes, 1)
                position = stored.tell()


class ExampleReader(RecordReader):
    """A column for each key. The files declare no types, so a first pass over all records infers them."""

    _types: _Types | None = None

    def survey(self, files: Files) -> None:
        self._types = files.memoized(lambda: self._infer_side_by_side(files))

    def recipe(self) -> dict[str, Any]:
        types = self._types
        return {"types": types and {name: list(astuple(types[name])) for name in sorted(types)}}

    def _infer_side_by_side(self, files: Files) -> _Types | None:
        entries, step = files.entries, 1 + len(files.entries) // _MOST_TASKS
        runs = [
            Files(entries[at : at + step], self.options, is_part=True) for at in range(0, len(entries), step)
        ]
        if len(runs) > 1:
            # The pass in order below finds the first fault, and the record in which types first clash.
            with contextlib.suppress(DataError):
                found = [types for types in files.map(self._infer_types, runs) if types is not None]
                return _merged(found) if found else None
        return self._infer_types(files)

    def _infer_types(self, files: Files) -> _Types | None:
        """None if the files hold no record."""
        types: _Types = {}

        def widen(examples: Examples) -> int:
            for name in examples:
                types.setdefault(name, ColumnType()).widen(name, examples.column(name))
            _check_keys(types)
            return len(examples)

        counts = (count for file in files for count, _, _ in self.convert_batches(file, CHUNK_BYTES, widen))
        return types if sum(counts) else None

    def to_table(self, batch: Examples) -> pa.Table:
        types, selection = self._types, self.options.columns
        if types is None:
            return table_of({name: pa.nulls(0) for name in selection or ()}, 0)
        names = needed_columns(sorted(types), selection)  # A record's keys come in any order.
        columns = {name: types[name].array(name, batch.column(name)) for name in names}
        return select_columns(table_of(columns, len(batch)), selection)
