"""The columns that `Text(align=)` stores beside the ids."""

from __future__ import annotations

from typing import Literal

from textfeed.encoding.companion import Companion
from textfeed.encoding.feature import Feature

Align = Literal["words", "characters"]
WORD_LENGTHS, STARTS, ENDS, ORIGINAL = "_word_lengths", "_starts", "_ends", "_text"


def aligned_columns(column: str, align: Align) -> dict[str, Feature | None]:
    if align == "words":
        return {column + WORD_LENGTHS: Companion()}
    return {column + STARTS: Companion(), column + ENDS: Companion(), column + ORIGINAL: None}
