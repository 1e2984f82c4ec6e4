"""From an entry to datasets."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from textfeed._base.identity.digests import FilePath
from textfeed.catalog.columns import Column, column_of
from textfeed.catalog.entry import Entry
from textfeed.catalog.locating import Downloads, ManualFolder, data_folder
from textfeed.catalog.selecting import selected
from textfeed.catalog.split_grammar import SplitSpec, parse
from textfeed.catalog.split_source import SplitSource
from textfeed.catalog.stored_split import StoredSplit, stored_split
from textfeed.dataset import Dataset
from textfeed.errors import MissingFileError, UsageError, check_choice, check_count, show
from textfeed.storage.options import Build

DEFAULT_BUILD = Build()
# TFDS makes the largest power of two of shards that leaves each this large.
_SHARD_BYTES = 64 << 20
_MOST_SHARDS = 1024


def prepare(
    entry: Entry,
    *,
    data_dir: FilePath | None = None,
    manual_dir: FilePath | None = None,
    download: bool = True,
    force: bool | Literal["download"] = False,
    max_examples_per_split: int | None = None,
    num_shards: int | None = None,
    splits: Iterable[str] | None = None,
    build: Build = DEFAULT_BUILD,
) -> Prepared:
    """Fetch an entry's files and store its rows, unless that has been done.

    - `manual_dir`: a folder with the downloads or what they unpack to. Nothing is then downloaded.
    - `download`: with False, what would need the network is a `NotDownloadedError`.
    - `force`: True stores the rows anew, and `"download"` also fetches the files again.
    - `num_shards`: how many shards a split has for split strings such as `train[0shard]`.
    - `splits`: those to prepare now, by default all. The others are prepared when first used.
    """
    if not isinstance(entry, Entry):
        raise UsageError(f"prepare takes an Entry, such as resolve('glue/cola'), not {show(entry)}")
    is_refresh = check_choice("force", force, (False, True, "download")) == "download"
    if is_refresh and (manual_dir is not None or not download):
        raise UsageError("force='download' cannot go with manual_dir= or download=False")
    for option, count in {"max_examples_per_split": max_examples_per_split, "num_shards": num_shards}.items():
        if count is not None:
            check_count(option, count, least=1)
    folder = data_folder(data_dir, build)
    files: Downloads | ManualFolder
    if manual_dir is None:
        entry = entry.look_up(download, is_refresh) if entry.look_up else entry
        files = Downloads(entry, folder, build, allowed=download, force=is_refresh)
    else:
        files = ManualFolder(entry, manual_dir)
    prepared = Prepared(entry, folder, files, build, max_examples_per_split, num_shards, bool(force))
    if splits is None:
        prepared._all()
    for name in [splits] if isinstance(splits, str) else splits or ():
        parse(name).spans(prepared.shard_lengths)
    return prepared


class Prepared:
    """An entry's stored splits. `folder` holds them and the downloads."""

    def __init__(
        self,
        entry: Entry,
        folder: Path,
        files: Downloads | ManualFolder,
        build: Build,
        limit: int | None,
        num_shards: int | None,
        force: bool,
    ) -> None:
        self.entry, self.folder = entry, folder
        self._files, self._build = files, build
        self._limit, self._num_shards, self._force = limit, num_shards, force
        self._stored: dict[str, StoredSplit] = {}
        self._missing: dict[str, MissingFileError] = {}

    def __repr__(self) -> str:
        return f"Prepared({self.entry.full_name!r})"

    def split(self, spec: SplitSpec, *, file_order: bool = False) -> Dataset:
        """The rows that a split string means. With `file_order`, it counts rows as they are in the files."""
        return selected(
            self.entry.label,
            spec,
            self.shard_lengths,
            lambda name: self._one(name).rows(file_order=file_order),
        )

    @property
    def sizes(self) -> dict[str, int]:
        """The rows of each split, apart from those whose files `manual_dir` lacks."""
        return {name: len(stored.store) for name, stored in self._all().items()}

    @property
    def shard_lengths(self) -> Mapping[str, Sequence[int]]:
        """For each of the entry's splits. Looking one up prepares it."""
        return _ShardLengths(self)

    @property
    def features(self) -> dict[str, Column]:
        """The entry's features, and a description of the other columns that were kept."""
        declared = dict(self.entry.features)
        if declared and not self.entry.keeps_other_columns:
            return declared
        store = next(iter((self._stored or self._all()).values())).store
        schema = store.shard(0, store.manifest.columns).schema
        described = {field.name: declared.get(field.name) or column_of(field.type) for field in schema}
        return {name: column for name, column in described.items() if column is not None}

    @property
    def is_official(self) -> bool:
        """Whether every split in `sizes` is whole, and made of files with the declared checksums."""
        return all(stored.is_official for stored in self._all().values())

    @property
    def download_size(self) -> int:
        return self._files.size

    @property
    def dataset_size(self) -> int:
        return sum(stored.store.size for stored in self._all().values())

    def _one(self, name: str) -> StoredSplit:
        if name in self._missing:
            raise self._missing[name]
        if name not in self._stored:
            inputs = list(map(self._files.find, self.entry.splits[name].files))
            source = SplitSource(self.entry, name, inputs, self._limit, self._build)
            self._stored[name] = stored_split(source, self.folder, self._build, self._force)
        return self._stored[name]

    def _all(self) -> dict[str, StoredSplit]:
        for name in self.entry.splits:
            try:
                self._one(name)
            except MissingFileError as error:
                if isinstance(self._files, Downloads):
                    raise
                self._missing[name] = error
        if not self._stored:
            raise next(iter(self._missing.values()))
        return {name: self._stored[name] for name in self.entry.splits if name in self._stored}

    def _lengths_of_shards(self, name: str) -> list[int]:
        store = self._one(name).store
        most = max(1, min(store.size // _SHARD_BYTES, len(store), _MOST_SHARDS))
        count = self._num_shards or 1 << most.bit_length() - 1
        borders = [round(len(store) * index / count) for index in range(count + 1)]
        return [stop - start for start, stop in itertools.pairwise(borders)]


@dataclass(frozen=True, eq=False)
class _ShardLengths(Mapping[str, Sequence[int]]):
    prepared: Prepared

    def __getitem__(self, name: str) -> list[int]:
        return self.prepared._lengths_of_shards(name)

    def __contains__(self, name: object) -> bool:
        return name in self.prepared.entry.splits

    def __iter__(self) -> Iterator[str]:
        return iter(self.prepared.entry.splits)

    def __len__(self) -> int:
        return len(self.prepared.entry.splits)
