"""The TSV files of GLUE, SNLI and MultiNLI, which have no quoting and contain some truncated rows."""

import warnings
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from textfeed._base.ragged import split_lists, to_arrow, to_numpy
from textfeed.catalog.locating import Location
from textfeed.catalog.parts import Part, lines
from textfeed.errors import DataError, show_all


def cells(
    location: Location, columns: Mapping[str, str], names: Sequence[str] | None = None
) -> Iterator[Part]:
    """Reads some columns. `columns` maps our names to the file's; `names` is for a file without a header.

    Keys are row numbers from 0. A truncated row is skipped but still counted for the keys.
    """
    import pyarrow.compute as pc

    header_lines = int(names is None)
    for part in lines(location, skip_blank=True):
        if names is None:
            names = part["text"][0].as_py().split("\t")
            if absent := [name for name in columns.values() if name not in names]:
                raise DataError(f"{part.locate(0)}: the header lacks {show_all(absent)}")
            part = part.slice(1)
        indices = {name: names.index(given) for name, given in columns.items()}
        offsets, items = split_lists(pc.split_pattern(part["text"], "\t"))
        part = part.with_keys(part.keys - header_lines).with_columns({"first cell": offsets[:-1]})
        part = without_broken(part, np.diff(offsets) > max(indices.values()))
        firsts = to_numpy(part["first cell"])
        yield part.with_columns(
            {name: items.take(to_arrow(firsts + index)) for name, index in indices.items()}
        )


def without_broken(part: Part, is_whole: np.ndarray) -> Part:
    if is_whole.all():
        return part
    first, others = part.locate(int(is_whole.argmin())), int((~is_whole).sum()) - 1
    more = f", as are {others:,} rows after it" * bool(others)
    warnings.warn(f"{first} lacks a cell and is left out{more}", stacklevel=2)
    return part.where(is_whole)
