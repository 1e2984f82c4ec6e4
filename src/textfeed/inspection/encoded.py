"""Encoding the splits leniently: an empty cell or a new label, which would stop `encode`, is let through."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from functools import partial

import pyarrow as pa

from textfeed._base.json_values import holds_objects
from textfeed._base.ragged import is_list, is_string
from textfeed.dataset import Dataset
from textfeed.encoding import Feature, Label, Text
from textfeed.encoding.alignment.columns import Align
from textfeed.encoding.chat.codec import ChatCodec
from textfeed.encoding.codecs.ready_ids import holds_ids
from textfeed.encoding.features.label import UNLABELLED
from textfeed.errors import UsageError
from textfeed.inspection.figures import BadRows
from textfeed.inspection.guessing import is_conversation
from textfeed.inspection.inputs import Inputs
from textfeed.reading import match_column
from textfeed.reading.chaining import changed_further
from textfeed.reading.skipping import first_skipped
from textfeed.reading.tables.class_names import namings_of, with_namings
from textfeed.reading.tables.columns import fold
from textfeed.storage.options import Build
from textfeed.storage.rows import Rows


def raw_column(column: str) -> str:
    """The name of the column that keeps the raw text beside its ids, to find duplicates and unknown words."""
    return f"{column} as read"


def unlearned_copies(features: Mapping[str, Feature], align: Align | None) -> dict[str, Feature]:
    """Encoding ties a feature to the vocabulary that it learns, which must not happen to the caller's."""
    copies: dict[int, Feature] = {}
    for feature in features.values():
        own = copies[id(feature)] = copy.copy(feature.learned[1] if feature.learned else feature)
        if isinstance(own, Text) and own.splits_words:
            own.align = own.align or align
    return {column: copies[id(feature)] for column, feature in features.items()}


def encode_splits(
    inputs: Inputs, features: Mapping[str, Feature], kept: Sequence[str], build: Build
) -> dict[str, Dataset]:
    """Encode all splits with the first one's vocabulary. Each learns its own classes, if it has labels.

    Columns without a feature are dropped, unless they are in `kept`.
    """
    (first_name, _), *others = inputs.splits.items()
    first = _encode(inputs, first_name, features, kept, build)
    encoded = {first_name: first}
    texts = {column: each for column, each in first.features.items() if isinstance(each, Text)}
    labels = {
        column: features.get(column, each)
        for column, each in first.features.items()
        if isinstance(each, Label)
    }
    for name, data in others:
        for column in texts.keys() & data.features.keys():
            theirs = data.features[column]
            if not isinstance(theirs, Text) or not texts[column].gives_same_ids(theirs):
                raise UsageError(
                    f"{name} and {first_name} have different ids for {column!r}. "
                    "Encode the other splits with encode(**train.features), or with `prepare --like`"
                )
        present = set(map(fold, inputs.heads[name]))
        wanted = texts | {column: each for column, each in labels.items() if fold(column) in present}
        wanted = {column: each for column, each in wanted.items() if column not in data.features}
        encoded[name] = _encode(inputs, name, wanted, kept, build)
    return encoded


def _encode(
    inputs: Inputs, name: str, features: Mapping[str, Feature], kept: Sequence[str], build: Build
) -> Dataset:
    data, head = inputs.splits[name], inputs.heads[name]
    if not features:
        return data
    earlier = data.stored_features
    try:
        for column in features if any(head.values()) else ():
            match_column(column, [*head, *earlier])
    except UsageError as error:
        raise UsageError(f"{name}: {error}. For a file without a header, pass names=") from None
    texts = [column for column, each in features.items() if isinstance(each, Text)]
    passed = [column for column in [*earlier, *head] if column in earlier or column in kept]
    # A template reads these, even if only a later row has them.
    is_chat = any(is_conversation(value) for column in texts for value in head.get(column, ()))
    names = list(dict.fromkeys([*features, *passed, *(ChatCodec.other_columns if is_chat else ())]))
    described = {"inspected": {"columns": names, "texts": texts}}
    tidied = changed_further(data._origin(), partial(_select_and_fill, names, texts), described)
    return Dataset(tidied, earlier).encode({key: _lenient(each) for key, each in features.items()}, build)


def bad_rows(given: Dataset, encoded: Dataset) -> BadRows:
    """The rows that `skip_bad_rows` left out, whether in this run or when the split was prepared."""
    source = given._origin()
    store = (source if isinstance(source, Rows) else encoded.rows).store
    if not (skipped := store.manifest.skipped):
        return BadRows(0, None)
    return BadRows(skipped.rows, first_skipped(store.skipped_lines().decode())[1])


def _lenient(feature: Feature) -> Feature:
    if not isinstance(feature, Label) or not feature.learns:
        return feature
    settings = feature.export()[0]
    marks = [*settings["unlabelled"], "", UNLABELLED]
    return Label(unlabelled=marks, case=settings["case"] or "keep", lists=feature.lists or False)


def _select_and_fill(names: list[str], texts: list[str], table: pa.Table) -> pa.Table:
    """Select `names`, copy each text to its raw column, and replace null texts and lists by empty ones."""
    columns, namings = {}, {}
    for name in names:
        is_there = fold(name) in map(fold, table.column_names)  # A chunk of JSON may lack a key.
        column = pa.nulls(len(table))
        if is_there:
            found = match_column(name, table.column_names)
            column, namings[name] = table[found], namings_of(table.field(found))
        if name in texts:
            column = column.cast(pa.string()) if pa.types.is_null(column.type) else column
            if not holds_objects(column.type) and not holds_ids(column.type):
                columns[raw_column(name)] = column
        is_text = name in texts and is_string(column.type)
        if column.null_count and (is_text or (is_list(column.type) and not holds_objects(column.type))):
            column = column.fill_null("" if is_text else pa.scalar([], column.type))
        columns[name] = column
    return with_namings(pa.Table.from_arrays(list(columns.values()), list(columns)), namings)
