"""The tables of GLUE and MultiNLI: cut at tabs, with no quoting, and with some rows that are cut short."""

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
    """`columns` maps new names to the file's, and `names` stands in for a header. Keys count rows from 0.

    A row that lacks one of the cells is left out, and still uses up its key.
    """
    import pyarrow.compute as pc

    header_lines = int(names is None)
    for part in lines(location, skip_blank=True):
        if names is None:
            names = part["text"][0].as_py().split("\t")
            if absent := [name for name in columns.values() if name not in names]:
                raise DataError(f"{part.locate(0)}: the header lacks {show_all(absent)}")
            part = part.slice(1)
        places = {name: names.index(given) for name, given in columns.items()}
        offsets, items = split_lists(pc.split_pattern(part["text"], "\t"))
        part = part.keyed(part.keys - header_lines).having({"first cell": offsets[:-1]})
        part = without_broken(part, np.diff(offsets) > max(places.values()))
        firsts = to_numpy(part["first cell"])
        yield part.having({name: items.take(to_arrow(firsts + place)) for name, place in places.items()})


def without_broken(part: Part, is_whole: np.ndarray) -> Part:
    if is_whole.all():
        return part
    first, others = part.locate(int(is_whole.argmin())), int((~is_whole).sum()) - 1
    more = f", as are {others:,} rows after it" * bool(others)
    warnings.warn(f"{first} lacks a cell and is left out{more}", stacklevel=2)
    return part.where(is_whole)
