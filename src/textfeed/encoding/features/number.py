"""The feature for scores, weights and other numbers."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from textfeed._base.json_values import first_value
from textfeed._base.namings import Namings
from textfeed._base.ragged import is_list, is_string, split_lists, to_numpy
from textfeed.encoding.feature import Attachments, Feature, each_cell, refuse_nulls
from textfeed.encoding.strings.list_cells import Lists, check_lists
from textfeed.errors import DataError, RowError, UsageError, check_choice, show

_FLAGS = re.compile(r"[01](,[01])?")
_MAY_BE_GROUPED = re.compile(r"\d[.,]\d{3}(?!\d)")  # The other cells decide what such a cell means.
_LISTED = re.compile(r"\[.*\]|[-+\d.eE]++([,;|\s])\s*+[-+\d.].*", re.DOTALL)
_FIRST_ROWS = 1000


class Number(Feature):
    """A number in each row, or a list of them, such as a score or a weight.

    Cells may be numbers or text. A value that is missing, not finite, or does not fit `dtype` is an error
    that names its row.

    Args:
        dtype: The NumPy type of integer or float that the values are stored and batched in.
        decimal: The decimal mark of numbers that are written as text. It is needed only if the cells leave
            open whether a value such as 1,234 has a decimal comma.
        lists: Read lists that are written as text, as in a CSV file. Give their separator, or True for lists
            in brackets.

    Example:
        ```python
        data = textfeed.read([{"score": "2,5"}, {"score": "4"}]).encode(score=textfeed.Number(decimal=","))
        assert data["score"] == [2.5, 4.0]
        ```
    """

    def __init__(
        self, dtype: DTypeLike = "float32", *, decimal: Literal[".", ","] | None = None, lists: Lists = None
    ) -> None:
        self.lists = check_lists(lists)
        self.decimal = check_choice("decimal", decimal, (".", ",", None))
        try:
            self.dtype = np.dtype(dtype)
        except TypeError:
            self.dtype = np.dtype(object)
        if self.dtype.kind not in "iuf" or self.dtype.itemsize > 8:
            raise UsageError(f'Number takes a type of integer or float, such as "int64", not {dtype!r}')

    def __repr__(self) -> str:
        return f"Number({self.dtype.name!r})"

    def recipe(self) -> dict[str, Any]:
        return self.export()[0]

    def _suited_to(self, column: pa.Array) -> Feature:
        if self.lists is None and self.decimal is None and is_string(column.type):
            cells = sorted(cell for cell in column[:_FIRST_ROWS].to_pylist() if cell)
            if all(map(_FLAGS.fullmatch, cells)) and (listed := [cell for cell in cells if "," in cell]):
                raise DataError(
                    f"{show(listed[0])} may be a list or have a decimal comma. "
                    'For lists, use Number(lists=","); for one number, Number(decimal=",")'
                )
        return self

    def clues(self, column: pa.Array, namings: Namings) -> dict[str, str]:
        cells = split_lists(column)[1] if is_list((column := self.cells_of(column)).type) else column
        if self.decimal or not is_string(cells.type):
            return {}
        from textfeed.encoding.features.numerals import marks_in

        return marks_in(cells)

    def check_clues(self, clues: Mapping[str, str], latest: Callable[[], pa.Array]) -> None:
        """Refuse a cell such as 1.234 if any chunk of the column has a decimal comma."""
        from textfeed.encoding.features.numerals import clash_among, refuse_clash

        if clash := clash_among(clues):
            each_cell(self.cells_of(latest()), partial(refuse_clash, clash))

    def finish(self, draft: pa.Array) -> pa.Array:
        return each_cell(draft, self._convert)

    def _convert(self, cells: pa.Array) -> pa.Array:
        refuse_nulls(cells, "the number is missing")
        if self.decimal != "," and (numbers := self._try(cells)) is not None:
            return numbers
        given = cells
        if is_string(cells.type):
            from textfeed.encoding.features.numerals import plain_numerals

            cells = plain_numerals(cells, self.decimal)
        if (numbers := self._try(cells)) is not None:
            return numbers

        def others() -> Iterator[tuple[int, str]]:
            for row in self._all_refused(cells):
                if not _MAY_BE_GROUPED.search(str(cell := first_value(given[row:]))):
                    yield row, self._cause(cell)

        first = next(self._refused(cells))
        raise RowError(first, self._cause(first_value(given[first:])), others)

    def _all_refused(self, cells: pa.Array) -> list[int]:
        """Text with a letter that no numeral has needs no search."""
        import pyarrow.compute as pc

        is_word = pc.match_substring_regex(cells.cast(pa.string()), "[g-wyzG-WYZ/]")
        is_word = is_word.to_numpy(zero_copy_only=False)
        rest, rows = cells.filter(~is_word), np.flatnonzero(~is_word)
        refused = rows[list(self._refused(rest))].tolist() if self._try(rest) is None else []
        return sorted([*np.flatnonzero(is_word).tolist(), *refused])

    def _refused(self, cells: pa.Array, start: int = 0) -> Iterator[int]:
        """The cells that fail, given that some do. It bisects, since Arrow does not say which it refused."""
        if len(cells) == 1:
            yield start
            return
        half = len(cells) // 2
        if is_in_first := self._try(cells[:half]) is None:
            yield from self._refused(cells[:half], start)
        if not is_in_first or self._try(cells[half:]) is None:
            yield from self._refused(cells[half:], start + half)

    def _cause(self, cell: object) -> str:
        cause = f"{show(cell)} is not a finite number that {self.dtype} holds"
        if not self.lists and isinstance(cell, str) and (listed := _LISTED.fullmatch(cell.strip())):
            cause += f". For a list, use Number(lists={listed[1] or True!r})"
        return cause

    def _try(self, cells: pa.Array) -> pa.Array | None:
        import pyarrow.compute as pc

        is_float = self.dtype.kind == "f"
        if is_string(cells.type):
            cells = pc.utf8_trim_whitespace(cells)
            if not is_float:
                cells = pc.replace_substring_regex(cells, r"^\+|\.0*$", "")
        try:
            numbers = cells.cast(pa.from_numpy_dtype(self.dtype), safe=not is_float)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return None if len(cells) else pa.nulls(0, pa.from_numpy_dtype(self.dtype))
        return numbers if np.isfinite(to_numpy(numbers)).all() else None

    def gives_same_ids(self, other: Self) -> bool:
        return self.dtype == other.dtype

    def export(self) -> tuple[dict[str, Any], Attachments]:
        settings = {"dtype": self.dtype.name, "decimal": self.decimal, "lists": self.lists}
        return {key: value for key, value in settings.items() if value is not None}, {}

    @classmethod
    def restore(cls, settings: dict[str, Any], attachments: Attachments) -> Self:
        return cls(settings["dtype"], decimal=settings.get("decimal"), lists=settings.get("lists"))
