"""What `rows` does, for whole columns of the commonest forms, without a Python object for each row."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from textfeed._base.json_values import is_json
from textfeed._base.ragged import Ragged, is_list, split_lists, to_arrow, to_numpy
from textfeed.encoding.chat.dialects import SPEAKERS
from textfeed.encoding.chat.messages import DOCUMENT_ROLE
from textfeed.encoding.strings.list_cells import as_lists
from textfeed.forms.rows import INPUT_SEPARATOR, Conversation
from textfeed.reading.tables.buffers import Flags, json_array, list_array, offsets_from, struct_array
from textfeed.reading.tables.values import column_from_values

_ONLY_JSON = orjson.OPT_PASSTHROUGH_DATETIME
_NULL = r"[:,\[]null[,}\]]"
_WRITTEN = rf"""(?s)^\[?\s*\{{.*["'](role|from)["']: ?["']({"|".join(SPEAKERS)})["'].*\}}\s*\]?$"""
_STRING = r'"(?:[^"\\]|\\.)*"'


def flags_of(array: pa.Array) -> Flags:
    """Where an array is neither false, zero nor null."""
    flags = np.zeros(len(array), bool)
    flags[to_numpy(pc.indices_nonzero(array))] = True
    return flags


def is_filled(column: pa.Array, may_be_empty: bool) -> Flags:
    """Which cells are neither null nor an empty list, nor an empty string unless that is allowed."""
    if is_list(column.type):
        return flags_of(pc.list_value_length(column))
    counts_empty = may_be_empty or column.type != pa.string()
    return flags_of(pc.is_valid(column) if counts_empty else pc.binary_length(column))


def is_written(column: pa.Array) -> Flags:
    """Which cells are a message or a list of them, written as text."""
    if column.type != pa.string():
        return np.zeros(len(column), bool)
    return flags_of(pc.match_substring_regex(column, _WRITTEN))


def parsed(written: pa.Array) -> pa.Array:
    return as_lists(pc.replace_substring_regex(written, r"(?s)^(\{.*)", r"[\1]"), True)


def holds_one_object(kind: pa.DataType) -> bool:
    return is_json(kind) or bool(pa.types.is_struct(kind))


def _strings(texts: Iterable[str]) -> pa.Array:
    return Ragged.of_strings(texts).as_strings().cast(pa.string())


def from_strings(cells: Mapping[str, pa.Array], answer: str) -> pa.Array:
    """Conversations from columns of strings without nulls. `answer` is the part that the assistant says."""
    said = {DOCUMENT_ROLE: "text", "system": "system", "user": "prompt", "assistant": answer}
    contents = {role: cells[part] for role, part in said.items() if part in cells}
    if "input" in cells:
        separator = _strings([INPUT_SEPARATOR])[0]
        contents["user"] = pc.binary_join_element_wise(cells["prompt"], cells["input"], separator)
    width, count = len(contents), len(next(iter(contents.values())))
    row, turn = np.divmod(np.arange(count * width), width)
    fields = {
        "role": _strings(contents).take(to_arrow(turn)),
        "content": pa.concat_arrays(list(contents.values())).take(to_arrow(turn * count + row)),
    }
    return list_array(np.arange(count + 1, dtype=np.int32) * width, struct_array(fields, count * width))


def from_lists(conversations: list[Conversation], name: str) -> pa.Array:
    """`column_from_values`, several times as fast for messages that orjson writes faithfully."""
    with contextlib.suppress(TypeError):  # A number beyond 64 bits, or a value that is not JSON's.
        texts = [orjson.dumps(message, option=_ONLY_JSON) for each in conversations for message in each]
        messages = Ragged.of_bytes(texts).as_strings().cast(pa.string())
        if not flags_of(pc.match_substring_regex(messages, _NULL)).any():  # NaN is written as null.
            return list_array(offsets_from(map(len, conversations)), json_array(messages))
    return column_from_values(conversations, name)


def respelled(conversations: pa.Array) -> tuple[Flags, pa.Array]:
    """Which rows have only a usual speaker and a string in each message; and all rows, respelled if so."""
    if not is_list(conversations.type):
        return np.zeros(len(conversations), bool), conversations
    offsets, messages = split_lists(conversations)
    is_simple, messages = _of_json(messages.storage) if is_json(messages.type) else _of_structs(messages)
    others = np.concatenate([[0], np.cumsum(~is_simple)])[offsets]
    return np.diff(others) == 0, list_array(offsets.astype(np.int32), messages)


def _of_json(texts: pa.Array) -> tuple[Flags, pa.Array]:
    for role in dict.fromkeys(SPEAKERS.values()):
        speakers = "|".join(speaker for speaker in SPEAKERS if SPEAKERS[speaker] == role)
        beginning = f'^{{"from": ?"(?:{speakers})", ?"value":'
        if flags_of(pc.match_substring_regex(texts, beginning)).any():
            standard = f'{{"role": "{role}", "content":'
            texts = pc.replace_substring_regex(texts, beginning, standard, max_replacements=1)
    role, content = f'"role": ?"(?:{"|".join(SPEAKERS.values())})"', f'"content": ?{_STRING}'
    is_simple = pc.match_substring_regex(texts, f"^{{(?:{role}, ?{content}|{content}, ?{role})}}$")
    return flags_of(is_simple), json_array(texts)


def _of_structs(messages: pa.Array) -> tuple[Flags, pa.Array]:
    is_struct = pa.types.is_struct(messages.type)
    fields = dict(zip(messages.type.names, messages.flatten(), strict=True)) if is_struct else {}
    keys = ("role", "content") if "role" in fields else ("from", "value")
    speakers, contents = (fields.pop(key, None) for key in keys)
    if any(each is None or each.type != pa.string() for each in (speakers, contents)):
        return np.zeros(len(messages), bool), messages
    names, roles = _strings(SPEAKERS), _strings(SPEAKERS.values())
    simple = {"role": roles.take(pc.index_in(speakers, value_set=names)), "content": contents}
    checks = [*map(pc.is_valid, simple.values()), *map(pc.is_null, fields.values())]
    return np.all([flags_of(each) for each in checks], axis=0), struct_array(simple, len(messages))
