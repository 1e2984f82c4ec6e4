"""Conversations whose template shows the date. A run keeps the date on which it began."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

from textfeed.dataset import Dataset
from textfeed.encoding import Feature
from textfeed.errors import UsageError
from textfeed.loading.mix import Mix
from textfeed.storage.build.prepare import lineage, prepare
from textfeed.storage.rows import Rows


def dates_of(data: Mix) -> tuple[str, ...]:
    """One for each source, empty where it shows none; or nothing, if none does."""
    dates = tuple(_date_of(dataset.features) for dataset in data.datasets)
    return dates if any(dates) else ()


def on_dates(data: Mix, dates: tuple[str, ...]) -> Mix:
    """The same datasets as they were on those days, out of the cache or else made again."""
    datasets = tuple(on_date(*each) for each in zip(data.datasets, dates, strict=True))
    return dataclasses.replace(data, datasets=datasets)


def on_date(dataset: Dataset, date: str) -> Dataset:
    if not date or _date_of(dataset.features) in ("", date):
        return dataset
    rows = _remade(dataset.rows, date)
    return Dataset(rows, rows.store.features())


def _date_of(features: Mapping[str, Feature]) -> str:
    return max((each.date for each in features.values()), default="")


def _remade(rows: Rows, date: str) -> Rows:
    if rows.store not in lineage:
        raise UsageError(
            f"the state's conversations show the date {date}, but {rows.name} was rendered on another day "
            "and cannot be rendered again here. Open the copy that the run began with"
        )
    source, job, options = lineage[rows.store]
    if isinstance(source, Rows) and _date_of(source.store.features()):
        source = _remade(source, date)
    store, _ = prepare(source, job.on_date(date), options)
    if isinstance(rows.selection, range) and rows.selection == range(len(rows.store)):
        return Rows.all_of(store, rows.name)
    if len(store) != len(rows.store):
        raise UsageError(
            f"with the state's date {date}, a step before the choice of these rows of {rows.name} gives "
            f"{len(store):,} rows, not {len(rows.store):,}. Filter before you encode"
        )
    return Rows(store, rows.name, rows.selection)
