"""Tells whether functions have changed any state since a given moment, and reverts such changes."""

import time
from collections.abc import Collection, Sequence
from typing import Any

from textfeed._base.identity.values import Digested
from textfeed._base.identity.walk import Walk, identity_of
from textfeed._base.observing.memos import altered_in
from textfeed._base.observing.undoing import Undo, global_rngs, undos_for

DRAWS = "draws from the global generator of"


class Snapshot:
    """Digests of the values and memos that some functions can reach, and the states of the global RNGs."""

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
        """The CPU time of the latest call of `change`."""

    def _altered_now(self) -> dict[Any, dict[Any, object]]:
        memos = {memo for walk in self.walks for memo in walk.memos}
        return {memo: altered_in(memo, may_call=memo in self._pure_memos) for memo in memos}

    def undos(self, memos: Collection[Any]) -> list[Undo]:
        """Calls that restore the present values and the snapshot's RNGs, and empty `memos`."""
        clearing = [memo.cache_clear for memo in memos]
        return undos_for(self.walks) + clearing + [undo for _, undo in self.rngs.values()]

    def change(self) -> str | None:
        """What has changed since the snapshot, as a phrase that follows "it"; None if nothing has."""
        began = time.thread_time()  # CPU time, so that waiting for the GIL does not count.
        try:
            return self._in_rngs() or self._in_values() or self._in_memos()
        finally:
            self.seconds = time.thread_time() - began

    def _in_values(self) -> str | None:
        for function, before in zip(self._functions, self.walks, strict=True):
            if (parts := identity_of(function, self._digested)) is None:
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
