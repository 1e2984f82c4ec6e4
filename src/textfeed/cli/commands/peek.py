"""`textfeed peek`."""

import itertools
import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import click
import numpy as np
from click import IntRange, Option

from textfeed.batching.batch import Batch
from textfeed.cli.chat import CHAT_OPTIONS, as_chat_if_asked
from textfeed.cli.encoding import encode_input
from textfeed.cli.failures import Command, refuse
from textfeed.cli.features import FEATURE_OPTIONS
from textfeed.cli.inputs import HEAD_BYTES, INPUT_PARAMETERS, find_input
from textfeed.cli.options import given
from textfeed.cli.summary import summary_of
from textfeed.cli.terminal import say, say_table
from textfeed.dataset import Dataset
from textfeed.encoding import Feature, Ids, Label, Text
from textfeed.encoding.chat.mask import mask_column
from textfeed.loading import Loader
from textfeed.reading import Source
from textfeed.reading.skipping import SkippingChunk
from textfeed.reading.value_errors import locating_value_errors
from textfeed.storage.build.row_jobs import Row, rows_of
from textfeed.storage.options import Build
from textfeed.storage.rows import Rows

_ROWS = 5
_SHOWN_CHARACTERS = 200
_Lines = Iterator[tuple[str, str]]

_LOADER_OPTIONS = [
    Option(["--batch-size"], type=int, metavar="N", help="Show a prepared dataset in batches of N rows."),
    Option(["--shuffle"], is_flag=True, default=None, help="Shuffle the batches' rows."),
    Option(["--bucket"], is_flag=True, default=None, help="Batch rows of similar length."),
    Option(["--seed"], type=int, metavar="N", help="Use this seed for --shuffle."),
]
_SHOWING_OPTIONS = [
    Option(["-n", "--count"], type=IntRange(1), metavar="N", help="Show N rows or batches."),
    Option(["--full"], is_flag=True, help="Do not shorten long values."),
]


@click.command(cls=Command, params=[*_SHOWING_OPTIONS, *_LOADER_OPTIONS, *FEATURE_OPTIONS, *INPUT_PARAMETERS])
def peek(count: int | None, full: bool, **values: Any) -> None:
    """Show the first 5 rows, or the first batch.

    FILES are files to read, a saved dataset (both may be URLs), or a key from `textfeed cache list`.
    With the options of `prepare`, files are tokenized first. In a conversation, «the learned text» is marked.

    \b
      textfeed peek alpaca.json --chat --tokenizer HuggingFaceTB/SmolLM2-135M-Instruct
    """
    batching = given(_LOADER_OPTIONS, values)
    if "batch_size" not in batching:
        refuse(batching, "needs --batch-size")
    if "shuffle" not in batching:
        refuse(["seed"], "needs --shuffle")
    found = find_input(values)
    if given(FEATURE_OPTIONS, values).keys() - given(CHAT_OPTIONS, values).keys():
        found = encode_input(found, values, Build())
    else:
        found = as_chat_if_asked(found, values)
    if not isinstance(source := found._origin(), Rows):
        refuse(batching, "needs token ids: run `textfeed prepare`, then peek at its key or its --output")
        _show("row", (_row_lines(row, {}) for row in _first_rows(source, count or _ROWS)), full)
        return
    features = {name: each for name, each in found.features.items() if not isinstance(each, Ids)}
    loader = Loader(found, **batching) if batching else None
    say_table(summary_of(found))
    say()
    if loader is None and (chats := [name for name in features if mask_column(name) in found.columns]):
        _show_conversations(found, chats, features, count or _ROWS, full)
    elif loader is None:
        _show("row", (_row_lines(row, features) for row in found[: count or _ROWS]), full)
    else:
        batches = itertools.islice(loader, count or 1)
        _show("batch", (_batch_lines(batch, features) for batch in batches), full)


def _first_rows(source: Source, count: int) -> list[Row]:
    """Small chunks leave the rest unparsed, so an error further down does not hide these rows."""
    rows: list[Row] = []
    for chunk in source.chunks(HEAD_BYTES):
        parts = chunk.sift().parts if isinstance(chunk, SkippingChunk) else [(chunk, chunk.load())]
        for part, table in parts:
            with locating_value_errors(part, shown := table.slice(0, count - len(rows))):
                rows += rows_of(shown, {})
        if len(rows) == count:
            break
    return rows


def _show(noun: str, items: Iterable[_Lines], full: bool) -> None:
    number = None
    for number, lines in enumerate(items):
        say(f"{noun} {number}")
        _say_lines(lines, full)
    if number is None:
        say("There are no rows.")


def _show_conversations(
    data: Dataset, columns: list[str], features: Mapping[str, Feature], count: int, full: bool
) -> None:
    from textfeed.inspection.conversations import measure_conversations, sample_row
    from textfeed.inspection.terminal import loss_lines, marked_lines

    def echo(
        lines: list[str], indent: str
    ) -> None:  # They are escaped already, and `say` would escape colours.
        for line in lines:
            click.echo(indent + line, color=False if os.environ.get("NO_COLOR") else None)

    shown = {*columns, *map(mask_column, columns)}
    for number, row in enumerate(data[:count]):
        say(f"row {number}")
        for column, spans in sample_row(data, columns, number, whole=full).items():
            say(f"  {column}, {len(row[column]):,} tokens, with «the learned text» marked")
            echo(marked_lines(spans), "    ")
        _say_lines(_row_lines({name: row[name] for name in row if name not in shown}, features), full)
    if figures := measure_conversations(data, columns):
        echo(["", *loss_lines(figures)], "")


def _say_lines(lines: _Lines, full: bool) -> None:
    say_table(((name, value if full else _shortened(value)) for name, value in lines), indent="  ")


def _shortened(value: str) -> str:
    return value if len(value) <= _SHOWN_CHARACTERS else f"{value[:_SHOWN_CHARACTERS]}..."


def _as_text(value: Any) -> str:
    """As in JSON, so that "1" and 1, or "" and null, look different."""
    return json.dumps(value.tolist() if hasattr(value, "tolist") else value, ensure_ascii=False, default=str)


def _decoded(value: Any, feature: Feature | None) -> Any:
    if isinstance(feature, Text):
        return feature.decode(value)
    if isinstance(feature, Label):
        names = [feature.names[each] if each >= 0 else None for each in np.ravel(value)]
        return names if np.ndim(value) else names[0]
    return value


def _row_lines(row: Row, features: Mapping[str, Feature]) -> _Lines:
    for name, value in row.items():
        yield name, _as_text(_decoded(value, features.get(name)))
        if isinstance(features.get(name), Text | Label):
            yield "", _as_text(value)


def _batch_lines(batch: Batch, features: Mapping[str, Feature]) -> _Lines:
    for name, values in batch.items():
        if not isinstance(values, np.ndarray):
            yield name, _as_text(values)
            continue
        yield name, f"{values.dtype} {values.shape}"
        array = np.array2string(values, max_line_width=sys.maxsize, threshold=sys.maxsize)
        yield from (("", line) for line in array.splitlines())
        if isinstance(feature := features.get(name), Text | Label):
            decoded = [_decoded(line, feature) for line in values]
            yield from (("", _as_text(line)) for line in (decoded if values.ndim > 1 else [decoded]))
