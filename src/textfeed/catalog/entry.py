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

# A file that a split needs: a download's name, or a path into it such as `CoLA.zip/CoLA/train.tsv`, which may
# be a pattern. A tuple adds other names under which `manual_dir` may hold the same file.
FileSpec = str | tuple[str, ...]


class UnknownDatasetError(UsageError):
    """There is no dataset, config or version of that name."""


@dataclass(frozen=True)
class Split:
    """How to make the rows of one split of an `Entry`.

    Args:
        rows: A function that is called with the local path of each of `files`, or with a list of paths for
            a pattern. It returns a `Dataset`, or yields examples as dicts, or yields `(key, example)` pairs.
            A key is a unique integer or string that `Entry.order` sorts by. By default it is the row number.
        files: The files that `rows` reads. Each is the name of one of the entry's downloads, or a path into
            one, such as `corpus.zip/train/*.txt`.
        size: The official number of rows. If the official files give another number, there is a warning.
        version: As in `Dataset.map`: a generator is cached like the function of `map`.
        depends_on: As in `Dataset.map`: files that `rows` reads without Python noticing.
        takes_build: Also pass `rows` the `Build`, as the keyword `build`.

    Example:
        ```python
        train = textfeed.catalog.Split(textfeed.read, ["corpus.zip/train.jsonl"])
        ```
    """

    rows: Callable[..., Any]
    files: Sequence[FileSpec] = ()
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
    """The declaration of a named dataset, in one config and version.

    Args:
        name: The dataset's name, of letters, digits, `_` and `-`.
        splits: A `Split` for each split's name.
        config: The name of this variant, as `cola` is in `glue/cola`.
        version: Three numbers.
        description: One or two sentences on the whole dataset, which `textfeed datasets` shows.
        config_description: What sets this config apart from the others.
        homepage: The dataset's web page.
        licence: The terms of use.
        citation: How to cite the dataset.
        features: A description for each column. Values are checked and converted to fit, and other columns
            are dropped. Without `features`, the columns are stored as they come.
        keeps_other_columns: Also keep the columns that `features` does not describe.
        supervised_keys: The input and target columns, for `tfds.load(as_supervised=True)`.
        downloads: The files that the splits name.
        order: `"hashed"` sorts rows by the MD5 of the split's name and the row's key, as TFDS does. `"key"`
            sorts by integer key. `"file"` keeps the order of the files, as a language model needs.
        order_matters: Whether `tfds.load` refuses `shuffle_files=True`. By default it does, unless `order`
            is `"hashed"`.
        manual_instructions: Where to get files that have no URL. It is shown when one is missing.
        look_up: For a dataset whose files a server must list first. Unless `manual_dir` is given,
            `look_up(download, refresh)` is called, and the entry that it returns is prepared instead.

    Example:
        ```python
        from textfeed import catalog

        entry = catalog.Entry(
            name="reviews",
            features={"text": catalog.String(), "label": catalog.ClassLabel(["negative", "positive"])},
            splits={"train": catalog.Split(textfeed.read, ["train.jsonl"])},
        )
        print(catalog.prepare(entry, manual_dir="examples/data").sizes)
        ```
    """

    name: str
    splits: Mapping[str, Split]
    config: str | None = None
    version: str = "1.0.0"
    description: str = ""
    config_description: str = ""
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
        Version(self.version)  # Checks its form.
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
        """`name/config`, or the name alone if there is no config."""
        return self.name if self.config is None else f"{self.name}/{self.config}"

    @property
    def full_name(self) -> str:
        return f"{self.label}:{self.version}"

    @property
    def labels(self) -> dict[str, Label]:
        """A `Label` with the class names for each column of classes or tags, to pass to `Dataset.encode`."""
        return labels_of(self.features)
