"""`DatasetBuilder`, the base of all builders, and `CatalogBuilder`, which wraps an entry of the catalog."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal, Self, TypeVar

from textfeed import catalog
from textfeed._base.identity.digests import FilePath
from textfeed._base.trees import WITH_LISTS, leaves, map_leaves
from textfeed.catalog.version import Version
from textfeed.dataset import Dataset
from textfeed.errors import UsageError, check_choice, check_count, show
from textfeed.storage.options import Build
from textfeed.tfds.chains import AUTOTUNE, Chain
from textfeed.tfds.converting import BytesSource
from textfeed.tfds.decode import chosen_columns
from textfeed.tfds.download import DownloadConfig, ProgressBars
from textfeed.tfds.features import Translation
from textfeed.tfds.info import BuilderConfig, DatasetInfo, Declared, SplitDict, Splits
from textfeed.tfds.interleaving import interleaved
from textfeed.tfds.read_config import ReadConfig

Form = Literal["numpy", "tensorflow"]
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
        builder_configs: All the dataset's configs, by name.
        info: Its `DatasetInfo`.
    """

    BUILDER_CONFIGS: ClassVar[Sequence[BuilderConfig]] = ()
    name: str
    version: Version
    builder_config: Any = None
    _to: Form = "numpy"
    _prepared: Splits | None = None
    _declared: Declared = Declared({}, 0)

    def __init__(self, data_dir: FilePath | None) -> None:
        self._data_root = data_dir

    @property
    def data_dir(self) -> str:
        return str(catalog.data_folder(self._data_root))

    @property
    def builder_configs(self) -> dict[str, BuilderConfig]:
        return {each.name: each for each in self.BUILDER_CONFIGS}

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
        """Give splits. It never downloads, so call `download_and_prepare` first.

        Args:
            split: A split string, or a list or dict of them. By default, every split.
            batch_size: Give padded batches of this size. -1 gives the whole split as one batch of arrays.
            shuffle_files: Shuffle a chain's rows, or the shards of a `tf.data.Dataset`, anew for each pass.
            decoders: A `decode.PartialDecoding` that picks features, or `decode.SkipDecoding` for some.
            read_config: A `ReadConfig`, for the shuffle seed or an input pipeline's share.
            as_supervised: Give tuples of the columns in `info.supervised_keys` instead of dicts.

        Returns:
            A `Chain` for one split, or a `tf.data.Dataset` if the builder is from
                `textfeed.tensorflow_datasets`. A list or dict of them for a list or dict, and a dict of all
                splits if `split` is None.
        """
        (config := _given_or_default("read_config", read_config, ReadConfig)).check(self._to)
        if batch_size not in (None, -1):
            check_count("batch_size", batch_size, least=1)
        if batch_size == -1 and config.repeat_filenames:
            raise UsageError("batch_size=-1 cannot hold the endless rows of repeat_filenames=True")
        prepared = self._open(may_download=False)
        structure = self._structure(decoders, as_supervised)

        def dataset_of(spec: catalog.SplitSpec) -> Any:
            if (context := config.input_context) is not None:
                spec = catalog.even_splits(spec, context.num_input_pipelines)[context.input_pipeline_id]
            rows, pieces = self._rows(prepared, spec), SplitDict(prepared).pieces(spec)
            reading = self._ordered(config, shuffle_files)
            if self._to == "numpy":
                return _chain(rows, structure, pieces, reading, shuffle_files, batch_size)
            from textfeed.tfds.tensors import tf_dataset

            return tf_dataset(rows, self.info.features, structure, pieces, reading, shuffle_files, batch_size)

        return _for_splits(dataset_of, split, prepared)

    def as_data_source(self, split: Any = None, *, decoders: Any = None) -> Any:
        """Give splits for random access. The slices of a sum come one after the other, as in TFDS.

        Args:
            split: A split string, or a list or dict of them. By default, every split.
            decoders: A `decode.PartialDecoding` that picks features, or `decode.SkipDecoding` for some.
        """
        prepared, structure = self._open(may_download=False), self._structure(decoders, False)

        def source_of(spec: catalog.SplitSpec) -> Any:
            chain = Chain.of(self._rows(prepared, spec), structure)
            return chain if self._to == "numpy" else BytesSource(chain)

        return _for_splits(source_of, split, prepared)

    def _giving(self, to: Form) -> Self:
        self._to = check_choice("to", to, ("numpy", "tensorflow"))
        return self

    def _rows(self, prepared: Splits, spec: catalog.SplitSpec) -> Dataset:
        return prepared.split(spec)

    @property
    def _is_hashed(self) -> bool:
        """Whether the rows are stored in TFDS's pseudo-random order, whose shards TFDS interleaves."""
        return not self.info.disable_shuffling

    def _ordered(self, config: ReadConfig, shuffle_files: bool) -> ReadConfig:
        """The config with this dataset's default order. Refuses to disturb an order that matters."""
        if config.interleave_cycle_length in (None, AUTOTUNE):
            config = config.replace(interleave_cycle_length=None if self._is_hashed else 1)
        is_mixed = shuffle_files or config.interleaving[0] > 1
        if is_mixed and config.enable_ordering_guard and self.info.disable_shuffling:
            option = "shuffle_files=True" if shuffle_files else "an interleave_cycle_length above 1"
            raise UsageError(f"the order of {self.name}'s rows matters, so {option} is refused")
        return config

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


def _for_splits(make: Callable[[catalog.SplitSpec], Any], split: Any, prepared: Splits) -> Any:
    return map_leaves(make, {name: name for name in prepared.sizes} if split is None else split, WITH_LISTS)


def _chain(
    rows: Dataset,
    structure: Any,
    pieces: list[int],
    config: ReadConfig,
    shuffle_files: bool,
    batch_size: int | None,
) -> Any:
    cycle, block = config.interleaving
    if min(len(pieces), cycle) > 1 and not shuffle_files:
        rows = rows[interleaved(pieces, cycle, block)]
    chain = Chain.of(rows, structure)
    if shuffle_files:
        chain = chain.shuffle(None, config.shuffle_seed, config.shuffle_reshuffle_each_iteration)
    if batch_size == -1:
        return next(iter(chain.padded_batch(len(chain))))
    chain = chain.repeat() if config.repeat_filenames else chain
    return chain if batch_size is None else chain.padded_batch(batch_size)


def _config_of(entry: catalog.Entry) -> BuilderConfig:
    return BuilderConfig(str(entry.config), entry.version, description=entry.config_description)


class CatalogBuilder(DatasetBuilder):
    def __init__(self, entry: catalog.Entry, data_dir: FilePath | None) -> None:
        super().__init__(data_dir)
        self._entry, self.name, self.version = entry, entry.name, Version(entry.version)
        self.builder_config = None if entry.config is None else _config_of(entry)
        sizes = {name: [split.size] for name, split in entry.splits.items() if split.size is not None}
        self._declared = Declared(sizes, sum(each.size or 0 for each in entry.downloads))

    @property
    def BUILDER_CONFIGS(self) -> list[BuilderConfig]:  # type: ignore[override]
        return [_config_of(each) for each in catalog.entries(self.name) if each.config is not None]

    @property
    def _is_hashed(self) -> bool:
        return self._entry.order == "hashed" and super()._is_hashed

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
