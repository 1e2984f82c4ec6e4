"""Where a pretrained tokenizer's tokens came from: which word of a list, or which characters of a text."""

from __future__ import annotations

from functools import partial

import numpy as np
import pyarrow as pa

from textfeed._base.json_values import first_value
from textfeed._base.ragged import Ragged, is_list, offsets_from, split_lists
from textfeed.encoding.alignment.char_offsets import find_char_offsets
from textfeed.encoding.alignment.columns import Align
from textfeed.encoding.alignment.spellings import Spellings
from textfeed.encoding.feature import Drafter, refuse_nulls, rows_of
from textfeed.encoding.strings.cutting import cut
from textfeed.encoding.tokenizers.pretrained import Pretrained
from textfeed.encoding.word_cache.columns import strings_of
from textfeed.encoding.word_cache.pipelines import IdPipeline
from textfeed.errors import RowError, show


def aligning(tokenizer: Pretrained, align: Align) -> Drafter:
    """A drafter that gives a struct of the ids and the `aligned_columns`."""
    pipeline = IdPipeline(tokenizer)
    if align == "words":
        return partial(_by_words, tokenizer, pipeline)
    return partial(_by_characters, Spellings(tokenizer), pipeline)


def _struct(*parts: pa.Array) -> pa.Array:
    return pa.StructArray.from_arrays(parts, list(map(str, range(len(parts)))))


def _by_words(tokenizer: Pretrained, pipeline: IdPipeline, column: pa.Array) -> pa.Array:
    refuse_nulls(column, "the list of words is missing")
    if not is_list(column.type) and len(column):
        raise RowError(0, f'align="words" takes a list of words in each row, not {show(first_value(column))}')
    offsets, words = split_lists(column if len(column) else pa.nulls(0, pa.list_(pa.string())))
    with rows_of(offsets):
        pieces = pipeline.ids_of_words(strings_of(words))
    # A word that the tokenizer drops, such as a zero-width space, still needs a token to carry its tag.
    dropped, unknown = pieces.lengths == 0, tokenizer.facts.roles["unk"]
    if unknown and dropped.any():
        values = np.insert(pieces.values, pieces.offsets[:-1][dropped], unknown[0])
        pieces = Ragged(offsets_from(np.maximum(pieces.lengths, 1)), values)
    ids, lengths = Ragged(pieces.offsets[offsets], pieces.values), pieces.lengths.astype(np.int32)
    return _struct(ids.as_lists(), Ragged(offsets, lengths).as_lists())


def _by_characters(spellings: Spellings, pipeline: IdPipeline, column: pa.Array) -> pa.Array:
    if is_list(column.type) and len(column):
        raise RowError(0, f'align="characters" takes a string in each row, not {show(first_value(column))}')
    texts = strings_of(column)
    distinct = cut(texts, None)  # Many questions share a context.
    ids = pipeline.ids(distinct.table.strings)
    try:
        spans = find_char_offsets(spellings, distinct.table.strings, ids)
    except RowError as error:
        raise RowError(int(np.argmax(distinct.numbers == error.row)), error.cause) from None
    parts = [Ragged(ids.offsets, values).take(distinct.numbers) for values in (ids.values, *spans)]
    return _struct(*(part.as_lists() for part in parts), texts.as_strings())
