"""What a build does to each chunk: copy it, encode it, or call a user's function on its rows."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from textfeed._base.identity.user_code import Apply, Call, UserCode
from textfeed._base.kernels import I64
from textfeed._base.namings import Namings
from textfeed._base.ragged import Ragged, one_array
from textfeed.encoding import Feature
from textfeed.encoding.feature import Drafter, tally_draft
from textfeed.encoding.strings.bulk import Tally
from textfeed.encoding.word_cache.pipelines import marked_words
from textfeed.errors import AmbiguityError, DataError, RowError, UsageError
from textfeed.reading import Source, match_column
from textfeed.reading.skipping import first_rows
from textfeed.reading.tables.class_names import namings_of
from textfeed.reading.tables.mixed import kind_of_scalars, mixed_as_text, with_one_type, with_usual_types
from textfeed.storage.build.tokenizing import RowByRow, calls_in, naming_column
from textfeed.storage.format.manifest import Chosen, by_feature

if TYPE_CHECKING:
    from textfeed._base.observing.watch import Watch
    from textfeed.storage.store import Store

Step = Callable[[pa.Table], pa.Table]
Clues = dict[str, dict[str, str]]  # By column.
_GLANCE_BYTES = 256 << 10
_HOLDS = "holds "  # The clue that says whether a chunk's cells are text, numbers, or true or false.
_GIVE_ONE_TYPE = "To encode the column, give it one type with `map`"
_REMEMBERED_WORDS = 4 << 20  # The distinct words of each chunk, added up over about 200 MB of text.


class Job:
    """The work of one build. This base class copies rows. `features` has the result's encoded columns.

    A job that `learns` takes two passes: `count` and `tally` see every chunk's draft, and only then does
    `finish` turn drafts into shards. On a cluster, `running`, `check_first`, `clues`, `count` and `finish`
    are called on copies of the job, so they must not change it.
    """

    learns = False
    threads = 1  # How many a step may use for one large chunk. A local build sets it.
    needs_stored_rows = False  # Its source must be `Rows`, so a streamed one is stored first.
    watch: Watch | None = None  # Observes the functions in `codes`, or those that make the source's rows.
    head: pa.Table | None = None  # The rows that the first calls of `codes` were made on.
    apply: Apply

    def __init__(self, features: Mapping[str, Feature]) -> None:
        self.features = dict(features)

    def __getstate__(self) -> dict[str, Any]:
        """A node needs only the names of encoded columns, and might fail to unpickle their features."""
        return vars(self) | {"features": dict.fromkeys(self.features), "head": None}

    def recipe(self) -> dict[str, Any]:
        """The job's part of the cache key. The `watch` adds that of the user's functions."""
        return {}

    @property
    def obstacle(self) -> str | None:
        """Why the result cannot be cached, as far as the watch on the user's functions knows."""
        return self.watch.obstacle if self.watch else None

    @property
    def codes(self) -> dict[str, UserCode]:
        """The user's functions, by their keys in the recipe."""
        return {}

    def calls(self, table: pa.Table) -> list[Call]:
        """The calls to `codes` that a plain loop over these rows would make. `apply` makes one of them."""
        return []

    def may_reorder(self, watch: Watch, threads: int) -> bool:
        """Whether the job would gain from making its calls out of order, and equal ones only once."""
        return True

    def end_chunk(self) -> None:
        """A chunk is done. Before that, `skip_bad_rows` may pass its rows to the step more than once."""

    def adapt(self, source: Source) -> bool:
        """After a cache miss, adjust the job to the first rows. Returns whether its recipe has changed."""
        return False

    def running(self, processes: int) -> contextlib.AbstractContextManager[Step]:
        """Yields the step that transforms one chunk. Several threads call it at once."""
        return contextlib.nullcontext(lambda table: table)

    def tokenizer_paths(self) -> dict[str, str]:
        """The `Feature.tokenizer_path` of each column that it encodes with a pretrained tokenizer."""
        return {}

    def check_first(self, table: pa.Table) -> None:
        """Refuse a mistake that the first chunk already shows."""

    def clues(self, table: pa.Table) -> Clues:
        """Facts about one chunk that bear on the others; see `Feature.clues`."""
        return {}

    def check_clues(self, clues: Clues, load: Callable[[], pa.Table]) -> None:
        """Called for each chunk in order, also for those done by a node or before an interruption."""

    @property
    def learned_columns(self) -> list[str]:
        """The columns of a draft that `finish` changes, and the only ones that `count` looks at."""
        return []

    @property
    def tallies(self) -> bool:
        """Whether `tally` does anything. If not, the files of reused chunks need not be read."""
        return type(self).tally is not Job.tally

    def count(self, draft: pa.Table) -> Any:
        return len(draft)

    def tally(self, counts: Any) -> None:
        pass

    def learn(self) -> None:
        """Called once, after the last chunk's clues and counts."""

    def finish(self, draft: pa.Table) -> pa.Table:
        return draft

    def adopt(self, stored: Mapping[str, Feature]) -> None:
        """On a cache hit, take over what the stored features have learned."""

    # For the jobs in `choosing`, whose result is a view of their source.

    @property
    def source_features(self) -> dict[str, Feature]:
        """The encoded columns of the source, which is stored first if it is streamed."""
        return self.features

    def input(self, source: Source) -> Source:
        """The source whose chunks the step gets."""
        return source

    @property
    def stored_features(self) -> dict[str, Feature]:
        """The encoded columns of the shards that the build writes."""
        return self.features

    def summary(self, shard: pa.Table) -> Any:
        """JSON for `describe_choice`."""

    def describe_choice(self, source: Source, summaries: list[Any]) -> Chosen | None:
        return None

    def result(self, source: Source, store: Store) -> Store:
        """The result, given what the build has stored."""
        return store

    def on_date(self, date: str) -> Job:
        """The same job, with its features as they would have been on another day."""
        job = object.__new__(type(self))  # `copy` would go through `__getstate__`, which drops the features.
        vars(job).update(vars(self), features=_on_date(self.features, date))
        return job


class _Counts(Tally):
    """Collects one chunk's counts without merging them, so that they can be sent to the build's tally."""

    def __init__(self) -> None:
        self.parts: list[tuple[Ragged, I64]] = []

    def add_counts(self, strings: Ragged, counts: I64) -> None:
        self.parts.append((strings, counts))


class Encode(Job):
    """Encodes the columns in `new`. Those in `earlier` are encoded already, and are copied."""

    def __init__(self, earlier: Mapping[str, Feature], new: Mapping[str, Feature]) -> None:
        self._earlier = earlier
        self._clues: Clues = {}
        self._all_clues: list[Clues] = []
        self._row_by_row: RowByRow | None = None
        self._take(new)

    def _take(self, new: Mapping[str, Feature]) -> None:
        added = (each for name, feature in new.items() for each in feature.companions(name).items())
        self.features = {**self._earlier, **{name: feature for name, feature in added if feature}, **new}
        self._new, self._groups = new, by_feature(new)
        self._user_code = {name: code for name, feature in new.items() if (code := feature.user_code)}
        self._learning = [(feature, columns) for feature, columns in self._groups if feature.learns]
        self._tallies = [Tally(_REMEMBERED_WORDS) for _ in self._learning]
        self.learns = bool(self._learning)

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__() | {"_earlier": {}, "_tallies": [], "_all_clues": []}
        state["features"] |= {name: self.features[name] for _, columns in self._learning for name in columns}
        return state

    def tokenizer_paths(self) -> dict[str, str]:
        return {name: path for name, feature in self._new.items() if (path := feature.tokenizer_path)}

    def on_date(self, date: str) -> Job:
        return Encode(_on_date(self._earlier, date), _on_date(self._new, date))

    def adapt(self, source: Source) -> bool:
        """Only the data shows whether a column holds conversations, ready ids or soft labels."""
        if not len(table := with_usual_types(first_rows(source, _GLANCE_BYTES))):
            return False
        self.check_first(table)
        given = self._new
        new = dict(given)
        for feature, columns in self._groups:
            try:
                new |= feature.suited_to({name: _column(table, name)[1] for name in columns})
            except DataError as error:
                raise DataError(f"{source.name}, {error}") from None
        self._take(new)
        return new != given

    def recipe(self) -> dict[str, Any]:
        def recipe_of(feature: Feature, columns: list[str]) -> dict[str, Any]:
            lists = {} if feature.lists is None else {"lists": feature.lists}
            return {"kind": feature.kind, "columns": columns} | feature.recipe() | lists

        return {_label(columns): recipe_of(each, columns) for each, columns in self._groups}

    apply = staticmethod(marked_words)

    @property
    def codes(self) -> dict[str, UserCode]:
        coded = (names for _, names in self._groups if names[0] in self._user_code)
        return {f"{_label(names)} tokenizer": self._user_code[names[0]] for names in coded}

    def calls(self, table: pa.Table) -> list[Call]:
        return calls_in(self._watched_cells(table).values())

    def _watched_cells(self, table: pa.Table) -> dict[str, tuple[UserCode, pa.Array]]:
        """The columns whose tokenizer function may keep state, in the order that the user gave them."""
        found = {}
        for name, code in self._user_code.items():
            if not code.is_known_pure:
                with naming_column(name):
                    found[name] = code, self._new[name].cells_of(*_given(table, name))
        return found

    def end_chunk(self) -> None:
        if self._row_by_row:
            self._row_by_row.forget()

    def check_first(self, table: pa.Table) -> None:
        asked = [name for _, names in self._groups for name in names if len(table)]
        try:
            found = [match_column(name, table.column_names) for name in asked]
        except UsageError as error:
            if self.learns or len(asked) == 1:
                raise
            advice = (
                'For data without it, pass only the other features, as in encode(text=train.features["text"])'
            )
            raise UsageError(f"{str(error).rstrip('.')}. {advice}") from None
        if len(set(found)) < len(found):
            raise UsageError(f"two features ask for the same column among {found}")

    @contextlib.contextmanager
    def running(self, processes: int) -> Iterator[Step]:
        with contextlib.ExitStack() as stack:
            self._row_by_row = RowByRow(watch) if (watch := self.watch) and watch.in_order else None
            drafters: list[Drafter] = []
            for feature, columns in self._groups:
                watched = None
                if watch and (code := self._user_code.get(columns[0])):
                    watched = stack.enter_context(watch.spread(code, processes, is_distinct=True))
                drafters.append(stack.enter_context(feature.drafting(processes, watched, self.threads)))
            yield lambda table: self._draft(table, drafters)

    def _draft(self, table: pa.Table, drafters: list[Drafter]) -> pa.Table:
        given, doubts = table, []
        words = self._row_by_row.words(self._watched_cells(table)) if self._row_by_row else {}
        for (feature, columns), draft in zip(self._groups, drafters, strict=True):
            for name in columns:
                place = _column(table, name)[0]
                try:
                    with naming_column(name):
                        column = words[name] if name in words else feature.cells_of(*_given(table, name))
                        if also_read := feature.other_columns:
                            beside = [mixed_as_text(_column(given, other)[1]) for other in also_read]
                            column = pa.StructArray.from_arrays([column, *beside], [name, *also_read])
                        encoded = draft(column) if feature.learns else feature.finish(draft(column))
                except AmbiguityError as doubt:  # A later column may show that the row is bad anyway.
                    doubts.append(doubt)
                    continue
                if companions := feature.companions(name):
                    encoded, *others = encoded.flatten()
                    for companion, values in zip(companions, others, strict=True):
                        if companion in table.column_names:
                            raise UsageError(
                                f"the column {companion!r} would be hidden by one that goes with {name!r}"
                            )
                        table = table.append_column(companion, values)
                if place is None:
                    table = table.append_column(name, encoded)
                else:
                    table = table.set_column(place, name, encoded)
        if doubts:
            raise doubts[0]
        return table

    def clues(self, table: pa.Table) -> Clues:
        found = {}
        for feature, columns in self._groups:
            for name in columns:
                cells, namings = _given(table, name)
                scalars = kind_of_scalars(cells.type) if cells.null_count < len(cells) else ""
                found[name] = feature.clues(cells, namings) | ({_HOLDS + scalars: ""} if scalars else {})
        return {name: clues for name, clues in found.items() if clues}

    def check_clues(self, clues: Clues, load: Callable[[], pa.Table]) -> None:
        self._all_clues.append(clues)
        for name in filter(clues.get, self.features):
            known = self._clues[name] = clues[name] | self._clues.get(name, {})
            with naming_column(name):
                # Types that one chunk may not mix must not pass because a border lies between them.
                if len(kinds := [key for key in known if key.startswith(_HOLDS)]) > 1:
                    row = _column(load(), name)[1].is_valid().index(True).as_py()
                    cause = f"it {kinds[0]} here, but {kinds[1].removeprefix(_HOLDS)} in earlier rows"
                    raise RowError(row, f"{cause}. {_GIVE_ONE_TYPE}")
                self.features[name].check_clues(known, lambda: _given(load(), name)[0])  # noqa: B023

    @property
    def learned_columns(self) -> list[str]:
        return [name for _, columns in self._learning for name in columns]

    @property
    def tallies(self) -> bool:
        return self.learns

    def count(self, draft: pa.Table) -> list[_Counts]:
        counts = [_Counts() for _ in self._learning]
        for (_, columns), its_counts in zip(self._learning, counts, strict=True):
            for name in columns:
                tally_draft(draft[name].chunk(0), its_counts)
        return counts

    def tally(self, counts: list[_Counts]) -> None:
        for tally, its_counts in zip(self._tallies, counts, strict=True):
            for part in its_counts.parts:
                tally.add_counts(*part)

    def learn(self) -> None:
        # The job outlives its build, and must not keep the counts of every word.
        tallies, self._tallies = iter(self._tallies), [Tally(_REMEMBERED_WORDS) for _ in self._learning]
        for feature, columns in self._groups:
            clues = [some[name] for some in self._all_clues for name in columns if name in some]
            try:
                fitted = feature.concluded(clues)
                if feature.learns:
                    fitted = fitted.learn(next(tallies))
            except DataError as error:
                raise DataError(f"column {columns[0]!r}: {error}") from None
            self.features |= dict.fromkeys(columns, fitted)

    def finish(self, draft: pa.Table) -> pa.Table:
        for name in self.learned_columns:
            encoded = self.features[name].finish(draft[name].chunk(0))
            draft = draft.set_column(draft.schema.get_field_index(name), name, encoded)
        return draft

    def adopt(self, stored: Mapping[str, Feature]) -> None:
        for feature, columns in self._groups:
            self.features |= dict.fromkeys(columns, feature.adopt(stored[columns[0]]))


def _label(columns: list[str]) -> str:
    return "column " + ", ".join(map(repr, columns))


def _on_date(features: Mapping[str, Feature], date: str) -> dict[str, Feature]:
    """Columns that share a feature go on sharing it."""
    dated = {id(feature): feature.on_date(date) for feature in features.values()}
    return {name: dated[id(feature)] for name, feature in features.items()}


def _given(table: pa.Table, name: str) -> tuple[pa.Array, Namings]:
    place, column = _column(table, name)
    try:
        column = with_one_type(column)
    except RowError as error:
        raise RowError(error.row, f"{error.cause}. {_GIVE_ONE_TYPE}") from None
    return column, (None,) if place is None else namings_of(table.field(place))


def _column(table: pa.Table, name: str) -> tuple[int | None, pa.Array]:
    """A column's index and cells. A chunk of JSON may lack the column; its cells are then null."""
    try:
        place = table.column_names.index(match_column(name, table.column_names))
    except UsageError:
        return None, pa.nulls(len(table))
    return place, one_array(table.column(place))
