"""`inspect`: choose the columns, encode the splits, and gather the figures."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from textfeed._base.overwriting import inputs_of
from textfeed.batching.task import Task
from textfeed.encoding import Feature, Label, Text
from textfeed.encoding.chat.feature import TOOLS_COLUMN
from textfeed.errors import UsageError, check_count, show
from textfeed.inspection.batches import plan_batches
from textfeed.inspection.encoded import bad_rows, encode_splits, own_copies
from textfeed.inspection.figures import Columns
from textfeed.inspection.findings import findings_of
from textfeed.inspection.guessing import guess_columns, is_conversation
from textfeed.inspection.inputs import Inputs, open_inputs
from textfeed.inspection.labels import measure_labels
from textfeed.inspection.lengths import measure_lengths
from textfeed.inspection.named_tasks import alignment_for, named_task
from textfeed.inspection.repeats import measure_repeats
from textfeed.inspection.report import Report
from textfeed.inspection.vocabulary import measure_vocabulary
from textfeed.reading.tables.columns import fold
from textfeed.storage.format.manifest import by_feature
from textfeed.storage.options import Build
from textfeed.tasks import BPTT

_DEFAULT_BUILD = Build()


def inspect(
    data: Any,
    features: Mapping[str, Feature] | Text | None = None,
    *,
    task: Task | str | None = None,
    seq_length: int | None = None,
    batch_size: int = 32,
    title: str | None = None,
    build: Build = _DEFAULT_BUILD,
) -> Report:
    """A report on a dataset, a path or a dataset's name; or on a list or dict of them, one for each split.

    `features` is what `encode` takes, or one `Text` for whichever columns hold text. `task` is one of
    `textfeed.tasks`, or a name such as `"masked-lm"`, which `seq_length` goes with.
    """
    _check_options(features, task, seq_length, build)
    check_count("batch_size", batch_size, least=1)
    inputs = open_inputs(data)
    chosen = _choose(inputs, features)
    if isinstance(task, str):
        task = named_task(task, inputs.first.features | chosen, list(inputs.head), seq_length)
    needed = list(vars(task).values()) if task else []
    splits = encode_splits(inputs, own_copies(chosen, alignment_for(task)), [TOOLS_COLUMN, *needed], build)

    first = next(iter(splits.values()))
    order = [column for column in {**inputs.first.features, **chosen} if column in first.features]
    texts, labels = (
        [key for key in order if isinstance(first.features[key], kind)] for kind in (Text, Label)
    )
    others = [column for column in inputs.head if fold(column) not in map(fold, first.stored_features)]
    others = [column for column in others if column not in needed]
    guessed = [] if isinstance(features, Mapping) else list(chosen)
    lengths = [measure_lengths(splits, column) for column in texts]
    longest = max(next(iter(each.splits.values())).longest for each in lengths)
    sharing = (columns for _, columns in by_feature({column: first.features[column] for column in texts}))
    report = Report(
        title=inputs.title if title is None else title,
        rows={name: len(split) for name, split in splits.items()},
        skipped={name: bad_rows(inputs.splits[name], split) for name, split in splits.items()},
        columns=Columns(texts, labels, others, guessed),
        findings=[],
        texts=lengths,
        vocabularies=[measure_vocabulary(splits, sorted(columns, key=texts.index)) for columns in sharing],
        labels=[measure_labels(splits, column) for column in labels],
        repeats=measure_repeats(splits, texts, next(iter(labels), None)),
        batches=plan_batches(first, task, batch_size, longest),
        input_files=inputs_of(*(split.rows for split in splits.values()), *chosen.values()),
    )
    titles = [title for split in splits.values() if split.report for title in split.report.titles]
    return dataclasses.replace(report, findings=findings_of(report, inputs.head, titles))


def _check_options(features: object, task: object, seq_length: int | None, build: object) -> None:
    each = features.values() if isinstance(features, Mapping) else ()
    if not isinstance(features, Mapping | Text | None) or not all(isinstance(one, Feature) for one in each):
        raise UsageError(
            f"features= is a Text, or a dict with a feature for each column, not {show(features)}"
        )
    if not isinstance(task, Task | str | None) or isinstance(task, BPTT):
        raise UsageError(f"task= is a task's name, or one of textfeed.tasks but BPTT, not {show(task)}")
    if seq_length is not None and not isinstance(task, str):
        raise UsageError("seq_length= goes with a name in task=")
    if not isinstance(build, Build):
        raise UsageError(f"build= is a textfeed.Build(...), not {show(build)}")


def has_text(features: Mapping[str, Feature]) -> bool:
    return any(isinstance(feature, Text) for feature in features.values())


def _choose(inputs: Inputs, given: Mapping[str, Feature] | Text | None) -> dict[str, Feature]:
    """The features of the columns that are still to be encoded."""
    features = dict(given) if isinstance(given, Mapping) else {}
    if has_text(inputs.first.features):
        if isinstance(given, Text):
            raise UsageError("the dataset's text is encoded already, so it takes no other Text")
    elif not isinstance(given, Mapping):
        texts, labels = guess_columns(inputs)
        features = {**dict.fromkeys(texts, given or Text()), **{column: Label() for column in labels}}
    elif not has_text(features):
        raise UsageError("features= needs a Text for at least one column")
    for column, feature in features.items():
        if isinstance(feature, Label) and column in inputs.labels and feature.export() == Label().export():
            features[column] = inputs.labels[column]
        is_chat = any(map(is_conversation, inputs.head.get(column, ())))
        if is_chat and isinstance(feature, Text) and not feature.splits_words:
            raise UsageError(f"{column!r} holds conversations, which need a chat model's tokenizer=")
    return features
