"""One example: an attribute for each field."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

from textfeed._base.extras import require
from textfeed.errors import DataError
from textfeed.reading.tables.columns import follow_path, has_path


def targets_of(entry: Any) -> Iterator[tuple[Any, Any]]:
    """The attributes and fields of `(name, field)`, of `(names, fields)`, or of a list of such pairs."""
    if entry is None:
        return
    is_pair = len(entry) == 2 and (entry[0] is None or isinstance(entry[0], str))
    for name, field in [entry] if is_pair or isinstance(entry, tuple) else entry:
        yield from zip(name, field, strict=True) if isinstance(name, tuple) else [(name, field)]


class Example:
    """One row of a dataset, with an attribute for each field. The constructors preprocess the values."""

    def _fill(self, entry: Any, value: Any) -> None:
        for name, field in targets_of(entry):
            if field is not None:
                setattr(self, name, field.preprocess(value))

    @classmethod
    def fromlist(cls, data: Iterable[Any], fields: Iterable[Any]) -> Self:
        """An example from values in column order.

        Args:
            data: The values.
            fields: `(name, field)` for each value. A field of None skips it.
        """
        example = cls()
        for entry, value in zip(fields, data, strict=False):
            example._fill(entry, value.rstrip("\n") if isinstance(value, str) else value)
        return example

    @classmethod
    def fromdict(cls, data: Mapping[Any, Any], fields: Mapping[Any, Any]) -> Self:
        """An example from values by key.

        Args:
            data: The values.
            fields: For each key to use, `(name, field)` or a list of such pairs.
        """
        example = cls()
        for key, entry in fields.items():
            if key not in data:
                raise DataError(f"the key {key!r} is not among {list(data)}")
            example._fill(entry, data[key])
        return example

    @classmethod
    def fromJSON(cls, data: str | bytes, fields: Mapping[str, Any]) -> Self:
        """An example from one JSON object.

        Args:
            data: The JSON text.
            fields: As for `fromdict`. A key such as `"a.b"` reaches into a nested object.
        """
        row = json.loads(data)
        return cls.fromdict({key: follow_path(row, key) for key in fields if has_path(row, key)}, fields)

    @classmethod
    def fromCSV(
        cls, data: Sequence[str], fields: Any, field_to_index: Mapping[str, int] | None = None
    ) -> Self:
        """An example from the cells of one row.

        Args:
            data: The cells.
            fields: As for `fromlist`, or as for `fromdict` if `field_to_index` is given.
            field_to_index: For each key of `fields`, the index of its cell.
        """
        if field_to_index is None:
            return cls.fromlist(data, fields)
        return cls.fromdict({key: data[place] for key, place in field_to_index.items()}, fields)

    @classmethod
    def fromtree(cls, data: str, fields: Iterable[Any], subtrees: bool = False) -> Any:
        """An example from a bracketed parse tree, with its words and its label. This needs NLTK.

        Args:
            data: The tree's text.
            fields: `(name, field)` for the words, and then for the label.
            subtrees: Whether to return a list, with an example for each subtree.
        """
        fields, tree = list(fields), require("nltk.tree", "Example.fromtree").Tree.fromstring(data)
        nodes = tree.subtrees() if subtrees else [tree]
        examples = [cls.fromlist([" ".join(node.leaves()), node.label()], fields) for node in nodes]
        return examples if subtrees else examples[0]
