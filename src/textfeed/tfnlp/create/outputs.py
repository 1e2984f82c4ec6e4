"""What both commands do with their results: arrays become records, and records go to the named files."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textfeed.errors import UsageError
from textfeed.files import Place, place_of
from textfeed.loading.feed import GROUP_TOKENS
from textfeed.ragged import join_lists, to_arrow
from textfeed.reading.buffers import table_of
from textfeed.reading.entries import Location
from textfeed.records.frames import Frames
from textfeed.records.writing import records_of

# Each array has a number, or a row of numbers, for each record.
Features = Mapping[str, NDArray[Any]]


def group_size(seq_length: int) -> int:
    return max(GROUP_TOKENS // seq_length, 1)


def framed(features: Features) -> Frames:
    count = len(features["input_mask"])
    columns = {
        name: join_lists(np.arange(count + 1) * (array.size // count), to_arrow(array.ravel()))
        for name, array in features.items()
    }
    return records_of(table_of(columns, count))


def output_places(
    outputs: Iterable[str], inputs: Iterable[str | None], found: Iterable[Location] = ()
) -> list[Place]:
    """Their folders are made. No output may be another one, an input, or a file that a pattern `found`."""
    places = list(map(place_of, outputs))
    read: list[Place | str] = [place_of(given) for given in inputs if given]
    read += [Path(each) if isinstance(each, str) else each.name for each in found]
    taken = dict.fromkeys(map(_identity, read), "an input")
    for place in places:
        if isinstance(place, Path) and place.is_dir():
            raise UsageError(f"{place} is a folder, and an output is a file")
        if (identity := _identity(place)) in taken:
            raise UsageError(f"{place} is {taken[identity]}, and would be overwritten")
        taken[identity] = "given for two outputs"
    for place in places:
        place.parent.mkdir(parents=True, exist_ok=True)
    return places


def _identity(place: Place | str) -> str:
    """A text is a URL. A listing may spell it with a third slash."""
    return str(place.resolve()) if isinstance(place, Path) else str(place).replace(":///", "://")
