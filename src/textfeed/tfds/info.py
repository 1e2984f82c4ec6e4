"""`DatasetInfo` and what it holds."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from textfeed import catalog
from textfeed.catalog import SplitSpec
from textfeed.catalog.columns import as_column, as_stored, labels_of
from textfeed.catalog.version import Version
from textfeed.dataset import Dataset
from textfeed.encoding import Label
from textfeed.errors import UsageError, printable

_PROSE = ("description", "config_description", "citation")


class Splits(Protocol):
    """A prepared dataset: the catalog's, or a folder of TFDS's."""

    def split(self, spec: SplitSpec) -> Dataset: ...
    @property
    def sizes(self) -> dict[str, int]: ...
    @property
    def shard_lengths(self) -> Mapping[str, Sequence[int]]: ...
    @property
    def download_size(self) -> int: ...
    @property
    def dataset_size(self) -> int: ...


class Declared(NamedTuple):
    """What is known of a dataset before it is prepared."""

    shard_lengths: Mapping[str, Sequence[int]]
    download_size: int


@dataclass(eq=False)
class BuilderConfig:
    name: str
    version: str | None = None
    release_notes: Mapping[str, str] | None = None
    supported_versions: list[str] = field(default_factory=list)
    description: str | None = None
    tags: list[str] = field(default_factory=list)


class Size(int):
    """A number of bytes, which prints with a unit."""

    def __repr__(self) -> str:
        if self < 1024:
            return f"{int(self)} bytes" if self else "Unknown size"
        power = min((self.bit_length() - 1) // 10, 4)
        return f"{self / 1024**power:.2f} {'KMGT'[power - 1]}iB"


@dataclass(frozen=True, repr=False)
class SplitInfo:
    name: str
    shard_lengths: list[int]

    @property
    def num_examples(self) -> int:
        return sum(self.shard_lengths)

    @property
    def num_shards(self) -> int:
        return len(self.shard_lengths)

    def __repr__(self) -> str:
        return f"<SplitInfo num_examples={self.num_examples}, num_shards={self.num_shards}>"


class SplitDict(Mapping[str, SplitInfo]):
    """`info.splits`. Besides a split's name, a key may be a split string such as `train[:10%]`."""

    def __init__(self, splits: Splits | Declared) -> None:
        self._splits = splits

    def __getitem__(self, spec: SplitSpec) -> SplitInfo:
        if not (shards := self._splits.shard_lengths):
            raise UsageError("the splits are not known yet; call download_and_prepare() first")
        if isinstance(spec, str) and spec in shards:
            return SplitInfo(spec, list(shards[spec]))
        return SplitInfo(str(spec), self.pieces(spec))

    def pieces(self, spec: SplitSpec) -> list[int]:
        """How many rows a split string takes from each of the shards that it touches, in order."""
        shards, lengths = self._splits.shard_lengths, []
        for span in catalog.spans_of(spec, shards):
            first = 0
            for length in shards[span.split]:
                lengths.append(min(span.stop, first + length) - max(span.start, first))
                first += length
        return [length for length in lengths if length > 0]

    def __iter__(self) -> Iterator[str]:
        return iter(self._splits.shard_lengths if isinstance(self._splits, Declared) else self._splits.sizes)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        return name in list(self)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def __repr__(self) -> str:
        return "{" + "".join(f"\n    {name!r}: {self[name]!r}," for name in sorted(self)) + "\n}"

    @property
    def total_num_examples(self) -> int:
        return sum(each.num_examples for each in self.values())


class DatasetInfo:
    """Describes a dataset. `load(with_info=True)` and `builder.info` give one; your `_info` makes one.

    Args:
        builder: The builder, which gives the name, config, version and splits.
        description: What the dataset is.
        features: A `features.FeaturesDict`, or a dict of features.
        supervised_keys: The input and target columns, for `as_supervised=True`.
        disable_shuffling: Sort rows by their integer keys instead of hashes, and refuse `shuffle_files=True`.
        homepage: The dataset's web page.
        citation: How to cite the dataset.
        license: The terms of use.

    Attributes:
        splits: Each split's `num_examples` and shards. Until the dataset is prepared, these are the declared
            numbers.
        labels: A `Label` with the class names for each column of classes or tags, to pass to `encode`.
        is_official: Whether every split is complete and was made from files with the catalog's checksums.
    """

    def __init__(
        self,
        *,
        builder: Any,
        description: str | None = None,
        features: Any = None,
        supervised_keys: Any = None,
        disable_shuffling: bool = False,
        homepage: str | None = None,
        citation: str | None = None,
        license: str | None = None,
    ) -> None:
        self._builder = builder
        self.description, self.homepage = (description or "").strip(), homepage or ""
        self.citation, self.license = (citation or "").strip(), license or ""
        self.features: Any = as_column({} if features is None else features)
        self.supervised_keys = None if supervised_keys is None else tuple(supervised_keys)
        self.disable_shuffling = disable_shuffling
        self.name, self.version = str(builder.name), Version(builder.version)
        self.config_name = str(getattr(builder.builder_config, "name", ""))
        self.config_description = getattr(builder.builder_config, "description", None) or ""
        self.full_name = "/".join(filter(None, [self.name, self.config_name, self.version]))

    @property
    def data_dir(self) -> str:
        return str(self._builder.data_dir)

    @property
    def labels(self) -> dict[str, Label]:
        columns = as_stored(self.features)
        return labels_of(columns) if isinstance(columns, Mapping) else {}

    @property
    def is_official(self) -> bool:
        return isinstance(prepared := self._builder._prepared, catalog.Prepared) and prepared.is_official

    @property
    def splits(self) -> SplitDict:
        return SplitDict(self._builder._prepared or self._builder._declared)

    @property
    def download_size(self) -> Size:
        return Size((self._builder._prepared or self._builder._declared).download_size)

    @property
    def dataset_size(self) -> Size:
        return Size(getattr(self._builder._prepared, "dataset_size", 0))

    def __repr__(self) -> str:
        names = [
            "name", "full_name", "description", *["config_description"] * bool(self.config_description),
            "homepage", "license", "data_dir", "is_official", "download_size", "dataset_size", "features",
            "supervised_keys", "disable_shuffling", "splits", "citation",
        ]  # fmt: skip
        fields = {name: (_prose if name in _PROSE else repr)(getattr(self, name)) for name in names}
        lines = "".join(f"\n{name}={value},".replace("\n", "\n    ") for name, value in fields.items())
        return f"tfds.core.DatasetInfo({lines}\n)"


def _prose(text: str) -> str:
    shown = re.sub(r"[^\n\t]+", lambda line: printable(line[0]), text)
    return f'"""\n{shown}\n"""' if shown else "''"
