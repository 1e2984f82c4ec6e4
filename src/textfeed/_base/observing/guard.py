"""Lets functions run in any order and place for as long as they are seen to keep no state."""

import contextlib
import threading
import time
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

from textfeed._base.identity.values import Digested
from textfeed._base.identity.walk import Unidentifiable, Walk
from textfeed._base.observing import NeedsOrder
from textfeed._base.observing.memos import altered_in
from textfeed._base.observing.reads import Reads
from textfeed._base.observing.undoing import flag_check, global_rngs
from textfeed._base.observing.witness import Forbidden, Witness, tapped

_Result = TypeVar("_Result")

DRAWS = "draws from the global generator of"
# Once checks have taken this much longer than the work, plain calls in order are the quicker way.
_FREE_SECONDS = 0.5


class Baseline:
    """All that some functions can reach, at one moment."""

    def __init__(
        self,
        functions: Sequence[Any],
        walks: Sequence[Walk],
        digested: Digested,
        pure_memos: Collection[Any] = (),
    ) -> None:
        self._functions = functions
        self.walks = walks
        self._digested = digested
        self._pure_memos = pure_memos
        self._altered = self._altered_now()
        self.rngs = global_rngs()
        self.seconds = 0.0
        """What the latest comparison took."""

    def _altered_now(self) -> dict[Any, dict[Any, object]]:
        memos = {memo for walk in self.walks for memo in walk.memos}
        return {memo: altered_in(memo, may_call=memo in self._pure_memos) for memo in memos}

    def change(self) -> str | None:
        """What the functions have done to it since, in words."""
        began = time.thread_time()  # Waiting for the GIL is no cost of its own.
        try:
            return self._in_rngs() or self._in_values() or self._in_memos()
        finally:
            self.seconds = time.thread_time() - began

    def _in_values(self) -> str | None:
        for function, before in zip(self._functions, self.walks, strict=True):
            try:
                parts = Walk(function, self._digested).parts
            except Unidentifiable:
                return "changes what it uses"
            for name in (name for name in before.parts | parts if before.parts.get(name) != parts.get(name)):
                kind, _, subject = name.partition(" ")
                named = {"global": f"`{subject}`", "module": f"a global of {subject}"}
                return f"changes {named.get(kind, 'values that it holds')}"
        return None

    def _in_memos(self) -> str | None:
        for memo, altered in self._altered_now().items():
            if any(self._altered[memo].get(key) != digest for key, digest in altered.items()):
                return f"may change what `{getattr(memo, '__name__', 'lru_cache')}` has cached"
        return None

    def _in_rngs(self) -> str | None:
        for name, (state, _) in global_rngs().items() if self.rngs else ():
            if name not in self.rngs or self.rngs[name][0] != state:
                return f"{DRAWS} {name}"
        return None


class Guard:
    """Checks after each piece of work that the baseline still holds, and stops effects before they happen.

    Pieces that each begin and end at the baseline give what they would give in order.
    Without a baseline, it only notes what is read.
    """

    def __init__(self, baseline: Baseline | None, witness: Witness, *, may_give_up: bool = False) -> None:
        self._baseline = baseline
        self._witness = witness
        self._may_give_up = may_give_up
        self._lock = threading.Lock()
        self._failure: str | None = None
        self._working = self._checking = 0.0
        witness.forbids = baseline is not None

    @property
    def seconds(self) -> float:
        """What a check costs."""
        return self._baseline.seconds if self._baseline else 0

    @property
    def reads(self) -> Reads:
        return dict(self._witness.reads)

    def add(self, reads: Reads) -> None:
        self._witness.add(reads)

    def for_distinct(self, function: Callable[[Any], _Result]) -> Callable[[Any], _Result]:
        """Where repeats are left out, no single call may change anything, even if a later one undoes it."""
        if not (is_unchanged := self._baseline and flag_check(self._baseline.walks)):
            return function

        def checked(argument: Any) -> _Result:
            result = function(argument)
            try:
                if is_unchanged():
                    return result
            except (ValueError, TypeError, RuntimeError):  # An array has been put there, say.
                pass
            self._failure = "changes values that it holds"
            raise NeedsOrder(self._failure)

        return checked

    def run(self, work: Callable[[], _Result]) -> _Result:
        if self._baseline is None:
            return self._witness.run(work)
        with self._lock:
            self._raise_failure()
            began = time.perf_counter()
            try:
                return self._witness.run(work)
            except Forbidden:
                raise NeedsOrder(self._witness.effect) from None
            finally:  # An error, too, may come from calls out of order.
                self._working += time.perf_counter() - began
                self._failure = self._failure or self._witness.effect or self._baseline.change()
                self._checking += self._baseline.seconds
                self._raise_failure()

    def _raise_failure(self) -> None:
        if self._may_give_up and self._checking > _FREE_SECONDS + self._working:
            raise NeedsOrder("holds too much to check often")
        if self._failure:
            raise NeedsOrder(self._failure) from None


_for_good = contextlib.ExitStack()


def guard_in_worker(functions: Sequence[Any], warm_up: Callable[[], object] | None) -> Guard:
    """For a process that does nothing else. Without `warm_up`, the user has vouched for the functions."""
    _for_good.enter_context(tapped())
    if warm_up is None:
        return Guard(None, Witness())
    warm_up()  # What is loaded on first use belongs to the baseline.
    digested: Digested = {}
    walks = [Walk(each, digested) for each in functions]
    return Guard(
        Baseline(functions, walks, digested, [memo for walk in walks for memo in walk.memos]), Witness()
    )
