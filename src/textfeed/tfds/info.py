"""`DatasetInfo` and what it holds."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from textfeed import catalog
from textfeed.catalog import SplitSpec
from textfeed.catalog.columns import as_stored, labels_of
from textfeed.dataset import Dataset
from textfeed.encoding import Label
from textfeed.errors import UsageError
from textfeed.tfds.features import FeaturesDict, as_feature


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


class Version(str):
    """Three numbers, such as `Version("1.0.0")`."""

    def __new__(cls, version: str) -> Version:
        if not isinstance(version, str) or not re.fullmatch(r"\d+\.\d+\.\d+", version):
            raise UsageError(f"a version has three numbers, such as '1.0.0', not {version!r}")
        return super().__new__(cls, version)

    def __init__(self, version: str) -> None:
        self.major, self.minor, self.patch = map(int, version.split("."))
        self.tuple = self.major, self.minor, self.patch

    def match(self, pattern: str) -> bool:
        parts = pattern.split(".")
        return len(parts) == 3 and all(
            part in ("*", own) for part, own in zip(parts, self.split("."), strict=True)
        )

    def __lt__(self, other: str) -> bool:
        return self.tuple < Version(other).tuple

    def __gt__(self, other: str) -> bool:
        return self.tuple > Version(other).tuple

    def __le__(self, other: str) -> bool:
        return not self > other

    def __ge__(self, other: str) -> bool:
        return not self < other


@dataclass(eq=False)
class BuilderConfig:
    name: str
    version: str | None = None
    release_notes: Mapping[str, str] | None = None
    supported_versions: list[str] = field(default_factory=list)
    description: str | None = None
    tags: list[str] = field(default_factory=list)


class Size(int):
    """Bytes."""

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
    """It also takes a split string, such as `train[:10%]`."""

    def __init__(self, prepared: Splits | None, declared: Mapping[str, int]) -> None:
        self._prepared, self._declared = prepared, declared

    def __getitem__(self, spec: SplitSpec) -> SplitInfo:
        if self._prepared is None and not self._declared:
            raise UsageError("the splits are not known yet; call download_and_prepare() first")
        shards = (
            self._prepared.shard_lengths
            if self._prepared
            else {n: [size] for n, size in self._declared.items()}
        )
        if isinstance(spec, str) and spec in shards:
            return SplitInfo(spec, list(shards[spec]))
        lengths = []
        for span in catalog.spans_of(spec, shards):
            first = 0
            for length in shards[span.split]:
                lengths.append(min(span.stop, first + length) - max(span.start, first))
                first += length
        return SplitInfo(str(spec), [length for length in lengths if length > 0])

    def __iter__(self) -> Iterator[str]:
        return iter(self._prepared.sizes if self._prepared else self._declared)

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
    """Splits and sizes follow the builder: they are the declared ones until it has been prepared."""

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
        self.features: Any = FeaturesDict({}) if features is None else as_feature(features)
        self.supervised_keys = None if supervised_keys is None else tuple(supervised_keys)
        self.disable_shuffling = disable_shuffling

    @property
    def name(self) -> str:
        return str(self._builder.name)

    @property
    def version(self) -> Version:
        return Version(self._builder.version)

    @property
    def config_name(self) -> str:
        return str(getattr(self._builder.builder_config, "name", ""))

    @property
    def config_description(self) -> str:
        return getattr(self._builder.builder_config, "description", None) or ""

    @property
    def full_name(self) -> str:
        return "/".join(filter(None, [self.name, self.config_name, self.version]))

    @property
    def data_dir(self) -> str:
        return str(self._builder.data_dir)

    @property
    def labels(self) -> dict[str, Label]:
        """For `encode`: a `Label` with the classes' names for each column of classes or tags."""
        columns = as_stored(self.features.column)
        return labels_of(columns) if isinstance(columns, Mapping) else {}

    @property
    def is_official(self) -> bool:
        """Whether every split has been prepared whole, from files with the catalog's checksums."""
        return isinstance(prepared := self._builder._prepared, catalog.Prepared) and prepared.is_official

    @property
    def splits(self) -> SplitDict:
        return SplitDict(self._builder._prepared, self._builder._declared_sizes())

    @property
    def download_size(self) -> Size:
        return Size(
            getattr(self._builder._prepared, "download_size", self._builder._declared_download_size())
        )

    @property
    def dataset_size(self) -> Size:
        return Size(getattr(self._builder._prepared, "dataset_size", 0))

    def __repr__(self) -> str:
        def text(value: str) -> str:
            shown = "".join(
                each if each.isprintable() or each in "\n\t" else ascii(each)[1:-1] for each in value
            )
            return f'"""\n{shown}\n"""' if shown else "''"

        fields = {
            "name": repr(self.name),
            "full_name": repr(self.full_name),
            "description": text(self.description),
        }
        if self.config_description:
            fields["config_description"] = text(self.config_description)
        for name in (
            "homepage", "license", "data_dir", "is_official", "download_size", "dataset_size", "features",
            "supervised_keys", "disable_shuffling", "splits",
        ):  # fmt: skip
            fields[name] = repr(getattr(self, name))
        fields["citation"] = text(self.citation)
        lines = "".join(f"\n{name}={value},".replace("\n", "\n    ") for name, value in fields.items())
        return f"tfds.core.DatasetInfo({lines}\n)"
