"""How much of each source a run has used, worked out from its position."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from textfeed._base.kernels import I64
from textfeed.loading.feed import Feed
from textfeed.loading.position import Position
from textfeed.planning.continued import Continued
from textfeed.planning.course import Course, Reader
from textfeed.planning.order import Order
from textfeed.planning.packed import Lanes


class Consumed(NamedTuple):
    """What a run has used of one source, on all ranks together.

    Attributes:
        rows: The rows so far. One that is cut counts when its end has come.
        tokens: Their tokens, with start and end tokens and without padding, as the present task truncates.
        passes: How often the source was gone through: 0.5 is half of its rows, and 2 is all of them twice.

    Example:
        ```python
        train = textfeed.read("train.jsonl").encode(text=textfeed.Text())
        loader = textfeed.Loader(train, 8)
        loader.skip(2)
        assert loader.consumed["data"].rows == 16
        ```
    """

    rows: int
    tokens: int
    passes: float


class _Unchanged(NamedTuple):
    """The past of a source in a run without changes."""

    own: Order

    def order(self, edition: int, without: tuple[int, ...] = ()) -> Order:
        return self.own

    def unused(self, window: int) -> I64:
        raise AssertionError("no window has left it anything")


def readers_at(feed: Feed, epoch: int, read: Sequence[int]) -> Iterator[tuple[Reader, int]]:
    """For each source that has given so many of an epoch's pieces: a reader, and the position in it."""
    stream = feed.layout.stream
    for source, (taken, done) in enumerate(zip(stream.epoch_ranges(epoch), read, strict=True)):
        if isinstance(stream, Continued):
            yield stream.readers[source], taken.start + done - stream.origins[source]
            continue
        order = stream.orders[source]
        first = done and (done - 1) // order.size * order.size + 1  # One reader serves for a whole lap.
        course, known = Course.within(epoch, taken, first, order.size), feed.known_readers
        if source not in known or known[source].course != course:
            known[source] = Reader(course, _Unchanged(order), order.measure, feed.layout.piece_columns)
        yield known[source], done - first


def consumed_at(feed: Feed, position: Position, credits: Sequence[tuple[int, int]]) -> Iterator[Consumed]:
    if position.cursor is None:
        position = feed.beginning(position, position.epoch + position.skipped + 1)
    layout, in_lanes = feed.layout, (0, 0)
    if isinstance(layout, Lanes) and position.cursor:
        in_lanes = layout.done(
            position.epoch, layout.moved(position.cursor, position.within), position.division
        )
        position = position.at(position.epoch, layout.stream.start)
    spans, is_left, read = feed.spans_at(position)
    for source, (reader, place) in enumerate(readers_at(feed, position.epoch, read)):
        rows, tokens = reader.counts_before(place)
        unused = spans[source].count_unused(is_left) if source in spans else (0, 0)
        rows, tokens = rows + in_lanes[0] - unused[0], tokens + in_lanes[1] - unused[1]
        credit = credits[source]
        yield Consumed(rows + credit[0], tokens + credit[1], rows / max(reader.order.size, 1))
