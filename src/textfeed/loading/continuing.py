"""`continue_from`: from a state with other settings to a position in the present loader's plan."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from textfeed.batching.task import VectorizedTask
from textfeed.dataset import Dataset
from textfeed.errors import UsageError
from textfeed.loading.consumed import readers_at
from textfeed.loading.dates import dates_of
from textfeed.loading.feed import Feed
from textfeed.loading.history import (
    Edition,
    History,
    Settings,
    Source,
    Stage,
    UsedWindow,
    saved_columns,
    saved_sources,
    without_sources,
)
from textfeed.loading.mix import Mix, identity
from textfeed.loading.position import Position, as_json
from textfeed.loading.replay import Replay, UnusedByWindow, dropping_settings
from textfeed.loading.sources import gained_rows, is_same
from textfeed.planning.continued import Continued
from textfeed.planning.course import Course, Lap, Merged, Unused, size_of, unused_in
from textfeed.planning.packed import Lanes
from textfeed.planning.window import Division

# These options of a task decide what a row's tokens are, and the others only how they are arranged.
_FIXED_OPTIONS = ("name", "class name", "template", "rows", "pairs")


class Change:
    """`feed_of` gives the present loader's feed for a run."""

    def __init__(
        self,
        state: Mapping[str, Any],
        data: Mix,
        task: VectorizedTask,
        feed_of: Callable[[Position], Feed],
        removed: Sequence[Dataset],
    ) -> None:
        self._saved, self._task, self._feed_of, self._removed = state["settings"], task, feed_of, removed
        self.unused: UnusedByWindow = {}  # The loader need not plan these once more.
        names = list(saved_sources(self._saved))
        self._old = old = Position.run_of(state, len(names)).parse(state, len(names))
        self._history = history = History.unpacked(old.history)
        self._old_numbers = history.stage.numbers if history.stage else tuple(range(len(names)))
        self._sources = list(history.sources) or [Source(name, {}, ()) for name in names]
        for at, (name, each) in enumerate(saved_sources(self._saved).items()):
            source = self._sources[number := self._old_numbers[at]]
            date = old.dates[at] if old.dates else ""
            self._sources[number] = source._replace(name=name, identity=each, date=date)
        self._run = dataclasses.replace(old.at(old.epoch, None), history="", dates=self._dates(data))
        self._present = feed_of(self._run)
        self._run = dataclasses.replace(self._run, division=Division(self._present.batching.ranks))
        self._own = as_json(self._present.settings | {"shuffle": self._present.shuffle})

    def _dates(self, data: Mix) -> tuple[str, ...]:
        """A source keeps the date of its template. Without the same name, it is known by its size."""
        by_name = {source.name: source.date for source in self._sources}
        by_size = {source.identity["rows"]: source.date for source in self._sources}
        dates = zip(data.names, data.datasets, dates_of(data) or [""] * len(data.names), strict=True)
        own = tuple(day and (by_name.get(name) or by_size.get(len(each)) or day) for name, each, day in dates)
        return own if any(own) else ()

    def made(self) -> tuple[Position, list[str]]:
        """Where the loader goes on, and what changed."""
        old, saved, own = self._old, self._saved, self._own
        if not old.differences(saved, own):
            return old, []
        if old.first_step is not None:
            raise UsageError(
                "this is the state of one of a DataLoader's workers, and each stands elsewhere. Give "
                "continue_from all that the StatefulDataLoader's state_dict returned"
            )
        if fixed := old.differences(_fixed(saved), _fixed(own)):
            raise UsageError(f"a run cannot go on after this change: {'; '.join(fixed)}")
        rest = without_sources(saved), without_sources(own)
        has_same_data = not old.differences(saved | dict.fromkeys(rest[0]), own | dict.fromkeys(rest[1]))
        changes = old.differences(*rest)
        if has_same_data and (position := self._in_other_parts() or self._in_same_lanes()):
            return position, changes
        numbers, of_sources = self._match()
        return self._continued(numbers, has_same_data), of_sources + _mixing_changes(saved, own) + changes

    # Changes that keep the plan

    def _in_other_parts(self) -> Position | None:
        """A batch size that divides the planned one cuts the same batches into parts."""
        old, history, key = self._old, self._history, "global batch size"
        before, now = self._saved[key], self._own[key]
        is_only_change = (
            len(old.differences(self._saved, self._own)) == 1 and before and now and before != now
        )
        if not is_only_change or not self._present.layout.can_divide_anew or old.swap:
            return None
        parts, rest = divmod(before * history.parts, now)
        if rest or not self._present.batching.rows:
            return None
        stage = history.stage and history.stage._replace(step=history.stage.step * parts // history.parts)
        position = dataclasses.replace(old, history=history._replace(parts=parts, stage=stage).packed())
        feed, within = self._feed_of(position), 0
        if old.cursor and old.within:
            whole = feed.layout.window(old.epoch, old.cursor, old.division)
            border = whole.in_parts(history.parts, before).batches[old.within]
            borders = whole.in_parts(parts, now).batches
            if borders[within := int(np.searchsorted(borders, border))] != border:
                return None
        step = (old.step - old.within) * parts // history.parts + within
        return dataclasses.replace(position, step=step, within=within)

    def _in_same_lanes(self) -> Position | None:
        old = self._old
        if (
            not isinstance(self._present.layout, Lanes)
            or not old.cursor
            or not (old.cursor.offset or old.within)
        ):
            return None
        sizes = self._saved["global batch size"], self._saved["max_tokens of all ranks"]
        before, ranks = self._saved["task"]["seq_length"], old.division.ranks
        position = dataclasses.replace(old, within=0, division=self._run.division)
        is_same = self._present.layout.lanes(position.division) == (
            sizes[0] or sizes[1] // ranks // before * ranks
        )
        if not is_same or saved_columns(self._saved) != saved_columns(self._own) or old.swap:
            return None
        return dataclasses.replace(
            position, cursor=dataclasses.replace(old.cursor, offset=old.cursor.offset + old.within * before)
        )

    # Sources

    def _match(self) -> tuple[tuple[int, ...], list[str]]:
        """Each present source's number in the history. Content counts first, as lists have no names."""
        data, sources, found = self._present.data, self._sources, dict[int, int]()
        changes: list[str] = []
        is_unnamed = "mix" not in self._saved or "mix" not in self._own

        def has_grown(number: int, at: int) -> bool:
            source, dataset = sources[number], data.datasets[at]
            if not (gained := gained_rows(source, dataset, self._removed)):
                return False
            if self._own["task"].get("rows") == "sentences":
                raise UsageError(
                    'with rows="sentences", new rows may change documents; add them as a new source'
                )
            sources[number] = source._replace(growths=(*source.growths, (source.identity["rows"], gained)))
            changes.append(
                f"source {data.names[at]!r} gained {len(dataset) - source.identity['rows']:,} rows"
            )
            return True

        def is_named_alike(number: int, at: int) -> bool:
            return sources[number].name == data.names[at]

        tests: list[Callable[[int, int], bool]] = [
            lambda number, at: (
                is_named_alike(number, at) and is_same(sources[number].identity, data.datasets[at])
            ),
            lambda number, at: is_same(sources[number].identity, data.datasets[at]),
            lambda number, at: (is_named_alike(number, at) or is_unnamed) and has_grown(number, at),
        ]
        for test in tests:
            for at in [at for at in range(len(data.names)) if at not in found]:
                free = (number for number in range(len(sources)) if number not in found.values())
                if (number := next((each for each in free if test(each, at)), None)) is not None:
                    found[at] = number
        unmatched = {each.name for number, each in enumerate(sources) if number not in found.values()}
        for at, (name, dataset) in enumerate(zip(data.names, data.datasets, strict=True)):
            if at not in found:
                if name in unmatched:
                    raise UsageError(_other_rows(name))
                found[at] = len(sources)
                sources.append(Source(name, {}, ()))
                changes.append(f"source {name!r} was added")
            elif found[at] not in self._old_numbers:
                changes.append(f"source {name!r} returned")
            elif sources[found[at]].name != name:
                changes.append(f"source {sources[found[at]].name!r} is now named {name!r}")
            date = self._run.dates[at] if self._run.dates else ""
            sources[found[at]] = sources[found[at]]._replace(name=name, identity=identity(dataset), date=date)
        gone = (sources[number].name for number in self._old_numbers if number not in found.values())
        return tuple(found[at] for at in sorted(found)), changes + [
            f"source {name!r} was removed" for name in gone
        ]

    def _update(self, replay: Replay, number: int, **values: Any) -> None:
        self._sources[number] = self._sources[number]._replace(**values)
        replay.history = replay.history._replace(sources=tuple(self._sources))

    def _old_feed(self, replay: Replay) -> Feed:
        history = self._history
        feed = replay.feed(self._saved, self._old_numbers, self._old.division.ranks, history.parts)
        if history.stage:
            return replay.continued(feed, history.stage)
        for number, each in enumerate(saved_sources(self._saved).values()):
            self._update(replay, number, editions=(_edition(feed, number, each["rows"]),))
        return feed

    def _course(self, replay: Replay, numbers: tuple[int, ...], at: int, course: Course | None) -> Course:
        """Where the source has rows that it lacked, they join the pass that is under way."""
        present, number = self._present, numbers[at]
        editions = self._sources[number].editions
        edition = _edition(present, at, len(present.data.datasets[at]))
        if course is None:
            self._update(replay, number, editions=(edition,))
            return Course((), (0,))
        before = replay.order(number, course.editions[-1])
        if np.array_equal(before.dropped, present.dropped[at]):
            return course
        counts = replay.reader(present, numbers, number, course).counts_before(0)
        if edition not in editions:
            self._update(replay, number, editions=(editions := (*editions, edition)))
        new, stretches = editions.index(edition), course.stretches
        earlier = course.editions if stretches else ()
        if earlier and (count := replay.order(number, new, earlier).size):
            added = Lap(0, count, new, course.epoch, 0, count, earlier)
            merged = Merged(0, size_of(stretches) + count, stretches, added)
            stretches = (merged,) if present.shuffle else (*stretches, added)
        course = course._replace(
            stretches=stretches, editions=(*(each for each in earlier if each != new), new)
        )
        credit = np.add(self._sources[number].credit, counts)
        credit -= replay.reader(present, numbers, number, course).counts_before(0)
        self._update(replay, number, credit=tuple(credit.tolist()))
        return course

    # A new stage

    def _continued(self, numbers: tuple[int, ...], has_same_data: bool) -> Position:
        present, history, old = self._present, self._history, self._old
        history = history._replace(sources=tuple(self._sources))
        replay = Replay(history, present, self._task, numbers, self._removed, self.unused)
        feed = self._old_feed(replay)
        here = old if old.cursor else feed.beginning(old, old.epoch + old.skipped + 1)
        assert here.cursor is not None
        if isinstance(feed.layout, Lanes) and (here.within or here.cursor.offset):
            raise UsageError(
                "with BPTT each line goes on in the next batch, so in mid-epoch only seq_length can change. "
                "Make other changes between epochs"
            )
        stream, (unused, read) = feed.layout.stream, feed.unused(here)
        window = max(history.windows, default=-1) + 1
        replay.unused[window] = self._old_numbers, unused
        replay.history = replay.history._replace(windows={**history.windows, window: self._used(feed, here)})
        courses = {number: each.resting for number, each in enumerate(self._sources)}
        ranges, left = stream.epoch_ranges(here.epoch), dict[int, int]()
        for at, (reader, place) in enumerate(readers_at(feed, here.epoch, read)):
            course, number = reader.after(place), self._old_numbers[at]
            first = (Unused(0, len(unused[at]), window),) if len(unused[at]) else ()
            courses[number] = course._replace(stretches=first + course.stretches)
            left[number] = len(ranges[at]) - read[at] + len(unused[at])
        for number, resting in courses.items():
            self._update(replay, number, resting=None if number in numbers else resting)
        own = tuple(self._course(replay, numbers, at, courses[number]) for at, number in enumerate(numbers))
        zeros = (0,) * len(numbers)
        stage = Stage(numbers, own, zeros, zeros, here.epoch, here.step, self._done(feed, here, unused, read))
        new = replay.continued(present, stage).layout.stream
        assert isinstance(new, Continued)
        for reader in new.readers:  # So that what cannot be taken over is refused now.
            for each in unused_in(reader.course.stretches):
                reader.past.unused(each.window)
        is_unchanged = has_same_data and all(
            course == courses[number] for number, course in zip(numbers, own, strict=True)
        )
        rests = [
            reader.rest_of_pass or (0 if left.get(number) == 0 else reader.order.size)
            for number, reader in zip(numbers, new.readers, strict=True)
        ]
        quotas = [left[number] for number in numbers] if is_unchanged else new.quotas_for(stage.done, rests)
        history = replay.history._replace(parts=1, stage=stage._replace(quotas=tuple(quotas))).pruned()
        position = dataclasses.replace(self._run, history=history.packed())
        if old.cursor is None:
            return dataclasses.replace(position, step=old.step, skipped=old.skipped)
        position = dataclasses.replace(present.beginning(position, here.epoch), step=here.step)
        return position if any(quotas) else dataclasses.replace(position, cursor=None)

    def _used(self, feed: Feed, here: Position) -> UsedWindow:
        """Its stage begins at the window, so that it no longer depends on what came before."""
        stage, ranges = self._history.stage, feed.layout.stream.epoch_ranges(here.epoch)
        if stage and here.cursor:
            courses = tuple(
                reader.after(place) for reader, place in readers_at(feed, here.epoch, here.cursor.rows)
            )
            origins = tuple(each.start + rows for each, rows in zip(ranges, here.cursor.rows, strict=True))
            stage = stage._replace(courses=courses, origins=origins)
        state = dataclasses.replace(here, history="").to_state(self._saved)
        return UsedWindow(state, stage, self._history.parts, [(each.start, each.stop) for each in ranges])

    def _done(self, feed: Feed, here: Position, unused: Sequence[Any], read: Sequence[int]) -> int:
        """The units of the present mix that the epoch has given. After a change of unit it is an estimate."""
        stream, stage = feed.layout.stream, self._history.stage
        done = stage.done if stage and stage.epoch == here.epoch else 0
        if stream.proportions.unit == "examples":
            done += sum(read) - sum(map(len, unused))
        elif here.cursor:
            done += sum(here.cursor.units)
            for source, (first, stop) in enumerate(zip(here.cursor.rows, read, strict=True)):
                done += int(stream.read_source(here.epoch, source, range(first, stop)).lengths.sum())
            readers = readers_at(feed, here.epoch, read)
            done -= sum(
                int(reader.lengths(own).sum()) for (reader, _), own in zip(readers, unused, strict=True)
            )
        units = stream.proportions.unit, self._present.data.proportions.unit
        power = (units == ("examples", "tokens")) - (units == ("tokens", "examples"))
        return max(round(done * max(stream.mean_length, 1) ** power), 0)


def _edition(feed: Feed, at: int, rows: int) -> Edition:
    dropping = dropping_settings(feed) if len(feed.dropped[at]) else None
    return Edition(rows, feed.layout.stream.orders[at].mean_length, dropping)


def _fixed(settings: Settings) -> dict[str, Any]:
    columns = {
        key: {"start": each["start"], "end": each["end"]} for key, each in saved_columns(settings).items()
    }
    task = {key: each for key, each in settings["task"].items() if key in _FIXED_OPTIONS}
    return {"seed": settings["seed"], "shuffle": settings["shuffle"], "task": task} | columns


def _mixing_changes(saved: Settings, own: Settings) -> list[str]:
    def mixing(settings: Settings) -> dict[str, Any]:
        found = dict(settings["mix"])
        return found | {
            "weights": dict(zip(found.pop("names"), found["weights"], strict=True)),
            "names": None,
        }

    if "mix" not in saved or "mix" not in own:
        return []
    before, now = mixing(saved), mixing(own)
    for name in before["weights"].keys() ^ now["weights"].keys():
        before["weights"][name] = now["weights"][name] = None
    return Position(0, None).differences(before, now)


def _other_rows(name: str) -> str:
    return (
        f"the source {name!r} has other ids than in the state, and no added rows were found that explain it. "
        "Rows may have been edited, removed or reordered, added in many places, or encoded with another "
        "vocabulary. If you still have the old dataset, pass it in removed=[...] to compare with. "
        "Or keep it, and mix in the new rows under a name of their own"
    )
