"""How numbers and users' values are put into words."""

from __future__ import annotations

import json
from collections.abc import Sequence

import pyarrow as pa

from textfeed._base.json_values import python_values
from textfeed._base.ragged import is_list
from textfeed.encoding import Feature, Label, Text

_SHOWN_CHARACTERS = 160


def shortened(text: str, limit: int = _SHOWN_CHARACTERS) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def percent(part: float, whole: float = 1) -> str:
    """Never rounds to 0% or to 100%: those are shown only when they are exact."""
    if not part or part == whole:
        return "100%" if part else "0%"
    share = 100 * part / whole
    return "<0.1%" if share < 0.05 else ">99.9%" if share >= 99.95 else f"{share:.1f}%"


def listed(items: Sequence[str], limit: int = 4) -> str:
    shown = [*items[:limit], f"{len(items) - limit:,} more"] if len(items) > limit + 1 else items
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def cell_text(column: pa.ChunkedArray, feature: Feature | None) -> str:
    """The beginning of a column's first value, with ids decoded."""
    if feature is not None and is_list(column.type):
        value = column[0].values.slice(0, _SHOWN_CHARACTERS).to_pylist()
    else:
        value = python_values(column.slice(0, 1))[0]
    if isinstance(feature, Text) and feature.has_tokenizer:
        value = feature.decode(value)
    elif feature is None and isinstance(value, list) and all(isinstance(each, str) for each in value):
        value = " ".join(value)
    elif isinstance(feature, Label):
        names, ids = feature.names, value if isinstance(value, list) else [value]
        value = " ".join(names[each] if each >= 0 else "(none)" for each in ids)
    return shortened(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str))


def sparkline(counts: Sequence[int]) -> str:
    tallest = max(*counts, 1)
    return "".join(" ▁▂▃▄▅▆▇█"[-(-8 * count // tallest)] for count in counts)
