"""The feature for classes and tags."""

from __future__ import annotations

import contextlib
import copy
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa

from textfeed.encoding.feature import (
    IGNORE,
    Attachments,
    Drafter,
    Feature,
    dictionary_of,
    each_cell,
    quoted,
    refuse_entries,
)
from textfeed.encoding.strings import Tally
from textfeed.encoding.table import StringTable
from textfeed.errors import DataError, RowError, UsageError, check_choice
from textfeed.json_values import is_json
from textfeed.ragged import Ragged, is_string, to_arrow, to_numpy

UNLABELLED = -1
MAX_INTEGER = 10_000_000
_UNKNOWN = -2
_INTEGER = re.compile(r"([+-]?[0-9]{1,30})(\.0*)?")


class Label(Feature):
    """A class in each row, or a list of tags.

    Integers keep their value. Other labels are trimmed and numbered in sorted order, or in that of `names`.
    -1 means unlabelled, and so do the values in `unlabelled`, where `""` stands for an empty cell too.
    Labels that differ only in letter case are an error, unless `case` is `"merge"` or `"keep"`.
    """

    def __init__(
        self,
        names: Iterable[str | int] | Mapping[Any, Any] | None = None,
        *,
        unlabelled: str | int | Iterable[str | int] = (),
        case: Literal["merge", "keep"] | None = None,
    ) -> None:
        if isinstance(names, Mapping):
            names = _in_id_order(names)
        if isinstance(names, str | set | frozenset) or not isinstance(names, Iterable | None):
            raise UsageError(f"names= is a list of the classes in id order, not {quoted(names)}")
        self._case = check_choice("case", case, ("merge", "keep", None))
        marks = (
            [unlabelled]
            if isinstance(unlabelled, str) or not isinstance(unlabelled, Iterable)
            else unlabelled
        )
        self._unlabelled = sorted({self._plain("" if mark is None else str(mark)) for mark in marks})
        self._names = None if names is None else [str(name) for name in names]
        if self._names and len(set(map(self._plain, self._names))) < len(self._names):
            raise UsageError(f"names= has a class twice: {quoted(self._names)}")
        # Data often numbers the classes whose names a user gives.
        self._takes_ids = bool(self._names) and not any(map(_INTEGER.fullmatch, self._names or ()))

    def __repr__(self) -> str:
        return "Label()" if self._names is None else f"Label({quoted(self._names)})"

    @property
    def names(self) -> list[str]:
        if self._names is not None:
            return list(self._names)
        if self.learned:
            return list(self.learned[1].names)
        raise UsageError("this Label has no classes yet: it learns them in `encode`")

    @property
    def learns(self) -> bool:
        return self._names is None

    @property
    def valid_ids(self) -> range:
        return range(UNLABELLED, len(self.names))

    @property
    def pad_value(self) -> int:
        return IGNORE

    def recipe(self, sample: Callable[[], list[pa.Array]]) -> dict[str, Any]:
        return self.export()[0] | {"unicode": "NFC"}

    def _plain(self, label: str) -> str:
        """The one spelling of a label that may be typed in several ways."""
        label = folded(label) if self._case == "merge" else unicodedata.normalize("NFC", label.strip())
        integer = _INTEGER.fullmatch(label)
        return str(int(integer[1])) if integer else label

    def drafting(self, workers: int) -> contextlib.AbstractContextManager[Drafter]:
        return contextlib.nullcontext(lambda column: each_cell(column, self._draft))

    def _draft(self, cells: pa.Array) -> pa.Array:
        if (pa.types.is_nested(cells.type) or is_json(cells.type)) and len(cells):
            raise RowError(0, f"a label is a string or a number, not {quoted(cells[0].as_py())}")
        if cells.null_count or not is_string(cells.type):
            if pa.types.is_floating(cells.type):  # pandas has NaN for an empty cell.
                cells = pa.array(cells.to_numpy(zero_copy_only=False), from_pandas=True)
            cells = cells.cast(pa.string())
            cells = cells.fill_null("") if cells.null_count else cells
        table = StringTable()
        draft = dictionary_of(table.add(Ragged.of_strings(cells)), table.strings)
        if "" not in self._unlabelled:
            is_empty = np.array([not label.strip() for label in table.strings.decode()], bool)
            advice = 'the label is missing. To keep such rows with the label -1, use Label(unlabelled="")'
            refuse_entries(draft, is_empty, lambda _: advice)
        return draft

    def learn(self, tally: Tally) -> Self:
        labels = set(map(self._plain, tally.table.strings.decode())) - {*self._unlabelled, str(UNLABELLED)}
        fitted = copy.copy(self)
        fitted.learned = None
        if all(map(_INTEGER.fullmatch, labels)):
            fitted._names = _names_of_integers(sorted(map(int, labels)))
        else:
            fitted._names = sorted(labels)
            if self._case is None:
                _refuse_case_twins(fitted._names)
        return fitted

    @cached_property
    def _ids(self) -> dict[str, int]:
        ids = {str(number): number for number in range(len(self.names)) if self._takes_ids}
        ids[str(UNLABELLED)] = UNLABELLED
        ids |= {self._plain(name): number for number, name in enumerate(self.names)}
        return ids | dict.fromkeys(self._unlabelled, UNLABELLED)

    def finish(self, draft: pa.Array) -> pa.Array:
        return each_cell(draft, self._number)

    def _number(self, cells: pa.Array) -> pa.Array:
        labels = cells.dictionary.to_pylist()
        ids = np.array([self._ids.get(self._plain(label), _UNKNOWN) for label in labels], np.int32)
        refuse_entries(cells, ids == _UNKNOWN, self._explain_unknown)
        return to_arrow(ids[to_numpy(cells.indices)])

    def _explain_unknown(self, label: str) -> str:
        cause = f"the label {quoted(label)} is not among the classes {quoted(self.names)}"
        if folded(label) in map(folded, self.names):
            return f'{cause}. To ignore letter case and form, use Label(case="merge")'
        if self._takes_ids and self._plain(label) == str(len(self.names)):
            advice = f"If the data counts from 1, use Label(range(1, {len(self.names) + 1}))"
            return f"{cause}, whose ids count from 0. {advice}"
        return f"{cause}. If it marks rows without a label, use Label(unlabelled={quoted(label)})"

    def gives_same_ids(self, other: Self) -> bool:
        return self.names == other.names

    def export(self) -> tuple[dict[str, Any], Attachments]:
        settings = {"names": self._names, "unlabelled": self._unlabelled, "case": self._case}
        return settings | {"takes_ids": self._takes_ids}, {}

    @classmethod
    def restore(cls, settings: dict[str, Any], attachments: Attachments) -> Self:
        label = cls(unlabelled=settings["unlabelled"], case=settings["case"])
        label._names, label._takes_ids = settings["names"], settings["takes_ids"]
        return label


def folded(label: str) -> str:
    """Full-width letters are the same label typed another way, as capitals are."""
    return unicodedata.normalize("NFKC", label).lower().strip()


def _in_id_order(names: Mapping[Any, Any]) -> list[Any]:
    """From a model's `label2id` or `id2label`."""
    is_by_id = all(isinstance(key, int) for key in names)
    by_id = names if is_by_id else {number: name for name, number in names.items()}
    if by_id.keys() != set(range(len(names))):
        raise UsageError(f"the ids in names= must be 0 to {len(names) - 1}, unlike in {quoted(names)}")
    return [by_id[number] for number in range(len(names))]


def _names_of_integers(values: list[int]) -> list[str]:
    for value in values[:1] + values[-1:]:
        if not 0 <= value <= MAX_INTEGER:
            raise DataError(
                f"integer labels keep their value, which must be from 0 to {MAX_INTEGER:,}, or -1 for none; "
                f"found {value}. Number the classes with Label(names=[...]), or use Number()"
            )
    return [str(value) for value in range(values[-1] + 1 if values else 0)]


def _refuse_case_twins(names: list[str]) -> None:
    first_spelling: dict[str, str] = {}
    for name in names:
        if (twin := first_spelling.setdefault(folded(name), name)) != name:
            raise DataError(
                f"the labels {quoted(twin)} and {quoted(name)} differ only in letter case or form. "
                'Label(case="merge") makes them one class, and Label(case="keep") two'
            )
