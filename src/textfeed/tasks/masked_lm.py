"""Predicting hidden tokens, as BERT is pretrained."""

from __future__ import annotations

import numbers
from typing import Literal

import numpy as np

from textfeed._base.kernels import I64
from textfeed.batching.fields import Field, Schema
from textfeed.batching.segments import Segments
from textfeed.batching.share import Share
from textfeed.batching.task import Values
from textfeed.encoding.feature import IGNORE
from textfeed.errors import UsageError, check_choice, check_count
from textfeed.planning.documents import Documents, Pairs
from textfeed.planning.joined import KEY, LABEL, Cutter
from textfeed.planning.stream import Stream
from textfeed.planning.window import check_length
from textfeed.tasks.encoder import EncoderTask
from textfeed.tasks.masking import Masker

_FRACTIONS = 1 << 20


class MaskedLM(EncoderTask):
    """Masked language modelling, as in BERT's pretraining. Masks and pairs are drawn anew in each epoch.

    Of the chosen tokens, 80% become the mask token, 10% stay and 10% become random tokens. `labels` has the
    original tokens there, and -100 elsewhere.

    Args:
        column: The column of text or of ready ids.
        seq_length: The most tokens in a line. A longer document continues in further lines.
        mask_rate: The share of a line's tokens that is chosen. At least one token is.
        max_predictions: The most tokens that are chosen in a line. By default there is no limit.
        whole_words: Whether the pieces of a word are chosen together.
        max_ngram: The most tokens or words in a masked span. A size of n has the weight 1/n.
        rows: What a row is. `"documents"`, the default, stand alone. `"sentences"` are joined up to an empty
            row, which ends a document. It must be given with `pairs`.
        pairs: `"next_sentence"` or `"sentence_order"` puts two segments on each line, and adds
            `next_sentence_label` or `sentence_order_label`.
        short_rate: The probability of aiming at a random shorter length.
        mask_token: The mask token, if it is neither `[MASK]` nor `<mask>`.

    Example:
        ```python
        train = textfeed.read("train.jsonl").encode(text=textfeed.Text(specials=["<mask>"]))
        task = textfeed.tasks.MaskedLM("text", seq_length=128)
        batch = next(iter(textfeed.Loader(train, 4, task=task)))
        ```
    """

    targets = ("labels", "next_sentence_label", "sentence_order_label")
    _masker: Masker
    _version: int

    def __init__(
        self,
        column: str = "text",
        seq_length: int = 512,
        *,
        mask_rate: float = 0.15,
        max_predictions: int | None = None,
        whole_words: bool = False,
        max_ngram: int = 1,
        rows: Literal["documents", "sentences"] | None = None,
        pairs: Pairs = None,
        short_rate: float = 0.0,
        mask_token: str | None = None,
    ) -> None:
        super().__init__(seq_length)
        self.column = column
        self.mask_rate = _checked_rate("mask_rate", mask_rate)
        most = seq_length if max_predictions is None else max_predictions
        self.max_predictions = check_length("max_predictions", most)
        self.whole_words = bool(whole_words)
        self.max_ngram = check_count("max_ngram", max_ngram, least=1)
        self.pairs = check_choice("pairs", pairs, ("next_sentence", "sentence_order", None))
        self.rows = check_choice("rows", rows or "documents", ("documents", "sentences"))
        self.short_rate = _checked_rate("short_rate", short_rate)
        self.mask_token = mask_token
        if not isinstance(mask_token, str | None):
            raise UsageError(f'mask_token= takes a token as a string, such as "[MASK]", not {mask_token!r}')
        if not self.mask_rate:
            raise UsageError("mask_rate=0 would leave nothing to predict")
        if pairs and not rows:
            raise UsageError(
                'pairs= needs to know what a row is: rows="sentences" if an empty row ends each document, '
                'or rows="documents"'
            )

    @property
    def segment_columns(self) -> list[str]:
        return [self.column] * (2 if self.pairs else 1)

    def _prepare(self, schema: Schema) -> None:
        self._version = schema.version
        if self.rows == "sentences":
            self._refuse_max_length(self.column)
        text = schema.text(self.column)
        mask_id = text.mask_id(self.mask_token)
        ordinary = np.setdiff1d(text.ordinary_ids(), [mask_id], assume_unique=True)
        if not len(ordinary):
            raise UsageError(f"the vocabulary of {self.column!r} has only special tokens")
        word_starts = text.codec.word_starts().view(np.uint8) if self.whole_words else np.empty(0, np.uint8)
        self._masker = Masker(np.append(ordinary, mask_id), word_starts, self.max_ngram)

    def _cutter(self, stream: Stream) -> Cutter:
        of_sentences = self.rows == "sentences"
        documents = Documents(
            stream.orders, self._room, of_sentences, self.pairs, self.short_rate, self._version
        )
        rows = self._room / max(stream.mean_length, 1)
        return Cutter(
            documents.cut,
            len(self._template),
            self.seq_length,
            rows if of_sentences else min(rows, 1),
            cuts_anywhere=not (of_sentences or self.pairs),
        )

    def _wanted(self, segments: Segments) -> I64:
        """How many tokens to hide in each line. Random rounding keeps the rate right for short lines."""
        fractions = segments.notes[:, KEY] % _FRACTIONS / _FRACTIONS
        wanted: I64 = (segments.lengths.sum(axis=1) * self.mask_rate + fractions).astype(np.int64)
        return wanted

    def _hide(self, segments: Segments, ids: I64) -> tuple[I64, I64]:
        """Changes `ids`. Returns the labels, and their number in each line."""
        budgets = np.clip(self._wanted(segments), 1, self.max_predictions)
        return self._masker.hide(segments, budgets, self.max_predictions, ids)

    def _add_targets(self, values: Values, segments: Segments, ids: I64) -> None:
        values["labels"] = segments.grid.split(self._hide(segments, ids)[0])
        if self.pairs:
            values[f"{self.pairs}_label"] = segments.share.by_line(segments.notes[:, LABEL], IGNORE)

    def loss_tokens(self, share: Share, fields: list[Field]) -> I64:
        segments = self._segments(share)
        return share.sum_by_step(self._hide(segments, segments.ids())[1])


def _checked_rate(option: str, rate: float) -> float:
    if isinstance(rate, bool) or not isinstance(rate, numbers.Real) or not 0 <= float(rate) <= 1:
        raise UsageError(f"{option}= is a number from 0 to 1, not {rate!r}")
    return float(rate)
