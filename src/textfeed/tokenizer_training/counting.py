"""Counts a corpus's words. A build counts each chunk's pieces, and only distinct ones are split further."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from textfeed._base.ragged import Ragged, one_array
from textfeed.cleaning.texts import can_hold_text, texts_in
from textfeed.encoding.strings.bulk import Tally, most_frequent_first
from textfeed.encoding.strings.cutting import CutRule
from textfeed.errors import RowError, UsageError
from textfeed.reading import match_column
from textfeed.storage.build.jobs import Job, Step
from textfeed.storage.rows import Rows
from textfeed.tokenizer_training.kind import Counts, Kind
from textfeed.tokenizer_training.sampling import sample_of
from textfeed.tokenizer_training.totals import batch_of, counts_in, totals

_PART_BYTES = 1 << 20


class CountPieces(Job):
    """Turns a chunk into a table of its distinct pieces and their counts."""

    def __init__(self, columns: list[str], kind: Kind) -> None:
        super().__init__({})
        self._columns, self._kind = columns, kind

    def recipe(self) -> dict[str, Any]:
        kind = self._kind
        return {
            "count pieces": {"columns": self._columns, "for": type(kind).__name__, "specials": kind.specials}
        }

    def check_first(self, table: pa.Table) -> None:
        for name in self._columns if len(table) else ():
            match_column(name, table.column_names)

    @contextlib.contextmanager
    def running(self, processes: int) -> Iterator[Step]:
        rule = self._kind.rule().guard(self._kind.specials)

        def count(table: pa.Table) -> pa.Table:
            add_pieces(tally := Tally(), _texts(table, self._columns), rule)
            return pa.Table.from_batches([batch_of(Counts.of(tally))])

        yield count


def add_pieces(tally: Tally, texts: Ragged, rule: CutRule) -> None:
    pieces = rule.cut(texts)
    numbers = Ragged(pieces.offsets, pieces.numbers)
    tally.add(pieces.table.strings, (numbers if pieces.rows is None else numbers.take(pieces.rows)).values)


def split_pieces(pieces: Counts, split: Callable[[Ragged], list[list[str]]]) -> Iterator[Counts]:
    """The pieces' words, in parts and not added up. `split` gives the words of each of some pieces."""
    first = 0
    for part in pieces.strings.parts(_PART_BYTES):
        found = split(part)
        counts = np.repeat(pieces.counts[first : first + len(part)], list(map(len, found)))
        yield Counts(Ragged.of_strings(itertools.chain.from_iterable(found)), counts)
        first += len(part)


def _texts(table: pa.Table, names: list[str]) -> Ragged:
    """Those in the columns, as strings, lists or conversations. A missing text teaches nothing."""
    columns = [pa.nulls(len(table))]
    for name in names:
        with contextlib.suppress(UsageError):  # No row of this chunk of JSON has the key.
            columns.append(cells := one_array(table[match_column(name, table.column_names)]))
            if len(cells) and not can_hold_text(cells.type):
                raise RowError(0, f"column {name!r}: a tokenizer learns from texts, not from {cells.type}")
    return texts_in(columns[1:] or columns).strings


def count_words(counted: Rows, kind: Kind, min_freq: int, vocab_size: int) -> Counts:
    """From the result of `CountPieces`. The words are in an order that no chunk border bears on."""
    specials = re.compile("|".join(map(re.escape, sorted(kind.specials, key=len, reverse=True))))

    def words_of(part: Ragged) -> list[list[str]]:
        whole = str(part.values.data, "utf-8")
        split = kind.splitter(set(whole))
        if specials.search(whole):  # A special token is a token already, and no word reaches across it.
            return [[word for text in specials.split(each) for word in split(text)] for each in part.decode()]
        return list(map(split, part.decode()))

    pieces = totals(counts_in(chunk.load()) for chunk in counted.chunks(4 * _PART_BYTES))
    every = totals(part for each in pieces for part in split_pieces(each, words_of))
    words = sample_of((each.take(np.flatnonzero(each.counts >= min_freq)) for each in every), vocab_size)
    return words.take(most_frequent_first(*words, np.arange(len(words.counts))))
