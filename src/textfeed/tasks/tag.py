"""A label for each word."""

from __future__ import annotations

import numpy as np

from textfeed._base.kernels import I64, kernel
from textfeed._base.ragged import Ragged, offsets_from, ranges
from textfeed.batching.fields import Field, Schema
from textfeed.batching.segments import Segments
from textfeed.batching.share import Share, locate
from textfeed.batching.task import Values
from textfeed.encoding import Label
from textfeed.encoding.alignment.columns import WORD_LENGTHS
from textfeed.encoding.feature import IGNORE
from textfeed.errors import UsageError
from textfeed.planning.joined import DROPPED, LABEL, SKIP, Cutter, notes_for
from textfeed.planning.layout import RowFault
from textfeed.planning.stream import Examples, Stream
from textfeed.tasks.encoder import EncoderTask


class Tag(EncoderTask):
    """Token classification. A word's tag is the label of its first piece, and all other labels are -100.

    `batch.origins` has each word's number at its first piece, and -1 elsewhere.

    Args:
        words: The column of word lists. A pretrained tokenizer needs `Text(..., align="words")`.
        tags: The column of label lists, or None for batches without labels.
        seq_length: The most tokens in a line. A longer row continues in further lines.

    Example:
        ```python
        rows = textfeed.read([{"tokens": ["Oslo", "sleeps"], "tags": ["LOC", "O"]}])
        train = rows.encode(tokens=textfeed.Text(), tags=textfeed.Label())
        task = textfeed.tasks.Tag("tokens", "tags")
        batch = next(iter(textfeed.Loader(train, 1, task=task)))
        ```
    """

    _is_aligned: bool

    def __init__(self, words: str = "tokens", tags: str | None = "tags", *, seq_length: int = 512) -> None:
        super().__init__(seq_length)
        self.words, self.tags = words, tags

    @property
    def segment_columns(self) -> list[str]:
        return [self.words]

    def _prepare(self, schema: Schema) -> None:
        self._refuse_max_length(self.words)
        self._keep_all_tokens(self.words)
        self._is_aligned = schema.text(self.words).splits_words
        if self._is_aligned:
            schema.require_aligned(self.words, "words")
        if self.tags is not None:
            schema.feature(self.tags, (Label,), "For batches without labels, pass tags=None")
            if not schema.numbers[self.tags].is_list:
                raise UsageError(f"Tag needs a list of labels in each row of {self.tags!r}, not one label")

    def _cutter(self, stream: Stream) -> Cutter:
        rows = min(self._room / max(stream.mean_length, 1), 1)
        return Cutter(self._cut, len(self._template), self.seq_length, rows)

    def _word_lengths(self, sources: I64, rows: I64) -> Ragged:
        if self._is_aligned:
            found = locate(self._sources, self.words + WORD_LENGTHS, sources, rows).lists()
            return Ragged(found.offsets, np.maximum(found.values, 0, dtype=np.int64))
        offsets = offsets_from(locate(self._sources, self.words, sources, rows).lengths)
        return Ragged(offsets, np.ones(offsets[-1], np.int64))

    def _cut(self, examples: Examples, keys: I64) -> tuple[I64, I64]:
        words = self._word_lengths(examples.sources, examples.rows)
        borders = offsets_from(words.values)
        self._check(examples, words.lengths, np.diff(borders[words.offsets]))
        first_words = np.empty(len(words.values) + 1, np.int64)
        first_words = first_words[
            : _fill_lines(borders, words.offsets, len(words), self._room, first_words) + 1
        ]
        owners = np.searchsorted(words.offsets, first_words[:-1], "right") - 1
        whole = np.diff(borders[first_words])
        skips, lengths = (
            borders[first_words[:-1]] - borders[words.offsets[owners]],
            np.minimum(whole, self._room),
        )
        notes = notes_for(examples, owners, (skips, lengths))
        notes[:, DROPPED], notes[:, LABEL] = whole - lengths, first_words[:-1] - words.offsets[owners]
        return owners, notes

    def _check(self, examples: Examples, words: I64, pieces: I64) -> None:
        for place in np.flatnonzero(pieces != examples.lengths[0])[:1]:
            cause = (
                f"{self.words!r} was changed after `encode`, and no longer fits {self.words + WORD_LENGTHS!r}"
            )
            raise RowFault.at(examples, place, cause)
        if self.tags is not None:
            tags = locate(self._sources, self.tags, examples.sources, examples.rows).lengths
            for place in np.flatnonzero(tags != words)[:1]:
                raise RowFault.at(examples, place, f"it has {words[place]:,} words but {tags[place]:,} tags")

    def _first_pieces(self, segments: Segments) -> tuple[I64, I64, I64]:
        """For each word of the lines: its line, its number in its row, and its first piece's offset."""
        share = segments.share
        spans, row_of_line = share.distinct_rows
        words = self._word_lengths(share.spans.sources[spans], share.spans.rows[spans])
        borders, row_firsts = offsets_from(words.values), words.offsets[row_of_line]
        firsts = row_firsts + segments.notes[:, LABEL]
        stops = np.searchsorted(borders, borders[firsts] + segments.lengths[:, 0])
        # A tokenizer without an unknown token may drop a word, and so all of a line's.
        counts = np.maximum(stops - firsts, 0)
        chosen, lines = ranges(firsts, counts), np.repeat(np.arange(len(firsts)), counts)
        has_piece = words.values[chosen] > 0
        chosen, lines = chosen[has_piece], lines[has_piece]
        within = borders[chosen] - borders[row_firsts[lines]] - segments.notes[lines, SKIP]
        return lines, chosen - row_firsts[lines], segments.offsets[lines, 0] + within

    def _labels(self, segments: Segments, column: str) -> I64:
        lines, numbers, places = self._first_pieces(segments)
        spans, row_of_line = segments.share.distinct_rows
        tags = segments.share.lists(column, spans)
        chosen = tags.values[tags.offsets[row_of_line[lines]] + numbers]
        labels = np.full(segments.grid.size, IGNORE)
        labels[places] = np.where(chosen < 0, IGNORE, chosen)
        return labels

    def _add_targets(self, values: Values, segments: Segments, ids: I64) -> None:
        if self.tags is not None:
            values["labels"] = segments.grid.split(self._labels(segments, self.tags))

    def origins(self, share: Share) -> list[I64]:
        segments = self._segments(share)
        _, numbers, places = self._first_pieces(segments)
        origins = np.full(segments.grid.size, -1)
        origins[places] = numbers
        return segments.grid.split(origins)

    def loss_tokens(self, share: Share, fields: list[Field]) -> I64:
        if self.tags is None:
            return share.real_lines
        segments = self._segments(share)
        return np.diff(offsets_from(self._labels(segments, self.tags) >= 0)[segments.grid.firsts])


@kernel
def _fill_lines(borders: I64, first_words: I64, rows: int, room: int, out: I64) -> int:
    """Write each line's first word, and the end. Returns the number of lines."""
    lines = 0
    for row in range(rows):
        for word in range(first_words[row], first_words[row + 1]):
            if word == first_words[row] or borders[word + 1] - borders[out[lines - 1]] > room:
                out[lines] = word
                lines += 1
    out[lines] = first_words[rows]
    return lines
