"""Reconciles the class names that a file stores for its numbers with the names given to a `Label`."""

import json
from collections.abc import Iterable, Sequence

from textfeed.encoding.features.label_checks import folded
from textfeed.errors import DataError, show


def by_number(names: Iterable[str]) -> dict[str, str]:
    return {str(number): name for number, name in enumerate(names)}


def renumbering(stored: Sequence[str], names: list[str], takes_ids: bool) -> dict[str, str]:
    """For each stored number, the label that means its class. Empty if `names` only renames the classes."""
    if not stored or (takes_ids and list(stored) == names):
        return {}
    places = {folded(name): place for place, name in enumerate(names)}
    places |= {name: place for place, name in enumerate(names)}
    found = [places.get(name, places.get(folded(name))) for name in stored]
    if all(place is None or (place == number and takes_ids) for number, place in enumerate(found)):
        return {}
    labels = list(by_number(names)) if takes_ids else names
    pairs = zip(stored, found, strict=True)
    return by_number(name if place is None else labels[place] for name, place in pairs)


def common_names(written: Iterable[str]) -> tuple[list[str], bool]:
    """From each chunk's namings as JSON: the column's names, if any, and whether some rows lack them."""
    namings = [names for some in dict.fromkeys(written) for names in json.loads(some)]
    first: list[str] = next(filter(None, namings), [])
    if other := next((names for names in namings if names and names != first), None):
        raise DataError(
            f"the class numbers of some rows stand for {show(first)}, and others have {show(other)}. "
            "Encode each file by itself, with the same Label(names=[...])"
        )
    return first, None in namings
