"""`inspect`: choose the columns, encode the splits, and gather the figures."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from textfeed._base.overwriting import inputs_of
from textfeed.batching.task import Task, VectorizedTask
from textfeed.encoding import Feature, Ids, Label, Text
from textfeed.errors import UsageError, check_count, show
from textfeed.inspection.batches import plan_batches
from textfeed.inspection.conversations import measure_conversations
from textfeed.inspection.encoded import bad_rows, encode_splits, unlearned_copies
from textfeed.inspection.figures import Columns
from textfeed.inspection.findings import findings_of
from textfeed.inspection.guessing import guess_columns, is_conversation
from textfeed.inspection.inputs import Inputs, open_inputs
from textfeed.inspection.labels import measure_labels
from textfeed.inspection.lengths import measure_lengths
from textfeed.inspection.mixing import measure_mixing
from textfeed.inspection.named_tasks import alignment_for, named_task
from textfeed.inspection.repeats import measure_repeats
from textfeed.inspection.report import Report
from textfeed.inspection.vocabulary import measure_vocabulary
from textfeed.loading import Mix, mix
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
    token_budget: int | None = None,
    weights: Sequence[float] | Mapping[str, float] | None = None,
    title: str | None = None,
    build: Build = _DEFAULT_BUILD,
) -> Report:
    """Report on a dataset's lengths, padding, labels, unknown words, duplicates and overlap between splits.

    Every figure is counted over all rows. Raw text is encoded first, into the cache. A missing text or an
    unknown label, which would stop `encode`, is counted and becomes a finding.

    Args:
        data: A `Dataset`, a path, a URL, a dataset's name, or rows in memory. For several splits, give a list
            of up to 12 datasets or paths, or a dict of them by name. The split named `train`, or else the
            first, supplies the vocabulary and the batches. A `mix` is inspected with its sources as splits.
        features: A dict with a feature for each column, as for `encode`, or one `Text` for whichever columns
            hold text. By default the columns are guessed and split at whitespace. The features that you pass
            are copied, so they learn nothing from the data.
        task: Show this task's batches and where its loss is. It is any `Task` but `BPTT`, or one of the names
            `"causal-lm"`, `"chat"`, `"preference"`, `"masked-lm"`, `"classify"`, `"tag"` and `"qa"`.
        seq_length: The `seq_length` of a task that is given by name.
        batch_size: The batch size for which padding is counted.
        token_budget: The tokens that a run will train on. The report then shows how often each source of
            the mix is repeated. By default, a mix is shown for one epoch.
        weights: Takes the splits as the sources of a mix, with these shares of the tokens.
        title: The report's heading. By default it is the names of the inputs.
        build: How raw text is encoded: the workers, the cache and the progress bar.

    Returns:
        A `Report`, to print or to save as HTML or JSON.

    Example:
        ```python
        splits = {"train": "examples/data/train.jsonl", "dev": "examples/data/dev.jsonl"}
        report = textfeed.inspect(splits, textfeed.Text("basic_english"), task="classify")
        print(report)
        ```
    """
    _check_options(features, task, seq_length, build)
    check_count("batch_size", batch_size, least=1)
    if token_budget is not None:
        token_budget = check_count("token_budget", token_budget, least=1)
    if isinstance(data, Mix) and weights is not None:
        raise UsageError("a mix has its own weights, so leave out weights=")
    inputs = open_inputs(dict(zip(data.names, data.datasets, strict=True)) if isinstance(data, Mix) else data)
    chosen = _features_to_encode(inputs, features)
    if isinstance(task, str):
        task = named_task(task, inputs.first.features | chosen, list(inputs.head), seq_length)
    needed = _columns_for(task, inputs)
    splits = encode_splits(inputs, unlearned_copies(chosen, alignment_for(task)), needed, build)

    first = next(iter(splits.values()))
    order = [column for column in {**inputs.first.features, **chosen} if column in first.features]
    texts = [column for column in order if isinstance(first.features[column], Text)]
    labels = [column for column in order if isinstance(first.features[column], Label)]
    others = [column for column in inputs.head if fold(column) not in map(fold, first.stored_features)]
    others = [column for column in others if column not in needed]
    guessed = [] if isinstance(features, Mapping) else list(chosen)
    lengths = [measure_lengths(splits, column) for column in texts]
    longest = max(next(iter(each.splits.values())).longest for each in lengths)
    sharing = by_feature({column: first.features[column] for column in texts})
    proportions = data.proportions if isinstance(data, Mix) else None
    if not proportions and (weights is not None or token_budget):
        proportions = mix(splits, weights, unit="examples" if weights is None else "tokens").proportions
    report = Report(
        title=inputs.title if title is None else title,
        rows={name: len(split) for name, split in splits.items()},
        skipped={name: bad_rows(inputs.splits[name], split) for name, split in splits.items()},
        columns=Columns(texts, labels, others, guessed),
        findings=[],
        texts=lengths,
        vocabularies=[measure_vocabulary(splits, sorted(columns, key=texts.index)) for _, columns in sharing],
        labels=[measure_labels(splits, column) for column in labels],
        repeats=measure_repeats(splits, texts, next(iter(labels), None), build),
        batches=plan_batches(first, task, batch_size, longest),
        conversations=measure_conversations(first, texts),
        mixing=measure_mixing(splits, proportions, task, token_budget) if proportions else None,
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
        raise UsageError(f"task= is a task's name, or any textfeed.tasks.Task but BPTT, not {show(task)}")
    if seq_length is not None and not isinstance(task, str):
        raise UsageError("seq_length= goes with a name in task=")
    if not isinstance(build, Build):
        raise UsageError(f"build= is a textfeed.Build(...), not {show(build)}")


def _columns_for(task: Task | None, inputs: Inputs) -> list[Any]:
    """The columns that a task may read. A built-in task names them in its attributes; a user's does not."""
    if isinstance(task, VectorizedTask):
        return list(vars(task).values())
    return list(inputs.head) if task else []


def has_text(features: Mapping[str, Feature]) -> bool:
    return any(isinstance(feature, Text) for feature in features.values())


def _features_to_encode(inputs: Inputs, given: Mapping[str, Feature] | Text | None) -> dict[str, Feature]:
    """The given or guessed features, for the columns that are not encoded yet."""
    features = dict(given) if isinstance(given, Mapping) else {}
    if any(isinstance(each, Ids) for each in [given, *features.values(), *inputs.first.features.values()]):
        raise UsageError("a report needs the tokens of the ids: encode them with Text(tokenizer), not Ids")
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
