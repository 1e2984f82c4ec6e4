"""The output side of both commands: serialising arrays as records, and checking the output paths."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textfeed._base.files import Place, place_of
from textfeed._base.overwriting import identity_of, refuse_inputs
from textfeed._base.ragged import join_lists, to_arrow
from textfeed.errors import UsageError
from textfeed.exporting.tf_examples import records_of
from textfeed.loading.feed import GROUP_TOKENS
from textfeed.reading.formats.tfrecord.frames import Frames
from textfeed.reading.tables.buffers import table_of

# Each array has a number, or a row of numbers, for each record.
Features = Mapping[str, NDArray[Any]]


def group_size(seq_length: int) -> int:
    """How many records are made at a time."""
    return max(GROUP_TOKENS // seq_length, 1)


def framed(features: Features) -> Frames:
    """The features as `tf.Example`s, in TFRecord framing."""
    count = len(features["input_mask"])
    columns = {
        name: join_lists(np.arange(count + 1) * (array.size // count), to_arrow(array.ravel()))
        for name, array in features.items()
    }
    return records_of(table_of(columns, count))


def output_places(outputs: Iterable[str]) -> list[Place]:
    """Create the outputs' folders. Refuse an output that is named twice, or that would overwrite an input."""
    places, taken = list(map(place_of, outputs)), set()
    for place in places:
        if isinstance(place, Path) and place.is_dir():
            raise UsageError(f"{place} is a folder, and an output is a file")
        if (identity := identity_of(place)) in taken:
            raise UsageError(f"{place} is given for two outputs, and would be overwritten")
        taken.add(identity)
    refuse_inputs(places)
    for place in places:
        place.parent.mkdir(parents=True, exist_ok=True)
    return places
