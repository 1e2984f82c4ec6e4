"""Opening what the user passes to `inspect` as one dataset for each split."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from textfeed import opening
from textfeed._base.json_values import ValueFault, python_values
from textfeed._base.remote import is_url
from textfeed.dataset import Dataset
from textfeed.encoding import Label
from textfeed.errors import MissingFileError, UsageError, show
from textfeed.reading.skipping import first_rows
from textfeed.storage.format.finding import find_saved

MAX_SPLITS = 12
_HEAD_BYTES = 256 << 10
_HEAD_ROWS = 1000
_SPLIT_NAME = re.compile(r"(?<![a-z])(train(ing)?|dev|val(id(ation)?)?|eval|test)(?![a-z])")

# For each column that is not encoded, its non-empty values in the first rows.
Head = dict[str, list[Any]]


@dataclass(frozen=True)
class Inputs:
    """The opened splits. `labels` has the class names of a named dataset, whose rows hold only class ids."""

    title: str
    splits: dict[str, Dataset]
    labels: dict[str, Label] = field(default_factory=dict)
    is_named: bool = False

    @property
    def first(self) -> Dataset:
        return next(iter(self.splits.values()))

    @cached_property
    def heads(self) -> dict[str, Head]:
        return {name: _head_of(data) for name, data in self.splits.items()}

    @property
    def head(self) -> Head:
        return next(iter(self.heads.values()))


def _head_of(data: Dataset) -> Head:
    table = first_rows(data._origin(), _HEAD_BYTES).slice(0, _HEAD_ROWS)
    names = [name for name in table.column_names if name not in data.stored_features]
    head: Head = {name: [] for name in names}
    for name in names:
        with contextlib.suppress(ValueFault):  # A column without Python values is neither text nor label.
            head[name] = [each for each in python_values(table[name]) if each not in (None, "")]
    return head


def _open(data: Any) -> Dataset:
    if isinstance(data, Dataset):
        return data
    folder = find_saved(os.fspath(data)) if isinstance(data, str | os.PathLike) else None
    return opening.open(folder) if folder else opening.read(data)


def open_inputs(
    data: Any,
    opener: Callable[[Any], Dataset] = _open,
    splits: Sequence[str] = (),
    manual_dir: str | None = None,
) -> Inputs:
    """Open each item with `opener`. A single string that is no file is looked up as a dataset's name."""
    if isinstance(data, Inputs):
        return data
    is_list = isinstance(data, list | tuple) and data and not isinstance(data[0], Mapping)
    items = list(data.values()) if isinstance(data, Mapping) else list(data) if is_list else [data]
    if not 1 <= len(items) <= MAX_SPLITS:
        raise UsageError(
            f"each input is a split, and a report takes from 1 to {MAX_SPLITS}, not {len(items):,}. "
            "To read many files as one, give a pattern in quotes"
        )
    try:
        opened = [opener(item) for item in items]
    except MissingFileError as error:
        if len(items) > 1 or not isinstance(items[0], str) or is_url(items[0]):
            raise
        return _named(items[0], error, splits, manual_dir)
    if splits or manual_dir:
        raise UsageError(f"{'splits' if splits else 'manual_dir'}= is for a named dataset, not for files")
    sources = [each._origin().name for each in opened]
    names = list(map(str, data)) if isinstance(data, Mapping) else _split_names(sources)
    ordered = _train_first(dict(zip(names, opened, strict=True)))
    return Inputs(", ".join(dict.fromkeys(each._origin().name for each in ordered.values())), ordered)


def _train_first(splits: dict[str, Dataset]) -> dict[str, Dataset]:
    """Move the training split to the front: a shell expands `*.tsv` with `dev` and `test` before it."""
    return dict(sorted(splits.items(), key=lambda item: not re.search("(?<![a-z])train", item[0].lower())))


def _split_names(sources: list[str]) -> list[str]:
    stems = [re.sub(r"(?<=.)\.\w+(\.(gz|bz2|xz|zstd?))?$", "", name) for name in sources]
    roles = [found[0] if (found := _SPLIT_NAME.search(stem.lower())) else stem for stem in stems]
    for names in (roles, stems, sources):
        if len(set(names)) == len(names):
            return names
    return [f"{stem} {number}" for number, stem in enumerate(stems, 1)]


def _named(name: str, missing: MissingFileError, splits: Sequence[str], manual_dir: str | None) -> Inputs:
    from textfeed import catalog

    try:
        # A mistyped path looks like `owner/name`, and must not be sent to the Hub.
        entry = catalog.resolve(name, download=name.startswith("hf:"))
    except (catalog.UnknownDatasetError, catalog.NotDownloadedError) as error:
        if name.startswith("hf:"):
            raise
        is_typo = isinstance(error, catalog.UnknownDatasetError) and "." not in name
        hint = error if is_typo else f"for a dataset on the Hub, write {show('hf:' + name)}"
        raise MissingFileError(str(missing) if Path(name).suffix else f"{missing}, and {hint}") from None
    prepared = catalog.prepare(entry, manual_dir=manual_dir, splits=splits or None)
    found = {split: prepared.split(split) for split in splits or prepared.sizes}
    return Inputs(entry.label, _train_first(found), entry.labels, is_named=True)
