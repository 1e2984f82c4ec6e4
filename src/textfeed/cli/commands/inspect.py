"""`textfeed inspect`."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import click
from click import Choice, IntRange, Option

from textfeed._base.files import expanded
from textfeed._base.overwriting import refuse_inputs
from textfeed.cli.chat import as_chat_if_asked
from textfeed.cli.failures import Command, refuse
from textfeed.cli.features import FEATURE_OPTIONS, choose_features
from textfeed.cli.inputs import INPUT_PARAMETERS, READER_OPTIONS, find_input
from textfeed.cli.options import given
from textfeed.cli.terminal import say_on_stderr
from textfeed.dataset import Dataset
from textfeed.encoding import Feature
from textfeed.inspection import page, survey
from textfeed.inspection.guessing import guess_columns
from textfeed.inspection.inputs import Inputs, open_inputs
from textfeed.inspection.named_tasks import TASKS, named_task
from textfeed.inspection.terminal import as_text
from textfeed.storage.options import Build

_OUTPUT_OPTIONS = [
    Option(["--html"], type=click.Path(dir_okay=False), metavar="FILE", help="Also write an HTML page."),
    Option(["--json", "as_json"], is_flag=True, help="Print the figures as JSON."),
]
_REPORT_OPTIONS = [
    Option(["--title"], metavar="TEXT", help="Use this title in place of the inputs' names."),
    Option(["--task"], type=Choice(list(TASKS)), help="Show this task's batches, and where its loss is."),
    Option(["--seq-length"], type=int, metavar="N", help="Set the seq_length of --task."),
    Option(["--batch-size"], type=IntRange(1), metavar="N", help="Plan batches of N rows, by default 32."),
    Option(
        ["--token-budget"], type=IntRange(1), metavar="N", help="Show how often N tokens repeat each split."
    ),
]
_WEIGHT = Option(
    ["--weight", "weights"],
    type=float,
    multiple=True,
    help="Mix the splits, each with this share of the tokens. Give it once for each.",
)
_OVERFLOW = Option(
    ["--overflow"],
    type=Choice(["error", "drop", "truncate", "split"]),
    help="Say what --task does with a row that is longer than its seq_length.",
)
_SPLIT_OPTIONS = [
    Option(["--join"], is_flag=True, help="Read all FILES as one split."),
    Option(
        ["--split", "splits"],
        metavar="NAME",
        multiple=True,
        help="Take this split of a named dataset. You may repeat it.",
    ),
    Option(["--manual-dir"], metavar="FOLDER", help="Take a named dataset's downloads from this folder."),
]
_BUILD_OPTIONS = [Option(["--cache/--no-cache"], default=True, help="Use the cache, which is the default.")]


@click.command(
    cls=Command,
    params=[
        *_OUTPUT_OPTIONS,
        *_REPORT_OPTIONS,
        _WEIGHT,
        _OVERFLOW,
        *FEATURE_OPTIONS,
        *_SPLIT_OPTIONS,
        *INPUT_PARAMETERS,
        *_BUILD_OPTIONS,
    ],
)
def inspect(html: str | None, as_json: bool, cache: bool, **values: Any) -> None:
    """Report on lengths, padding, labels, unknown words, duplicates and leaks.

    Each of FILES is a split: a path, pattern, URL, saved dataset or cache key. A dataset's name gives all
    its splits. Without --text, the columns are guessed.

    \b
      textfeed inspect train.tsv dev.tsv --html report.html
      textfeed inspect glue/sst2 --tokenizer google-bert/bert-base-uncased --task classify
    """
    if values["task"] is None:
        refuse(["seq_length", "overflow"], "needs --task")
    if html is not None:
        _check_page(expanded(html))
    inputs = _open(values)
    features, guessed = _features(inputs, values)
    if html is not None:
        refuse_inputs([expanded(html)])
    options = given(_REPORT_OPTIONS, values)
    if overflow := values["overflow"]:
        known, seq_length = inputs.first.features | features, options.pop("seq_length", None)
        options["task"] = named_task(values["task"], known, list(inputs.head), seq_length, overflow)
    report = survey.inspect(
        inputs, features, weights=values["weights"] or None, build=Build(cache=cache), **options
    )
    report = dataclasses.replace(report, columns=dataclasses.replace(report.columns, guessed=guessed))
    if html is not None:
        report.save_html(html)
    # Not `say`: both forms are escaped already, and it would escape the colours and line breaks.
    click.echo(report.to_json() if as_json else as_text(report, colour=not os.environ.get("NO_COLOR")))
    if html is not None:
        say_on_stderr(f"The page is in {html}")


def _check_page(path: Path) -> None:
    """`--html train.csv dev.csv`, typed as if it were a flag, must not overwrite train.csv."""
    page.check_libraries()
    if path.is_file() and path.suffix.lower() not in (".html", ".htm"):
        raise click.UsageError(f"--html would replace {path}. Name the page, as in --html report.html")


def _open(values: dict[str, Any]) -> Inputs:
    def opener(files: str | tuple[str, ...]) -> Dataset:
        return find_input(values | {"files": (files,) if isinstance(files, str) else files})

    files = values["files"]
    is_one = values["join"] or not files or isinstance(values["label"], tuple)
    inputs = open_inputs(
        [files] if is_one else files, opener, splits=values["splits"], manual_dir=values["manual_dir"]
    )
    if inputs.is_named:
        refuse(given(READER_OPTIONS, values), "does not apply to a named dataset")
    splits = {name: as_chat_if_asked(data, values) for name, data in inputs.splits.items()}
    return dataclasses.replace(inputs, splits=splits)


def _features(inputs: Inputs, values: dict[str, Any]) -> tuple[dict[str, Feature], list[str]]:
    """What to encode, and which of those columns are guesses."""
    if survey.has_text(inputs.first.features):
        refuse(given(FEATURE_OPTIONS, values), "does not apply to a prepared dataset")
        return {}, []
    guessed = []
    if not (values["text_columns"] or values["like"] or values["parallel"] or values["chat"]):
        texts, labels = guess_columns(inputs, [*values["label_columns"], *values["number_columns"]])
        values = values | {"text_columns": texts, "label_columns": [*values["label_columns"], *labels]}
        guessed = texts + labels
    return choose_features(values, lambda: list(inputs.head)), guessed
