"""The ids that a batch puts around two texts."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class PairTemplate:
    """`start`, a text, `middle`, a text, `end`. `types` has a token type for each of those ids and texts."""

    start: tuple[int, ...]
    middle: tuple[int, ...]
    end: tuple[int, ...]
    types: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.start) + len(self.middle) + len(self.end)

    @classmethod
    def like_bert(cls, start: tuple[int, ...], end: tuple[int, ...]) -> PairTemplate:
        return cls(start, end, end, (0,) * (len(start) + 1 + len(end)) + (1,) * (1 + len(end)))

    @classmethod
    def for_one_text(cls, start: tuple[int, ...], end: tuple[int, ...]) -> PairTemplate:
        return cls(start, (), end, (0,) * (len(start) + 2 + len(end)))
