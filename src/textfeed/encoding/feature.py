"""`Feature`, the rule by which one column is encoded, and helpers for writing one."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textfeed._base.identity.user_code import UserCode
from textfeed._base.kernels import I64
from textfeed._base.namings import Namings
from textfeed._base.ragged import Ragged, is_list, join_lists, row_holding, split_lists, to_arrow, to_numpy
from textfeed._base.workers import SpreadFunction
from textfeed.encoding.strings.bulk import Tally
from textfeed.encoding.strings.list_cells import Lists, as_lists, refuse_written_lists
from textfeed.errors import DataError, RowError

# Loss functions skip this label by default.
IGNORE = -100

Drafter = Callable[[pa.Array], pa.Array]
Attachments = Mapping[str, bytes | pa.Table]


class Feature(ABC):
    """How one column is encoded. The build and the loader know features only through these members.

    A column is encoded chunk by chunk, in two steps. The function that `drafting` yields makes a draft from
    one chunk alone, and `finish` turns the draft into the stored values. A feature that `learns` sees the
    strings of all drafts in between; its draft is a dictionary-encoded column of strings, or of lists of
    them. Either step raises `RowError` for a bad cell, and the build adds the file and line.
    """

    # Set on the object that a user passed to `encode`: a digest of the data, and the copy that learned it.
    learned: tuple[str, Any] | None = None
    lists: Lists = None

    # Encoding and storing

    @abstractmethod
    def recipe(self) -> dict[str, Any]:
        """Its part of the cache key: JSON that changes whenever the stored values would."""

    @abstractmethod
    def finish(self, draft: pa.Array) -> pa.Array:
        """The values to store: a number in each row, or a list of numbers."""

    @abstractmethod
    def export(self) -> tuple[dict[str, Any], Attachments]:
        """What `restore` needs: JSON for the manifest, and files for whatever is too large for it."""

    @classmethod
    def restore(cls, settings: dict[str, Any], attachments: Attachments) -> Self:
        """The reverse of `export`. By default the settings are the constructor's arguments."""
        return cls(**settings)

    # Describing the result

    @property
    def pad_value(self) -> int:
        """What fills the rest of a row in a batch."""
        return 0

    @property
    def kind(self) -> str:
        """Its name in cache keys and manifests."""
        return type(self).__name__

    @property
    def valid_ids(self) -> range | None:
        """The values that `map` may put in its column, or None for any."""
        return None

    def companions(self, column: str) -> dict[str, Feature | None]:
        """The columns that it adds beside `column`, each with its feature, or None if it is not encoded.

        With companions, `finish` gives a struct: the column's own values, then theirs.
        """
        return {}

    def gives_same_ids(self, other: Self) -> bool:
        """Whether both store the same data as the same values. Neither may have learning left to do."""
        return self.export()[0] == other.export()[0]

    @property
    def date(self) -> str:
        """The day that the stored values depend on, in ISO format, or "" if they depend on none."""
        return ""

    @property
    def tokenizer_path(self) -> str:
        """How a build runs its pretrained tokenizer, in words for the report, or "" if it has none."""
        return ""

    def on_date(self, date: str) -> Self:
        """This feature as it would have been on another day, so that a resumed run gets the same ids."""
        return self

    # Reading cells

    def suited_to(self, columns: Mapping[str, pa.Array]) -> dict[str, Feature]:
        """The feature to use for each of the columns that share this one, given their first rows."""
        suited = {}
        for name, column in columns.items():
            try:
                suited[name] = self._suited_to(column)
            except DataError as error:
                raise DataError(f"column {name!r}: {error}") from None
        return suited

    def _suited_to(self, column: pa.Array) -> Feature:
        """The same for one column. It raises `DataError` if the cells can be read in two ways."""
        if self.lists is None:
            refuse_written_lists(column)
        return self

    def cells_of(self, column: pa.Array, namings: Namings = (None,)) -> pa.Array:
        """The column as the drafter takes it, with lists that are written as text parsed."""
        return as_lists(column, self.lists)

    @property
    def other_columns(self) -> tuple[str, ...]:
        """Other columns that it reads. The drafter then gets a struct: the column's cells, then theirs."""
        return ()

    @property
    def user_code(self) -> UserCode | None:
        """A user's function that drafting calls. The build watches it for state, and for files it reads."""
        return None

    def drafting(
        self, workers: int, watched: SpreadFunction | None = None, threads: int = 1
    ) -> contextlib.AbstractContextManager[Drafter]:
        """The first step, with caches and processes that last for one build.

        Python code may run in `workers` processes, and compiled code on `threads`.
        `watched` calls `user_code`.
        """
        return contextlib.nullcontext(lambda column: column)

    # Learning from the whole column. "Clues" are facts about one chunk, such as its decimal mark. The build
    # collects each chunk's `clues`, tests them with `check_clues`, and passes all of them to `concluded`.

    def clues(self, column: pa.Array, namings: Namings) -> dict[str, str]:
        """What this chunk shows about how the others must be read."""
        return {}

    def check_clues(self, clues: Mapping[str, str], latest: Callable[[], pa.Array]) -> None:  # noqa: B027
        """Given the first clue of each kind so far, raise for a row of the `latest` chunk if they clash."""

    def concluded(self, clues: Sequence[Mapping[str, str]]) -> Self:
        """This feature, or a copy that takes the clues of every chunk into account. Comes before `learn`."""
        return self

    @property
    def learns(self) -> bool:
        """Whether it needs `learn` before it can `finish` a draft."""
        return False

    def learn(self, tally: Tally) -> Self:
        """A copy that has learned from the counts of the strings in all drafts."""
        return self

    def adopt(self, stored: Self) -> Self:
        """Replaces `learn` on a cache hit: this feature, with what `stored` learned in the cached build."""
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
        raise error.restated(lambda element: row_holding(offsets, element)) from None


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
        refuse_rows(rows, lambda row: cause(cells[row].as_py()))


def refuse_rows(rows: NDArray[Any], cause: Callable[[int], str]) -> NoReturn:
    """Raise for the first of `rows`, which all fail one check."""
    raise RowError(int(rows[0]), cause(int(rows[0])), lambda: ((row, cause(row)) for row in rows.tolist()))
