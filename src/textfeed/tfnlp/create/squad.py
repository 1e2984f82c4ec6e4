"""SQuAD's training records."""

import re
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textfeed import catalog
from textfeed._base.kernels import I64
from textfeed.batching.share import Share
from textfeed.errors import DataError, UsageError, show
from textfeed.opening import read
from textfeed.tasks.qa import QA
from textfeed.tfnlp.create.finetuning import Processor, RecordOptions, in_folder
from textfeed.tfnlp.create.outputs import Features

_FIRST_ID = 1_000_000_000
_SPACES = " \t\r\n\u202f"
_REST_OF_WORD = re.compile(f"[^{_SPACES}]*")


class _Questions(QA):
    """Narrows an answer's span to the exact tokens of its text, as TF-NLP does.

    `answers` has the span, widened to whole words, and `answer` the original text. If that text's tokens do
    not occur within the span, the span stays.
    """

    def _answer_tokens(self, share: Share, column: str, spans: I64) -> tuple[I64, I64]:
        first, last = super()._answer_tokens(share, column, spans)
        contexts, answers = share.lists(self.context, spans), share.lists("answer", spans)
        for index in np.flatnonzero((answers.lengths > 0) & (answers.lengths <= last - first)).tolist():
            words = contexts.slice(index, index + 1).values[first[index] : last[index] + 1]
            answer = answers.slice(index, index + 1).values
            matches = (np.lib.stride_tricks.sliding_window_view(words, len(answer)) == answer).all(axis=1)
            if matches.any():
                first[index] += matches.argmax()
                last[index] = first[index] + len(answer) - 1
        return first, last


def _fault(question: dict[str, Any]) -> str | None:
    answers = question["answers"]
    for value in (question["question"], question["context"], *answers["text"]):
        if not isinstance(value, str):
            return f"has {show(value)} in place of a text"
    for value in answers["answer_start"]:
        if not isinstance(value, int):
            return f"has the answer_start {show(value)}, which is no integer"
    if not answers["text"] and not question.get("is_impossible"):
        return 'has no answer, which needs "is_impossible": true and --version_2_with_negative'
    return None


def _row(question: dict[str, Any], by_words: bool) -> dict[str, Any] | None:
    """None if the answer is not at its `answer_start`. `by_words` widens its span to whole words."""
    context, answers = question["context"], question["answers"]
    row = {"question": question["question"], "context": context, "answer": "", "answers": None}
    if question.get("is_impossible"):
        return row
    text, start = answers["text"][0], answers["answer_start"][0]
    if not 0 <= start < len(context):
        return None
    stop = start + len(text)
    if by_words:
        start = max(context.rfind(space, 0, start + 1) for space in _SPACES) + 1
        stop = _REST_OF_WORD.match(context, max(stop - 1, start)).end()  # type: ignore[union-attr]
    found = context[start:stop]
    if not text.strip() or " ".join(text.split()) not in " ".join(found.split()):
        return None
    return row | {"answer": text if by_words else "", "answers": {"text": found, "answer_start": start}}


def _rows(paths: list[str], has_impossible: bool, by_words: bool) -> Iterator[dict[str, Any]]:
    questions_in = catalog.resolve("squad/v2.0" if has_impossible else "squad/v1.1").splits["train"].rows
    misplaced = []
    for name, question in (each for path in paths for each in questions_in(path)):
        if fault := _fault(question):
            raise DataError(f"the question {name!r} {fault}")
        if row := _row(question, by_words):
            yield row
        else:
            misplaced.append(name)
    if misplaced:
        warnings.warn(
            f"{len(misplaced):,} question(s) are left out, the first being {misplaced[0]!r}: "
            "the context does not have the answer at its answer_start",
            stacklevel=2,
        )


def _paragraph_first(features: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Reorder to XLNet's layout: the paragraph and its [SEP], the question and its [SEP], and [CLS]."""
    paragraph = features["segment_ids"].sum(axis=1, keepdims=True)
    last = features["input_mask"].sum(axis=1, keepdims=True) - 1
    positions, shift = np.arange(features["input_ids"].shape[1]), last + 1 - paragraph
    parts = [positions < paragraph, positions < last, positions == last]
    sources = np.select(parts, [positions + shift, positions - paragraph + 1, 0], positions)
    moved = {key: np.take_along_axis(features[key], sources, 1) for key in ("input_ids", "paragraph_mask")}
    for key in QA.targets:
        moved[key] = np.where(features["is_impossible"], last[:, 0], features[key] - shift[:, 0])
    return features | moved | {"segment_ids": np.select(parts, [0, 1, 2], 3), "class_index": last}


def squad(
    squad_data_file: str,
    tokenization: str,
    doc_stride: int,
    max_query_length: int,
    version_2_with_negative: bool,
    xlnet_format: bool,
    translated_squad_data_folder: str | None = None,
) -> Processor:
    paths = [squad_data_file]
    paths += [in_folder(translated_squad_data_folder, "*.json")] if translated_squad_data_folder else []

    def records(options: RecordOptions) -> Iterator[Features]:
        if max_query_length + 3 >= options.seq_length:
            raise UsageError("--max_query_length leaves the paragraph no room in --max_seq_length")
        if not (rows := list(_rows(paths, version_2_with_negative, tokenization == "WordPiece"))):
            return
        text, context = options.text(), options.text(align="characters")
        data = read(rows).encode(options.build, question=text, answer=text, context=context)
        task = _Questions(seq_length=options.seq_length, doc_stride=doc_stride, max_question=max_query_length)
        first_id = _FIRST_ID
        for batch, features in options.batches(data, task):
            starts, is_paragraph = batch["start_positions"], (batch.origins >= 0).astype(np.int64)
            is_paragraph[:, 0] = 1
            features |= {key: batch[key] for key in QA.targets} | {"paragraph_mask": is_paragraph}
            features["unique_ids"] = first_id + np.arange(len(starts))
            features["class_index"] = np.zeros_like(starts)
            features["is_impossible"] = (starts == 0).astype(np.int64)
            yield _paragraph_first(features) if xlnet_format else features
            first_id += len(starts)

    meta = {"task_type": "bert_squad", "max_query_length": max_query_length, "doc_stride": doc_stride}
    return Processor("SQuAD", {"train": records}, meta | {"version_2_with_negative": version_2_with_negative})
