"""Applies a tokenizer to a column that holds texts, lists of words, or both."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from textfeed._base.json_values import first_value
from textfeed._base.ragged import Ragged, is_list, is_string, split_lists, to_numpy
from textfeed.encoding.feature import refuse_nulls, refuse_rows, rows_of
from textfeed.errors import RowError, show

_NO_TEXT = "Text takes strings or lists of strings, not "
_FOR_IDS = ". For a column of ids, use Ids(), or a Text with their tokenizer or vocab="
_MISSING = "the text is missing. Drop such rows with `filter`, or fill them in with `map`"

Numbering = Callable[[Ragged], Ragged]


def number_column(column: pa.Array, of_texts: Numbering, of_tokens: Numbering) -> Ragged:
    if pa.types.is_union(column.type) and column.type.mode == "dense":
        return _number_mixed(column, of_texts, of_tokens)
    if not is_list(column.type):
        return of_texts(strings_of(column))
    refuse_nulls(column, _MISSING)
    offsets, tokens = split_lists(column)
    with rows_of(offsets):
        each_token = of_tokens(strings_of(tokens))
    return Ragged(each_token.offsets[offsets], each_token.values)


def strings_of(cells: pa.Array) -> Ragged:
    refuse_nulls(cells, _MISSING)
    if not len(cells):
        return Ragged.of_strings([])
    if not is_string(cells.type):
        advice = _FOR_IDS if pa.types.is_integer(cells.type) else ""
        refuse_rows(np.arange(len(cells)), lambda row: _NO_TEXT + show(first_value(cells[row:])) + advice)
    return Ragged.of_strings(cells)


def _number_mixed(column: pa.Array, of_texts: Numbering, of_tokens: Numbering) -> Ragged:
    column = pa.concat_arrays([column])  # `type_codes` ignores the offset of a slice.
    kinds = to_numpy(column.type_codes)
    parts, rows_of_parts = [], []
    for index, code in enumerate(column.type.type_codes):
        rows = np.flatnonzero(kinds == code)
        cells = column.field(index).take(column.offsets.take(rows))
        try:
            parts.append(number_column(cells, of_texts, of_tokens))
        except RowError as error:
            raise RowError(int(rows[error.row]), error.cause) from None
        rows_of_parts.append(rows)
    return Ragged.concat(parts).take(np.argsort(np.concatenate(rows_of_parts)))
