"""`textfeed export`."""

import time
from collections.abc import Iterator, Mapping
from typing import Any

import click
from click import Choice, Option

from textfeed import exporting
from textfeed._base.files import place_of
from textfeed.cli.cleaning import CLEANING_OPTIONS, cleaned, removed_from
from textfeed.cli.encoding import BUILD_OPTIONS, choose_build, encode_input
from textfeed.cli.failures import Command, refuse
from textfeed.cli.features import FEATURE_OPTIONS
from textfeed.cli.inputs import INPUT_PARAMETERS, SHORT_KEY_LENGTH, find_input
from textfeed.cli.mixing import MIX_OPTIONS, encode_sources, find_sources, mix_of
from textfeed.cli.options import converted, given, names
from textfeed.cli.summary import skipped_in
from textfeed.cli.terminal import say_table
from textfeed.dataset import Dataset
from textfeed.exporting.target import FORMATS, Target, format_named_by

_EXPORT_OPTIONS = [
    Option(["--select"], metavar="A,B", callback=converted(names), help="Write only these columns."),
    Option(
        ["--special-tokens/--no-special-tokens"],
        default=None,
        help="Add end-of-text after each document in megatron and bin. This is the default.",
    ),
    Option(["--overwrite"], is_flag=True, help="Replace files that exist."),
]
_OUTPUT_OPTIONS = [
    Option(["-o", "--output"], metavar="PATH", required=True, help="Write to this file or URL."),
    Option(
        ["--to"], type=Choice(FORMATS), help="Write this format. By default the suffix of --output decides."
    ),
    *_EXPORT_OPTIONS,
]


@click.command(
    cls=Command,
    params=[
        *_OUTPUT_OPTIONS,
        *FEATURE_OPTIONS,
        *INPUT_PARAMETERS,
        *CLEANING_OPTIONS,
        *MIX_OPTIONS,
        *BUILD_OPTIONS,
    ],
)
def export(output: str, to: str | None, **values: Any) -> None:
    """Write token ids in another trainer's format.

    FILES are a saved dataset, a key from `textfeed cache list`, or files to tokenize as `prepare` does.
    For Megatron's .bin and .idx, give the path of the .idx, or their common prefix and --to megatron.

    \b
      textfeed export 'wiki/*.txt' --tokenizer openai-community/gpt2 -o wiki.idx
      textfeed export train -o train.parquet
      textfeed export web code --weights 7,3 --mix-unit tokens -o mixed.bin
    """
    began = time.perf_counter()
    place = place_of(output)
    if (to := to or format_named_by(place)) is None:
        raise click.UsageError(f"the suffix of {place} names no format; choose one with --to")
    found = find_sources(values) or find_input(values)
    target = Target.at(place, to, values["overwrite"])  # Fail early, before tokenizing.
    refuse(["max_length"], "shapes batches; an export has every token")
    if not target.holds_only_ids:
        refuse(
            ["special_tokens", "start", "end"],
            "is for megatron and bin; the other formats hold the ids as stored",
        )
    options = given(_EXPORT_OPTIONS, values) | {"progress": values["progress"]}
    if isinstance(found, Dataset):
        sources = {"": (data := _encoded(found, values))}
        exported = exporting.export(data, output, to, **options)
    else:
        if all(each.features for each in found.values()):
            _refuse_idle_build_options(values)
        sources = encode_sources(found, values, choose_build(values))
        exported = exporting.export(mix_of(sources, values), output, to, **options)
    lines = [*_summary(exported), *removed_from(sources, values)]
    for name, data in sources.items():
        lines += [(label, text + (name and f" ({name})")) for label, text in _about_build(data, values)]
    say_table([*lines, ("time", f"{time.perf_counter() - began:.2f} s")])


def _encoded(found: Dataset, values: Mapping[str, Any]) -> Dataset:
    if found.features and not given(FEATURE_OPTIONS, values):
        _refuse_idle_build_options(values)
        return cleaned(found, found.features, values, choose_build(values))
    return encode_input(found, values, choose_build(values))


def _refuse_idle_build_options(values: Mapping[str, Any]) -> None:
    """Prepared datasets need a build only to be cleaned."""
    if not given(CLEANING_OPTIONS, values):
        refuse({str(each.name) for each in BUILD_OPTIONS} - {"progress"}, "is for tokenizing")


def _about_build(data: Dataset, values: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    yield from skipped_in(data, None if values["caching"] else "the cache")
    if values["caching"] and values["cache"] is None and data.report and data.rows.store.manifest.shards:
        yield "key", data.report.folder.name[:SHORT_KEY_LENGTH]


def _summary(exported: exporting.Exported) -> Iterator[tuple[str, str]]:
    yield "wrote", " and ".join(exported.files)
    yield "format", exported.format
    yield "rows", f"{exported.rows:,}"
    if exported.dtype:
        yield "tokens", f"{exported.tokens:,}"
        yield "dtype", exported.dtype
    for name, ids in {"start id": exported.start_ids, "end id": exported.end_ids}.items():
        if ids:
            yield name, " ".join(map(str, ids))
