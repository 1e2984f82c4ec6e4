"""Examples with their fields."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from textfeed._base.extras import require
from textfeed._base.files import expanded
from textfeed._base.kernels import I64
from textfeed.errors import UsageError
from textfeed.torchtext.data.example import targets_of
from textfeed.torchtext.data.keys import results_of
from textfeed.torchtext.data.sheet import Attribute, Examples, Sheet, selection_of
from textfeed.torchtext.data.tables import read_table
from textfeed.torchtext.data.utils import generator_for
from textfeed.torchtext.downloads import file_name_in, provide

if TYPE_CHECKING:
    from textfeed.catalog import Download

FilterPred = Callable[[Any], Any] | None


class Dataset:
    """A list of examples, with the fields that describe them. `dataset.text` iterates over one attribute.

    Args:
        examples: The `Example`s.
        fields: A `Field` for each attribute, as a dict or as a list of `(name, field)`.
        filter_pred: A function of an example. Only those for which it is true are kept.
    """

    sort_key: Any = None
    # For `download`: the files go to `root/name`, and the data is in `root/name/dirname`.
    urls: ClassVar[Sequence[Any]]
    name: ClassVar[str]
    dirname: ClassVar[str]

    def __init__(self, examples: Iterable[Any], fields: Any, filter_pred: FilterPred = None) -> None:
        if filter_pred is not None:
            sheet, rows = selection_of(examples)
            sheet.notice_edits()
            results, kinds = results_of(filter_pred, sheet, rows)
            examples = Examples.of(sheet, rows[np.fromiter(map(bool, results), bool)[kinds]])
        self.examples: Any = examples if isinstance(examples, Sequence | np.ndarray) else list(examples)
        pairs = fields.items() if isinstance(fields, Mapping) else fields
        self.fields = {name: field for pair in pairs for name, field in targets_of(pair)}

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, i: Any) -> Any:
        return self.examples[i]

    def __iter__(self) -> Iterator[Any]:
        yield from self.examples

    def __add__(self, other: Any) -> Any:
        return require("torch.utils.data", "adding datasets").ConcatDataset([self, other])

    def __getattr__(self, name: str) -> Attribute:
        if name not in vars(self).get("fields", ()):
            raise AttributeError(f"{type(self).__name__} has no attribute or field {name!r}")
        return Attribute(self, name)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_sheet"}

    def current_rows(self) -> tuple[Sheet, I64]:
        """The sheet that holds the examples, with any edits so far, and their rows in it."""
        if isinstance(self.examples, Examples) and self.examples.selection is not None:
            sheet, rows = self.examples.selection
        else:
            if "_sheet" not in vars(self) or not self._sheet.holds(self.examples):
                self._sheet: Sheet = Sheet.of(self.examples)
            sheet, rows = self._sheet, self._sheet.all_rows
        sheet.notice_edits()
        return sheet, rows

    @classmethod
    def splits(
        cls,
        path: Any = None,
        root: Any = ".data",
        train: Any = None,
        validation: Any = None,
        test: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """One dataset of this class for each file that is named, in the order train, validation, test.

        Args:
            path: The folder of the files. Without it, the class's `urls` are downloaded.
            root: Where that download goes.
            train: The training file's name.
            validation: The validation file's name.
            test: The test file's name.
            **kwargs: Passed to the class's constructor.
        """
        folder = cls.download(root) if path is None else path
        names = [name for name in (train, validation, test) if name is not None]
        return tuple(cls(os.path.join(folder, name), **kwargs) for name in names)  # noqa: PTH118 - subclasses add suffixes

    @classmethod
    def download(cls, root: Any, check: Any = None) -> str:
        """Download the class's `urls` into `root/name` and unpack them. Returns `root/name/dirname`.

        An archive that is already in `root/name` or in `root` is unpacked without being downloaded.

        Args:
            root: The folder that holds the dataset's folder.
            check: A path. If it is a folder, nothing is done. With `""`, the archives are always unpacked.
                By default, nothing is done once they have been.
        """
        downloads = cls._downloads()
        provide(downloads, folder := Path(root) / cls.name, cls.dirname, check)
        return os.path.join(folder, cls.dirname)  # noqa: PTH118 - an empty dirname gives a trailing separator

    @classmethod
    def _downloads(cls) -> dict[str, Download]:
        """By file name. Each of `urls` is a URL, or a URL and a file name."""
        from textfeed.catalog import Download

        if not hasattr(cls, "urls"):
            raise UsageError(f"{cls.__name__} has no urls to download, so splits needs a path=")
        pairs = (each if isinstance(each, tuple) else (each, file_name_in(each)) for each in cls.urls)
        return {name: Download(url) for url, name in pairs}

    def split(
        self,
        split_ratio: float | Sequence[float] = 0.7,
        stratified: bool = False,
        strata_field: str = "label",
        random_state: Any = None,
    ) -> tuple[Dataset, ...]:
        """Split at random into (train, test) or (train, validation, test). Empty parts are left out.

        Args:
            split_ratio: The share for training, or weights in the order [train, test, validation].
            stratified: Whether to split each class separately.
            strata_field: The field that holds the class.
            random_state: A seed, or the result of `random.getstate()`. By default `random` is used.
        """
        train_share, test_share, has_validation = _shares(split_ratio)
        sheet, rows = self.current_rows()
        strata = [rows]
        if stratified:
            if strata_field not in self.fields:
                raise UsageError(f"strata_field={strata_field!r} is not among the fields {list(self.fields)}")
            members: dict[Any, list[int]] = {}
            for row, value in zip(rows.tolist(), sheet.column(strata_field).values(rows), strict=True):
                members.setdefault(value, []).append(row)
            strata = list(map(np.array, members.values())) or strata
        generator, pieces = generator_for(random_state), []
        for stratum in strata:
            # The same RNG calls as in torchtext, so that a seeded program keeps its split.
            count = len(stratum)
            drawn = stratum[generator.sample(range(count), count)]
            train_end = round(train_share * count)
            test_end = train_end + round(test_share * count) if has_validation else count
            pieces.append((drawn[:train_end], drawn[test_end:], drawn[train_end:test_end]))
        chosen = map(np.concatenate, zip(*pieces, strict=True))
        parts = tuple(Dataset(Examples.of(sheet, each), self.fields) for each in chosen if len(each))
        for part in parts:
            part.sort_key = self.sort_key
        return parts

    def filter_examples(self, field_names: Iterable[str]) -> None:
        """Drop the tokens that the fields' vocabularies lack."""
        for name in field_names:
            known = self.fields[name].vocab.stoi
            for example in self.examples:
                setattr(example, name, [token for token in getattr(example, name) if token in known])


def _shares(ratio: Any) -> tuple[float, float, bool]:
    if isinstance(ratio, float) and 0 < ratio < 1:
        return ratio, 1 - ratio, False
    if isinstance(ratio, list | tuple) and len(ratio) in (2, 3) and min(ratio) >= 0 and sum(ratio):
        return ratio[0] / sum(ratio), ratio[1] / sum(ratio), any(ratio[2:])
    raise UsageError(
        f"split_ratio is a number between 0 and 1, or a list of two or three weights, not {ratio!r}"
    )


class TabularDataset(Dataset):
    """The rows of a CSV, TSV or JSON Lines file. Their tokens are cached.

    Args:
        path: The file.
        format: `"csv"`, `"tsv"` or `"json"`.
        fields: A list with `(name, field)` for each column in order, or a dict from a column's name or a
            JSON key to `(name, field)`. A field of None skips its column.
        skip_header: Whether to skip the first row, where `fields` is a list.
        csv_reader_params: `delimiter` and `quoting`, as for `csv.reader`.
        filter_pred: A function of an example. Only those for which it is true are kept.

    Example:
        ```python
        from textfeed.torchtext import data

        fields = {"text": ("text", data.Field(lower=True)), "label": ("label", data.LabelField())}
        train = data.TabularDataset("examples/data/train.jsonl", "json", fields)
        print(train[0].text, train[0].label)
        ```
    """

    def __init__(
        self,
        path: Any,
        format: str,
        fields: Any,
        skip_header: bool = False,
        csv_reader_params: Mapping[str, Any] | None = None,
        *,
        filter_pred: FilterPred = None,
    ) -> None:
        fields = fields if isinstance(fields, Mapping) else list(fields)
        examples = read_table(expanded(path), format, fields, skip_header, csv_reader_params or {})
        entries = fields.values() if isinstance(fields, Mapping) else fields
        super().__init__(examples, [pair for entry in entries for pair in targets_of(entry)], filter_pred)
