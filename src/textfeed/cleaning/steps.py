"""`dedup` and `decontaminate`: from their arguments to the rows that stay, and a record of the others."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from textfeed._base.kernels import I64
from textfeed.cleaning.contamination import find_contamination
from textfeed.cleaning.duplicates import find_duplicates
from textfeed.cleaning.matches import Matches
from textfeed.cleaning.minhash import DEFAULT_SIMILARITY, Bands
from textfeed.cleaning.row_digests import kind_of
from textfeed.cleaning.scanning import HasRows, scan
from textfeed.cleaning.texts import can_hold_text, texts_in
from textfeed.encoding import Feature, Text
from textfeed.errors import UsageError, check_choice, check_count, show
from textfeed.reading import match_column
from textfeed.storage.build.prepare import BuildReport
from textfeed.storage.options import Build
from textfeed.storage.removals import Compared, Evidence, Removal
from textfeed.storage.rows import Rows

_LONGEST_RUN = 1000  # A polynomial hash of more words has known collisions.


class Stored(HasRows, Protocol):
    """A `Dataset`, as far as these steps need it."""

    @property
    def features(self) -> Mapping[str, Feature]: ...


class Cleaned(NamedTuple):
    """A step's matches. The rows of `data` are the last of those that `matches` has."""

    step: str
    data: Compared
    against: Mapping[str, Compared]
    matches: Matches

    def recipe(self) -> dict[str, Any]:
        return {self.step: self.matches.rows.recipe()["content"]}

    def kept(self) -> I64:
        kept, count = np.empty(len(self.data.rows), np.int64), 0
        for first, matches in self._own_matches():
            rows = first + np.flatnonzero(matches < 0)
            kept[count : count + len(rows)], count = rows, count + len(rows)
        return kept[:count]

    def report(self, stored: BuildReport | None, chosen: BuildReport, kept: int) -> BuildReport:
        """The step's builds as one: storing the rows if they were streamed, matching them, and choosing."""
        builds, total = [each for each in (stored, self.matches.report, chosen) if each], len(self.data.rows)
        removal = Removal(self.step, total - kept, total, Evidence(self.data, self.against, self._pairs))
        return dataclasses.replace(
            chosen,
            hit=all(each.hit for each in builds),
            changes=next((each.changes for each in builds if each.changes), ()),
            seconds=sum(each.seconds for each in builds),
            titles=builds[0].titles,
            removed=(*chosen.removed, removal),
        )

    def _pairs(self) -> Iterator[tuple[I64, I64]]:
        for first, matches in self._own_matches():
            rows = np.flatnonzero(matches >= 0)
            yield first + rows, matches[rows]

    def _own_matches(self) -> Iterator[tuple[int, I64]]:
        return self.matches.of_rows(len(self.matches.rows) - len(self.data.rows)).parts()


def by_name(against: object, stored: Callable[[object], Stored]) -> dict[str, Stored]:
    """One dataset, a list or a dict of them, under the names that the report will use."""
    if isinstance(against, Mapping):
        return {str(name): stored(each) for name, each in against.items()}
    listed = against if isinstance(against, list | tuple) else [] if against is None else [against]
    datasets = list(map(stored, listed))
    names = [each.rows.name for each in datasets]
    if len(set(names)) < len(names):
        names = [f"{number}: {name}" for number, name in enumerate(names)]
    return dict(zip(names, datasets, strict=True))


def bands_for(near: bool, similarity: float | None) -> Bands | None:
    if check_choice("near", near, (True, False)):
        return Bands.for_similarity(DEFAULT_SIMILARITY if similarity is None else similarity)
    if similarity is not None:
        raise UsageError("similarity= needs near=True")
    return None


def check_run(n: int) -> int:
    if (n := check_count("n", n, least=1)) > _LONGEST_RUN:
        raise UsageError(f"n= is at most {_LONGEST_RUN:,} words, not {n:,}")
    return n


def dedup(
    data: Stored,
    columns: str | Sequence[str] | None,
    bands: Bands | None,
    against: Mapping[str, Stored],
    build: Build,
) -> Cleaned:
    if columns is None:
        columns = _all_text(data, "the dataset").columns if bands else data.rows.store.manifest.columns
        if not columns:
            raise UsageError("the dataset has no columns to compare")
    own = _compared(data, columns, "dedup")
    if bands:
        _check_raw(data, own.columns, "dedup(near=True)")
    others = {}
    for name, other in against.items():
        if not len(other.rows):  # It may have no columns either.
            continue
        try:
            others[name] = _compared(other, own.columns, "dedup")
        except UsageError as error:
            raise UsageError(f"in against= ({name}), {error}. Give it the same name with `rename`") from None
        for ours, theirs in zip(own.columns, others[name].columns, strict=True):
            _check_alike(ours, data.features.get(ours), other.features.get(theirs))
            if not bands:
                _check_same_kind(ours, _first_type(data.rows, ours), _first_type(other.rows, theirs), name)
    matches = find_duplicates([*others.values(), own], bands, build)
    return Cleaned("near dedup" if bands else "dedup", own, others, matches)


def decontaminate(
    data: Stored, columns: str | Sequence[str] | None, against: Mapping[str, Stored], n: int, build: Build
) -> Cleaned:
    if not against:
        raise UsageError("decontaminate needs at least one dataset in against=")
    own = _all_text(data, "the dataset") if columns is None else _compared(data, columns, "decontaminate")
    _check_raw(data, own.columns, "decontaminate")
    others = {name: _all_text(other, f"against= ({name})") for name, other in against.items()}
    for name, other in others.items():
        if not any(len(texts_in(part.columns).strings.values) for _, part in scan(other, other.columns)):
            raise UsageError(f"against= ({name}) has no text to compare")
    return Cleaned("decontaminate", own, others, find_contamination(own, list(others.values()), n, build))


def _compared(data: Stored, columns: str | Sequence[str], step: str) -> Compared:
    asked = [columns] if isinstance(columns, str) else columns
    if not isinstance(asked, Sequence) or not asked or not all(isinstance(name, str) for name in asked):
        raise UsageError(f"{step} takes a column's name, or a list of names, not {show(columns)}")
    available = data.rows.store.manifest.columns
    return Compared(data.rows, list(dict.fromkeys(match_column(name, available) for name in asked)))


def _all_text(data: Stored, name: str) -> Compared:
    """The columns that hold text. Passing over encoded text would hide a leak."""
    columns = data.rows.store.manifest.columns
    if encoded := [each for each in columns if isinstance(data.features.get(each), Text)]:
        raise UsageError(
            f"{name} has ids in {show(encoded[0])}, and words can only be compared before `encode`"
        )
    raw = [each for each in columns if each not in data.features and _can_hold_text(data.rows, each)]
    if not raw:
        raise UsageError(f"{name} has no text to compare")
    return Compared(data.rows, raw)


def _first_type(rows: Rows, column: str) -> pa.DataType:
    """The first row's type. A column that JSON begins with nulls may turn out to be anything."""
    return rows.take(np.arange(min(len(rows), 1)), [column])[column].type


def _can_hold_text(rows: Rows, column: str) -> bool:
    return can_hold_text(_first_type(rows, column))


def _check_raw(data: Stored, columns: list[str], step: str) -> None:
    if encoded := [name for name in columns if name in data.features]:
        raise UsageError(f"{step} compares words, and {show(encoded[0])} is encoded; call it before `encode`")
    if others := [name for name in columns if not _can_hold_text(data.rows, name)]:
        raise UsageError(f"{step} compares words, and {show(others[0])} holds no text")


def _check_alike(column: str, ours: Feature | None, theirs: Feature | None) -> None:
    if type(ours) is not type(theirs) or (ours and theirs and not ours.gives_same_ids(theirs)):
        raise UsageError(
            f"the column {show(column)} is encoded otherwise in against=, so equal rows would not match; "
            "compare them before `encode`, or encode both with the same features"
        )


def _check_same_kind(column: str, ours: pa.DataType, theirs: pa.DataType, name: str) -> None:
    """The label "1" of a CSV file never equals the 1 of a JSON file, which would hide every leak."""
    one, other = kind_of(ours), kind_of(theirs)
    if one and other and one != other:
        raise UsageError(
            f"the column {show(column)} holds {one}, but {other} in against= ({name}), so no row would "
            "match. Compare other columns, or give both the same type with `map`"
        )
