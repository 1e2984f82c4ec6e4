"""Wikipedia: the Hub's cleaned copy of a date where there is one, else the dump of that date."""

import dataclasses
import itertools
import json
import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from textfeed._base.remote import without_secrets
from textfeed._base.trees import WITH_LISTS, leaves
from textfeed.catalog.columns import String
from textfeed.catalog.downloads import Download, DownloadError, reason_for, request
from textfeed.catalog.entry import Entry, Split, UnknownDatasetError
from textfeed.catalog.hub.repository import download_of, listing
from textfeed.catalog.listings import cached_listing
from textfeed.catalog.locating import Location
from textfeed.catalog.parts import read_parts
from textfeed.errors import show, show_all
from textfeed.storage.options import Build

_REPOSITORY = "wikimedia/wikipedia"
_CONFIG = re.compile(r"([0-9]{8})\.([a-z][a-z_-]*)")
_SHARD = re.compile(r"[^/]+/train-[^/]+\.parquet")
_BLOCK_BYTES = 1 << 14
_MOST_BLOCKS = 4096
# Wikimedia publishes the same articles in several forms. From `manual_dir`, the first that matches is read.
_DUMP_FILES = ("-multistream.xml.bz2", ".xml.bz2", "-multistream[0-9]*.xml*.bz2", "*.xml*.bz2")


def wikipedia(config: str) -> Entry:
    if not (found := _CONFIG.fullmatch(config)):
        raise UnknownDatasetError(
            f"wikipedia's config is <date>.<language>, like 20231101.en, not {show(config)}"
        )
    date, language = found.groups()
    dumps = [
        f"{_wiki(language)}-{day}-pages-articles{kind}" for day in (date, "latest") for kind in _DUMP_FILES
    ]
    return Entry(
        name="wikipedia",
        config=config,
        description="The articles of one Wikipedia, without markup. Any <date>.<language> is a config.",
        config_description=f"The Wikipedia with the language code {language}, as it was dumped on {date}.",
        homepage="https://dumps.wikimedia.org",
        licence="CC BY-SA",
        citation="Wikipedia contributors.",
        features={"title": String(), "text": String()},
        order="file",
        order_matters=False,
        splits={"train": Split(_articles, [(*dumps, f"{config}/train-*.parquet")], takes_build=True)},
        look_up=partial(_look_up, date, language),
    )


def _wiki(language: str) -> str:
    return f"{language.replace('-', '_')}wiki"


def _articles(*locations: Location, build: Build) -> Iterator[Any]:
    paths = list(leaves(locations, WITH_LISTS))
    if paths[0].endswith(".parquet"):
        return read_parts(paths, columns=["title", "text"])
    from textfeed.catalog.builtin.wiki_dumps import articles

    return articles(sorted(paths, key=_by_numbers), build.processes)


def _by_numbers(path: str) -> list[int]:
    return list(map(int, re.findall("[0-9]+", Path(path).name)))


def _look_up(date: str, language: str, download: bool, refresh: bool) -> Entry:
    entry = wikipedia(f"{date}.{language}")
    ask = partial(_list_files, date, language, refresh)
    files = cached_listing(entry.label, entry.label, ask, download=download, refresh=refresh)
    if "hub" in files:
        downloads = [download_of(_REPOSITORY, files["hub"], path) for path in files["hub"]["files"]]
    else:
        base = f"{_dumps_of(language)}{date}/"
        downloads = [Download(base + name, size, md5=md5, name=name) for name, size, md5 in files["dump"]]
    split = dataclasses.replace(entry.splits["train"], files=[each.name for each in downloads])
    return dataclasses.replace(entry, downloads=downloads, splits={"train": split}, look_up=None)


def _list_files(date: str, language: str, refresh: bool) -> dict[str, Any]:
    config = f"{date}.{language}"
    # If the cached listing lacks the date, it may be out of date, so ask the Hub again.
    for is_fresh in (True,) if refresh else (False, True):
        listed = listing(_REPOSITORY, None, True, is_fresh)
        shards = {path: file for path, file in sorted(listed["files"].items()) if _SHARD.fullmatch(path)}
        if files := {path: file for path, file in shards.items() if path.startswith(f"{config}/")}:
            return {"hub": {"commit": listed["commit"], "files": files}}
    if files_of_dump := _dump_files(_page(f"{_dumps_of(language)}{date}/dumpstatus.json")):
        return {"dump": files_of_dump}
    on_hub = sorted({path.partition("/")[0] for path in shards if f".{language}/" in path})
    days = sorted(set(re.findall(r'href="([0-9]{8})/"', _page(_dumps_of(language)))) - {date})
    raise UnknownDatasetError(
        f"wikipedia/{config} cannot be had. On the Hugging Face Hub: {show_all(on_hub)}. As dumps: "
        f"{show_all([f'{day}.{language}' for day in days])}. For your own dump, pass manual_dir="
    )


def _dump_files(status: str) -> list[tuple[str, int, str]]:
    if not status:
        return []
    try:
        job = json.loads(status)["jobs"]["articlesmultistreamdump"]
        files = job["files"] if job["status"] == "done" else {}
        return [(name, file["size"], file["md5"]) for name, file in files.items() if ".xml" in name]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DownloadError(f"the dump's dumpstatus.json is not as expected: {error!r}") from None


def _dumps_of(language: str) -> str:
    base = os.environ.get("TEXTFEED_WIKIPEDIA_DUMPS", "https://dumps.wikimedia.org")
    return f"{base.rstrip('/')}/{_wiki(language)}/"


def _page(url: str) -> str:
    """The text of a web page, or an empty string for a 404."""
    import requests

    try:
        with request(url) as response:
            if response.status_code not in (200, 404):
                raise DownloadError(f"{without_secrets(url)} gave HTTP status {response.status_code}")
            blocks = itertools.islice(response.iter_content(_BLOCK_BYTES), _MOST_BLOCKS)
            return b"".join(blocks).decode(errors="replace") if response.ok else ""
    except requests.RequestException as error:
        raise DownloadError(f"{without_secrets(url)} could not be fetched ({reason_for(error)})") from None


ENTRIES = [wikipedia("20231101.en")]
