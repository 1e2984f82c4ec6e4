"""Columns that encoding puts beside a text's ids."""

from __future__ import annotations

from typing import Any, ClassVar

import pyarrow as pa

from textfeed.encoding.feature import Attachments, Feature


class Companion(Feature):
    """A list of numbers in each row. Encoding makes it; users never pass one."""

    # Whether it has one value for each id of its text, and a batch pads it to the shape of those ids.
    is_per_token: ClassVar[bool] = False

    def __repr__(self) -> str:
        return "places in the text"

    def check_change(self, column: str, before: pa.Table, after: pa.Table) -> None:
        """Raise for a row in which `map` has left this companion, `column`, at odds with its text."""

    def recipe(self) -> dict[str, Any]:
        return {}

    def finish(self, draft: pa.Array) -> pa.Array:
        return draft

    def export(self) -> tuple[dict[str, Any], Attachments]:
        return {}, {}


def per_token_columns(column: str, feature: Feature) -> list[str]:
    """The companions of `column` that a batch pads to the shape of its ids."""
    companions = feature.companions(column).items()
    return [name for name, each in companions if isinstance(each, Companion) and each.is_per_token]
