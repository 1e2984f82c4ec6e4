"""Renders a chunk of conversations: once for each shape where that provably gives the same text.

A shape (see `shapes`) is filled in from the stencil of its first row. That serves each row of the shape whose
texts hold none of the template's needles (see `observing`). Other rows go to `stencils` one by one.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textfeed._base.json_values import ValueFault, python_values
from textfeed._base.kernels import I64
from textfeed._base.ragged import Ragged, offsets_from, ranges, to_arrow
from textfeed._base.workers import SpreadFunction
from textfeed.encoding.chat.mask import row_sums
from textfeed.encoding.chat.messages import parsed
from textfeed.encoding.chat.shapes import Shapes
from textfeed.encoding.chat.skeletons import Blank, Stencil, Writer, object_of
from textfeed.encoding.chat.stencils import Stencils
from textfeed.encoding.chat.turns import Row
from textfeed.encoding.strings.hash_table import StringTable
from textfeed.errors import DataError, RowError

_Part = tuple[I64, list[pa.Array]]  # Some rows' numbers in their chunk, and their cells.
_PART_ROWS = 200
_NO_STENCIL = Stencil([], set())


class Rendered(NamedTuple):
    """Row `i` has the spans from `firsts[i]` to `firsts[i + 1]`; see `Rendering`."""

    spans: Ragged
    firsts: I64
    is_plain: NDArray[np.bool_]


class Outlines:
    """`spread` calls `stencils`, perhaps in other processes."""

    def __init__(self, stencils: Stencils, spread: SpreadFunction) -> None:
        self._stencils, self._spread = stencils, spread

    def __call__(self, columns: list[pa.Array]) -> Rendered:
        """`columns` are the fields of a `Row`."""
        order, pieces = np.full(len(columns[0]), -1), []
        with contextlib.suppress(RowError, UnicodeEncodeError):  # It comes again below, in the rows' order.
            rows, rendered, is_sound = self._in_bulk(columns)
            order[rows[is_sound]], pieces = np.flatnonzero(is_sound), [rendered]
        if not len(alone := np.flatnonzero(order < 0)):
            return pieces[0]
        order[alone] = sum(len(piece.is_plain) for piece in pieces) + np.arange(len(alone))
        return _joined(pieces + self._spread.map(_render_part, list(_parts(columns, alone))), order)

    def _in_bulk(self, columns: list[pa.Array]) -> tuple[I64, Rendered, NDArray[np.bool_]]:
        """The rows that the stencil of their shape may serve, and what `_filled` gives for them."""
        shapes = Shapes(columns, self._stencils.tags)
        chosen = shapes.of_rows.astype(np.int64)
        _, firsts, counts = np.unique(chosen, return_index=True, return_counts=True)
        stencils = [_NO_STENCIL] * len(firsts)
        for part in _parts(columns, firsts[counts >= self._stencils.enough_rows]):
            for number, row in _rows_of(part):
                places = shapes.cores.slice(number, number + 1).values
                cores = zip(shapes.pieces.take(places).decode(), shapes.are_whole[places], strict=True)
                values = [parsed(core) if is_whole else core for core, is_whole in cores]
                stencils[chosen[number]] = self._stencils.of_shape(row, values) or _NO_STENCIL
        is_done = np.array([stencil is not _NO_STENCIL for stencil in stencils], bool)[chosen]
        for needle in {needle for stencil in stencils for needle in stencil.needles}:
            is_sought = np.array([needle in stencil.needles for stencil in stencils])
            is_done &= ~(is_sought[chosen] & shapes.rows_holding(needle))
        return (rows := np.flatnonzero(is_done)), *_filled(stencils, chosen[rows], rows, shapes)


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


def _filled(
    stencils: list[Stencil], chosen: I64, rows: I64, shapes: Shapes
) -> tuple[Rendered, NDArray[np.bool_]]:
    """Each of these rows' chosen stencil with its own cores, and whether its objects were sound."""
    first_literal, literals, writers = len(shapes.pieces), dict[str, int](), dict[Writer, int]({str: 0})

    def place_of(piece: str | Blank) -> tuple[int, int]:
        """In `pool`, and its writer. That of a core depends on the row, and is `~slot` for now."""
        if isinstance(piece, str):
            return literals.setdefault(piece, first_literal + len(literals)), 0
        return ~piece.slot, writers.setdefault(piece.write, len(writers))

    places = [[*itertools.chain(*map(place_of, itertools.chain(*stencil.spans)))] for stencil in stencils]
    pairs = Ragged.of_ids(places).take(chosen)
    taken, written_by = pairs.values[::2].copy(), pairs.values[1::2]
    sizes = Ragged.of_ids([[*map(len, stencil.spans)] for stencil in stencils]).take(chosen)
    are_cores = np.flatnonzero(taken < 0)
    firsts = np.repeat(shapes.cores.offsets[rows], pairs.lengths // 2)[are_cores]
    taken[are_cores] = shapes.cores.values[firsts + ~taken[are_cores]]
    pool, is_odd = [shapes.pieces, Ragged.of_strings(literals)], np.zeros(len(taken), bool)
    for write, number in itertools.islice(writers.items(), 1, None):
        own, distinct = np.flatnonzero(written_by == number), StringTable()
        numbers, texts = distinct.add(shapes.pieces.take(taken[own])), distinct.strings.decode()
        values = map(object_of, texts) if shapes.are_whole[taken[own]].any() else texts
        written = Ragged.of_strings([write(value) if value else "" for value in values])
        taken[own], is_odd[own] = sum(map(len, pool)) + numbers, written.lengths[numbers] == 0
        pool.append(written)
    spans = Ragged.concat(pool).take(taken, offsets_from(sizes.values))
    is_plain = np.array([stencil.is_plain for stencil in stencils], bool)[chosen]
    return Rendered(spans, sizes.offsets, is_plain), row_sums(pairs.offsets // 2, is_odd) == 0
