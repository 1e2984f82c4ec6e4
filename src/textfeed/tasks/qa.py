"""Finding the answer to a question in a text."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from textfeed._base.kernels import I64
from textfeed._base.ragged import ranges
from textfeed.batching.batch import Batch
from textfeed.batching.fields import Field, Schema
from textfeed.batching.segments import Segments
from textfeed.batching.share import Share
from textfeed.batching.task import Values
from textfeed.encoding.alignment.columns import ENDS, ORIGINAL, STARTS
from textfeed.errors import DataError, UsageError, check_count, show
from textfeed.planning.joined import DROPPED, SEGMENT_NOTES, SKIP, Cutter, notes_for
from textfeed.planning.stream import Examples, Stream
from textfeed.planning.window import check_length
from textfeed.tasks.answers import Answer, best_answers
from textfeed.tasks.encoder import EncoderTask

if TYPE_CHECKING:
    from textfeed.dataset import Dataset


class QA(EncoderTask):
    """Extractive question answering. Each line has the question and a sliding window of the context.

    `start_positions` and `end_positions` are 0 if the window lacks the whole answer. `batch.origins` numbers
    the context's tokens.

    Args:
        question: The column of questions.
        context: The column of contexts, encoded with `Text(..., align="characters")`.
        answers: The column of answers as SQuAD has them, with `text` and `answer_start`, or None for batches
            without labels.
        seq_length: The most tokens in a line.
        doc_stride: The number of tokens from the start of one window to the start of the next.
        max_question: The most tokens of a question that are kept.

    Example:
        ```python
        # not run
        text = textfeed.Text("google-bert/bert-base-cased", align="characters")
        train = textfeed.load("squad", split="train").encode(question=text, context=text)
        loader = textfeed.Loader(train, 16, task=textfeed.tasks.QA())
        ```
    """

    targets = ("start_positions", "end_positions")

    def __init__(
        self,
        question: str = "question",
        context: str = "context",
        answers: str | None = "answers",
        *,
        seq_length: int = 384,
        doc_stride: int = 128,
        max_question: int = 64,
    ) -> None:
        super().__init__(seq_length)
        self.question, self.context, self.answers = question, context, answers
        self.doc_stride = check_length("doc_stride", doc_stride)
        self.max_question = check_count("max_question", max_question, least=1)

    @property
    def segment_columns(self) -> list[str]:
        return [self.question, self.context]

    def _prepare(self, schema: Schema) -> None:
        self._refuse_max_length(self.context)
        self._keep_all_tokens(self.context)
        schema.require_aligned(self.context, "characters")
        for rows in self._sources:
            if self.answers is not None and self.answers not in rows.store.manifest.columns:
                raise UsageError(
                    f"{rows.name} has no column {self.answers!r}. For batches without it, pass answers=None"
                )
        if self.max_question >= self._room:
            raise UsageError(
                f"max_question={self.max_question} leaves the context no room in seq_length={self.seq_length}"
            )

    def _cutter(self, stream: Stream) -> Cutter:
        rows = 1 / (1 + max(stream.mean_length - self._room, 0) / min(self.doc_stride, self._room))
        return Cutter(self._cut, len(self._template), self.seq_length, rows)

    def _cut(self, examples: Examples, keys: I64) -> tuple[I64, I64]:
        asked, context = examples.lengths[0], examples.lengths[-1]
        question = np.minimum(asked, self.max_question)
        room = self._room - question
        step = np.minimum(room, self.doc_stride)
        counts = 1 - np.minimum(room - context, 0) // step
        owners = np.repeat(np.arange(len(examples)), counts)
        skips = ranges(0, counts) * step[owners]
        dropped = (asked - question)[owners]
        notes = notes_for(
            examples,
            owners,
            (dropped if self._fields[self.question].keeps_end else 0, question[owners]),
            (skips, np.minimum(context[owners] - skips, room[owners])),
        )
        notes[:, DROPPED] = dropped
        return owners, notes

    def _answer_tokens(self, share: Share, column: str, spans: I64) -> tuple[I64, I64]:
        """For each of these spans, the first and the last token of its row's answer; -1 if it has none."""
        first, last = np.full((2, len(spans)), -1)
        starts, ends = share.lists(self.context + STARTS, spans), share.lists(self.context + ENDS, spans)
        contexts, offsets = share.cells(self.context + ORIGINAL, spans), starts.offsets.tolist()
        for span in spans[starts.lengths != share.locate(self.context).lengths[spans]][:1]:
            raise DataError(f"{share.row_name(span)}: {self.context!r} was changed after `encode`")
        for place, answers in enumerate(share.cells(column, spans)):
            try:
                characters = _first_answer(answers, contexts[place] or "")
            except ValueError as error:
                raise DataError(f"{share.row_name(spans[place])}, column {column!r}: {error}") from None
            if characters:
                tokens = slice(offsets[place], offsets[place + 1])
                first[place] = ends.values[tokens].searchsorted(characters.start, "right")
                last[place] = starts.values[tokens].searchsorted(characters.stop) - 1
        return first, last

    def _add_targets(self, values: Values, segments: Segments, ids: I64) -> None:
        if self.answers is None:
            return
        share, grid = segments.share, segments.grid
        spans, row_of_line = share.distinct_rows
        first, last = (tokens[row_of_line] for tokens in self._answer_tokens(share, self.answers, spans))
        skips = segments.notes[:, SEGMENT_NOTES + SKIP]
        is_inside = (skips <= first) & (first <= last) & (last < skips + segments.lengths[:, 1])
        for key, tokens in zip(self.targets, (first, last), strict=True):
            positions = np.repeat(grid.widths, share.heights)  # transformers ignores those past the end.
            positions[share.lines] = is_inside * (tokens - skips + segments.offsets[:, 1] - grid.targets)
            values[key] = share.split_lines(positions)

    def origins(self, share: Share) -> list[I64]:
        segments = self._segments(share)
        return segments.grid.split(segments.numbered(1))

    def loss_tokens(self, share: Share, fields: list[Field]) -> I64:
        return share.real_lines

    def best_answers(
        self,
        dataset: Dataset,
        predictions: Iterable[tuple[Batch, Any, Any]],
        *,
        max_tokens: int = 30,
        null_threshold: float | None = None,
    ) -> dict[int, Answer]:
        """Finds each row's best answer over all its windows.

        Args:
            dataset: The encoded dataset that the batches came from.
            predictions: Each batch with the model's start logits and end logits.
            max_tokens: The most tokens in an answer.
            null_threshold: If given, an answer is empty where "no answer" scores higher by more than this.

        Returns:
            An `Answer` for each row number, with `text`, `start`, `end`, `score` and `null_score`.
        """
        longest = check_count("max_tokens", max_tokens, least=1)
        return best_answers(dataset, self.context, predictions, longest, null_threshold)


def _first_answer(answers: Any, context: str) -> range:
    """The first answer's characters. SQuAD has a list of answers, and the Hub and TFDS a dict of lists."""
    answer = answers[0] if isinstance(answers, list) and answers else answers
    if answer in (None, []):
        return range(0)
    if not isinstance(answer, Mapping) or not {"text", "answer_start"} <= answer.keys():
        raise ValueError(f'an answer has a "text" and an "answer_start", unlike {show(answer)}')
    text, start = answer["text"], answer["answer_start"]
    if isinstance(text, list) and isinstance(start, list):
        text, start = next(zip(text, start, strict=False), ("", 0))
    if not isinstance(text, str) or not isinstance(start, int):
        raise ValueError(f'an answer\'s "text" is a string and its "answer_start" a number: {show(answer)}')
    if text and (start < 0 or not context.startswith(text, start)):
        found = show(context[max(start, 0) :][: len(text)])
        raise ValueError(f"at character {start:,} the context has {found}, not the answer {show(text)}")
    return range(start, start + len(text))
