"""`load`, and how a name is resolved to a builder."""

from __future__ import annotations

import ast
import contextlib
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

from textfeed import catalog
from textfeed._base.identity.digests import FilePath
from textfeed.catalog.registry import canonical_name
from textfeed.errors import UsageError, show
from textfeed.tfds.builders import CatalogBuilder, DatasetBuilder, Form, refuse_file_format, with_manual_dir
from textfeed.tfds.download import DownloadConfig
from textfeed.tfds.encoded import ENCODED_DATASET, VOCABULARY_SIZES, EncodedBuilder
from textfeed.tfds.folders import FolderBuilder, OtherFormatError, find_folder
from textfeed.tfds.generated import CLASSES, snake_case
from textfeed.tfds.read_config import ReadConfig

_NAME = re.compile(r"(?P<name>\w+)(/(?P<config>[\w+.-]+))?(:(?P<version>[\d*.]+))?(/(?P<keywords>\w+=.*))?")


def builder(
    name: str,
    *,
    data_dir: FilePath | None = None,
    config: Any = None,
    version: str | None = None,
    try_gcs: bool = False,
    **builder_kwargs: Any,
) -> DatasetBuilder:
    """Find the builder of a dataset, without preparing it.

    Args:
        name: `name[/config][:version]`. It means your builder class of that name, else a folder that TFDS
            prepared, else the dataset of the catalog. One of the Hub is `huggingface:owner/name`.
        data_dir: Where to look for folders that TFDS prepared, and below which downloads and rows are kept.
        config: The config's name, if `name` has none. Your own builder also takes a `BuilderConfig`.
        version: The version, if `name` has none. It may contain `*`.
        try_gcs: The rows are prepared locally either way, as for a dataset that TFDS's bucket lacks.
        **builder_kwargs: Further arguments for the constructor of your own builder class.

    Example:
        ```python
        print(textfeed.tfds.builder("glue/cola").info.features)
        ```
    """
    options = {"data_dir": data_dir, "config": config, "version": version, **builder_kwargs}
    return _builder(name, options, may_download=True, may_use_folder=True)._giving("numpy")


def builder_from_directory(builder_dir: FilePath) -> DatasetBuilder:
    """A builder that reads a folder which TFDS prepared.

    Args:
        builder_dir: The folder with `dataset_info.json`, `features.json` and the TFRecord shards.
    """
    return FolderBuilder(builder_dir)


def list_builders() -> list[str]:
    """The names of the catalog's datasets and of your builder classes, sorted."""
    return sorted({*catalog.names(), *CLASSES})


def _builder(
    name: str, given: Mapping[str, Any], *, may_download: bool, may_use_folder: bool
) -> DatasetBuilder:
    options = {option: value for option, value in given.items() if value is not None}
    if parts := isinstance(name, str) and _NAME.fullmatch(name):
        options = _joined(options, _options_in(parts))
        if (base := snake_case(parts["name"])) in CLASSES:
            return CLASSES[base](**options)
    refuse_file_format(options.pop("file_format", None))
    data_dir, config, version = (options.pop(option, None) for option in ("data_dir", "config", "version"))
    if options or not isinstance(config, str | None):
        raise UsageError(f"{name} takes data_dir=, version= and a config's name, not {options or config!r}")
    if parts and config in VOCABULARY_SIZES and canonical_name(base) == ENCODED_DATASET:
        return EncodedBuilder(config, version, data_dir)
    full_name = parts["name"] if parts else name
    if config:
        full_name += f"/{config}"
    if version:
        full_name += f":{version}"
    if parts and may_use_folder:
        entry = None
        with contextlib.suppress(catalog.UnknownDatasetError):
            entry = catalog.resolve(full_name) if base in catalog.names() else None
        wanted = (config, version) if entry is None else (entry.config, version or entry.version)
        if folder := find_folder(data_dir, base, *wanted):
            try:
                return FolderBuilder(folder)
            except OtherFormatError:
                if entry is None:  # Otherwise the catalog's dataset takes the folder's place.
                    raise
    _refuse_hub_name(full_name)
    return CatalogBuilder(catalog.resolve(full_name, download=may_download), data_dir)


def _refuse_hub_name(name: Any) -> None:
    """In TFDS, what follows a slash is a config. So a dataset that the catalog lacks is no Hub repository."""
    if not isinstance(name, str) or "/" not in name or name.startswith(("hf:", "huggingface:")):
        return
    if not canonical_name(first := re.split("[/:]", name)[0]):
        try:
            catalog.resolve(first)
        except catalog.UnknownDatasetError as error:
            advice = f"For a dataset on the Hugging Face Hub, write {show('huggingface:' + name)}."
            raise catalog.UnknownDatasetError(f"{error} {advice}") from None


def _options_in(parts: re.Match[str]) -> dict[str, Any]:
    """The builder arguments within a name, as in `name/config:1.0.0/size=3`."""
    options: dict[str, Any] = {option: parts[option] for option in ("config", "version") if parts[option]}
    for pair in filter(None, (parts["keywords"] or "").split(",")):
        option, _, text = pair.partition("=")
        is_literal = re.fullmatch(r"True|False|-?(0|[1-9]\d{0,30})(\.\d+)?", text, re.ASCII)
        options[option] = ast.literal_eval(text) if is_literal else text
    return options


def _joined(one: Mapping[str, Any], other: Mapping[str, Any] | None) -> dict[str, Any]:
    if twice := sorted(one.keys() & (other or {}).keys()):
        raise UsageError(f"{twice[0]}= is given twice")
    return {**one, **(other or {})}


def _keywords_of(method: Callable[..., Any], given: Mapping[str, Any] | None) -> dict[str, Any]:
    _, *known = inspect.signature(method).parameters
    if unknown := [option for option in given or () if option not in known]:
        raise UsageError(f"{method.__name__}_kwargs= takes {', '.join(known)}, not {unknown[0]!r}")
    return dict(given or {})


def _opened(
    name: str,
    data_dir: FilePath | None,
    download: bool,
    builder_kwargs: Mapping[str, Any] | None,
    download_and_prepare_kwargs: Mapping[str, Any] | None,
    manual_dir: FilePath | None,
    to: Form,
) -> DatasetBuilder:
    preparing = _keywords_of(DatasetBuilder.download_and_prepare, download_and_prepare_kwargs)
    if manual_dir is not None:
        preparing["download_config"] = with_manual_dir(preparing.get("download_config"), manual_dir)
    building = _joined({} if data_dir is None else {"data_dir": data_dir}, builder_kwargs)
    # A folder that TFDS has already prepared could not honour options for preparing.
    has_defaults = all(value in (None, DownloadConfig()) for value in preparing.values())
    found = _builder(name, building, may_download=download, may_use_folder=has_defaults)._giving(to)
    found._open(download, **preparing)
    return found


def load(
    name: str,
    *,
    split: Any = None,
    data_dir: FilePath | None = None,
    batch_size: int | None = None,
    shuffle_files: bool = False,
    download: bool = True,
    as_supervised: bool = False,
    decoders: Any = None,
    read_config: ReadConfig | None = None,
    with_info: bool = False,
    builder_kwargs: Mapping[str, Any] | None = None,
    download_and_prepare_kwargs: Mapping[str, Any] | None = None,
    as_dataset_kwargs: Mapping[str, Any] | None = None,
    try_gcs: bool = False,
    file_format: Any = None,
    manual_dir: FilePath | None = None,
    to: Form = "numpy",
) -> Any:
    """Load a named dataset as a chain, which has the methods of a `tf.data.Dataset`, or as a real one.

    Args:
        name: `name[/config][:version]`. It means your builder class of that name, else a folder that TFDS
            prepared, else the dataset of the catalog. One of the Hub is `huggingface:owner/name`.
        split: A split string such as `"train[:50%]"`, or a list or dict of them. By default, every split.
        data_dir: Where to look for folders that TFDS prepared, and below which downloads and rows are kept.
        batch_size: Give padded batches of this size. -1 gives the whole split as one batch of arrays.
        shuffle_files: Shuffle a chain's rows, or the shards of a `tf.data.Dataset`, anew for each pass.
        download: If False, raise `NotDownloadedError` instead of using the network.
        as_supervised: Give tuples of the columns in `info.supervised_keys` instead of dicts.
        decoders: A `decode.PartialDecoding` that picks features, or `decode.SkipDecoding` for some.
        read_config: A `ReadConfig`, for the shuffle seed or an input pipeline's share.
        with_info: Return `(data, info)`, where `info` is the `DatasetInfo`.
        builder_kwargs: `config`, `version`, `data_dir`, and any other arguments of your builder class.
        download_and_prepare_kwargs: Arguments of `DatasetBuilder.download_and_prepare`.
        as_dataset_kwargs: Arguments of `DatasetBuilder.as_dataset`. They override the ones above.
        try_gcs: The rows are prepared locally either way, as for a dataset that TFDS's bucket lacks.
        file_format: Must be None, because rows are always stored as Arrow.
        manual_dir: A folder with your own copy of the downloads, packed or unpacked.
        to: `"tensorflow"` gives `tf.data.Dataset`s. It is the default in `textfeed.tensorflow_datasets`.

    Returns:
        A `Chain` or `tf.data.Dataset` for one split, a list or dict of them for a list or dict, and a dict of
            all splits if `split` is None.

    Example:
        ```python
        # not run
        from textfeed import tfds

        train, info = tfds.load("imdb_reviews", split="train", as_supervised=True, with_info=True)
        texts, labels = next(iter(train.shuffle(1000).batch(32)))
        ```
    """
    refuse_file_format(file_format)
    overrides = _keywords_of(DatasetBuilder.as_dataset, as_dataset_kwargs)
    found = _opened(name, data_dir, download, builder_kwargs, download_and_prepare_kwargs, manual_dir, to)
    reading = {"split": split, "batch_size": batch_size, "decoders": decoders, "read_config": read_config}
    reading |= {"shuffle_files": shuffle_files, "as_supervised": as_supervised}
    data = found.as_dataset(**reading | overrides)
    return (data, found.info) if with_info else data


def data_source(
    name: str,
    *,
    split: Any = None,
    data_dir: FilePath | None = None,
    download: bool = True,
    decoders: Any = None,
    with_info: bool = False,
    builder_kwargs: Mapping[str, Any] | None = None,
    download_and_prepare_kwargs: Mapping[str, Any] | None = None,
    try_gcs: bool = False,
    manual_dir: FilePath | None = None,
    to: Form = "numpy",
) -> Any:
    """Load a named dataset for random access: `len(source)` and `source[index]`.

    The slices of a sum come one after the other, as in TFDS.

    Args:
        name: `name[/config][:version]`, as in `load`.
        split: A split string, or a list or dict of them. By default, every split.
        data_dir: Where to look for folders that TFDS prepared, and below which downloads and rows are kept.
        download: If False, raise `NotDownloadedError` instead of using the network.
        decoders: A `decode.PartialDecoding` that picks features, or `decode.SkipDecoding` for some.
        with_info: Return `(data, info)`, where `info` is the `DatasetInfo`.
        builder_kwargs: `config`, `version`, `data_dir`, and any other arguments of your builder class.
        download_and_prepare_kwargs: Arguments of `DatasetBuilder.download_and_prepare`.
        try_gcs: The rows are prepared locally either way.
        manual_dir: A folder with your own copy of the downloads, packed or unpacked.
        to: `"tensorflow"` gives text as bytes. It is the default in `textfeed.tensorflow_datasets`.

    Example:
        ```python
        # not run
        from textfeed import tfds

        print(tfds.data_source("glue/cola", split="train")[0])
        ```
    """
    found = _opened(name, data_dir, download, builder_kwargs, download_and_prepare_kwargs, manual_dir, to)
    data = found.as_data_source(split, decoders=decoders)
    return (data, found.info) if with_info else data
