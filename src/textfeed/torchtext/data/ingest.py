"""Turns one of the core's sources into examples.

Texts are encoded with a vocabulary of all their tokens, and cached. A field's own vocabulary comes later,
so that changing `min_freq` or `max_size` needs no second tokenizing.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from textfeed._base.files import home
from textfeed._base.json_values import python_values
from textfeed._base.ragged import Ragged, is_list, is_string, one_array
from textfeed.dataset import Dataset
from textfeed.encoding import Text
from textfeed.encoding.strings.hash_table import StringTable
from textfeed.encoding.word_cache.pipelines import NotWordsError
from textfeed.errors import DataError
from textfeed.reading import Changed, Source, concat_tables
from textfeed.reading.skipping import first_rows
from textfeed.reading.tables.buffers import table_of
from textfeed.torchtext.columns import Column, Words
from textfeed.torchtext.data.example import targets_of
from textfeed.torchtext.data.field import Field
from textfeed.torchtext.data.sheet import Examples, Sheet
from textfeed.torchtext.data.utils import BuiltInTokenizer, SpacyPipeline
from textfeed.torchtext.stored import rows_in

Tidy = Callable[[pa.Table], pa.Table] | None

_SAMPLE_BYTES = 64 << 10


class Binding(NamedTuple):
    """An attribute of the examples, its field, and the column of the source that feeds it."""

    name: str
    field: Any
    column: str
    # torchtext strips trailing line feeds before tokenizing, and from every cell if `fields` is a list.
    drops_line_ends: bool = False


def bindings_of(entry: Any, column: str, *, drops_line_ends: bool = False) -> list[Binding]:
    """For one entry of a dataset's `fields`, which may feed a column to several attributes or to none."""
    targets = targets_of(entry)
    return [Binding(name, field, column, drops_line_ends) for name, field in targets if field is not None]


def sample_of(source: Source) -> pa.Table:
    """The first rows, which show the columns and their types."""
    return first_rows(source, _SAMPLE_BYTES)


def ingest(
    source: Source, bindings: Sequence[Binding], *, all_text: bool = False, tidy: Tidy = None
) -> Examples:
    """`all_text` promises that every column has strings or lists of strings, which saves reading a sample.

    `tidy` is applied to each chunk first. Only its name goes into the cache key.
    """
    bindings = list({each.name: each for each in bindings}.values())
    tokenized = [each for each in bindings if _can_tokenize(each.field)]
    if tokenized and not all_text:
        first = sample_of(source)
        tokenized = [each for each in tokenized if _is_text(first[each.column].type)]
    try:
        return _ingest(source, bindings, tokenized, tidy)
    except NotWordsError:  # The core stores strings and numbers, and a user's function may give anything.
        built_in = [each for each in tokenized if isinstance(each.field.tokenize, BuiltInTokenizer)]
        return _ingest(source, bindings, built_in, tidy)


def _can_tokenize(field: Any) -> bool:
    return isinstance(field, Field) and field.sequential and field.keeps("preprocess")


def _is_text(kind: pa.DataType) -> bool:
    return pa.types.is_union(kind) or is_string(kind.value_type if is_list(kind) else kind)


def _ingest(
    source: Source, bindings: Sequence[Binding], tokenized: Sequence[Binding], tidy: Tidy
) -> Examples:
    bindings = [each._replace(drops_line_ends=True) if each in tokenized else each for each in bindings]
    feeds = [[each.name, each.column, each.drops_line_ends] for each in bindings]
    fields = {id(each.field): each.field for each in tokenized}
    texts = {key: _text_for(field) for key, field in fields.items()}
    features = {each.name: texts[id(each.field)] for each in tokenized}
    described = {"torchtext": {"feeds": feeds, "tidy": tidy and tidy.__name__}}
    dataset = Dataset(Changed(source, partial(_by_attribute, feeds, tidy), described))
    dataset = dataset.encode(features) if features else dataset
    store = dataset.rows.store
    stored = concat_tables(store.shards([each.name for each in bindings if each.name not in features]))
    ids = {name: rows_in(store, name) for name in features}
    words = {
        key: _words_of(text, fields[key], [ids[name] for name in ids if features[name] is text])
        for key, text in texts.items()
    }
    is_cached = home() in getattr(store.folder, "parents", ())
    columns = {
        each.name: _refined(Column(ids[each.name], words[id(each.field)], True, is_cached), each.field)
        if each.name in features
        else _preprocessed(stored[each.name], each, source.name)
        for each in bindings
    }
    return Examples.of(Sheet(len(store), columns))


@dataclass(frozen=True)
class _Tagged:
    """Wraps a tokenizer that may give integer ids. They are stored as strings with the prefix `_ID`."""

    tokenize: Any

    def __call__(self, text: str) -> Any:
        tokens = self.tokenize(text)
        if type(tokens) is not list:
            return None
        return [f"{_ID}{token}" if type(token) is int else token for token in tokens]


_ID = "\ufdd0"  # Unicode sets this code point aside for a program's own use.


def _gives_ids(field: Field) -> bool:
    return not field.use_vocab and not isinstance(field.tokenize, BuiltInTokenizer | SpacyPipeline)


def _text_for(field: Field) -> Text:
    tokenizer = field.tokenize
    if isinstance(tokenizer, BuiltInTokenizer):
        tokenizer = tokenizer.name
    elif isinstance(tokenizer, SpacyPipeline):
        tokenizer = tokenizer.tokenizer
    elif tokenizer is str.split:
        tokenizer = "split"
    elif _gives_ids(field):
        tokenizer = _Tagged(tokenizer)
    identity = {"version": field.version, "depends_on": field.depends_on}
    return Text(tokenizer, lower=bool(field.lower) or None, pad=None, unk=None, lists=False, **identity)  # type: ignore[arg-type]


def _words_of(text: Text, field: Field, counted: list[Ragged]) -> Words:
    if _gives_ids(field):
        return Words([int(token[1:]) if token.startswith(_ID) else token for token in text.vocab.tokens])
    return Words.of_learned(text.vocab, counted)


def _refined(column: Column, field: Field) -> Column:
    if field.dropped_words is not None:
        column = column.without(field.dropped_words)
    if field.preprocessing is None and field.keeps("refine"):
        return column
    return Column.of(map(field.refine, column))


def _preprocessed(stored: pa.ChunkedArray, binding: Binding, place: str) -> Column:
    field = binding.field
    # A user's function may be random or keep state, so it gets every row.
    is_stock = (
        isinstance(field, Field) and field.keeps("preprocess", "refine") and field.preprocessing is None
    )
    if stored.null_count and is_stock:
        row = stored.is_null().index(True).as_py()
        raise DataError(f"{place}: example {row + 1:,} has no value for {binding.column!r}")
    if is_stock and not field.sequential and is_string(stored.type):
        table = StringTable()
        parts = [table.add(Ragged.of_strings(chunk)) for chunk in stored.chunks]
        numbers = Ragged(np.arange(len(stored) + 1), np.concatenate([np.empty(0, np.int32), *parts]))
        return Column(numbers, Words(table.strings), False).mapped(field.preprocess)
    return Column.of(map(field.preprocess, python_values(stored)))


def _by_attribute(feeds: list[list[Any]], tidy: Tidy, table: pa.Table) -> pa.Table:
    """A table with one column for each attribute."""
    table, columns = tidy(table) if tidy else table, {}
    for attribute, name, drops_line_ends in feeds:
        cells = one_array(table[name])
        columns[attribute] = _without_line_ends(cells) if drops_line_ends else cells
    return table_of(columns, len(table))


def _without_line_ends(cells: pa.Array) -> pa.Array:
    if pa.types.is_union(cells.type):
        cells = pa.concat_arrays([cells])
        kinds = [_without_line_ends(cells.field(index)) for index in range(cells.type.num_fields)]
        return pa.Array.from_buffers(cells.type, len(cells), cells.buffers()[:3], children=kinds)
    if not is_string(cells.type):
        return cells
    texts = Ragged.of_strings(cells)
    if not len(texts.values) or ord("\n") not in texts.values[texts.offsets[1:] - 1]:
        return cells
    import pyarrow.compute as pc

    return pc.utf8_rtrim(cells, "\n")
