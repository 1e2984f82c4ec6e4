"""`DatasetBuilder`, the base of all builders, and `CatalogBuilder`, which wraps an entry of the catalog."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, TypeVar

from textfeed import catalog
from textfeed._base.identity.digests import FilePath
from textfeed._base.trees import WITH_LISTS, leaves, map_leaves
from textfeed.catalog.version import Version
from textfeed.errors import UsageError, check_count, show
from textfeed.storage.options import Build
from textfeed.tfds.chains import Chain
from textfeed.tfds.decode import chosen_columns
from textfeed.tfds.download import DownloadConfig, ProgressBars
from textfeed.tfds.features import Translation
from textfeed.tfds.info import BuilderConfig, DatasetInfo, Declared, Splits
from textfeed.tfds.read_config import ReadConfig

_Config = TypeVar("_Config", DownloadConfig, ReadConfig)


def refuse_file_format(file_format: Any) -> None:
    if file_format is not None:
        raise UsageError("file_format= is not supported: rows are kept as Arrow. See textfeed.write_tfrecord")


def _given_or_default(option: str, given: Any, kind: type[_Config]) -> _Config:
    if not isinstance(given, kind | None):
        raise UsageError(f"{option}= takes textfeed's {kind.__name__}(...), not {show(given)}")
    return given or kind()


class DatasetBuilder(ABC):
    """Prepares a dataset and gives its splits. Get one from `tfds.builder`.

    Args:
        data_dir: The folder below which downloads and rows are kept.

    Attributes:
        name: The dataset's name.
        version: Its version.
        builder_config: Its `BuilderConfig`, or None.
        info: Its `DatasetInfo`.
    """

    name: str
    version: Version
    builder_config: Any = None
    _prepared: Splits | None = None
    _declared: Declared = Declared({}, 0)

    def __init__(self, data_dir: FilePath | None) -> None:
        self._data_root = data_dir

    @property
    def data_dir(self) -> str:
        return str(catalog.data_folder(self._data_root))

    @cached_property
    def info(self) -> DatasetInfo:
        return self._info()

    @abstractmethod
    def _info(self) -> DatasetInfo: ...

    @abstractmethod
    def _prepare(self, config: DownloadConfig, may_download: bool) -> Splits:
        """Prepare the dataset. A split may be left until its first use."""

    def _prepare_entry(
        self, entry: catalog.Entry, config: DownloadConfig, *, cache: bool = True, **options: Any
    ) -> catalog.Prepared:
        return catalog.prepare(
            entry,
            data_dir=self._data_root,
            max_examples_per_split=config.max_examples_per_split,
            num_shards=config.num_shards,
            splits=(),
            build=Build(cache=cache, progress=ProgressBars.shown),
            **options,
        )

    def _open(
        self,
        may_download: bool,
        download_dir: FilePath | None = None,
        download_config: DownloadConfig | None = None,
        file_format: Any = None,
    ) -> Splits:
        refuse_file_format(file_format)
        if download_dir is not None:
            raise UsageError("download_dir= is not supported: downloads are kept below data_dir")
        if download_config is not None or self._prepared is None:
            (config := _given_or_default("download_config", download_config, DownloadConfig)).check()
            self._prepared = self._prepare(config, may_download)
        return self._prepared

    def download_and_prepare(
        self,
        *,
        download_dir: FilePath | None = None,
        download_config: DownloadConfig | None = None,
        file_format: Any = None,
    ) -> None:
        """Download the files and store the rows of every split, unless that has been done before.

        Args:
            download_dir: Must be None, because downloads are kept below `data_dir`.
            download_config: A `download.DownloadConfig`.
            file_format: Must be None, because rows are always stored as Arrow.
        """
        config = download_config or DownloadConfig()
        _ = self._open(True, download_dir, config, file_format).sizes  # Counting prepares every split.

    def as_dataset(
        self,
        split: Any = None,
        *,
        batch_size: int | None = None,
        shuffle_files: bool = False,
        decoders: Any = None,
        read_config: ReadConfig | None = None,
        as_supervised: bool = False,
    ) -> Any:
        """Give splits as chains. It never downloads, so call `download_and_prepare` first.

        Args:
            split: A split string, or a list or dict of them. By default, every split.
            batch_size: Give padded batches of this size. -1 gives the whole split as one batch of arrays.
            shuffle_files: Shuffle the rows, in a new order for each pass.
            decoders: A `decode.PartialDecoding` that picks features, or `decode.SkipDecoding` for some.
            read_config: A `ReadConfig`, for the shuffle seed or an input pipeline's share.
            as_supervised: Give tuples of the columns in `info.supervised_keys` instead of dicts.

        Returns:
            A `Chain` for one split, a list or dict of them for a list or dict, and a dict of all splits if
                `split` is None.
        """
        (config := _given_or_default("read_config", read_config, ReadConfig)).check()
        if batch_size not in (None, -1):
            check_count("batch_size", batch_size, least=1)
        if batch_size == -1 and config.repeat_filenames:
            raise UsageError("batch_size=-1 cannot hold the endless rows of repeat_filenames=True")
        prepared = self._open(may_download=False)
        structure = self._structure(decoders, as_supervised)

        def chain_of(spec: catalog.SplitSpec) -> Any:
            if (context := config.input_context) is not None:
                spec = catalog.even_splits(spec, context.num_input_pipelines)[context.input_pipeline_id]
            chain = Chain.of(prepared.split(spec), structure)
            if shuffle_files:
                if self.info.disable_shuffling and config.enable_ordering_guard:
                    raise UsageError(
                        f"the order of {self.name}'s rows matters, so shuffle_files=True is refused"
                    )
                chain = chain.shuffle(None, config.shuffle_seed, config.shuffle_reshuffle_each_iteration)
            if batch_size == -1:
                return next(iter(chain.padded_batch(len(chain))))
            chain = chain.repeat() if config.repeat_filenames else chain
            return chain if batch_size is None else chain.padded_batch(batch_size)

        wanted = {name: name for name in prepared.sizes} if split is None else split
        return map_leaves(chain_of, wanted, WITH_LISTS)

    def as_data_source(self, split: Any = None, *, decoders: Any = None) -> Any:
        """Give splits for random access. This is `as_dataset`, since a chain of rows can be indexed.

        Args:
            split: A split string, or a list or dict of them. By default, every split.
            decoders: A `decode.PartialDecoding` that picks features, or `decode.SkipDecoding` for some.
        """
        return self.as_dataset(split, decoders=decoders)

    def _structure(self, decoders: Any, as_supervised: bool) -> Any:
        """The column names, nested as each element should be. None means a dict of all columns."""
        names = None if decoders is None else chosen_columns(decoders, self.info.features)
        if not as_supervised:
            return names and {name: name for name in names}
        if (keys := self.info.supervised_keys) is None:
            raise UsageError(
                f"as_supervised=True, but {self.name} has no supervised keys; make pairs with `map`"
            )
        if absent := [key for key in leaves(keys) if key not in (names or self.info.features)]:
            raise UsageError(f"as_supervised=True needs the feature {absent[0]!r}, which is not read")
        return keys


class CatalogBuilder(DatasetBuilder):
    def __init__(self, entry: catalog.Entry, data_dir: FilePath | None) -> None:
        super().__init__(data_dir)
        self._entry, self.name, self.version = entry, entry.name, Version(entry.version)
        self.builder_config = None if entry.config is None else BuilderConfig(entry.config)
        sizes = {name: [split.size] for name, split in entry.splits.items() if split.size is not None}
        self._declared = Declared(sizes, sum(each.size or 0 for each in entry.downloads))

    def _info(self) -> DatasetInfo:
        entry, prepared = self._entry, self._prepared
        features = prepared.features if isinstance(prepared, catalog.Prepared) else entry.features
        return DatasetInfo(
            builder=self,
            description=entry.description,
            features=Translation(features) if isinstance(features, catalog.Translation) else features,
            supervised_keys=entry.supervised_keys,
            disable_shuffling=entry.order != "hashed" if entry.order_matters is None else entry.order_matters,
            homepage=entry.homepage,
            citation=entry.citation,
            license=entry.licence,
        )

    def _prepare(self, config: DownloadConfig, may_download: bool) -> Splits:
        unchecked = [each.name for each in self._entry.downloads if each.checksum is None]
        if config.force_checksums_validation and (unchecked or config.manual_dir is not None):
            cause = f"{unchecked[0]} has no known checksum" if unchecked else "manual_dir may hold any files"
            raise UsageError(f"force_checksums_validation=True cannot be met: {cause}")
        vars(self).pop("info", None)  # Make it again: undeclared features are known only once stored.
        return self._prepare_entry(
            self._entry, config, manual_dir=config.manual_dir, download=may_download, force=config.force
        )


def with_manual_dir(config: DownloadConfig | None, manual_dir: FilePath) -> DownloadConfig:
    if (config := _given_or_default("download_config", config, DownloadConfig)).manual_dir is not None:
        raise UsageError("manual_dir= is given twice, also in the DownloadConfig")
    return dataclasses.replace(config, manual_dir=manual_dir)
