"""The columns that a task reads, and the schema that it chooses them from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from textfeed._base.kernels import I64
from textfeed.batching.gather import strip_ids
from textfeed.encoding import Feature, Number, Text
from textfeed.encoding.alignment.columns import Align
from textfeed.encoding.features.text import Template
from textfeed.errors import UsageError, show, show_all
from textfeed.storage.format.edges import may_hold
from textfeed.storage.format.manifest import NumberColumn
from textfeed.storage.mapped import Located
from textfeed.storage.rows import Rows

_Kind = TypeVar("_Kind", bound=Feature)


@dataclass(frozen=True)
class Field:
    """How one column goes into a batch: its padding, its start and end tokens, and its length limit.

    `limit` counts the template's tokens too. Ids are widened to int64, and other numbers keep their type. If
    a row already has the tokens of `stripped`, they are removed, so that the template does not double them.
    """

    column: str
    pad: int = 0
    template: Template = Template()  # noqa: RUF009 - it is frozen
    limit: int | None = None
    holds_ids: bool = True
    keeps_end: bool = False
    skips_empty: bool = False
    stripped: Template = Template()  # noqa: RUF009

    def __post_init__(self) -> None:
        if self.limit is not None and self.limit <= len(self.template):
            raise UsageError(
                f"a length of {self.limit} leaves no room for {self.column!r} "
                f"beside its {len(self.template)} start and end tokens"
            )

    @classmethod
    def of(cls, column: str, feature: Feature) -> Field:
        if isinstance(feature, Text):
            keeps_end = feature.truncate_side == "left"
            return cls(column, feature.pad_value, feature.template, feature.max_length, keeps_end=keeps_end)
        return cls(column, feature.pad_value, holds_ids=not isinstance(feature, Number))

    def within(self, limit: int) -> Field:
        """The same field, truncated at `limit` unless its own limit is lower."""
        return replace(self, limit=min(limit, self.limit or limit))

    def locate(self, rows: Rows, positions: I64, *, values: bool = True) -> Located:
        """The rows at `positions`, stripped. Without `values`, only their lengths may be used."""
        start, ids = self.stripped.start, self.stripped.start + self.stripped.end
        if not ids or not may_hold(rows.store.manifest.edges.get(self.column), ids):
            return rows.locate(self.column, positions, values=values)
        found = rows.locate(self.column, positions)
        template, width = np.array(ids, np.int64), found.dtype.itemsize
        strip_ids(found.addresses, found.lengths, len(positions), width, template, len(start), len(ids))
        return found

    def kept(self, lengths: I64) -> I64:
        """How many of a row's stored tokens are used."""
        if self.limit is None or self.limit >= 2**62:  # transformers writes 1e30 for no limit.
            return lengths
        return np.minimum(lengths, self.limit - len(self.template))

    def first_kept(self, located: Located) -> I64:
        """The address of each row's first token that is used."""
        if not self.keeps_end:
            return located.addresses
        return located.addresses + located.dtype.itemsize * (located.lengths - self.kept(located.lengths))

    def settings(self) -> dict[str, Any]:
        side = "left" if self.keeps_end else "right"
        template = {"start": list(self.template.start), "end": list(self.template.end)}
        return template | {"max_length": self.limit, "truncate_side": side}


class Schema(NamedTuple):
    """What a loader's datasets have in common."""

    columns: Sequence[str]
    features: Mapping[str, Feature]
    numbers: Mapping[str, NumberColumn]
    # For each encoded column that the datasets of a mix disagree on, how they do.
    disagreements: Mapping[str, str]
    # The version of loader states whose batches are to be made. Those of an earlier version never change.
    version: int = 1

    def refuse_disagreement(self, column: str) -> None:
        if column in self.disagreements:
            raise UsageError(self.disagreements[column])

    def require_column(self, column: object, asker: str) -> None:
        if column not in self.columns:
            raise UsageError(f"{asker} {show(column)}, but the columns are {show_all(self.columns)}")
        self.refuse_disagreement(str(column))

    def is_list(self, column: str) -> bool:
        """Whether it is encoded, with a list of numbers in each row."""
        return column in self.features and self.numbers[column].is_list

    def feature(self, column: str, kinds: tuple[type[_Kind], ...], advice: str = "") -> _Kind:
        if not isinstance(column, str):
            raise UsageError(f"a task takes the name of a column, not {column!r}")
        self.refuse_disagreement(column)
        feature = self.features.get(column)
        if not isinstance(feature, kinds):
            wanted = " or ".join(f"{kind.__name__}(...)" for kind in kinds)
            others = [name for name, each in self.features.items() if isinstance(each, kinds)]
            cause = f"the task needs {column!r} encoded with {wanted}; such columns are {others}"
            raise UsageError(f"{cause}. {advice}" if advice else cause)
        return feature

    def text(self, column: str) -> Text:
        return self.feature(column, (Text,))

    def require_same_ids(self, columns: Sequence[str], reason: str) -> None:
        first, *others = map(self.text, columns)
        for name, other in zip(columns[1:], others, strict=True):
            if other is not first and not first.gives_same_ids(other):
                raise UsageError(f"{columns[0]!r} and {name!r} {reason}, so encode them with one Text")

    def field(self, column: str, template: Template | None = None) -> Field:
        """An encoded column, in its feature's template or in this one."""
        field = Field.of(column, self.features[column])
        template = field.template if template is None else template
        return replace(field, template=template, stripped=template if self.version > 1 else Template())

    def require_aligned(self, column: str, align: Align) -> None:
        if self.text(column).align != align:
            raise UsageError(
                f"the task needs to know where the tokens of {column!r} came from; "
                f'encode it with a pretrained tokenizer, as Text(..., align="{align}")'
            )


def measure(rows: Rows, fields: Sequence[Field], positions: I64) -> I64:
    lengths = np.empty((len(fields), len(positions)), np.int64)
    for index, field in enumerate(fields):
        stored = field.locate(rows, positions, values=False).lengths
        np.add(field.kept(stored), len(field.template), out=lengths[index])
        if field.skips_empty:
            lengths[index, stored == 0] = 0
    return lengths


def mean_length(rows: Rows, fields: Sequence[Field]) -> float:
    """An estimate that reads nothing."""
    numbers = rows.store.manifest.numbers
    return sum(
        numbers[field.column].values / max(len(rows.store), 1) + len(field.template) for field in fields
    )
