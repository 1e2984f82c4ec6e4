"""`textfeed datasets`: the catalog."""

from collections.abc import Iterator

import click

from textfeed import catalog
from textfeed._base.remote import without_secrets
from textfeed.catalog import Entry
from textfeed.catalog.columns import in_words
from textfeed.cli.failures import Command
from textfeed.cli.terminal import say_table, size_in_words
from textfeed.errors import count_of


@click.command(cls=Command)
@click.argument("name", required=False)
def datasets(name: str | None) -> None:
    """List the named datasets, or describe one. Nothing is downloaded."""
    if name is None:
        say_table((each, _summary(catalog.entries(each))) for each in catalog.names())
    else:
        entry = catalog.resolve(name)
        facts = list(_facts(entry))
        others = {each.config: each for each in catalog.entries(entry.name) if each.config != entry.config}
        facts += [("other config", _config_in_words(each)) for each in others.values()]
        say_table((key, value) for key, value in facts if value)


def _summary(entries: list[Entry]) -> str:
    configs = dict.fromkeys(each.config for each in entries if each.config)
    return entries[0].description + f" ({len(configs)} configs)" * (len(configs) > 1)


def _config_in_words(entry: Entry) -> str:
    return ": ".join(filter(None, [entry.config, entry.config_description]))


def _facts(entry: Entry) -> Iterator[tuple[str, str]]:
    yield "name", entry.full_name
    yield "description", entry.description
    yield "config", _config_in_words(entry)
    yield "homepage", entry.homepage
    yield "licence", entry.licence
    yield "citation", entry.citation
    for name, column in entry.features.items():
        yield "column", f"{name}: {in_words(column)}"
    yield "supervised", ", ".join(map(str, entry.supervised_keys or ()))
    for name, split in entry.splits.items():
        yield "split", name if split.size is None else f"{name}: {count_of(split.size, 'row')}"
    yield "order", entry.order
    for download in entry.downloads:
        size = [] if download.size is None else [size_in_words(download.size)]
        notes = ", ".join([*size, *([] if download.checksum else ["no checksum"])])
        yield "download", " or ".join(map(without_secrets, download.urls)) + f" ({notes})" * bool(notes)
    yield "manual_dir", "" if entry.downloads else entry.manual_instructions
