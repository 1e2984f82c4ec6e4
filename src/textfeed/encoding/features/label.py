"""The feature for classes and tags."""

from __future__ import annotations

import contextlib
import copy
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa

from textfeed._base.json_values import first_value, is_json
from textfeed._base.namings import Namings
from textfeed._base.ragged import Ragged, is_list, is_string, split_lists, to_arrow, to_numpy
from textfeed._base.workers import SpreadFunction
from textfeed.encoding.feature import (
    IGNORE,
    Attachments,
    Drafter,
    Feature,
    dictionary_of,
    each_cell,
    refuse_entries,
)
from textfeed.encoding.features.integer_names import IntegerNames
from textfeed.encoding.features.label_checks import (
    case_doubt,
    folded,
    lists_doubt,
    minus_one_doubt,
    shares_doubt,
)
from textfeed.encoding.features.number import Number
from textfeed.encoding.features.stored_names import by_number, common_names, renumbering
from textfeed.encoding.strings.bulk import Tally
from textfeed.encoding.strings.hash_table import StringTable
from textfeed.encoding.strings.list_cells import Lists, check_lists
from textfeed.errors import (
    AmbiguityError,
    DataError,
    RowError,
    UsageError,
    check_choice,
    check_count,
    show,
    show_all,
)

UNLABELLED = -1
MAX_INTEGER = 10_000_000
_MOST_UNUSED_NAMES = 1 << 16
_UNKNOWN = -2
_FLAGS = ("0", "1", "-1", "false", "true", "False", "True")
_INTEGER = re.compile(r"([+-]?[0-9]{1,30})(\.0*)?")


class Label(Feature):
    """Classes, stored as their ids.

    A row may hold one class or a list: a tag for each word, several classes, or a 0 or 1 for every class.
    Lists of probabilities (soft labels) are stored as numbers. Integer labels keep their value, and any class
    names that their file stores. Other labels are trimmed and numbered in sorted order.

    Args:
        names: The classes in id order, or a model's `label2id` or `id2label`. Any other label is then an
            error. By default the classes are learned from the data.
        unlabelled: One or several values that mean that a row has no label; `""` also stands for an empty
            cell. Such rows get the id -1. A label -1 means the same, but where it could as well be a class,
            it must be listed here or in `names`.
        case: What to do with labels that differ only in letter case: `"merge"` makes them one class and
            `"keep"` two. By default they are an error.
        lists: Read lists that are written as text, as in a CSV file. Give their separator, or True for lists
            in brackets. False keeps cells whole that only look like lists.

    Example:
        ```python
        label = textfeed.Label()
        train = textfeed.read("examples/data/train.jsonl").encode(label=label)
        print(label.names, label.names[train[0]["label"]])
        ```
    """

    # For multi-hot rows, their length; 0 for other labels, and None until a column has been encoded.
    width: int | None = None
    # Set by `concluded`, for `learn`: the class names that the files store, and whether any row was a list.
    _stored: Sequence[str] = ()
    _had_lists = False

    def __init__(
        self,
        names: Iterable[str | int] | Mapping[Any, Any] | None = None,
        *,
        unlabelled: str | int | Iterable[str | int] = (),
        case: Literal["merge", "keep"] | None = None,
        lists: Lists = None,
    ) -> None:
        if isinstance(names, Mapping):
            names = _in_id_order(names)
        if isinstance(names, str | set | frozenset) or not isinstance(names, Iterable | None):
            raise UsageError(f"names= is a list of the classes in id order, not {show(names)}")
        self._case = check_choice("case", case, ("merge", "keep", None))
        self.lists = check_lists(lists)
        if isinstance(unlabelled, str) or not isinstance(unlabelled, Iterable):
            unlabelled = [unlabelled]
        self._unlabelled = sorted({self._plain("" if mark is None else str(mark)) for mark in unlabelled})
        self._names: Sequence[str] | None = None if names is None else [str(name) for name in names]
        if self._names and len(set(map(self._plain, self._names))) < len(self._names):
            raise UsageError(f"names= has a class twice: {show(self._names)}")
        # With names that are not numerals, an integer in the data is taken as the id of a class.
        self._takes_ids = bool(self._names) and not any(map(_INTEGER.fullmatch, self._names or ()))

    def __repr__(self) -> str:
        if isinstance(self._names, list) and self._names:
            return f"Label([{show_all(self._names)}])"
        return "Label()" if self._names is None else f"Label({self._names!r})"

    @property
    def names(self) -> Sequence[str]:
        """The classes in id order, as strings. Learned ones are there once `Dataset.encode` has run.

        It is a list, except for integer labels with a great many unused values; then it only acts as one.
        """
        if self._names is not None:
            return copy.copy(self._names)
        if self.learned:
            return self.learned[1].names  # type: ignore[no-any-return]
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

    def recipe(self) -> dict[str, Any]:
        return self.export()[0]

    def _plain(self, label: str) -> str:
        """The label's normal form, so that " 1", "01" and "1.0" are one class."""
        label = folded(label) if self._case == "merge" else unicodedata.normalize("NFC", label.strip())
        integer = _INTEGER.fullmatch(label)
        return str(int(integer[1])) if integer else label

    # Reading cells

    def _suited_to(self, column: pa.Array) -> Feature:
        """A column of soft labels is encoded by a `Number`."""
        with contextlib.suppress(RowError):  # The build raises it again, with its line.
            column = self.cells_of(column)
            width = _width_of(column)
            fits = self.learns or width in (self.width, len(self.names))
            if width and fits and _are_soft(split_lists(column)[1], bool(self.lists)):
                return Number(lists=self.lists)
        return self

    def cells_of(self, column: pa.Array, namings: Namings = (None,)) -> pa.Array:
        """If the file stores class names in another order than `names`, its numbers are translated."""
        column = super().cells_of(column)
        renumbered = self._renumbered(next(filter(None, namings), ()))
        return each_cell(column, partial(self._translate, renumbered)) if renumbered else column

    def _renumbered(self, stored: Sequence[str]) -> dict[str, str]:
        return renumbering(stored, self._names, self._takes_ids) if isinstance(self._names, list) else {}

    def _translate(self, renumbered: Mapping[str, str], cells: pa.Array) -> pa.Array:
        draft = self._draft(cells)
        labels = (renumbered.get(self._plain(label), label) for label in draft.dictionary.to_pylist())
        return Ragged.of_strings(labels).take(to_numpy(draft.indices)).as_strings()

    def drafting(
        self, workers: int, watched: SpreadFunction | None = None, threads: int = 1
    ) -> contextlib.AbstractContextManager[Drafter]:
        return contextlib.nullcontext(lambda column: each_cell(column, self._draft))

    def _draft(self, cells: pa.Array) -> pa.Array:
        table = StringTable()
        draft = dictionary_of(table.add(Ragged.of_strings(_as_strings(cells))), table.strings)
        if "" not in self._unlabelled:
            is_empty = np.array([not label.strip() for label in table.strings.decode()], bool)
            advice = 'the label is missing. To keep such rows with the label -1, use Label(unlabelled="")'
            refuse_entries(draft, is_empty, lambda _: advice)
        return draft

    # What only the whole column shows

    def clues(self, column: pa.Array, namings: Namings) -> dict[str, str]:
        if not len(column):
            return {}
        clues = {"namings": json.dumps(namings)}
        if self.width is None:
            width = _width_of(column := super().cells_of(column))
            clues |= {"width": str(width)} | ({"lists": ""} if is_list(column.type) else {})
            if width or (self._takes_ids and not any(namings) and not self._begins_with_name(column)):
                counts = self._counts(split_lists(column)[1] if is_list(column.type) else column)
                clues["width"] = str(width * (counts.keys() <= {*_FLAGS, *self._unlabelled}))
                # Enough to tell whether -1 takes the place of a class, however many classes there are.
                told = {"-1", "0", "1", str(len(self._names or ()) - 1)}
                clues["counts"] = json.dumps({"all": counts.total(), **{key: counts[key] for key in told}})
        return clues

    def _begins_with_name(self, column: pa.Array) -> bool:
        return is_string(column.type) and column[0].as_py() in (self._names or ())

    def _counts(self, cells: pa.Array) -> Counter[str]:
        draft = self._draft(cells)
        return self._added_up(draft.dictionary.to_pylist(), np.bincount(to_numpy(draft.indices)))

    def _added_up(self, labels: list[str], counts: Any) -> Counter[str]:
        total: Counter[str] = Counter()
        for label, count in zip(labels, counts.tolist(), strict=True):
            total[self._plain(label)] += count
        return total

    def concluded(self, clues: Sequence[Mapping[str, str]]) -> Self:
        fitted = copy.copy(self)
        named, has_gaps = common_names(each["namings"] for each in clues)
        if has_gaps and self._renumbered(named):
            raise DataError(
                f"the class numbers of some rows stand for {show(named)}, and others have no names, "
                "as after a `map` that changed them. Give Label the names in that order"
            )
        fitted._stored = named if self.learns and not has_gaps else ()
        if self.width is None:
            fitted._had_lists = any("lists" in each for each in clues)
            widths = {int(each["width"]) for each in clues}
            width = widths.pop() if len(widths) == 1 else 0
            classes = len(self._names or fitted._stored)
            fitted.width = width if classes <= 2 or classes == width else 0
            if self._takes_ids and not named and not fitted.width:
                counts = (Counter(json.loads(each.get("counts", "{}"))) for each in clues)
                self._check_minus_one(sum(counts, Counter()))
        return fitted

    def _check_minus_one(self, counts: Counter[str]) -> None:
        """Refuse -1 where it may be a class, as when three names meet the labels -1, 0 and 1."""
        first, last = "0", str(len(self.names) - 1)
        if "-1" in self._unlabelled or bool(counts[first]) == bool(counts[last]):
            return
        numbers = IntegerNames(len(self.names) - 1) if counts[first] else [last]
        if doubt := minus_one_doubt(numbers, counts["-1"], counts["all"]):
            raise DataError(doubt)

    def learn(self, tally: Tally) -> Self:
        counts = self._added_up(tally.table.strings.decode(), tally.counts)
        labels = counts.keys() - {*self._unlabelled, str(UNLABELLED)}
        fitted = copy.copy(self)
        fitted.learned = None
        if self._stored:
            if beyond := sorted(labels - by_number(self._stored).keys()):
                raise DataError(f"the label {show(beyond[0])} has no name among {show(self._stored)}")
            fitted._names, fitted._takes_ids = self._stored, True
            return fitted
        doubt = None if "-1" in self._unlabelled else minus_one_doubt(labels, counts["-1"], counts.total())
        if all(map(_INTEGER.fullmatch, labels)):
            fitted._names = _names_of_integers(sorted(map(int, labels)))
        else:
            fitted._names = sorted(labels)
            may_hide_lists = self.lists is None and not self._had_lists
            doubt = (lists_doubt(labels) if may_hide_lists else None) or shares_doubt(labels) or doubt
            doubt = doubt or (case_doubt(fitted._names) if self._case is None else None)
        if doubt:
            raise DataError(doubt)
        return fitted

    # Numbering

    @cached_property
    def _ids(self) -> dict[str, int]:
        ids = {str(UNLABELLED): UNLABELLED}
        for number, name in enumerate(() if isinstance(self._names, IntegerNames) else self.names):
            label = self._plain(name)
            found = UNLABELLED if label in self._unlabelled else number
            if self._takes_ids:
                ids[str(number)] = found
            if not (self._takes_ids and _INTEGER.fullmatch(label)):
                ids[label] = found
        return ids | dict.fromkeys(self._unlabelled, UNLABELLED)

    def _id_of(self, label: str) -> int:
        if (number := self._ids.get(label)) is not None:
            return number
        is_numbered = isinstance(self._names, IntegerNames) and _INTEGER.fullmatch(label)
        return int(label) if is_numbered and 0 <= int(label) < len(self.names) else _UNKNOWN

    def finish(self, draft: pa.Array) -> pa.Array:
        return each_cell(draft, self._number)

    def _number(self, cells: pa.Array) -> pa.Array:
        labels = cells.dictionary.to_pylist()
        ids = np.array([self._id_of(self._plain(label)) for label in labels], np.int32)
        numbers = ids[to_numpy(cells.indices)]
        if (ids == _UNKNOWN).any():
            rows, entries = np.flatnonzero(numbers == _UNKNOWN).tolist(), to_numpy(cells.indices)
            error_of = cache(lambda entry: self._unknown(rows[0], labels[entry]))
            errors = ((row, error_of(entries[row])) for row in rows)
            error = error_of(entries[rows[0]])
            error.others = lambda: ((row, each.cause) for row, each in errors if type(each) is RowError)
            raise error
        return to_arrow(numbers)

    def _unknown(self, row: int, label: str) -> RowError:
        for parts in (re.split(r"""[][,;|'"]""", label), label.split()) if self.lists is None else ():
            labels = {self._plain(part) for part in parts} - {""}
            if _UNKNOWN not in map(self._id_of, labels) and (doubt := lists_doubt({label, *labels})):
                return AmbiguityError(row, doubt)
        cause = f"the label {show(label)} is not among the classes {show(self.names)}"
        if folded(label) in map(folded, self.names[:_MOST_UNUSED_NAMES]):
            return RowError(row, f'{cause}. To ignore letter case and form, use Label(case="merge")')
        if self._takes_ids and self._plain(label) == str(len(self.names)):
            advice = f"If the data counts from 1, use Label(range(1, {len(self.names) + 1}))"
            return RowError(row, f"{cause}, whose ids count from 0. {advice}")
        advice = f"If it marks rows without a label, use Label(unlabelled={show(label)})"
        return RowError(row, f"{cause}. {advice}")

    def gives_same_ids(self, other: Self) -> bool:
        return self.names == other.names

    def export(self) -> tuple[dict[str, Any], Attachments]:
        names = (
            {"count": len(self._names)} if isinstance(self._names, IntegerNames) else {"names": self._names}
        )
        settings = {"unlabelled": self._unlabelled, "case": self._case, "takes_ids": self._takes_ids}
        return names | settings | {"lists": self.lists, "width": self.width}, {}

    @classmethod
    def restore(cls, settings: dict[str, Any], attachments: Attachments) -> Self:
        label = cls(unlabelled=settings["unlabelled"], case=settings["case"], lists=settings.get("lists"))
        label._takes_ids = settings["takes_ids"]
        label.width = check_count("width", settings.get("width") or 0, least=0)
        label._names = (
            settings["names"] if "names" in settings else _names_of_integers([settings["count"] - 1])
        )
        return label


def _as_strings(cells: pa.Array) -> pa.Array:
    if (pa.types.is_nested(cells.type) or is_json(cells.type)) and len(cells):
        raise RowError(0, f"a label is a string or a number, not {show(first_value(cells))}")
    if is_string(cells.type) and not cells.null_count:
        return cells
    if pa.types.is_floating(cells.type):  # pandas has NaN for an empty cell.
        cells = pa.array(cells.to_numpy(zero_copy_only=False), from_pandas=True)
    try:
        cells = cells.cast(pa.string())
    except pa.ArrowException:
        for row, cell in enumerate(cells if "binary" in str(cells.type) else ()):
            if (value := cell.as_py()) and value.decode(errors="ignore").encode() != value:
                raise RowError(row, f"the label {show(value)} is not UTF-8") from None
        raise RowError(0, f"a label is a string or a number, not of the type {cells.type}") from None
    return cells.fill_null("") if cells.null_count else cells


def _are_soft(cells: pa.Array, were_text: bool) -> bool:
    """Whether some are fractions. Written as text, `1.1` may also be the name of a class."""
    is_float = pa.types.is_floating(cells.type)
    if not (is_float or (were_text and is_string(cells.type))):
        return False
    values = to_numpy(Number("float64").finish(cells))
    return bool((values % 1).any() and (is_float or 0 <= values.min() <= values.max() <= 1))


def _width_of(column: pa.Array) -> int:
    """The common length of the column's lists, or 0 if they differ or have fewer than two items."""
    lengths = np.diff(split_lists(column)[0] if is_list(column.type) else [0])
    return int(lengths[0]) if len(lengths) and lengths[0] > 1 and (lengths == lengths[0]).all() else 0


def _in_id_order(names: Mapping[Any, Any]) -> list[Any]:
    """From a model's `label2id` or `id2label`."""
    is_by_id = all(isinstance(key, int) for key in names)
    by_id = names if is_by_id else {number: name for name, number in names.items()}
    if by_id.keys() != set(range(len(names))):
        raise UsageError(f"the ids in names= must be 0 to {len(names) - 1}, unlike in {show(names)}")
    return [by_id[number] for number in range(len(names))]


def _names_of_integers(values: list[int]) -> Sequence[str]:
    for value in values[:1] + values[-1:]:
        if not 0 <= value <= MAX_INTEGER:
            raise DataError(
                f"integer labels keep their value, which must be from 0 to {MAX_INTEGER:,}, or -1 for none; "
                f"found {value}. Number the classes with Label(names=[...]), or use Number()"
            )
    names = IntegerNames(values[-1] + 1 if values else 0)
    return names if len(names) - len(values) > _MOST_UNUSED_NAMES else list(names)
