"""Puts the sides' results into one form, so that equal results have equal digests."""

import hashlib
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Rows(NamedTuple):
    """Rows of ids, one after another."""

    ids: NDArray[Any]
    lengths: NDArray[Any]

    @classmethod
    def of_lists(cls, rows: Sequence[Sequence[int]]) -> "Rows":
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        return cls(np.fromiter(itertools.chain.from_iterable(rows), np.uint32, lengths.sum()), lengths)

    @classmethod
    def of_arrow(cls, column: Any) -> "Rows":
        import pyarrow.compute as pc

        return cls(pc.list_flatten(column).to_numpy(), pc.list_value_length(column).to_numpy())

    def digest(self) -> str:
        """Empty rows are left out, as some peers skip them."""
        return digest([self.ids, self.lengths[self.lengths > 0]])


def digest(arrays: Iterable[Any], words: Iterable[str] = ()) -> str:
    """Of the values alone, whatever their integer type."""
    state = hashlib.sha256("\n".join(words).encode())
    for array in map(np.asarray, arrays):
        state.update(f"|{array.size}|".encode())
        state.update(np.ascontiguousarray(array, np.uint32).data)
    return state.hexdigest()[:16]
