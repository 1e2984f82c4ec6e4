"""`as_chat` as a change to each chunk of a source.

Each row's form follows from its own cells, so the result does not depend on where chunks end, and one dataset
may mix forms. The first rows decide only what the dataset as a whole must have.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from textfeed._base.json_values import holds_objects, python_values
from textfeed._base.kernels import I64
from textfeed._base.ragged import one_array, to_arrow
from textfeed.encoding.chat.dialects import standard_tools
from textfeed.encoding.chat.messages import PLAIN_COLUMN, TOOLS_COLUMN
from textfeed.errors import DataError, RowError, UsageError, show, show_all
from textfeed.forms import bulk
from textfeed.forms.columns import Form, Names, unknown_form
from textfeed.forms.rows import conversation_of, pair_of
from textfeed.reading import Source, concat_tables, match_column
from textfeed.reading.chaining import changed_further
from textfeed.reading.skipping import first_rows
from textfeed.reading.tables.buffers import number_array, table_of
from textfeed.reading.tables.columns import fold
from textfeed.reading.tables.mixed import with_usual_types
from textfeed.reading.tables.values import column_from_values

# Part of the cache key. Raise it when the same rows and arguments give other conversations.
_VERSION = 1
_HEAD_BYTES = 256 << 10
_SIDES = ("chosen", "rejected")
_LIST_PARTS = ("messages", "prompt", "completion", *_SIDES)
_Columns = dict[str, pa.Array]


def as_chat(source: Source, encoded: Collection[str], given: Mapping[str, Any], roles: Any) -> Source:
    """`given` has the argument of `Dataset.as_chat` for each part. `encoded` names the encoded columns."""
    for part, name in given.items():
        if not isinstance(name, str | None) and name is not False:
            raise UsageError(f"{part}= is a column's name, or False to use none, not {show(name)}")
    roles = {} if roles is None else roles
    if not isinstance(roles, Mapping) or not all(isinstance(each, str) for each in [*roles, *roles.values()]):
        raise UsageError(f'roles= is a dict such as {{"customer": "user"}}, not {show(roles)}')
    names = Names({part: name for part, name in given.items() if name is not None})
    convert = _converter_for(with_usual_types(first_rows(source, _HEAD_BYTES)), encoded, names, dict(roles))
    return changed_further(source, convert, {"as_chat": {"version": _VERSION} | dataclasses.asdict(convert)})


def _converter_for(
    head: pa.Table, encoded: Collection[str], names: Names, roles: dict[str, str]
) -> _Converter:
    for part, name in names.given.items():
        if isinstance(name, str) and head.num_columns:
            try:
                match_column(name, head.column_names)
            except UsageError as error:
                raise UsageError(f"{part}=: {error}") from None
    patterns = [filled for filled, _ in _groups(head, names)]
    forms = list(map(names.form, patterns))
    parts = {part for form in forms for part in form}
    used = {name for form in forms for name in form.values()}
    unused = {name for filled in patterns for name in filled} - used
    if len(head) and not used:
        raise unknown_form(head.column_names)
    _refuse_unused_text(head, names, parts, used)
    if again := sorted(used.intersection(encoded)):
        raise UsageError(f"the column {again[0]!r} is already encoded; call as_chat before encode")
    if len(lacking := set(_SIDES) - parts) == 1:
        side, columns = lacking.pop(), show_all(head.column_names)
        raise UsageError(f"as_chat needs the {side} answers too: name one of {columns} with {side}=")
    for part in names.given:
        if names.of(part, unused):
            raise UsageError(f"{part}= does not go with the columns {show_all(sorted(used))}; pass fewer")
    kept = unused | (set(names.of("label", head.column_names)) - used) | set(encoded)
    return _Converter(names, roles, not lacking, "completion" in parts, sorted(kept))


def _refuse_unused_text(head: pa.Table, names: Names, parts: set[str], used: set[str]) -> None:
    """Beside other columns, documents or prompts without answers may be a form with unusual names."""
    others = [name for name in head.column_names if name not in used]
    if parts == {"text"} and others and "text" not in names.given:
        raise unknown_form(head.column_names)
    others = [name for name in others if head[name].type == pa.string() or holds_objects(head[name].type)]
    is_settled = names.given.keys() & {"prompt", "completion"} or names.of("completion", others)
    if "prompt" in parts and parts.isdisjoint({"completion", *_SIDES}) and others and not is_settled:
        raise UsageError(
            f"as_chat found prompts but no answers. Name one of {show_all(others)} with completion=, or pass "
            "completion=False for prompts alone"
        )


def _groups(table: pa.Table, names: Names) -> Iterator[tuple[list[str], I64]]:
    """The rows, grouped by which of the columns that may play a part they fill, and have as written lists."""
    columns = names.candidates(table.column_names)
    if "label" not in names.given:  # Any other label is a class or a score.
        labels = names.of("label", columns)
        columns = [name for name in columns if name not in labels or table[name].type == pa.bool_()]
    may_be_empty = [name for part in ("completion", *_SIDES, "text") for name in names.of(part, columns)]
    patterns = np.zeros(len(table), np.int64)
    for bit, name in enumerate(columns):
        column = one_array(table[name])
        patterns |= (bulk.is_filled(column, name in may_be_empty) + 2 * bulk.is_written(column)) << 2 * bit
    for pattern in np.unique(patterns).tolist():
        filled = [name for bit, name in enumerate(columns) if pattern >> 2 * bit & 1]
        yield filled, np.flatnonzero(patterns == pattern)


@dataclasses.dataclass(frozen=True)
class _Converter:
    """`kept` names the columns that could play a part, but play none in the first rows, and so stay."""

    names: Names
    roles: dict[str, str]
    is_pair: bool
    has_completions: bool
    kept: list[str]

    def __call__(self, table: pa.Table) -> pa.Table:
        pieces: list[tuple[I64, pa.Table]] = []
        faults = []
        formless: dict[int, str] = {}
        for filled, rows in _groups(table, self.names):
            try:
                form = self._form(filled)
            except (DataError, UsageError) as error:
                formless |= dict.fromkeys(rows.tolist(), str(error))
                faults.append((int(rows[0]), str(error)))
                continue
            try:
                cells = {part: _taken(one_array(table[name]), rows) for part, name in form.items()}
                pieces.append(
                    (rows, table_of(self._converted(form, _unwritten(cells), len(rows)), len(rows)))
                )
            except RowError as fault:
                faults.append((int(rows[fault.row]), fault.cause))
        if faults:
            raise RowError(*min(faults), others=lambda: sorted(formless.items()))
        outputs = _SIDES if self.is_pair else ("messages",)
        made = _in_order(pieces) if pieces else table_of(dict.fromkeys(outputs, pa.nulls(0)), 0)
        dropped = set(self.names.candidates(table.column_names)).difference(self.kept)
        dropped |= {*made.column_names, TOOLS_COLUMN, *(["label"] if self.names.given.get("label") else [])}
        for field, column in zip(table.schema, table.columns, strict=True):
            if field.name not in dropped:
                made = made.append_column(field, column)
        return made

    def _form(self, filled: list[str]) -> Form:
        form = self.names.form(filled)
        if self.is_pair:
            missing = [f"{side} answer" for side in _SIDES if side not in form]
        elif not form.keys().isdisjoint(_SIDES):
            raise DataError("this row has a chosen or rejected answer, unlike the first rows")
        elif not form:
            missing = ["prompt" if self.has_completions else "conversation"]
        else:
            is_cut_short = self.has_completions and "prompt" in form and "completion" not in form
            missing = ["completion"] if is_cut_short else []
        if missing:
            raise DataError(f"the {missing[0]} is missing")
        return form

    def _converted(self, form: Form, cells: _Columns, count: int) -> _Columns:
        said = {part: column for part, column in cells.items() if part not in ("label", "tools")}
        are_strings = all(column.type == pa.string() for column in said.values())
        if are_strings and said.keys() & {"prompt", "text"} and "history" not in said:
            answers = {side: side for side in _SIDES} if self.is_pair else {"messages": "completion"}
            made = {name: bulk.from_strings(said, part) for name, part in answers.items()}
            # A completion goes on where its prompt ends. An answer to an instruction needs a template.
            is_prompt = "prompt" in self.names.given or fold(form.get("prompt", "")) == "prompt"
            if is_prompt and said.keys() <= {"prompt", "input", "completion", *_SIDES}:
                made[PLAIN_COLUMN] = number_array(np.ones(count, bool))
        elif cells.keys() - {"tools"} == {"messages"} and not self.roles:
            made = self._conversations(cells["messages"])
        else:
            made = self._row_by_row(cells)
        if "label" in cells:
            made["label"] = number_array(np.array(_each(_label, python_values(cells["label"])), bool))
        if tools := _tools_in(cells):
            made[TOOLS_COLUMN] = column_from_values(tools, TOOLS_COLUMN)
        return made

    def _conversations(self, column: pa.Array) -> _Columns:
        is_done, done = bulk.respelled(column)
        if is_done.all():
            return {"messages": done}
        rows, others = np.flatnonzero(is_done), np.flatnonzero(~is_done)
        try:
            rest = self._row_by_row({"messages": _taken(column, others)})
        except RowError as fault:
            raise RowError(int(others[fault.row]), fault.cause) from None
        pieces = [(rows, pa.table({"messages": _taken(done, rows)}))] if len(rows) else []
        return {"messages": one_array(_in_order([*pieces, (others, pa.table(rest))])["messages"])}

    def _row_by_row(self, cells: _Columns) -> _Columns:
        values = [python_values(column, struct_nulls=False) for column in cells.values()]
        rows = (dict(zip(cells, row, strict=True)) for row in zip(*values, strict=True))
        if not self.is_pair:
            made = {"messages": _each(partial(conversation_of, roles=self.roles), rows)}
        else:
            pairs = _each(partial(pair_of, roles=self.roles), rows)
            made = {side: [pair[number] for pair in pairs] for number, side in enumerate(_SIDES)}
        return {name: bulk.from_lists(column, name) for name, column in made.items()}


def _unwritten(cells: _Columns) -> _Columns:
    """A CSV file has lists as text. But an answer to a plain prompt may well be such text itself."""
    written = {part for part in _LIST_PARTS if part in cells and bulk.is_written(cells[part][:1])[0]}
    if "prompt" in cells and cells["prompt"].type == pa.string() and "prompt" not in written:
        written.discard("completion")
    return cells | {part: bulk.parsed(cells[part]) for part in written}


def _taken(column: pa.Array, rows: I64) -> pa.Array:
    return column if len(rows) == len(column) else column.take(to_arrow(rows))


def _in_order(pieces: list[tuple[I64, pa.Table]]) -> pa.Table:
    if len(pieces) == 1:
        return pieces[0][1]
    order = np.argsort(np.concatenate([rows for rows, _ in pieces]))
    return concat_tables(piece for _, piece in pieces).take(to_arrow(order))


def _each(convert: Callable[[Any], Any], values: Iterable[Any]) -> list[Any]:
    results = []
    try:
        for value in values:
            results.append(convert(value))
    except DataError as error:
        raise RowError(len(results), str(error)) from None
    return results


def _label(value: Any) -> bool:
    spelled = str(value).lower().removesuffix(".0")
    if spelled not in ("true", "false", "1", "0"):
        raise DataError(f"a label says whether the answer is good: true or false, not {show(value)}")
    return spelled in ("true", "1")


def _tools_in(cells: _Columns) -> list[str | None]:
    """Each row's tools as JSON text, or nothing if no row has any."""
    if "tools" in cells:
        given = python_values(cells["tools"], struct_nulls=False)
    elif "prompt" in cells and bulk.holds_one_object(cells["prompt"].type):  # OpenAI's preference files.
        given = [prompt.get("tools") for prompt in python_values(cells["prompt"], struct_nulls=False)]
    else:
        return []
    known: dict[str, str | None] = {}

    def text_of(tools: Any) -> str | None:
        if (key := tools if isinstance(tools, str) else repr(tools)) not in known:
            found = standard_tools(tools) if tools and tools != "null" else None
            known[key] = json.dumps(found, ensure_ascii=False, default=str) if found else None
        return known[key]

    texts = _each(text_of, given)
    return texts if any(texts) else []
