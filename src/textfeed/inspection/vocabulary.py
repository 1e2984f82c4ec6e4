"""Which tokens occur, how much of each split they cover, and which words are unknown."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textfeed._base.kernels import I64
from textfeed._base.ragged import Ragged, offsets_from, to_arrow
from textfeed.cleaning.scanning import scan
from textfeed.dataset import Dataset
from textfeed.encoding import Text
from textfeed.encoding.codecs.pretrained import PretrainedCodec
from textfeed.encoding.feature import tally_draft
from textfeed.encoding.strings.bulk import Tally, most_frequent_first
from textfeed.inspection.encoded import raw_column
from textfeed.inspection.figures import Counts, Usage, Vocabulary
from textfeed.inspection.wording import shortened

_LISTED = 20
# To list a subword tokenizer's unknown words, split at spaces, ASCII punctuation and each ideograph.
_SINGLE = r"!-/:-@\[-`{-~\u3400-\u9fff"
_WORD = rf"[{_SINGLE}]|[^\s{_SINGLE}]+"


def unknown_id(text: Text) -> int | None:
    """The id of unknown tokens, if any. GPT-2 has none, but declares its end-of-text token as such."""
    is_placeholder = text.splits_words and text.unk_id in (text.pad_value, *text.document_template.end)
    return None if is_placeholder else text.unk_id


def token_text(text: Text, token: int) -> str:
    """A token as people read it: `the` for GPT-2's `Ġthe`."""
    if not 0 <= token < text.vocab_size:  # A user's task may add ids of its own.
        return f"#{token}"
    readable = text.decode([token]).strip(" ") if text.splits_words else ""
    is_whole = readable and "\ufffd" not in readable
    return shortened(readable if is_whole else text.vocab.strings.slice(token, token + 1).decode()[0], 40)


def measure_vocabulary(splits: Mapping[str, Dataset], columns: list[str]) -> Vocabulary:
    text: Text = next(iter(splits.values())).features[columns[0]]
    unk = unknown_id(text)
    counts = {name: _count_ids(data, columns, text.vocab_size) for name, data in splits.items()}
    first = next(iter(counts.values()))
    ranked = np.argsort(-first, kind="stable")[: np.count_nonzero(first)]
    ranked = ranked[ranked != unk]
    steps = (step * 10**power for power in range(9) for step in (1, 2, 5))
    sizes = [*(size for size in steps if size < len(ranked)), len(ranked)]

    def usage(data: Dataset, of_ids: I64) -> Usage:
        tokens, unknown = int(of_ids.sum()), 0 if unk is None else int(of_ids[unk])
        known = np.where(np.arange(len(of_ids)) == unk, 0, of_ids)
        has_originals = all(raw_column(column) in data.columns for column in columns)
        return Usage(
            tokens=tokens,
            distinct=int(np.count_nonzero(known)),
            seen_once=int(np.count_nonzero(known == 1)),
            mean_bytes=int(known @ text.vocab.strings.lengths) / max(tokens - unknown, 1),
            unknown=unknown,
            unknown_words=[] if not unknown else _unknown_words(data, columns) if has_originals else None,
            covered=offsets_from(of_ids[ranked])[sizes].tolist(),
        )

    return Vocabulary(
        columns=columns,
        tokenizer=_without_folder(text.codec.name),
        is_pretrained=text.splits_words,
        size=text.vocab_size,
        sizes=sizes,
        commonest=[(token_text(text, token), int(first[token])) for token in ranked[:_LISTED].tolist()],
        splits={name: usage(splits[name], of_ids) for name, of_ids in counts.items()},
    )


def _without_folder(name: str) -> str:
    """Reports get shared, and should not reveal their author's folders."""
    return Path(name).name if Path(name).is_absolute() else name


def _count_ids(data: Dataset, columns: list[str], size: int) -> I64:
    counts = np.zeros(size, np.int64)
    for _, part in scan(data, columns):
        for column in columns:
            np.add.at(counts, Ragged.of_lists(part[column]).values, 1)
    return counts


def _unknown_words(data: Dataset, columns: list[str]) -> Counts:
    """The ids do not say which word was unknown, so the raw text of those rows is tokenized again."""
    text: Text = data.features[columns[0]]
    tally = Tally()
    with (Text(re.compile(_WORD)) if text.splits_words else text).drafting(1) as draft:
        for originals in _rows_with(text.unk_id, data, columns):
            tally_draft(draft(originals), tally)
    words = tally.table.strings
    if isinstance(text.codec, PretrainedCodec):
        is_unknown = _contains(text.unk_id, text.codec.tokenizer.encode(words))
    else:
        is_unknown = np.isin(text.vocab.find(words), np.array([-1, text.unk_id]))
    unknown = np.flatnonzero(is_unknown & (tally.counts > 0))
    chosen = most_frequent_first(words, tally.counts, unknown)[:_LISTED]
    return list(zip(map(shortened, words.take(chosen).decode()), tally.counts[chosen].tolist(), strict=True))


def _contains(token: int | None, rows: Ragged) -> NDArray[np.bool_]:
    return np.diff(np.searchsorted(np.flatnonzero(rows.values == token), rows.offsets)) > 0


def _rows_with(token: int | None, data: Dataset, columns: list[str]) -> Iterator[pa.Array]:
    for column in columns:
        for _, part in scan(data, [column, raw_column(column)]):
            if len(rows := np.flatnonzero(_contains(token, Ragged.of_lists(part[column])))):
                yield part[raw_column(column)].take(to_arrow(rows))
