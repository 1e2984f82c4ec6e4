"""One rank's part of several global batches. They are gathered together, and cut apart at the end."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textfeed._base.json_values import python_values
from textfeed._base.kernels import I64, scratch
from textfeed._base.ragged import Ragged, offsets_from, ranges
from textfeed.batching.fields import Field
from textfeed.batching.gather import count_up, fill_narrow_runs, fill_runs
from textfeed.batching.padding import gather_spans
from textfeed.errors import UsageError
from textfeed.planning.stream import by_source
from textfeed.planning.window import Window
from textfeed.storage.mapped import Located
from textfeed.storage.rows import Rows


def locate(sources: Sequence[Rows], column: str | Field, numbers: I64, rows: I64) -> Located:
    """Row `rows[i]` of source `numbers[i]`: as it is stored, or as a field has it."""
    field = Field(column) if isinstance(column, str) else column
    if len(sources) == 1 or not len(rows):
        return field.locate(sources[0], rows)
    addresses, lengths = np.empty((2, len(rows)), np.int64)
    owners = []
    for number, chosen in by_source(numbers):
        owners.append(field.locate(sources[number], rows[chosen]))
        addresses[chosen], lengths[chosen] = owners[-1].addresses, owners[-1].lengths
    return Located(addresses, lengths, owners[0].dtype, owners)


class Share:
    """One rank's sequences at some steps of a window.

    All ranks get the same number of lines. If the sequences do not divide evenly, its last one is filler.
    """

    def __init__(
        self, sources: Sequence[Rows], window: Window, steps: I64, rank: int, ranks: int, pad_left: bool
    ) -> None:
        self.sources, self.window, self.steps, self.pad_left = sources, window, steps, pad_left
        self.rank, self.ranks = rank, ranks
        each, extra = np.divmod(window.batches[steps + 1] - window.batches[steps], ranks)
        self.real_lines = each + (rank < extra)
        self.heights = each + (extra > 0)
        self.first_lines = offsets_from(self.heights)
        firsts = window.batches[steps] + rank * each + np.minimum(rank, extra)
        span_counts = window.sequences[firsts + self.real_lines] - window.sequences[firsts]
        self.first_spans = offsets_from(span_counts)
        chosen = ranges(window.sequences[firsts], span_counts)
        self.spans, self.starts, self.offsets = (
            window.spans.take(chosen),
            window.starts[chosen],
            window.offsets[chosen],
        )
        self.notes = np.empty((len(chosen), 0), np.int64) if window.notes is None else window.notes[chosen]
        # For each span: its step among these, and its line in that step.
        self.step_of = np.repeat(np.arange(len(steps)), span_counts)
        self.line_of = ranges(0, self.real_lines)
        sequences = np.repeat(firsts, self.real_lines) + self.line_of
        self.line_of = np.repeat(self.line_of, window.sequences[sequences + 1] - window.sequences[sequences])
        self._located: dict[str | Field, Located] = {}

    @cached_property
    def whole(self) -> Share:
        """The same steps, of all ranks."""
        return Share(self.sources, self.window, self.steps, 0, 1, self.pad_left)

    def first_row_of(self, step: int) -> Share:
        """The first sequence of that step's global batch, alone."""
        batch = self.steps[step : step + 1]
        sequences = int(np.diff(self.window.batches)[batch[0]])
        return Share(self.sources, self.window, batch, 0, sequences, self.pad_left)

    def row_by_row(self) -> Share:
        """Each span's whole row on a line of its own, and then the filler: the order of `Batch.rows`."""
        other = copy.copy(self)
        vars(other).pop("lines", None)
        other.real_lines = np.diff(self.first_spans)
        other.heights = other.real_lines + self.heights - self.real_lines
        other.first_lines, other.line_of = offsets_from(other.heights), ranges(0, other.real_lines)
        other.starts = other.offsets = np.zeros_like(self.starts)
        return other

    @cached_property
    def lines(self) -> I64:
        """For each span, its line among those of all the steps."""
        return self.first_lines[self.step_of] + self.line_of

    def locate(self, column: str | Field) -> Located:
        if column not in self._located:
            self._located[column] = locate(self.sources, column, self.spans.sources, self.spans.rows)
        return self._located[column]

    @cached_property
    def distinct_rows(self) -> tuple[I64, I64]:
        """One span of each distinct row, and each span's index among those. A long row has many spans."""
        keys = self.spans.rows * len(self.sources) + self.spans.sources
        _, spans, indices = np.unique(keys, return_index=True, return_inverse=True)
        return spans, indices

    def lists(self, column: str, spans: I64 | slice = slice(None)) -> Ragged:
        """For each of these spans, a copy of all the numbers of its row."""
        return locate(self.sources, column, self.spans.sources[spans], self.spans.rows[spans]).lists()

    def cells(self, column: str, spans: I64 | slice = slice(None)) -> NDArray[Any]:
        """For each of these spans, its row's value in a column that is not encoded."""
        numbers, positions = self.spans.sources[spans], self.spans.rows[spans]
        cells = np.full(len(positions), None, object)
        for number, chosen in by_source(numbers):
            if column in (rows := self.sources[number]).store.manifest.columns:
                found = python_values(rows.take(positions[chosen], [column]).column(0))
                cells[chosen] = np.fromiter(found, object, len(found))
        return cells

    def row_name(self, span: int | np.integer[Any]) -> str:
        return f"{self.sources[self.spans.sources[span]].name}, row {self.spans.rows[span]}"

    def sum_by_step(self, of_spans: NDArray[Any]) -> I64:
        return np.diff(offsets_from(of_spans)[self.first_spans])

    def grid(self, planned: int) -> Grid:
        """The grid of the column at this index among the task's fields."""
        return Grid(self, self.spans.lengths[planned], self.window.widths[planned, self.steps])

    def scalars(self, field: Field) -> list[NDArray[Any]]:
        """For a column with one number in each row."""
        ones = np.ones(len(self.spans), np.int64)
        return self.split_lines(Grid(self, ones, np.ones_like(self.steps)).gather(field))

    def by_line(self, of_spans: I64, filler: int) -> list[NDArray[Any]]:
        values = np.full(self.first_lines[-1], filler)
        values[self.lines] = of_spans
        return self.split_lines(values)

    def split_lines(self, of_lines: Any) -> list[Any]:
        return [of_lines[start:stop] for start, stop in itertools.pairwise(self.first_lines.tolist())]


class Grid:
    """The offsets of a share's spans in one flat array, which holds a padded matrix for each step."""

    def __init__(self, share: Share, lengths: I64, widths: I64) -> None:
        self._share = share
        self.lengths = np.ascontiguousarray(lengths)
        self.widths = widths
        self.firsts = offsets_from(share.heights * widths)
        self.size = int(self.firsts[-1])
        of_spans = widths[share.step_of]
        offsets = of_spans - lengths if share.pad_left else share.offsets
        self.targets = self.firsts[share.step_of] + share.line_of * of_spans + offsets

    def gather(self, field: Field, pad: int | None = None) -> NDArray[Any]:
        share = self._share
        rows = share.locate(field)
        rows = replace(rows, addresses=field.first_kept(rows), lengths=field.kept(rows.lengths))
        template = field.template if field.holds_ids else None
        # The kernels check nothing, and these spans may have been planned for another column.
        is_too_short = share.starts + self.lengths > rows.lengths + len(template or ())
        if is_too_short.any() or (field.holds_ids and rows.dtype.itemsize not in (2, 4)):
            raise UsageError(f"the rows of {field.column!r} do not fit the spans that were planned")
        pad = 0 if template is None else field.pad if pad is None else pad
        return gather_spans(rows, template, (share.starts, self.lengths, self.targets), self.size, pad)

    def mask(self, *, narrow: bool = False) -> NDArray[Any]:
        """The attention mask. An empty line gets a single 1, since a softmax over nothing is NaN."""
        share = self._share
        widths = np.repeat(self.widths, share.heights)
        ones = np.maximum(np.bincount(share.lines, self.lengths, len(widths)).astype(np.int64), 1)
        starts = offsets_from(widths)[:-1] + (widths - ones if share.pad_left else 0)
        return self.filled(starts, ones, np.ones_like(ones), 0, narrow=narrow)

    def filled(
        self, starts: I64, lengths: I64, values: I64, background: int, *, narrow: bool = False
    ) -> NDArray[Any]:
        """Fills runs, which are sorted by offset, with one value each. `narrow` gives int32."""
        out = scratch(self.size, np.int32 if narrow else np.int64)
        fill = fill_narrow_runs if narrow else fill_runs
        fill(starts, lengths, values, len(starts), background, out, self.size)
        return out

    @cached_property
    def borders(self) -> I64:
        """The offset of each span and of each run of padding, and the total size."""
        line_starts = offsets_from(np.repeat(self.widths, self._share.heights))
        runs = [line_starts, self.targets, self.targets + self.lengths]
        offsets = np.sort(np.concatenate(runs), kind="stable")  # This kind merges runs that are in order.
        return offsets[np.diff(offsets, prepend=-1) > 0]

    def positions(self) -> I64:
        positions = scratch(self.size, np.int64)
        count_up(self.borders, len(self.borders) - 1, positions)
        return positions

    def split(self, flat: NDArray[Any]) -> list[NDArray[Any]]:
        shapes = zip(self._share.heights.tolist(), self.widths.tolist(), strict=True)
        starts = (self.firsts[:-1] * flat.itemsize).tolist()
        view: Any = np.ndarray
        return list(map(view, shapes, itertools.repeat(flat.dtype), itertools.repeat(flat), starts))
