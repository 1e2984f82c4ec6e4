"""The base class of readers that go through a file in order and get its rows in batches."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from textfeed.errors import DataError, RowError, UsageError, show
from textfeed.reading import limits
from textfeed.reading.files.compression import unpacking
from textfeed.reading.files.inputs import Files, Input
from textfeed.reading.formats.reader import Reader
from textfeed.reading.source import Chunk
from textfeed.reading.tables.joining import normalise
from textfeed.reading.tables.slices import Slice, chunks_of, cut_table


class TableReader(Reader):
    """A subclass gives `batches`. This class validates them, applies `columns=`, numbers the rows for
    errors, and groups them into chunks."""

    unit = "row"  # What errors call a row.
    first_number = 1  # Of the first row that `batches` gives. It is higher for a later section of a file.

    @abstractmethod
    def batches(self, file: Input, chunk_bytes: int) -> Iterator[tuple[Any, float]]:
        """The file's `pa.RecordBatch`es, each with the fraction of the file that it stands for.

        To report a bad row, raise a `RowError` that counts from the first row not yet yielded.
        """

    def to_table(self, batch: Any) -> pa.Table:
        """Override this if `batches` yields something other than record batches."""
        return normalise(batch, self.options.columns)

    def chunks(self, files: Files, chunk_bytes: int) -> Iterator[Chunk]:
        return chunks_of(self._slices(files, chunk_bytes), chunk_bytes, files.size)

    def _slices(self, files: Files, chunk_bytes: int) -> Iterator[Slice]:
        for file in files:
            for table, number, fraction in self.convert_batches(file, chunk_bytes, self.to_table):
                if number == self.first_number:
                    _check_nesting(table.schema, file.name)
                place, share = f"{file.name}, {self.unit}", int(file.share * fraction)
                yield from cut_table(table, place, number, share, chunk_bytes)

    def convert_batches(
        self, file: Input, chunk_bytes: int, convert: Callable[[Any], Any]
    ) -> Iterator[tuple[Any, int, float]]:
        """Each converted batch, the number of its first row, and its fraction. Errors get their place."""
        number = self.first_number
        try:
            with unpacking(file.name):
                for batch, fraction in self.batches(file, chunk_bytes):
                    yield convert(batch), number, fraction
                    number += len(batch)
        except RowError as error:
            raise DataError(f"{file.name}, {self.unit} {number + error.row}: {error.cause}") from None
        except UsageError as error:
            raise UsageError(f"{file.name}: {error}") from None


def _check_nesting(schema: pa.Schema, name: str) -> None:
    def depth(kind: pa.DataType) -> int:
        return max((1 + depth(kind.field(index).type) for index in range(kind.num_fields)), default=0)

    for field in schema:
        if depth(field.type) > limits.NESTING:
            cause = f"is nested deeper than the limit of {limits.NESTING} levels"
            raise DataError(f"{name}: the column {show(field.name)} {cause}")
