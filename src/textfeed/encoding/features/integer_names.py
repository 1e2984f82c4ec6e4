"""The names of classes that are only numbered."""

from collections.abc import Iterator, Sequence
from typing import Any


class IntegerNames(Sequence[str]):
    """Acts as the list `["0", "1", ...]`, which one large label would fill with millions of strings."""

    def __init__(self, count: int) -> None:
        self._numbers = range(count)

    def __repr__(self) -> str:
        return f"['0', ..., '{len(self) - 1}']"

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        chosen = self._numbers[index]
        return list(map(str, chosen)) if isinstance(index, slice) else str(chosen)

    def __iter__(self) -> Iterator[str]:
        return map(str, self._numbers)

    def __hash__(self) -> int:
        return len(self)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, IntegerNames | list) or len(other) != len(self):
            return False
        return isinstance(other, IntegerNames) or other == list(self)
