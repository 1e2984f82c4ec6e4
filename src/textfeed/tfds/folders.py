"""Reads a folder that TFDS has prepared, and never writes to it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from textfeed import catalog
from textfeed._base.files import expanded
from textfeed._base.identity.digests import FilePath
from textfeed.catalog.locating import tfds_folder
from textfeed.catalog.selecting import selected
from textfeed.catalog.version import VERSION, Version
from textfeed.dataset import Dataset
from textfeed.errors import DataError, MissingFileError, UsageError, show
from textfeed.tfds.builders import DatasetBuilder
from textfeed.tfds.download import DownloadConfig
from textfeed.tfds.folder_files import checked_count, checked_text, parsing_json, read_feature, read_keys
from textfeed.tfds.info import BuilderConfig, DatasetInfo, Splits

_INFO = "dataset_info.json"
_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_FIELD = re.compile(r"\{(\w+)\}")
_MOST_FIELDS = 20  # Only this many fields of a template are filled in, so that a name cannot grow huge.
_PLAIN_NAME = re.compile(r"\w[\w+.-]*")


class OtherFormatError(DataError):
    """The folder's shards are not TFRecord files."""


class FolderBuilder(DatasetBuilder):
    """A builder that also implements `Splits`. A split is copied into textfeed's cache on first use."""

    def __init__(self, folder: FilePath) -> None:
        self._folder = expanded(folder).absolute()
        super().__init__(self._folder)
        with parsing_json(self._folder / _INFO) as written:
            self._describe(written)
        self._prepared = self
        self._datasets: dict[str, Dataset] = {}

    def _describe(self, written: dict[str, Any]) -> None:
        formats = [written.get("fileFormat", "tfrecord"), *written.get("alternativeFileFormats", ())]
        if "tfrecord" not in formats:
            raise OtherFormatError(
                f"{self._folder} holds {show(formats[0])} files; only TFRecord ones are read"
            )
        self.name, self.version = checked_text(written["name"]), Version(written["version"])
        if config := written.get("configName"):
            description = checked_text(written.get("configDescription") or "")
            self.builder_config = BuilderConfig(config, description=description)
        splits = {checked_text(split["name"]): split for split in written.get("splits", ())}
        self.shard_lengths: dict[str, list[int]] = {}
        self._templates: dict[str, str] = {}
        for name, split in splits.items():
            self.shard_lengths[name] = list(map(checked_count, split.get("shardLengths", ())))
            self._templates[name] = checked_text(split.get("filepathTemplate", _TEMPLATE))
        self.sizes = {name: sum(lengths) for name, lengths in self.shard_lengths.items()}
        self.download_size = checked_count(written.get("downloadSize", 0))
        self.dataset_size = sum(checked_count(each.get("numBytes", 0)) for each in splits.values())
        with parsing_json(self._folder / "features.json") as node:
            features = read_feature(node, self._folder)
        if not isinstance(getattr(features, "feature", features), Mapping):
            raise DataError(f"{self._folder}: the features are {features!r}, and only a dict of them is read")
        self._described = DatasetInfo(
            builder=self,
            description=checked_text(written.get("description") or ""),
            features=features,
            supervised_keys=read_keys(keys) if (keys := written.get("supervisedKeys")) else None,
            disable_shuffling=written.get("disableShuffling", False),
            homepage=next(iter(written.get("location", {}).get("urls", ())), None),
            citation=checked_text(written.get("citation") or ""),
            license=written.get("redistributionInfo", {}).get("license"),
        )

    @property
    def data_dir(self) -> str:
        return str(self._folder)

    def _info(self) -> DatasetInfo:
        return self._described

    def _prepare(self, config: DownloadConfig, may_download: bool) -> Splits:
        if config != DownloadConfig():
            raise UsageError(f"a DownloadConfig does not apply to {self._folder}, which is read as it is")
        return self

    def split(self, spec: catalog.SplitSpec) -> Dataset:
        return selected(self.name, spec, self.shard_lengths, lambda name: self._whole(name).rows)

    def _whole(self, split: str) -> Dataset:
        from textfeed.tfds.shards import Shards

        if split not in self._datasets:
            lengths = self.shard_lengths[split]
            paths = [self._shard(split, index, len(lengths)) for index in range(len(lengths))]
            if len(set(paths)) < len(paths):
                raise DataError(f"{self._folder / _INFO} gives several shards of {show(split)} the same name")
            self._datasets[split] = Dataset(Shards(paths, lengths, self.info.features))
        return self._datasets[split]

    def _shard(self, split: str, index: int, count: int) -> Path:
        values = {"DATASET": self.name, "SPLIT": split, "FILEFORMAT": "tfrecord", "NUM_SHARDS": f"{count:05}"}
        values |= {"SHARD_INDEX": f"{index:05}", "SHARD_X_OF_Y": f"{index:05}-of-{count:05}"}
        name = _FIELD.sub(lambda found: values.get(found[1], found[0]), self._templates[split], _MOST_FIELDS)
        if not all(map(_PLAIN_NAME.fullmatch, name.split("/"))):
            raise DataError(f"{self._folder / _INFO} names {show(name)}, which is no file within the folder")
        if not os.path.isfile(path := self._folder / name):  # noqa: PTH113 - Path raises for a long name
            raise MissingFileError(f"{self._folder} lacks the shard {show(name)}")
        return path


def find_folder(data_dir: FilePath | None, name: str, config: str | None, version: str | None) -> Path | None:
    """The folder of the highest matching version that TFDS has prepared, if there is one."""
    root = tfds_folder(data_dir) / name
    if config is None and (metadata := root / ".config" / "metadata.json").is_file():
        with parsing_json(metadata) as written:
            config = written.get("default_config_name")
    if not all(_PLAIN_NAME.fullmatch(str(part)) for part in (name, config or name)):
        return None
    folders = [path.parent for path in (root / str(config or "")).glob(f"*/{_INFO}")]
    versions = {Version(each.name): each for each in folders if VERSION.fullmatch(each.name)}
    fitting = [each for each in versions if each.match(version or "*.*.*")]
    return versions[max(fitting)] if fitting else None
