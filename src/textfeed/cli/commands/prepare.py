"""`textfeed prepare`."""

import time
from typing import Any

import click
from click import Choice, Option

from textfeed import opening
from textfeed._base.files import place_of
from textfeed._base.remote import is_url, without_secrets
from textfeed.cli.chat import without_long_rows
from textfeed.cli.cleaning import CLEANING_OPTIONS, removed_from
from textfeed.cli.encoding import BUILD_OPTIONS, choose_build, encode_input
from textfeed.cli.failures import Command, refuse
from textfeed.cli.features import FEATURE_OPTIONS
from textfeed.cli.inputs import INPUT_PARAMETERS, SHORT_KEY_LENGTH, find_input
from textfeed.cli.summary import summary_of
from textfeed.cli.terminal import say_table
from textfeed.errors import count_of
from textfeed.storage.saving import check_free

_OUTPUT_OPTIONS = [
    Option(["-o", "--output"], metavar="FOLDER", help="Also save the dataset in this folder or URL."),
    Option(["--overwrite"], is_flag=True, help="Replace a dataset that was saved there."),
    Option(
        ["--overflow"],
        type=Choice(["truncate", "drop"]),
        help="Give drop to save only the rows that fit --max-length. By default batches truncate the others.",
    ),
]


@click.command(
    cls=Command,
    params=[*FEATURE_OPTIONS, *INPUT_PARAMETERS, *CLEANING_OPTIONS, *_OUTPUT_OPTIONS, *BUILD_OPTIONS],
)
def prepare(output: str | None, overwrite: bool, **values: Any) -> None:
    """Tokenize files into the cache.

    FILES are paths, patterns or URLs. Plain text needs no column option.

    \b
      textfeed prepare 'wiki/*.txt' --tokenizer openai-community/gpt2
      textfeed prepare train.tsv --text sentence --label label -o train
      textfeed prepare dev.tsv --like train -o dev
      textfeed prepare web.jsonl --dedup --near --decontaminate gsm8k.jsonl
      textfeed prepare alpaca.json --chat --tokenizer HuggingFaceTB/SmolLM2-135M-Instruct
    """
    began = time.perf_counter()
    if output is None:
        refuse(["overwrite", "max_length"], "needs --output")
    if values["max_length"] is None:
        refuse(["overflow"], "needs --max-length")
    build = choose_build(values)
    found = find_input(values)
    if output is not None:
        check_free(place_of(output), overwrite)  # Fail early, before tokenizing.
    data = encode_input(found, values, build)
    lines = list(removed_from(data, values))
    lines += [
        ("tokenized", path) for path in dict.fromkeys(data.report.paths.values() if data.report else ())
    ]
    if build.cache and (report := data.report):
        lines.append(("cache", "hit" if report.hit else f"miss: {report.changes[0]}"))
        lines += [("", f"      {change}") for change in report.changes[1:]]
        # Other commands find an entry by its key only in the default cache.
        key = report.folder.name[:SHORT_KEY_LENGTH]
        lines.append(("key", key) if build.cache is True else ("kept in", str(report.folder)))
    if output is not None:
        fitting = without_long_rows(data) if values["overflow"] == "drop" else data
        fitting.save(output, build, overwrite=overwrite)
        lines.append(("saved in", without_secrets(output) if is_url(output) else output))
        if values["overflow"] == "drop":
            long_rows = count_of(len(data) - len(fitting), "row")
            lines.append(("dropped", f"{long_rows} of more than {values['max_length']:,} tokens"))
        if data.rows.store.skipped_file or fitting is not data:
            data = opening.open(output)  # Name the saved list of bad rows: the cached one may be pruned.
    summary = summary_of(data, is_kept=bool(build.cache) or output is not None)
    say_table([*summary, *lines, ("time", f"{time.perf_counter() - began:.2f} s")])
