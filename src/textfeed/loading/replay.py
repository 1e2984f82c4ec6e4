"""Turns a history back into plans. An earlier window is planned again only when a piece of it is read."""

from __future__ import annotations

import ast
import copy
import dataclasses
from collections.abc import Mapping, Sequence
from functools import partial, reduce

import numpy as np

from textfeed._base.kernels import I64
from textfeed.batching.task import VectorizedTask
from textfeed.dataset import Dataset
from textfeed.encoding import Feature, Text
from textfeed.errors import UsageError
from textfeed.loading.feed import Feed
from textfeed.loading.history import History, Settings, Stage, saved_columns, saved_sources, without_sources
from textfeed.loading.mix import Mix
from textfeed.loading.position import Position, as_json
from textfeed.loading.ready_ids import with_ready_ids
from textfeed.loading.sources import absent_rows, find_dataset
from textfeed.planning import joined, pieces
from textfeed.planning.continued import Continued
from textfeed.planning.course import Course, Reader
from textfeed.planning.order import Order
from textfeed.planning.permutation import key_for
from textfeed.planning.stream import Proportions
from textfeed.planning.window import Batching

# For each window that was planned again: its sources' numbers, and what it had left of each.
UnusedByWindow = dict[int, tuple[Sequence[int], list[I64]]]
_WAIT = "Make that change once those rows are used up, as they usually are at the end of the epoch"


class Replay:
    """`present` is the loader's own feed, whose sources have these `numbers` in the history."""

    def __init__(
        self,
        history: History,
        present: Feed,
        task: VectorizedTask,
        numbers: Sequence[int],
        removed: Sequence[Dataset],
        unused: UnusedByWindow,
    ) -> None:
        self.history, self.present, self._task, self._removed = history, present, task, removed
        self._datasets = dict(zip(numbers, present.data.datasets, strict=True))
        self._orders: dict[tuple[int, int, tuple[int, ...]], Order] = {}
        self.unused = unused

    def _dataset(self, number: int) -> Dataset:
        if number not in self._datasets:
            source, given = self.history.sources[number], Mix((), tuple(self._removed), Proportions())
            known = with_ready_ids(given, self._task.text_columns, self.present.keep).datasets
            if (found := find_dataset(source, known, self.present.data.datasets)) is None:
                raise UsageError(
                    f"the source {source.name!r} is no longer in the mix, and was not found in the cache or "
                    "beside the other sources. Its rows' lengths tell how far the others had come, so give "
                    "it: continue_from(state, removed=[dataset])"
                )
            self._datasets[number] = found
        return self._datasets[number]

    def feed(self, settings: Settings, numbers: Sequence[int], ranks: int = 1, parts: int = 1) -> Feed:
        """The feed that a loader with those settings had, but with the present numbers of rows."""
        saved, features = saved_sources(settings), self._features(settings)
        datasets = tuple(
            Dataset(each.rows, {name: features.get(name, own) for name, own in each.features.items()})
            for each in map(self._dataset, numbers)
        )
        absent = [
            absent_rows(self.history.sources[number], each["rows"])
            for number, each in zip(numbers, saved.values(), strict=True)
        ]
        mixing = {key: each for key, each in settings.get("mix", {}).items() if key != "names"}
        proportions = Proportions(tuple(mixing.pop("weights", (1,))), **mixing)
        shuffle, rows = settings["shuffle"], settings["global batch size"]
        batching = dataclasses.replace(
            Batching.checked(
                bool(shuffle), *(settings[key] for key in ("bucket", "pad_to_multiple", "drop_last"))
            ),
            rows=rows and rows * parts,
            tokens=settings["max_tokens of all ranks"],
            ranks=ranks,
            version=self.present.batching.version,
        )
        data, task = Mix(tuple(saved), datasets, proportions), self._task.with_settings(settings["task"])
        feed = Feed(data, task, batching, shuffle, settings["seed"], settings["pad left"], absent=absent)
        feed.parts = parts
        own = {"task": feed.settings["task"]} | saved_columns(feed.settings)
        if any(map(len, absent)):  # A user's task has a digest of the first rows.
            own["task"] = {
                key: settings["task"][key] if key == "row lengths" else each
                for key, each in own["task"].items()
            }
        if changes := Position(0, None).differences({key: settings[key] for key in own}, own):
            raise UsageError(f"the state's batches cannot be planned again: {'; '.join(changes)}")
        return feed

    def _features(self, settings: Settings) -> Mapping[str, Feature]:
        """The present ones, with the lengths at which they truncated then."""
        features = dict(self.present.schema.features)
        for key, saved in saved_columns(settings).items():
            name = ast.literal_eval(key.removeprefix("column "))
            if isinstance(text := features.get(name), Text) and saved != self.present.settings.get(key):
                # An encoder's task does not count the template in a column's length.
                limit, outside = saved["max_length"], len(text.template) * ("template" in settings["task"])
                features[name] = text = copy.copy(text)
                text.max_length, text.truncate_side = limit and limit + outside, saved["truncate_side"]
        return features

    def order(self, number: int, edition: int, without: tuple[int, ...] = ()) -> Order:
        if (key := (number, edition, without)) not in self._orders:
            source, present = self.history.sources[number], self.present
            rows, mean_length, dropping = source.editions[edition]
            seed = key_for(present.seed, "source", number)
            if without:
                lacked = reduce(np.intersect1d, (self.order(number, each).dropped for each in without))
                added = np.setdiff1d(lacked, self.order(number, edition).dropped)
                self._orders[key] = _Listed(added, bool(present.shuffle), key_for(seed, "added", edition))
                return self._orders[key]
            dropped, dataset = absent_rows(source, rows), self._dataset(number)
            if dropping:
                own = dropping == dropping_settings(present) and any(
                    each is dataset for each in present.data.datasets
                )
                if own:
                    unfit = present.dropped[[each is dataset for each in present.data.datasets].index(True)]
                else:
                    unfit = self.feed({"dataset": source.identity, **dropping}, [number]).dropped[0]
                dropped = np.union1d(dropped, unfit)
            self._orders[key] = Order(len(dataset), mean_length, _unmeasured, present.shuffle, seed, dropped)
        return self._orders[key]

    def _unused_of(self, window: int) -> tuple[Sequence[int], list[I64]]:
        if window not in self.unused:
            state, stage, parts, ranges = self.history.windows[window]
            count = len(ranges)
            numbers, position = (
                stage.numbers if stage else range(count),
                Position(0, None).parse(state, count),
            )
            feed = self.feed(state["settings"], numbers, position.division.ranks, parts)
            feed = self.continued(feed, stage) if stage else feed
            feed.layout.stream.known_ranges = position.epoch, [range(*each) for each in ranges]
            self.unused[window] = numbers, feed.unused(position)[0]
        return self.unused[window]

    def taken_over(self, feed: Feed, numbers: Sequence[int], number: int, window: int) -> I64:
        """What a window has left of a source, for a feed whose sources have these numbers."""
        earlier, of_sources = self._unused_of(window)
        found, name = of_sources[earlier.index(number)], self.history.sources[number].name
        is_cut = found[:, pieces.SIZE] != pieces.WHOLE
        if not is_cut.any():
            return found
        saved, layout = self.history.windows[window].state["settings"], feed.layout
        if changes := Position(0, None).differences(saved_columns(saved), saved_columns(feed.settings)):
            raise UsageError(f"some rows of {name!r} are partly used, and {'; '.join(changes)}. {_WAIT}")
        if isinstance(layout, joined.Joined):
            found, notes = found.copy(), found[is_cut, pieces.COLUMNS :]
            if (longest := layout.lengths_of(notes).max()) > layout.seq_length and not layout.cuts_anywhere:
                raise UsageError(
                    f"some rows of {name!r} are partly used, and {feed.task.name} cannot cut their rest "
                    f"anew, so seq_length cannot fall below {longest:,} now. {_WAIT}"
                )
            moved = np.array([numbers.index(each) if each in numbers else -1 for each in earlier])
            for segments in (notes, notes[:, joined.SEGMENT_NOTES :]):
                segments[:, joined.SOURCE] = moved[segments[:, joined.SOURCE]] * (
                    segments[:, joined.ROWS] > 0
                )
                if (segments[:, joined.SOURCE] < 0).any():
                    raise UsageError(
                        f"some pairs of {name!r} have a half from a source that is removed. {_WAIT}"
                    )
            found[is_cut, pieces.COLUMNS :] = notes
        return found

    def reader(self, feed: Feed, numbers: Sequence[int], number: int, course: Course) -> Reader:
        measure, past = (
            feed.layout.stream.orders[numbers.index(number)].measure,
            _Past(self, feed, numbers, number),
        )
        return Reader(course, past, measure, feed.layout.piece_columns)

    def continued(self, feed: Feed, stage: Stage) -> Feed:
        stream = feed.layout.stream
        readers = list(map(partial(self.reader, feed, stage.numbers), stage.numbers, stage.courses))
        stream = Continued(
            stream.orders, stream.proportions, readers, stage.epoch, stage.quotas, stage.origins
        )
        return feed.on(stream, stage.step)


def dropping_settings(feed: Feed) -> Settings:
    """All that is needed to find the rows that a feed drops."""
    plain = {"global batch size": 1, "max_tokens of all ranks": None, "bucket": False, "pad_to_multiple": 1}
    return as_json(without_sources(feed.settings) | plain | {"drop_last": False, "shuffle": False})


class _Past:
    def __init__(self, replay: Replay, feed: Feed, numbers: Sequence[int], number: int) -> None:
        self._order, self._find = (
            partial(replay.order, number),
            partial(replay.taken_over, feed, numbers, number),
        )
        self._found: dict[int, I64] = {}

    def order(self, edition: int, without: tuple[int, ...] = ()) -> Order:
        return self._order(edition, without)

    def unused(self, window: int) -> I64:
        if window not in self._found:
            self._found[window] = self._find(window)
        return self._found[window]


class _Listed(Order):
    def __init__(self, rows: I64, shuffle: bool, key: int) -> None:
        super().__init__(len(rows), 0, _unmeasured, shuffle and "full", key)
        self._rows = rows

    def kept(self, numbers: I64) -> I64:
        return self._rows[numbers]


def _unmeasured(rows: I64) -> I64:
    raise AssertionError("a reader measures rows by its own task")
