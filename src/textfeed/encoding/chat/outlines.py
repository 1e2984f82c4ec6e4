"""Renders a chunk of conversations: once for each shape where that provably gives the same text.

An outline is the rendering of a shape, with a placeholder for each core (see `shapes`). It serves each row of
that shape whose texts hold none of the template's needles (see `observing`). Other rows are rendered alone.
"""

from __future__ import annotations

import functools
import itertools
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textfeed._base.json_values import ValueFault, python_values
from textfeed._base.kernels import I64
from textfeed._base.ragged import Ragged, offsets_from, to_arrow
from textfeed._base.workers import SpreadFunction
from textfeed.encoding.chat.observing import PLACEHOLDER, needles_of
from textfeed.encoding.chat.shapes import TEXT_KEYS, Shapes, with_placeholders
from textfeed.encoding.chat.turns import Row, Turns
from textfeed.errors import DataError, RowError

_Part = tuple[I64, list[pa.Array]]  # Some rows' numbers in their chunk, and their cells.
_PART_ROWS = 200
_REMEMBERED_OUTLINES = 2048
# In bytes of JSON. This bounds the memory of the remembered outlines, and keeps slots within their limits.
_LONGEST_SHAPE = 16 << 10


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
    """`spread` calls `turns`, perhaps in other processes."""

    def __init__(self, turns: Turns, spread: SpreadFunction) -> None:
        self._turns, self._spread = turns, spread
        self._remembered = functools.lru_cache(_REMEMBERED_OUTLINES)(self._outline)

    def __call__(self, columns: list[pa.Array]) -> Rendered:
        """`columns` are the fields of a `Row`."""
        shapes = Shapes(columns, self._turns.tags)
        chosen = shapes.of_rows.astype(np.int64)
        outlines = self._of_shapes(columns, np.unique(chosen, return_index=True)[1])
        is_alone = np.array([outline is None for outline in outlines], bool)[chosen]
        for needle in {needle for outline in outlines if outline for needle in outline.needles}:
            is_sought = np.array([bool(outline and needle in outline.needles) for outline in outlines])
            is_alone |= is_sought[chosen] & shapes.rows_holding(needle)
        alone = np.flatnonzero(is_alone)
        chosen[alone] = len(outlines) + np.arange(len(alone))
        parts = list(_parts(columns, alone))
        own = [outline for part in self._spread.map(_render_part, parts) for outline in part]
        usable = [*(outline or _Outline([""], False) for outline in outlines), *own]
        return _filled(usable, chosen, shapes)

    def _of_shapes(self, columns: list[pa.Array], firsts: I64) -> list[_Outline | None]:
        shapes = (
            _shape_of(row, self._turns.tags) for part in _parts(columns, firsts) for _, row in _rows_of(part)
        )
        return [self._remembered(shape) if shape else None for shape in shapes]

    def _outline(self, shape: str) -> _Outline | None:
        try:
            spans, template, messages = self._turns(Row(*json.loads(shape)))
        except DataError:  # The rows are then rendered alone, so that an error is about their own text.
            return None
        if template is None:
            return _Outline(spans, True)
        needles = needles_of(template, messages, prompt=self._turns.is_prompt)
        return None if needles is None else _Outline(spans, False, frozenset(needles))


def _parts(columns: list[pa.Array], rows: I64) -> Iterator[_Part]:
    """Copies of the rows, since pickling a slice would send the whole chunk's buffers."""
    for start in range(0, len(rows), _PART_ROWS):
        some = rows[start : start + _PART_ROWS]
        yield some, [column.take(to_arrow(some)) for column in columns]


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


def _render_part(turns: Turns, part: _Part) -> list[_Outline]:
    outlines = []
    for number, row in _rows_of(part):
        try:
            spans, template, _ = turns(row)
            "".join(spans).encode()
        except (DataError, UnicodeEncodeError) as error:
            raise RowError(number, str(error)) from None
        outlines.append(_Outline(spans, template is None))
    return outlines


def _shape_of(row: Row, tags: list[str]) -> str | None:
    """The row as JSON, with placeholders. None if it has more than texts, as few rows would share it."""
    if not isinstance(row.conversation, list) or not all(map(_is_simple, row.conversation)):
        return None
    messages = [with_placeholders(message, number, tags) for number, message in enumerate(row.conversation)]
    try:
        shape = json.dumps([messages, *row[1:]], ensure_ascii=False)
        return shape if len(shape.encode()) <= _LONGEST_SHAPE else None
    except (TypeError, UnicodeEncodeError):
        return None


def _is_simple(message: Any) -> bool:
    is_message = isinstance(message, dict) and not message.get("tool_calls")
    return is_message and all(isinstance(message.get(key), str | None) for key in TEXT_KEYS)


def _filled(outlines: list[_Outline], chosen: I64, shapes: Shapes) -> Rendered:
    """Each row's chosen outline, with its own cores."""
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
    rows = np.repeat(np.arange(len(chosen)), taken.lengths)[are_cores]
    taken.values[are_cores] = shapes.cores(rows, ~taken.values[are_cores].astype(np.int64))
    pool = Ragged.concat([shapes.pieces, Ragged.of_strings(literals)])
    spans = pool.take(taken.values, offsets_from(sizes.values))
    return Rendered(spans, sizes.offsets, np.array([outline.is_plain for outline in outlines], bool)[chosen])
