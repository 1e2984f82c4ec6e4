"""The flags of `prepare` and `export` that remove duplicates and contamination."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import click
from click import Option

from textfeed import opening
from textfeed._base.files import expanded, writing
from textfeed._base.overwriting import refuse_inputs
from textfeed._base.remote import is_url, without_secrets
from textfeed.cli.chat import as_chat_if_asked
from textfeed.cli.failures import refuse
from textfeed.cli.inputs import READER_OPTIONS, find_prepared, open_prepared
from textfeed.cli.options import given
from textfeed.dataset import Dataset
from textfeed.encoding import Feature, Text
from textfeed.storage.options import Build
from textfeed.storage.removals import Removal

_RUN = Option(["--ngram", "n"], type=int, metavar="N", help="Set the words in such a run. The default is 13.")
CLEANING_OPTIONS = [
    Option(["--dedup"], is_flag=True, default=None, help="Remove rows whose text repeats an earlier row's."),
    Option(["--near"], is_flag=True, default=None, help="Let --dedup remove near duplicates too."),
    Option(["--similarity"], type=float, metavar="S", help="Set how near. The default is 0.75."),
    Option(
        ["--dedup-column"],
        metavar="COLUMN",
        multiple=True,
        help="Let --dedup compare this column, not the tokenized ones. You may repeat it.",
    ),
    Option(
        ["--dedup-against"],
        metavar="FILE",
        multiple=True,
        help="Let --dedup also remove what this file has. It is read as FILES are. You may repeat it.",
    ),
    Option(
        ["--decontaminate"],
        metavar="FILE",
        multiple=True,
        help="Remove rows that share a run of words with this benchmark. You may repeat it.",
    ),
    _RUN,
    Option(["--removed"], metavar="FILE", help="List the removed rows and their matches in this JSONL file."),
]


def cleaned(
    data: Dataset, features: Mapping[str, Feature], values: Mapping[str, Any], build: Build
) -> Dataset:
    """Run the steps that the flags ask for, on the columns that have a `Text` among `features`."""
    return cleaned_in_turn({"": data}, features, values, build)[""]


def cleaned_in_turn(
    sources: Mapping[str, Dataset], features: Mapping[str, Feature], values: Mapping[str, Any], build: Build
) -> dict[str, Dataset]:
    """As `cleaned`, for the sources of a mix. A row that several have stays in the first of them."""
    _check_flags(values)
    texts = [column for column, feature in features.items() if isinstance(feature, Text)]
    # Open all inputs first, so that a missing file is reported before any work.
    options = {name: value for name, value in given(READER_OPTIONS, values).items() if name != "label"}
    others = {
        name: as_chat_if_asked(each, values) for name, each in _opened(values["dedup_against"], options)
    }
    benchmarks = dict(_opened(values["decontaminate"], {}))
    results = {}
    for name, source in sources.items():
        data = source
        if values["dedup"]:
            columns, near = values["dedup_column"] or texts, bool(values["near"])
            data = data.dedup(columns, build, near=near, similarity=values["similarity"], against=others)
            others = others | {name: source}
        if benchmarks:
            data = data.decontaminate(texts, build, against=benchmarks, **given([_RUN], values))
        results[name] = data
    if values["removed"] is not None:
        _list_removed(results, values["removed"])
    return results


def removed_from(
    data: Dataset | Mapping[str, Dataset], values: Mapping[str, Any]
) -> Iterator[tuple[str, str]]:
    """The summary's lines, for a dataset or for the sources of a mix."""
    for source, each in _removals_in(data if isinstance(data, Mapping) else {"": data}):
        yield each.step, f"removed {each.count:,} of {each.total:,} rows" + (source and f" in {source}")
    if values["removed"] is not None:
        yield "listed in", values["removed"]


def _check_flags(values: Mapping[str, Any]) -> None:
    if not values["dedup"]:
        refuse(["near", "similarity", "dedup_column", "dedup_against"], "needs --dedup")
    if not values["decontaminate"]:
        refuse(["n"], "needs --decontaminate")
    if not (values["dedup"] or values["decontaminate"]):
        refuse(["removed"], "needs --dedup or --decontaminate")
    if (listing := values["removed"]) is not None:
        if is_url(listing):
            raise click.UsageError("--removed takes a local file")
        output = click.get_current_context().params["output"]
        if output and expanded(listing).resolve().is_relative_to(expanded(output).resolve()):
            raise click.UsageError("--removed needs a file apart from --output")


def _opened(names: tuple[str, ...], options: Mapping[str, Any]) -> Iterator[tuple[str, Dataset]]:
    for name in names:
        folder = find_prepared(name)
        data = open_prepared(folder) if folder else opening.read(name, **options)
        yield without_secrets(name) if is_url(name) else name, data


def _removals_in(sources: Mapping[str, Dataset]) -> Iterator[tuple[str, Removal]]:
    return ((name, each) for name, data in sources.items() if data.report for each in data.report.removed)


def _list_removed(sources: Mapping[str, Dataset], name: str) -> None:
    refuse_inputs([path := expanded(name)])
    with writing(path) as file:
        for source, removal in _removals_in(sources):
            origin = {"step": removal.step} | ({"source": source} if source else {})
            for row in removal:
                line = json.dumps(origin | row, ensure_ascii=False, default=str)
                file.write(line.encode(errors="backslashreplace") + b"\n")
