"""The articles of MediaWiki's XML dumps, a page at a time, with mwparserfromhell removing the markup."""

import itertools
import pickle
import re
from collections.abc import Callable, Iterator
from typing import Any
from xml.etree import ElementTree

from textfeed._base.extras import require
from textfeed._base.workers import SpreadFunction
from textfeed.catalog.parts import raw_files
from textfeed.errors import DataError

_PAGES_IN_A_TASK = 8
_TASKS_FOR_A_PROCESS = 16
_DROPPED_TAGS = ("ref", "table", "gallery", "imagemap", "timeline")
# The numbers of the namespaces Media, File and Category, whose names a dump gives in its own language.
_DROPPED_NAMESPACES = ("-2", "6", "14")
_ENGLISH_NAMES = ("media", "file", "image", "category")

Page = tuple[str, str, tuple[str, ...]]


def articles(paths: list[str], processes: int) -> Iterator[dict[str, str]]:
    """Titles and plain text. Skips redirects, other namespaces, and pages that have only markup."""
    require("mwparserfromhell", "Reading a Wikipedia dump")
    pages = _pages(paths)
    tasks = iter(lambda: list(itertools.islice(pages, _PAGES_IN_A_TASK)), [])
    with SpreadFunction(_plain_text, lambda: pickle.dumps(_plain_text), processes) as function:
        while some := list(itertools.islice(tasks, _TASKS_FOR_A_PROCESS * processes)):
            yield from itertools.chain.from_iterable(function.map(_cleaned, some))


def _pages(paths: list[str]) -> Iterator[Page]:
    for name, stream in raw_files(paths):
        dropped: tuple[str, ...] = _ENGLISH_NAMES
        try:
            events = ElementTree.iterparse(stream, ("start", "end"))
            _, root = next(events)
            if not root.tag.endswith("mediawiki"):
                raise DataError(f"{name} is XML, but no dump of MediaWiki")
            for event, element in events:
                tag = element.tag.rpartition("}")[2] if event == "end" else None
                if tag == "namespace" and element.get("key") in _DROPPED_NAMESPACES and element.text:
                    dropped = (*dropped, element.text.lower())
                elif tag == "page":
                    markup = element.findtext("{*}revision/{*}text", "")
                    is_redirect = element.find("{*}redirect") is not None or markup[:9].lower() == "#redirect"
                    if element.findtext("{*}ns") == "0" and not is_redirect:
                        yield element.findtext("{*}title", ""), markup, dropped
                    root.clear()
        except ElementTree.ParseError as error:
            raise DataError(f"{name} is damaged: {error}") from None


def _cleaned(plain_text: Callable[..., str], pages: list[Page]) -> list[dict[str, str]]:
    texts = ((title, plain_text(markup, dropped)) for title, markup, dropped in pages)
    return [{"title": title, "text": text} for title, text in texts if text]


def _plain_text(markup: str, dropped_namespaces: tuple[str, ...]) -> str:
    # Unbalanced '' marks would stop the parser from seeing the tags around them, so we strip those ourselves.
    code: Any = require("mwparserfromhell", "Reading a Wikipedia dump").parse(markup, skip_style_tags=True)
    for link in code.filter_wikilinks():
        namespace, colon, _ = str(link.title).partition(":")
        if colon and namespace.strip().lower() in dropped_namespaces:
            link.title, link.text = "", None
    for tag in code.filter_tags():
        if str(tag.tag).lower() in _DROPPED_TAGS:
            tag.contents = ""
    return re.sub("'''''|'''|''|__[A-Z]+__", "", code.strip_code()).strip()
