"""`Layout`, the base of the ways to arrange rows in batches: padded, packed or joined."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from textfeed._base.kernels import I64
from textfeed._base.ragged import ranges
from textfeed.errors import UsageError
from textfeed.planning import pieces
from textfeed.planning.permutation import key_for, permutation
from textfeed.planning.stream import Cursor, Examples, Stream
from textfeed.planning.window import Batching, Division, Window


class RowFault(UsageError):
    """A row cannot be planned. The loader adds which dataset it is in."""

    def __init__(self, source: int, row: int, cause: str) -> None:
        super().__init__(source, row, cause)
        self.source, self.row, self.cause = source, row, cause

    @classmethod
    def at(cls, examples: Examples, place: int | np.integer[Any], cause: str) -> RowFault:
        return cls(int(examples.sources[place]), int(examples.rows[place]), cause)


@dataclass(eq=False, repr=False)
class Cuts:
    """Spans that are not yet in a batch. Number `i` is cut from example `owners[i]`, at rising `starts`."""

    owners: I64
    starts: I64
    lengths: I64
    notes: I64 | None = None

    def __len__(self) -> int:
        return len(self.owners)

    def take(self, chosen: I64 | slice) -> Cuts:
        notes = None if self.notes is None else self.notes[chosen]
        return Cuts(self.owners[chosen], self.starts[chosen], self.lengths[chosen], notes)


class Layout(ABC):
    # Whether the rest of an epoch can be batched again, for another number of ranks.
    can_divide_anew = True
    piece_columns = pieces.COLUMNS

    def __init__(self, stream: Stream, batching: Batching, seed: int) -> None:
        self.stream = stream
        self.batching = batching
        self._seed = seed

    @abstractmethod
    def window(self, epoch: int, cursor: Cursor, division: Division) -> Window: ...

    def windows(
        self, epoch: int, cursor: Cursor | None, division: Division
    ) -> Iterator[tuple[Cursor, Window]]:
        while cursor is not None:
            window = self.window(epoch, cursor, division)
            if window.spans.pieces is not None:
                window.starts = window.starts + window.spans.pieces[:, pieces.SKIP]
            yield cursor, window
            cursor, division = window.following, Division(division.ranks)

    def on(self, stream: Stream) -> Self:
        other = copy.copy(self)
        other.stream = stream
        return other

    def rest_of_row(self, epoch: int, cursor: Cursor) -> tuple[Examples, Cuts]:
        """The spans of the row that a cursor's offset lies in, from there on."""
        row, first = self.stream.read(epoch, cursor, 1), np.zeros(1, np.int64)
        cuts = Cuts(first, first + cursor.offset, row.lengths[0] - cursor.offset)
        return row.resized(first, cuts.lengths[None]), cuts

    def known_steps(self, epoch: int) -> int | None:
        """The number of batches, if it is known without planning them."""
        return None

    def refuse_unfit(self, examples: Iterable[Examples]) -> None:
        """Raises now what planning these examples would raise later. It reads them only if it has to."""
        return

    @property
    def depends_on_ranks(self) -> bool:
        """Whether the batches depend on the number of ranks, as under a token budget."""
        return self.batching.tokens is not None

    @property
    def carries_rows(self) -> bool:
        """Whether a window has rows that earlier windows read, and left for it."""
        return False

    def suits(self, division: Division) -> bool:
        """Whether the running ranks can share that division's batches within their budgets."""
        return not self.depends_on_ranks or division.ranks % self.batching.ranks == 0

    def settings(self) -> dict[str, Any]:
        """What a saved state must agree on."""
        batching = self.batching
        return {
            "global batch size": batching.rows,
            "max_tokens of all ranks": batching.tokens,
            "bucket": batching.bucket_lengths or batching.bucket,
            "pad_to_multiple": batching.pad_to_multiple,
            "drop_last": batching.drop_last,
            "seed": self._seed,
        }

    def _key(self, epoch: int, cursor: Cursor) -> int:
        return key_for(self._seed, "window", epoch, sum(cursor.rows), cursor.offset)

    def _read(self, epoch: int, cursor: Cursor, count: int) -> tuple[Examples, Cursor | None]:
        """`count` examples and the cursor after them, or all the rest if few would be left over."""
        remaining = self.stream.remaining(epoch, cursor)
        if remaining < 2 * count:
            return self.stream.read(epoch, cursor, remaining), None
        examples = self.stream.read(epoch, cursor, count)
        return examples, self.stream.after(cursor, examples)

    def _read_cuts(
        self, epoch: int, cursor: Cursor, count: int, rows: int, cut: Callable[[Examples], Cuts]
    ) -> tuple[Examples, Cuts, Cursor | None]:
        """Like `_read`, but cuts each example into spans, and returns whole batches of those."""
        while True:
            examples, following = self._read(epoch, cursor, count)
            cuts = cut(examples)
            first = int(np.count_nonzero((cuts.owners == 0) & (cuts.starts < cursor.offset)))
            stop = len(cuts) - (0 if following is None else (len(cuts) - first) % rows)
            if stop > first or following is None:
                break
            count *= 2
        if stop < len(cuts):
            used = examples.take(slice(cuts.owners[stop]))
            following = self.stream.after(cursor, used, int(cuts.starts[stop]))
        cuts = cuts.take(slice(first, stop))
        return examples.resized(cuts.owners, cuts.lengths[None]), cuts, following

    def _mixed(self, epoch: int, cursor: Cursor, spans: Examples, cuts: Cuts) -> tuple[Examples, Cuts]:
        """Shuffles the spans. Otherwise one long row would fill several batches in a row."""
        order = permutation(len(spans), key_for(self._key(epoch, cursor), "sequences"))
        return spans.take(order), cuts.take(order)

    def _borders(self, sequences: int, rows: int, *, is_last: bool = True) -> I64:
        """Where batches of `rows` sequences begin and end."""
        end = sequences - sequences % rows if self.batching.drop_last and is_last else sequences
        return np.append(np.arange(0, end, rows), end)


def refuse_longer(examples: Examples, lengths: I64, limit: int, advice: str) -> None:
    if len(too_long := np.flatnonzero(lengths > limit)):
        first = too_long[0]
        raise RowFault.at(examples, first, f"it takes {lengths[first]:,} tokens, but {advice}")


def split_long(examples: Examples, *, width: int) -> Cuts:
    """Spans of at most `width` tokens. An empty row has none."""
    lengths = examples.lengths[0]
    counts = -(-lengths // width)
    owners = np.repeat(np.arange(len(lengths)), counts)
    starts = ranges(0, counts) * width
    sizes = np.minimum(lengths[owners] - starts, width)
    # A last span of one token would have no label, so it takes a token from the span before.
    alone = np.flatnonzero((sizes == 1) & (starts > 0) & (width > 2))
    starts[alone] -= 1
    sizes[alone] += 1
    sizes[alone - 1] -= 1
    return Cuts(owners, starts, sizes)


def longest_first(lengths: I64) -> I64:
    keys = lengths.max(initial=0) - lengths
    # NumPy sorts 16-bit keys by radix, several times faster.
    return np.argsort(keys.astype(np.uint16) if keys.max(initial=0) < 1 << 16 else keys, kind="stable")
