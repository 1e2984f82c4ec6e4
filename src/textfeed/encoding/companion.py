"""Columns that encoding puts beside a text's ids."""

from __future__ import annotations

from typing import Any, Self

import pyarrow as pa

from textfeed.encoding.feature import Attachments, Feature


class Companion(Feature):
    """A list of numbers in each row. Encoding makes it; users never pass one."""

    def __repr__(self) -> str:
        return "places in the text"

    @property
    def pad_value(self) -> int:
        return 0

    def recipe(self) -> dict[str, Any]:
        return {}

    def finish(self, draft: pa.Array) -> pa.Array:
        return draft

    def export(self) -> tuple[dict[str, Any], Attachments]:
        return {}, {}

    @classmethod
    def restore(cls, settings: dict[str, Any], attachments: Attachments) -> Self:
        return cls()
