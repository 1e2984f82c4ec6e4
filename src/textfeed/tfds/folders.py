"""A folder that TFDS has prepared. It is only ever read."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from textfeed import catalog
from textfeed.chaining import View
from textfeed.dataset import Dataset
from textfeed.errors import DataError, MissingFileError, TextfeedError, UsageError
from textfeed.identity.digests import FilePath
from textfeed.tfds.builders import DatasetBuilder
from textfeed.tfds.download import DownloadConfig
from textfeed.tfds.feature_files import read_feature
from textfeed.tfds.info import BuilderConfig, DatasetInfo, Splits, Version
from textfeed.tfds.shards import Shards

_INFO = "dataset_info.json"
_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_PLAIN_NAME = re.compile(r"\w[\w+.-]*")


class OtherFormatError(DataError):
    """The folder's shards are not TFRecord files."""


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise MissingFileError(
            f"{path.parent} is no folder that TFDS prepared: it has no {path.name}"
        ) from None
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not JSON: {error}") from None


class FolderBuilder(DatasetBuilder):
    """It is also its own `Splits`. A split is copied into textfeed's cache when it is first used."""

    def __init__(self, folder: FilePath) -> None:
        self._folder = Path(folder).expanduser().absolute()
        super().__init__(self._folder)
        try:
            self._describe(_read_json(self._folder / _INFO))
        except TextfeedError:
            raise
        except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
            raise DataError(f"{self._folder}: {_INFO} or features.json is damaged: {error!r}") from None
        self._prepared = self
        self._datasets: dict[str, Dataset] = {}

    def _describe(self, written: dict[str, Any]) -> None:
        formats = [written.get("fileFormat", "tfrecord"), *written.get("alternativeFileFormats", ())]
        if "tfrecord" not in formats:
            raise OtherFormatError(
                f"{self._folder} holds {formats[0]!r} files, and only TFRecord ones are read"
            )
        self.name, self.version = written["name"], Version(written["version"])
        if config := written.get("configName"):
            self.builder_config = BuilderConfig(config, description=written.get("configDescription"))
        splits = {split["name"]: split for split in written.get("splits", ())}
        self.shard_lengths = {
            name: [*map(int, each.get("shardLengths", ()))] for name, each in splits.items()
        }
        self._templates = {
            name: str(each.get("filepathTemplate", _TEMPLATE)) for name, each in splits.items()
        }
        self.sizes = {name: sum(lengths) for name, lengths in self.shard_lengths.items()}
        self.download_size = int(written.get("downloadSize", 0))
        self.dataset_size = sum(int(each.get("numBytes", 0)) for each in splits.values())
        features = read_feature(_read_json(self._folder / "features.json"), self._folder)
        if not isinstance(getattr(features, "feature", features), Mapping):
            raise DataError(f"{self._folder}: the features are {features!r}, and only a dict of them is read")
        self._described = DatasetInfo(
            builder=self,
            description=written.get("description"),
            features=features,
            supervised_keys=_supervised_keys(written.get("supervisedKeys")),
            disable_shuffling=written.get("disableShuffling", False),
            homepage=next(iter(written.get("location", {}).get("urls", ())), None),
            citation=written.get("citation"),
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
        spans = catalog.spans_of(spec, self.shard_lengths)
        return View(tuple(self._whole(span.split)[span.start : span.stop] for span in spans)).dataset()

    def _whole(self, split: str) -> Dataset:
        if split not in self._datasets:
            lengths = self.shard_lengths[split]
            paths = [self._shard(split, index, len(lengths)) for index in range(len(lengths))]
            self._datasets[split] = Dataset(Shards(paths, lengths, self.info.features))
        return self._datasets[split]

    def _shard(self, split: str, index: int, count: int) -> Path:
        values = {
            "DATASET": self.name,
            "SPLIT": split,
            "FILEFORMAT": "tfrecord",
            "SHARD_INDEX": f"{index:05}",
        }
        values |= {"NUM_SHARDS": f"{count:05}", "SHARD_X_OF_Y": f"{index:05}-of-{count:05}"}
        name = re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), self._templates[split])
        if not all(map(_PLAIN_NAME.fullmatch, name.split("/"))):
            raise DataError(
                f"{self._folder / _INFO} names the shard {name!r}, which is no file within the folder"
            )
        if not (path := self._folder / name).is_file():
            raise MissingFileError(f"{self._folder} lacks the shard {name}")
        return path


def _supervised_keys(node: Any) -> Any:
    if not node:
        return None
    if "tuple" in node:
        return tuple(map(_supervised_keys, node["tuple"]["items"]))
    if "dict" in node:
        return {key: _supervised_keys(each) for key, each in node["dict"]["dict"].items()}
    return node["featureKey"] if "featureKey" in node else (node["input"], node["output"])


def find_folder(data_dir: FilePath | None, name: str, config: str | None, version: str | None) -> Path | None:
    """The highest version that fits, of those that TFDS has prepared."""
    root = Path(data_dir or os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets").expanduser() / name
    if config is None and (metadata := root / ".config" / "metadata.json").is_file():
        written = _read_json(metadata)
        config = written.get("default_config_name") if isinstance(written, dict) else None
    if not all(_PLAIN_NAME.fullmatch(str(part)) for part in (name, config or name)):
        return None
    folders = [path.parent for path in (root / str(config or "")).glob(f"*/{_INFO}")]
    versions = {Version(each.name): each for each in folders if re.fullmatch(r"\d+\.\d+\.\d+", each.name)}
    fitting = [each for each in versions if each.match(version or "*.*.*")]
    return versions[max(fitting)] if fitting else None
