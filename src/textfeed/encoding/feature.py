"""What the store and the loader ask of a feature, the rule by which one column is encoded."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textfeed._base.kernels import I64
from textfeed._base.ragged import Ragged, is_list, join_lists, row_holding, split_lists, to_arrow, to_numpy
from textfeed.encoding.strings.bulk import Tally
from textfeed.encoding.strings.list_cells import Lists, as_lists, refuse_written_lists
from textfeed.errors import RowError

# Loss functions skip this label by default.
IGNORE = -100

Drafter = Callable[[pa.Array], pa.Array]
Attachments = Mapping[str, bytes | pa.Table]
# The names that a file stores for a column's class numbers: one list of them, unless its parts differ.
Namings = Sequence[Sequence[str] | None]


class Feature(ABC):
    """A column is encoded in two steps: `draft` needs only its own chunk, `finish` also what was learned.

    The draft of a feature that learns is a dictionary-encoded column of strings, or of lists of them.
    """

    # On the object that a user passed to `encode`: the data that it learned from, and the result.
    learned: tuple[str, Any] | None = None
    lists: Lists = None

    @property
    def learns(self) -> bool:
        return False

    @property
    def valid_ids(self) -> range | None:
        return None

    @property
    @abstractmethod
    def pad_value(self) -> int:
        """What fills the rest of a row in a batch."""

    @abstractmethod
    def recipe(self) -> dict[str, Any]:
        """JSON that changes whenever the stored values would."""

    def companions(self, column: str) -> dict[str, Feature | None]:
        """Columns that go with this one; None for plain ones. The draft is then a struct, with them last."""
        return {}

    def suited_to(self, column: pa.Array) -> Feature:
        """The feature for a column that begins with these cells. It may refuse them as ambiguous."""
        if self.lists is None:
            refuse_written_lists(column)
        return self

    def cells_of(self, column: pa.Array, namings: Namings = (None,)) -> pa.Array:
        """What the drafter takes."""
        return as_lists(column, self.lists)

    def drafting(self, workers: int) -> contextlib.AbstractContextManager[Drafter]:
        """The first step, with caches and processes that last for one build."""
        return contextlib.nullcontext(lambda column: column)

    def clues(self, column: pa.Array, namings: Namings) -> dict[str, str]:
        """Cells of one chunk, by kind, that bear on how the other chunks must be read."""
        return {}

    def check_clues(self, clues: Mapping[str, str], latest: Callable[[], pa.Array]) -> None:  # noqa: B027
        """Given the first clue of each kind so far, raise for a row of the `latest` chunk if they clash."""

    def concluded(self, clues: Sequence[Mapping[str, str]]) -> Self:
        """This feature or a copy, knowing the clues of every chunk. It comes before `learn`."""
        return self

    def learn(self, tally: Tally) -> Self:
        """A copy that has learned from the strings of all drafts."""
        return self

    @abstractmethod
    def finish(self, draft: pa.Array) -> pa.Array: ...

    @abstractmethod
    def export(self) -> tuple[dict[str, Any], Attachments]:
        """What `restore` needs: JSON, and whatever is too large for it."""

    @classmethod
    @abstractmethod
    def restore(cls, settings: dict[str, Any], attachments: Attachments) -> Self: ...

    def gives_same_ids(self, other: Self) -> bool:
        """For two features that have learned."""
        return self.export()[0] == other.export()[0]

    def adopt(self, stored: Self) -> Self:
        """This feature, knowing what `stored` found out when it was built from the same recipe."""
        return stored


def dictionary_of(numbers: NDArray[Any], strings: Ragged) -> pa.Array:
    return pa.DictionaryArray.from_arrays(to_arrow(numbers), strings.as_strings(), safe=False)


def tally_draft(draft: pa.Array, tally: Tally) -> None:
    cells = draft.values if is_list(draft.type) else draft
    tally.add(Ragged.of_strings(cells.dictionary), to_numpy(cells.indices))


def refuse_nulls(column: pa.Array, cause: str) -> None:
    if column.null_count:
        raise RowError(column.is_null().index(True).as_py(), cause)


@contextlib.contextmanager
def rows_of(offsets: I64) -> Iterator[None]:
    """Blame a fault in an element of a list on the row that holds it."""
    try:
        yield
    except RowError as error:
        raise type(error)(row_holding(offsets, error.row), error.cause) from None


def each_cell(column: pa.Array, convert: Drafter) -> pa.Array:
    """Convert a column's values or, if it holds lists, their elements."""
    if not is_list(column.type):
        return convert(column)
    refuse_nulls(column, "the list is missing")
    offsets, cells = split_lists(column)
    with rows_of(offsets):
        return join_lists(offsets, convert(cells))


def refuse_entries(cells: pa.Array, is_bad: Any, cause: Callable[[str], str]) -> None:
    """Raise for the first of the dictionary-encoded `cells` whose entry in the dictionary is bad."""
    if is_bad.any() and len(rows := np.flatnonzero(is_bad[to_numpy(cells.indices)])):
        raise RowError(int(rows[0]), cause(cells[int(rows[0])].as_py()))
