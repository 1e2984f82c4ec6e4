"""Single columns of a share's rows, as they appear in a batch under their own names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from textfeed._base.kernels import I64
from textfeed.batching.fields import Field, Schema
from textfeed.batching.share import Grid, Share

# For each key of a batch, its value at each step of a share.
Values = dict[str, Sequence[Any]]


def single_values(share: Share, name: str, schema: Schema) -> list[Any]:
    """A column of one label or number in each row, as arrays, or one that is not encoded, as lists."""
    if name in schema.features:
        return share.scalars(Field.of(name, schema.features[name]))
    cells = np.full(share.first_lines[-1], None, object)
    cells[share.lines] = share.cells(name)
    return share.split_lines(list(cells))


def padded_lists(share: Share, grid: Grid, field: Field) -> Values:
    return {
        field.column: grid.split(grid.gather(field)),
        f"{field.column}_lengths": share.by_line(grid.lengths, filler=1),
    }


def _lengths_and_widths(share: Share, field: Field) -> tuple[I64, I64]:
    lengths = field.kept(share.locate(field).lengths) + len(field.template)
    widths = np.ones(len(share.steps), np.int64)
    np.maximum.at(widths, share.step_of, lengths)
    return lengths, widths


def row_lists(share: Share, field: Field) -> list[list[Any]]:
    """For each step, an array for each of its rows, without padding."""
    grid = Grid(share, *_lengths_and_widths(share, field))
    flat, bounds = grid.gather(field), zip(grid.targets.tolist(), grid.lengths.tolist(), strict=True)
    rows, firsts = [flat[start : start + size] for start, size in bounds], share.first_spans.tolist()
    return [rows[firsts[step] : firsts[step + 1]] for step in range(len(share.steps))]


def kept_columns(share: Share, names: Sequence[str], schema: Schema) -> Values:
    """The columns of `Loader(keep=)`, with a value for each entry of `Batch.rows`."""
    values: Values = {}
    by_row = share.row_by_row()
    for name in names:
        if schema.is_list(name):
            field = schema.field(name)
            lengths, _ = _lengths_and_widths(by_row, field)
            _, widths = _lengths_and_widths(share.whole, field)  # All ranks get one width.
            values |= padded_lists(by_row, Grid(by_row, lengths, widths), field)
        else:
            values[name] = single_values(by_row, name, schema)
    return values
