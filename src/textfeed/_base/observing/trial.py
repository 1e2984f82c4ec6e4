"""One call of a user's function that leaves no trace."""

from collections.abc import Callable
from typing import Any

from textfeed._base.identity.walk import Unidentifiable, Walk
from textfeed._base.observing import NeedsOrder
from textfeed._base.observing.io_monitor import BlockedEffect, IOMonitor, io_hooks
from textfeed._base.observing.snapshot import Snapshot


def trial(function: Callable[[Any], Any], argument: Any) -> Any:
    """Call `function`, and undo what it changed. Raises `NeedsOrder` before anything irreversible happens."""
    with io_hooks():
        try:
            walk = Walk(function)
        except Unidentifiable as reason:
            raise NeedsOrder(reason) from None
        if any(memo.cache_info().currsize for memo in walk.memos):
            raise NeedsOrder("has filled a memo")
        snapshot = Snapshot([function], [walk], {})
        undos = snapshot.undos()
        try:
            return IOMonitor(blocks_effects=True).run(lambda: function(argument))
        except BlockedEffect as effect:
            raise NeedsOrder(effect) from None
        finally:
            for undo in (undos if snapshot.change() else []) + [memo.cache_clear for memo in walk.memos]:
                undo()
