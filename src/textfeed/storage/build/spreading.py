"""Spreads the chunks of several parts over threads, each of which unpacks the chunk that it then works on."""

from __future__ import annotations

import itertools
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from textfeed._base.threads import Threads
from textfeed.reading import Source
from textfeed.reading.file_source import FilePart, unwrapped

if TYPE_CHECKING:
    from textfeed.storage.build.chunk_work import ChunkTask

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_END: Any = object()


class Stream(Protocol):
    """The tasks for one part of a source. How many there are may show only as the part is read."""

    @property
    def source(self) -> Source | None:
        """The part, or None if the tasks do not read one."""

    def tasks(self) -> Iterator[ChunkTask]: ...


def file_part_of(stream: Stream) -> FilePart | None:
    part = unwrapped(stream.source)
    return part if isinstance(part, FilePart) else None


@dataclass
class _Lane(Generic[_Item]):
    """A stream that has been opened. Only one thread at a time can take its next item."""

    number: int
    items: Iterator[_Item]
    taken: int = 0
    is_busy: bool = False


def in_turn(
    run: Callable[[Iterator[_Item]], Iterator[_Result]], streams: Iterable[Callable[[], Iterator[_Item]]]
) -> Iterator[tuple[int, _Result]]:
    """As `spread`, but this thread reads the streams, and `run` turns their items into results in order.

    Items are taken ahead of their results, so a stream's error waits until the earlier items are done.
    """
    numbers: deque[int] = deque()
    faults: list[Exception] = []

    def until_error() -> Iterator[_Item]:
        try:
            for number, stream in enumerate(streams):
                for item in stream():
                    numbers.append(number)
                    yield item
        except Exception as fault:
            faults.append(fault)

    for result in run(until_error()):
        yield numbers.popleft(), result
    if faults:
        raise faults[0]


def spread(
    threads: Threads,
    count: int,
    work: Callable[[_Item], Future[_Result]],
    streams: Iterable[Callable[[], Iterator[_Item]]],
) -> Iterator[tuple[int, _Result]]:
    """Each item's stream and result, in order. An error, also from a stream, is raised at its turn.

    A thread takes the next item of the earliest stream that no other thread is reading. So a single stream
    keeps all threads at work for as long as it can feed them, and no more streams are open than it takes.
    `work` may leave the end of its job to another pool. At most twice `count` items are under way.
    """
    lanes = _Lanes(streams, work)
    waiting: dict[tuple[int, int], Future[_Result]] = {}
    try:
        for _ in range(2 * count):
            threads.submit(lanes.step)
        for number in range(lanes.count):
            for index in itertools.count():
                while (number, index) not in waiting:
                    if step := lanes.finished.get():
                        waiting |= step
                        threads.submit(lanes.step)
                if (result := waiting.pop((number, index)).result()) is _END:
                    break
                yield number, result
    finally:
        lanes.stop_from(0)


class _Lanes(Generic[_Item]):
    def __init__(
        self, streams: Iterable[Callable[[], Iterator[_Item]]], work: Callable[[_Item], Future[Any]]
    ) -> None:
        self._streams, self._work = list(streams), work
        self.count = self._limit = len(self._streams)
        self._open: list[_Lane[_Item]] = []
        self._opened = 0
        self._changed = threading.Condition()
        # For each step, when it is over: its result under its stream and its index there, or nothing.
        self.finished: queue.SimpleQueue[dict[tuple[int, int], Future[Any]]] = queue.SimpleQueue()

    def step(self) -> None:
        if (lane := self._claim()) is None:
            self.finished.put({})
            return
        place, item = (lane.number, lane.taken), _END
        result: Future[Any] = Future()
        try:
            try:
                item = next(lane.items, _END)
            finally:
                self._release(lane, has_ended=item is _END)
            if item is _END:
                result.set_result(_END)
            else:
                result = self._work(item)
        except BaseException as error:
            result.set_exception(error)
        result.add_done_callback(lambda _: self._finish(place, result))

    def _finish(self, place: tuple[int, int], result: Future[Any]) -> None:
        if result.cancelled() or result.exception():  # Only an earlier error can still matter.
            self.stop_from(place[0])
        self.finished.put({place: result})

    def stop_from(self, number: int) -> None:
        with self._changed:
            self._limit = min(self._limit, number)
            self._open = [lane for lane in self._open if lane.number < number]
            self._changed.notify_all()

    def _claim(self) -> _Lane[_Item] | None:
        with self._changed:
            while not (lane := next((each for each in self._open if not each.is_busy), None)):
                if self._opened < self._limit:
                    self._open.append(_Lane(self._opened, _lazily(self._streams[self._opened])))
                    self._opened += 1
                elif self._open:
                    self._changed.wait()
                else:
                    return None
            lane.is_busy = True
            return lane

    def _release(self, lane: _Lane[_Item], *, has_ended: bool) -> None:
        with self._changed:
            lane.is_busy, lane.taken = False, lane.taken + 1
            if has_ended:
                self._open = [each for each in self._open if each is not lane]
            self._changed.notify_all()


def _lazily(stream: Callable[[], Iterator[_Item]]) -> Iterator[_Item]:
    yield from stream()
