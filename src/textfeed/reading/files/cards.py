"""The files that describe a dataset and are none of its data: its card, its licence and the like."""

import re
from collections.abc import Callable
from typing import TypeVar

_File = TypeVar("_File")
_CARD = re.compile(
    r"(readme|licen[cs]e|copying)(?-i:[-_][A-Z][A-Za-z0-9]*)?(\.(md|txt|rst|markdown))?"
    r"|readme[-_.]([a-z]{2}([-_][a-z]{2})?\.txt|[\w-]+\.md)|(?-i:NOTICE(\.txt|\.md)?)"
    r"|(changelog|contributing|code_of_conduct|datasheet)\.md|citation\.(cff|bib)|dataset_infos?\.json",
    re.IGNORECASE,
)


def is_card(path: str) -> bool:
    return _CARD.fullmatch(path, max(path.rfind("/"), path.rfind("\\")) + 1) is not None


def split_off_cards(files: list[_File], path_of: Callable[[_File], str]) -> tuple[list[_File], list[_File]]:
    """The data and the cards. If there are only cards, they are what was asked for."""
    cards = [file for file in files if is_card(path_of(file))]
    if len(cards) in (0, len(files)):
        return files, []
    return [file for file in files if not is_card(path_of(file))], cards
