"""One call of a user's function that leaves no trace."""

from collections.abc import Callable
from typing import Any

from textfeed._base.identity.walk import Unidentifiable, Walk
from textfeed._base.observing import NeedsOrder
from textfeed._base.observing.guard import Baseline
from textfeed._base.observing.undoing import undos_for
from textfeed._base.observing.witness import Forbidden, Witness, tapped


def trial(function: Callable[[Any], Any], argument: Any) -> Any:
    """Its result. Raises `NeedsOrder` where the call could not be undone, and was stopped or never made."""
    with tapped():
        try:
            walk = Walk(function)
        except Unidentifiable as reason:
            raise NeedsOrder(reason) from None
        if any(memo.cache_info().currsize for memo in walk.memos):
            raise NeedsOrder("has filled a memo")
        baseline, witness = Baseline([function], [walk], {}), Witness()
        undos = undos_for([walk]) + [undo for _, undo in baseline.rngs.values()]
        witness.forbids = True
        try:
            return witness.run(lambda: function(argument))
        except Forbidden as effect:
            raise NeedsOrder(effect) from None
        finally:
            for undo in (undos if baseline.change() else []) + [memo.cache_clear for memo in walk.memos]:
                undo()
