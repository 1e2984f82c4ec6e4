"""Renders a chunk of conversations: once for each shape where that provably gives the same text.

An outline is the rendering of a shape, with a placeholder for each core (see `shapes`). It serves each row of
that shape whose texts hold none of the template's needles (see `observing`). Other rows go to `stencils`.
"""

from __future__ import annotations

import functools
import itertools
import json
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textfeed._base.json_values import ValueFault, python_values
from textfeed._base.kernels import I64
from textfeed._base.ragged import Ragged, is_list, is_string, offsets_from, ranges, split_lists, to_arrow
from textfeed._base.workers import SpreadFunction
from textfeed.encoding.chat.observing import PLACEHOLDER, observed
from textfeed.encoding.chat.shapes import (
    LONGEST_SHAPE,
    REMEMBERED_SHAPES,
    Shapes,
    is_simple,
    with_placeholders,
)
from textfeed.encoding.chat.stencils import Stencils
from textfeed.encoding.chat.turns import Row, Turns
from textfeed.errors import DataError, RowError

_Part = tuple[I64, list[pa.Array]]  # Some rows' numbers in their chunk, and their cells.
_PART_ROWS = 200


class _Outline(NamedTuple):
    spans: list[str]
    is_plain: bool
    needles: frozenset[str] = frozenset()


class Rendered(NamedTuple):
    """Row `i` has the spans from `firsts[i]` to `firsts[i + 1]`; see `Rendering`."""

    spans: Ragged
    firsts: I64
    is_plain: NDArray[np.bool_]


class Outlines:
    """`spread` calls the `Stencils` of `turns`, perhaps in other processes."""

    def __init__(self, turns: Turns, spread: SpreadFunction) -> None:
        self._turns, self._spread = turns, spread
        self._remembered = functools.lru_cache(REMEMBERED_SHAPES)(self._outline)

    def __call__(self, columns: list[pa.Array]) -> Rendered:
        """`columns` are the fields of a `Row`."""
        is_alone = _has_tools(columns[1])  # Too few rows would share a shape.
        pieces = []
        if len(rows := np.flatnonzero(~is_alone)) or not len(is_alone):
            is_done, rendered = self._in_bulk(_taken(columns, rows) if is_alone.any() else columns)
            is_alone[rows[~is_done]] = True
            pieces.append(rendered)
        if not is_alone.any():
            return pieces[0]
        pieces += self._spread.map(_render_part, list(_parts(columns, np.flatnonzero(is_alone))))
        return _joined(pieces, np.argsort(np.argsort(is_alone, kind="stable")))

    def _in_bulk(self, columns: list[pa.Array]) -> tuple[NDArray[np.bool_], Rendered]:
        """Which rows an outline serves, and those rows."""
        shapes = Shapes(columns, self._turns.tags)
        chosen = shapes.of_rows.astype(np.int64)
        outlines = self._of_shapes(columns, np.unique(chosen, return_index=True)[1], shapes.has_parts)
        is_done = np.array([outline is not None for outline in outlines], bool)[chosen]
        for needle in {needle for outline in outlines if outline for needle in outline.needles}:
            is_sought = np.array([bool(outline and needle in outline.needles) for outline in outlines])
            is_done &= ~(is_sought[chosen] & shapes.rows_holding(needle))
        usable = [outline or _Outline([], False) for outline in outlines]
        return is_done, _filled(usable, chosen[is_done], np.flatnonzero(is_done), shapes)

    def _of_shapes(self, columns: list[pa.Array], firsts: I64, has_parts: bool) -> list[_Outline | None]:
        outlines: list[_Outline | None] = []
        for part in _parts(columns, firsts):
            try:
                shapes = [_shape_of(row, self._turns.tags, has_parts) for _, row in _rows_of(part)]
            except RowError:  # It comes again when these rows are rendered alone, in their order.
                shapes = [None] * len(part[0])
            outlines += [self._remembered(shape) if shape else None for shape in shapes]
        return outlines

    def _outline(self, shape: str) -> _Outline | None:
        try:
            spans, template, messages = self._turns(Row(*json.loads(shape)))
        except DataError:  # The rows are then rendered alone, so that an error is about their own text.
            return None
        if template is None:
            return _Outline(spans, True)
        seen = observed(template, messages, prompt=self._turns.is_prompt)
        return _Outline(spans, False, frozenset(seen.needles)) if seen and not any(seen.are_json) else None


def _taken(columns: list[pa.Array], rows: I64) -> list[pa.Array]:
    return [column.take(to_arrow(rows)) for column in columns]


def _parts(columns: list[pa.Array], rows: I64) -> Iterator[_Part]:
    """Copies of the rows, since pickling a slice would send the whole chunk's buffers."""
    for start in range(0, len(rows), _PART_ROWS):
        some = rows[start : start + _PART_ROWS]
        yield some, _taken(columns, some)


def _rows_of(part: _Part) -> Iterator[tuple[int, Row]]:
    numbers, columns = part
    try:
        # Arrow gives each struct the keys of all the others.
        cells = [python_values(column, struct_nulls=False) for column in columns]
    except ValueFault as fault:
        if len(numbers) == 1:
            raise RowError(int(numbers[0]), str(fault)) from None
        for at in range(len(numbers)):
            yield from _rows_of((numbers[at : at + 1], [column[at : at + 1] for column in columns]))
    else:
        yield from zip(numbers.tolist(), map(Row, *cells), strict=True)


def _render_part(stencils: Stencils, part: _Part) -> Rendered:
    texts: list[bytes] = []
    counts, are_plain = [], []
    for number, row in _rows_of(part):
        try:
            spans, is_plain = stencils(row)
            texts += map(str.encode, spans)
        except (DataError, UnicodeEncodeError) as error:
            raise RowError(number, str(error)) from None
        counts.append(len(spans))
        are_plain.append(is_plain)
    return Rendered(Ragged.of_bytes(texts), offsets_from(np.array(counts)), np.array(are_plain, bool))


def _joined(pieces: list[Rendered], order: I64) -> Rendered:
    """The rows of all the pieces, of which `order` chooses."""
    counts = np.concatenate([np.diff(piece.firsts) for piece in pieces])
    chosen = ranges(offsets_from(counts)[order], counts[order])
    spans = Ragged.concat([piece.spans for piece in pieces]).take(chosen)
    is_plain = np.concatenate([piece.is_plain for piece in pieces])
    return Rendered(spans, offsets_from(counts[order]), is_plain[order])


def _has_tools(tools: pa.Array) -> NDArray[np.bool_]:
    if is_list(tools.type):
        return np.diff(split_lists(tools)[0]) > 0
    return (
        Ragged.of_strings(tools).lengths > len("null")
        if is_string(tools.type)
        else np.zeros(len(tools), bool)
    )


def _shape_of(row: Row, tags: tuple[str, ...], has_parts: bool) -> str | None:
    """The row as JSON, with placeholders. None if it has more than texts, as few rows would share it."""
    if not isinstance(row.conversation, list):
        return None
    if not all(is_simple(message, may_have_part=has_parts) for message in row.conversation):
        return None
    messages = [with_placeholders(message, number, tags) for number, message in enumerate(row.conversation)]
    try:
        shape = json.dumps([messages, *row[1:]], ensure_ascii=False)
        return shape if len(shape.encode()) <= LONGEST_SHAPE else None
    except (TypeError, UnicodeEncodeError):
        return None


def _filled(outlines: list[_Outline], chosen: I64, rows: I64, shapes: Shapes) -> Rendered:
    """The chosen outline of each of these rows, with the row's own cores."""
    first_literal, literals = len(shapes.pieces), dict[str, int]()

    def places_of(span: str) -> Iterator[int]:
        """Those of its pieces in `pool`. That of a core depends on the row, and is `~slot` for now."""
        for at, piece in enumerate(PLACEHOLDER.split(span)):
            if at % 2:
                yield ~int(piece)
            elif piece:
                yield literals.setdefault(piece, first_literal + len(literals))

    places = [[list(places_of(span)) for span in outline.spans] for outline in outlines]
    taken = Ragged.of_ids([[*itertools.chain(*spans)] for spans in places]).take(chosen)
    sizes = Ragged.of_ids([[*map(len, spans)] for spans in places]).take(chosen)
    are_cores = np.flatnonzero(taken.values < 0)
    rows = np.repeat(rows, taken.lengths)[are_cores]
    taken.values[are_cores] = shapes.cores(rows, ~taken.values[are_cores].astype(np.int64))
    pool = Ragged.concat([shapes.pieces, Ragged.of_strings(literals)])
    spans = pool.take(taken.values, offsets_from(sizes.values))
    return Rendered(spans, sizes.offsets, np.array([outline.is_plain for outline in outlines], bool)[chosen])
