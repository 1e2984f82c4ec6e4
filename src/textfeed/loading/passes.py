"""What a loader remembers between batches: where its latest iterator is, and where its next begins."""

from __future__ import annotations

from dataclasses import dataclass

from textfeed.loading.feed import Group
from textfeed.loading.position import Position


@dataclass(frozen=True)
class NextPass:
    position: Position
    is_restored: bool = False
    # A finished epoch is normally passed over; a loop that asks for it by number gets its empty rest.
    is_asked_for: bool = False


class Pass:
    """How far one iterator has come."""

    __slots__ = ("group", "is_open", "start", "taken")

    def __init__(self, start: Position, *, is_open: bool) -> None:
        self.start = start
        self.group: Group | None = None
        self.taken = 0
        self.is_open = is_open

    @property
    def position(self) -> Position:
        return self.start if self.group is None else self.group.position_after(self.taken)
