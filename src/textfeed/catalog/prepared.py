"""`prepare`, which stores an entry's splits, and `Prepared`, which gives them as datasets."""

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
# As in TFDS, the number of shards is the largest power of two that leaves each at least this large.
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
    """Download an entry's files and store its rows, unless that has been done before.

    `textfeed.load` is `resolve`, then this, then `Prepared.split`.

    Args:
        entry: The dataset, from `resolve` or declared by you. It need not be registered.
        data_dir: The folder below which downloads and rows are kept; see `data_folder`.
        manual_dir: A folder with your own copy of the downloads, packed or unpacked. Nothing is then
            downloaded.
        download: If False, raise `NotDownloadedError` instead of using the network.
        force: True stores the rows again. `"download"` also fetches the files again.
        max_examples_per_split: Keep only this many rows of each split, from the start of its files.
        num_shards: How many shards a split has in split strings such as `"train[0shard]"`.
        splits: The splits to prepare now, by default all. The others are prepared on first use.
        build: How the rows are built: workers, progress bar and cache.

    Example:
        ```python
        # not run
        prepared = textfeed.catalog.prepare(textfeed.catalog.resolve("glue/cola"))
        print(prepared.sizes, prepared.is_official)
        ```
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
        prepared._stored_splits()
    for name in [splits] if isinstance(splits, str) else splits or ():
        parse(name).spans(prepared.shard_lengths)
    return prepared


@dataclass(eq=False)
class Prepared:
    """The stored splits of an entry, as `prepare` returns them.

    Attributes:
        entry: The dataset's declaration.
        folder: The folder that holds the rows and the downloads.
    """

    entry: Entry
    folder: Path
    _files: Downloads | ManualFolder
    _build: Build
    _limit: int | None
    _num_shards: int | None
    _force: bool

    def __post_init__(self) -> None:
        self._stored: dict[str, StoredSplit] = {}
        self._missing: dict[str, MissingFileError] = {}

    def __repr__(self) -> str:
        return f"Prepared({self.entry.full_name!r})"

    def split(self, spec: SplitSpec, *, file_order: bool = False) -> Dataset:
        """The rows that a split string selects, as a `Dataset`.

        Args:
            spec: A split string such as `"train[:10%]+test"`, or a part from `even_splits`.
            file_order: Count and give rows in the order of the files, instead of the entry's `order`.
        """
        return selected(
            self.entry.label,
            spec,
            self.shard_lengths,
            lambda name: self._stored_split(name).rows(file_order=file_order),
        )

    @property
    def sizes(self) -> dict[str, int]:
        """The number of rows in each split. Splits whose files are missing from `manual_dir` are left out."""
        return {name: len(stored.store) for name, stored in self._stored_splits().items()}

    @property
    def shard_lengths(self) -> Mapping[str, Sequence[int]]:
        """The number of rows in each shard, by split. Looking a split up prepares it."""
        return _ShardLengths(self)

    @property
    def features(self) -> Mapping[str, Column]:
        """The entry's features, and a description of the other columns that were kept."""
        declared = self.entry.features
        if declared and not self.entry.keeps_other_columns:
            return declared
        store = next(iter((self._stored or self._stored_splits()).values())).store
        schema = store.shard(0, store.manifest.columns).schema
        described = {field.name: declared.get(field.name) or column_of(field.type) for field in schema}
        return {name: column for name, column in described.items() if column is not None}

    @property
    def is_official(self) -> bool:
        """Whether every split in `sizes` is complete and was made from files with the declared checksums."""
        return all(stored.is_official for stored in self._stored_splits().values())

    @property
    def download_size(self) -> int:
        return self._files.size

    @property
    def dataset_size(self) -> int:
        return sum(stored.store.size for stored in self._stored_splits().values())

    def _stored_split(self, name: str) -> StoredSplit:
        if name in self._missing:
            raise self._missing[name]
        if name not in self._stored:
            inputs = list(map(self._files.find, self.entry.splits[name].files))
            source = SplitSource(self.entry, name, inputs, self._limit, self._build)
            self._stored[name] = stored_split(source, self.folder, self._build, self._force)
        return self._stored[name]

    def _stored_splits(self) -> dict[str, StoredSplit]:
        for name in self.entry.splits:
            try:
                self._stored_split(name)
            except MissingFileError as error:
                if isinstance(self._files, Downloads):
                    raise
                self._missing[name] = error
        if not self._stored:
            raise next(iter(self._missing.values()))
        return {name: self._stored[name] for name in self.entry.splits if name in self._stored}


@dataclass(frozen=True, eq=False)
class _ShardLengths(Mapping[str, Sequence[int]]):
    """A lazy mapping, so that a split string prepares only the splits that it names."""

    prepared: Prepared

    def __getitem__(self, name: str) -> list[int]:
        store = self.prepared._stored_split(name).store
        most = max(1, min(store.size // _SHARD_BYTES, len(store), _MOST_SHARDS))
        count = self.prepared._num_shards or 1 << most.bit_length() - 1
        boundaries = [round(len(store) * index / count) for index in range(count + 1)]
        return [stop - start for start, stop in itertools.pairwise(boundaries)]

    def __contains__(self, name: object) -> bool:
        return name in self.prepared.entry.splits

    def __iter__(self) -> Iterator[str]:
        return iter(self.prepared.entry.splits)

    def __len__(self) -> int:
        return len(self.prepared.entry.splits)
