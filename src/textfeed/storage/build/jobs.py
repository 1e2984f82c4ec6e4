"""What a build does to each chunk: copy it, encode it, or call a user's function on its rows."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from textfeed._base.identity.user_code import Apply, Call, UserCode
from textfeed._base.kernels import I64
from textfeed._base.ragged import Ragged, one_array
from textfeed.encoding import Feature
from textfeed.encoding.feature import Drafter, Namings, tally_draft
from textfeed.encoding.strings.bulk import Tally
from textfeed.encoding.word_cache.pipelines import marked_words
from textfeed.errors import DataError, RowError, UsageError
from textfeed.reading import Source, match_column
from textfeed.reading.skipping import first_rows
from textfeed.reading.tables.class_names import namings_of
from textfeed.storage.build.tokenizing import RowByRow, calls_in
from textfeed.storage.format.manifest import by_feature

if TYPE_CHECKING:
    from textfeed._base.observing.watch import Watch

Step = Callable[[pa.Table], pa.Table]
Clues = dict[str, dict[str, str]]  # By column.
_GLANCE_BYTES = 256 << 10
_REMEMBERED_WORDS = 4 << 20  # Those of the drafts of about 200 MB of text.


class Job:
    """Copies rows. `features` describes the encoded columns of the result.

    A job that `learns` gets the `count` of every chunk's draft, through `tally`, before it can `finish` any.
    On a cluster, `running`, `check_first`, `clues`, `count` and `finish` are called on copies, and change
    nothing.
    """

    learns = False
    watch: Watch | None = None  # Over its `codes`, or over those that make its source.
    apply: Apply

    def __init__(self, features: Mapping[str, Feature]) -> None:
        self.features = dict(features)

    def __getstate__(self) -> dict[str, Any]:
        """A node needs only the names of encoded columns, and may lack the code that once encoded them."""
        return vars(self) | {"features": dict.fromkeys(self.features)}

    def recipe(self) -> dict[str, Any]:
        """Apart from the user's functions, whose part the `watch` gives."""
        return {}

    @property
    def codes(self) -> dict[str, UserCode]:
        """The user's functions, under their names in the recipe. `apply` makes one of their `calls`."""
        return {}

    def calls(self, table: pa.Table) -> list[Call]:
        """Those that a plain loop over the rows would make."""
        return []

    def may_reorder(self, watch: Watch, threads: int) -> bool:
        """Whether to make the calls in another order, and each distinct one once."""
        return True

    def end_chunk(self) -> None:
        """Until this, a step may get the same rows again, as bad ones are sifted out."""

    def adapt(self, source: Source) -> bool:
        """Look at the data, as the cache lacks the recipe. True if the recipe has changed."""
        return False

    def running(self, processes: int) -> contextlib.AbstractContextManager[Step]:
        """The work on one chunk. Threads call it side by side."""
        return contextlib.nullcontext(lambda table: table)

    def check_first(self, table: pa.Table) -> None:
        """Refuse a mistake that the first chunk already shows."""

    def clues(self, table: pa.Table) -> Clues:
        return {}

    def check_clues(self, clues: Clues, load: Callable[[], pa.Table]) -> None:
        """Gets each chunk's clues in order, whichever process or earlier run has found them."""

    def count(self, draft: pa.Table) -> Any:
        return len(draft)

    def tally(self, counts: Any) -> None:
        pass

    def learn(self) -> None:
        """Called once, after the last chunk's clues and counts."""

    def finish(self, draft: pa.Table) -> pa.Table:
        return draft

    def adopt(self, stored: Mapping[str, Feature]) -> None:
        """Take over what an earlier build of the same recipe has learned."""

    def on_date(self, date: str) -> Job:
        """The same job, with its features as they would have been on another day."""
        job = object.__new__(type(self))  # `copy` would go through `__getstate__`, which drops the features.
        vars(job).update(vars(self), features=_on_date(self.features, date))
        return job


class Select(Job):
    def __init__(self, features: Mapping[str, Feature], columns: list[str]) -> None:
        for name, feature in features.items():
            companions = feature.companions(name)
            if name in columns:
                columns = list(dict.fromkeys([*columns, *companions]))
            elif stray := [each for each in companions if companions[each] and each in columns]:
                raise UsageError(f"{stray[0]!r} belongs to {name!r}, and is selected with it")
        super().__init__({name: feature for name, feature in features.items() if name in columns})
        self._columns = columns

    def recipe(self) -> dict[str, Any]:
        return {"select": self._columns}

    def running(self, processes: int) -> contextlib.AbstractContextManager[Step]:
        return contextlib.nullcontext(lambda table: table.select(self._columns))


class _Counts(Tally):
    """Holds one chunk's counts, for the tally of the whole build."""

    def __init__(self) -> None:
        self.parts: list[tuple[Ragged, I64]] = []

    def add_counts(self, strings: Ragged, counts: I64) -> None:
        self.parts.append((strings, counts))


class Encode(Job):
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
        self._learning = [(feature, columns) for feature, columns in self._groups if feature.learns]
        self._tallies = [Tally(_REMEMBERED_WORDS) for _ in self._learning]
        self.learns = bool(self._learning)

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__() | {"_earlier": {}, "_tallies": [], "_all_clues": []}
        state["features"] |= {name: self.features[name] for _, columns in self._learning for name in columns}
        return state

    def on_date(self, date: str) -> Job:
        return Encode(_on_date(self._earlier, date), _on_date(self._new, date))

    def adapt(self, source: Source) -> bool:
        """Only the data shows whether a column holds conversations, ready ids or soft labels."""
        if not len(table := first_rows(source, _GLANCE_BYTES)):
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
        return {
            f"{_label(names)} tokenizer": code for each, names in self._groups if (code := each.user_code)
        }

    def calls(self, table: pa.Table) -> list[Call]:
        return calls_in(self._watched_cells(table).values())

    def _watched_cells(self, table: pa.Table) -> dict[str, tuple[UserCode, pa.Array]]:
        """The columns that a function tokenizes which may keep state, in the order that the user gave."""
        found = {}
        for name, feature in self._new.items():
            if (code := feature.user_code) and not code.is_known_pure:
                with _naming_column(name):
                    found[name] = code, feature.cells_of(*_given(table, name))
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
            for feature, _ in self._groups:
                watched = None
                if watch and (code := feature.user_code):
                    watched = stack.enter_context(watch.spread(code, processes, is_distinct=True))
                drafters.append(stack.enter_context(feature.drafting(processes, watched)))
            yield lambda table: self._draft(table, drafters)

    def _draft(self, table: pa.Table, drafters: list[Drafter]) -> pa.Table:
        given = table
        words = self._row_by_row.words(self._watched_cells(table)) if self._row_by_row else {}
        for (feature, columns), draft in zip(self._groups, drafters, strict=True):
            for name in columns:
                place = _column(table, name)[0]
                with _naming_column(name):
                    column = words[name] if name in words else feature.cells_of(*_given(table, name))
                    if beside := [_column(given, other)[1] for other in feature.other_columns]:
                        column = pa.StructArray.from_arrays([column, *beside], [name, *feature.other_columns])
                    encoded = draft(column) if feature.learns else feature.finish(draft(column))
                if companions := feature.companions(name):
                    encoded, *others = encoded.flatten()
                    for companion, values in zip(companions, others, strict=True):
                        if companion in table.column_names:
                            raise UsageError(
                                f"the column {companion!r} would be hidden by one that goes with {name!r}"
                            )
                        table = table.append_column(companion, values)
                table = (
                    table.append_column(name, encoded)
                    if place is None
                    else table.set_column(place, name, encoded)
                )
        return table

    def clues(self, table: pa.Table) -> Clues:
        found = {name: each.clues(*_given(table, name)) for each, names in self._groups for name in names}
        return {name: clues for name, clues in found.items() if clues}

    def check_clues(self, clues: Clues, load: Callable[[], pa.Table]) -> None:
        self._all_clues.append(clues)
        for name in filter(clues.get, self.features):
            known = self._clues[name] = clues[name] | self._clues.get(name, {})
            with _naming_column(name):
                self.features[name].check_clues(known, lambda: _column(load(), name)[1])  # noqa: B023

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
        tallies = iter(self._tallies)
        for feature, columns in self._groups:
            try:
                fitted = feature.concluded(
                    [some[name] for some in self._all_clues for name in columns if name in some]
                )
                self.features |= dict.fromkeys(
                    columns, fitted.learn(next(tallies)) if feature.learns else fitted
                )
            except DataError as error:
                raise DataError(f"column {columns[0]!r}: {error}") from None

    def finish(self, draft: pa.Table) -> pa.Table:
        for _, columns in self._learning:
            for name in columns:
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


@contextlib.contextmanager
def _naming_column(name: str) -> Iterator[None]:
    try:
        yield
    except RowError as error:
        raise type(error)(error.row, f"column {name!r}: {error.cause}") from None


def _given(table: pa.Table, name: str) -> tuple[pa.Array, Namings]:
    place, column = _column(table, name)
    return column, (None,) if place is None else namings_of(table.field(place))


def _column(table: pa.Table, name: str) -> tuple[int | None, pa.Array]:
    """A column and its place. A chunk of JSON may lack it, as single rows may."""
    try:
        place = table.column_names.index(match_column(name, table.column_names))
    except UsageError:
        return None, pa.nulls(len(table))
    column = table.column(place)
    return place, one_array(column)
