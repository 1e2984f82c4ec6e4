"""The declaration of a named dataset."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from textfeed._base.identity.user_code import Dependencies
from textfeed.catalog.columns import Column, as_column, labels_of
from textfeed.catalog.downloads import Download
from textfeed.catalog.version import Version
from textfeed.encoding import Label
from textfeed.errors import UsageError, check_choice, show

# A download's name, or a path through it such as `CoLA.zip/CoLA/train.tsv`, perhaps with a pattern.
# In a tuple, the rest are other names under which `manual_dir` may hold the same file.
Need = str | tuple[str, ...]


class UnknownDatasetError(UsageError):
    """There is no dataset, config or version of that name."""


@dataclass(frozen=True)
class Split:
    """`rows` gets a location for each of `files`, and gives the split's rows in one of three ways.

    - It returns a `Dataset`, such as `textfeed.read(path)`. A row's key is its number.
    - It yields `(key, example)`, where a key is a unique integer or string and an example is a dict.
    - It yields examples alone, and a row's key is its number.

    A generator is cached like the function of `Dataset.map`, and takes the same `version` and `depends_on`.
    `size` is the official number of rows. With `takes_build`, `rows` also gets the keyword `build`.
    """

    rows: Callable[..., Any]
    files: Sequence[Need] = ()
    size: int | None = None
    _: KW_ONLY
    version: str | int | None = None
    depends_on: Dependencies = ()
    takes_build: bool = False

    def __post_init__(self) -> None:
        if not callable(self.rows):
            raise UsageError(f"a Split takes a function that gives its rows, not {show(self.rows)}")
        object.__setattr__(self, "files", (self.files,) if isinstance(self.files, str) else tuple(self.files))


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One config of a named dataset.

    - `features`: the columns. Others are left out, unless there are none or `keeps_other_columns` is set.
    - `order`: `"hashed"` shows rows by ascending MD5 of the split's name and the key, as TFDS does;
      `"key"` by ascending integer key; `"file"` never reorders them, as a language model needs.
    - `order_matters`: whether to refuse `shuffle_files`. By default it does, unless the order is hashed.
    - `manual_instructions`: where to get files that have no URL.
    - `look_up`: for files that a server must list first. `look_up(download, refresh)` gives the entry
      to prepare when there is no `manual_dir`.
    """

    name: str
    splits: Mapping[str, Split]
    config: str | None = None
    version: str = "1.0.0"
    description: str = ""
    homepage: str = ""
    licence: str = ""
    citation: str = ""
    features: Mapping[str, Any] = field(default_factory=dict)
    keeps_other_columns: bool = False
    supervised_keys: tuple[Any, ...] | None = None
    downloads: Sequence[Download] = ()
    order: Literal["hashed", "key", "file"] = "hashed"
    order_matters: bool | None = None
    manual_instructions: str = ""
    look_up: Callable[[bool, bool], Entry] | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        check_choice("order", self.order, ("hashed", "key", "file"))
        Version(self.version)  # Refuses what is none.
        if not self.splits:
            raise UsageError(f"{self.name} needs at least one split")
        for name, split in self.splits.items():
            if name == "all" or not re.fullmatch(r"[\w-]+", name):
                raise UsageError(f"a split's name has letters, digits, _ and -, and is not 'all': {name!r}")
            if not isinstance(split, Split):
                raise UsageError(f"the split {name!r} must be a Split(...), not {show(split)}")
        if len({each.name for each in self.downloads}) < len(self.downloads):
            raise UsageError(f"two downloads of {self.name} have the same name; give them name=")
        for column in self.features.values() if isinstance(self.features, Mapping) else [None]:
            if not isinstance(column, Column | Mapping):
                raise UsageError(
                    "features= is a dict of String, ClassLabel, Scalar, Sequence, Translation or dicts, not "
                    f"{show(self.features)}"
                )
        if not isinstance(self.features, Column):
            object.__setattr__(self, "features", dict(as_column(self.features)))

    @property
    def label(self) -> str:
        """`name/config`."""
        return self.name if self.config is None else f"{self.name}/{self.config}"

    @property
    def full_name(self) -> str:
        return f"{self.label}:{self.version}"

    @property
    def labels(self) -> dict[str, Label]:
        """For `encode`: a `Label` with the classes' names for each column of classes or tags."""
        return labels_of(self.features)
