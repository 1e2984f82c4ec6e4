"""The first calls of a run, which are made on a hit too, and the cache key that follows from them."""

import contextlib
import itertools
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from textfeed._base.identity.digests import digest_bytes, digest_json
from textfeed._base.identity.user_code import Apply, Call, UserCode
from textfeed._base.identity.values import Digested
from textfeed._base.identity.walk import Unidentifiable, Walk, results_in
from textfeed._base.observing.guard import Baseline
from textfeed._base.observing.memos import account_for, altered_in, reads_behind
from textfeed._base.observing.reads import digest_of
from textfeed._base.observing.witness import Witness

KEY_CALLS = 8

# For functions with a `version`: from their state after a run to that before it, which keys go on using.
_vouched_states: dict[str, dict[str, str]] = {}


class Opening:
    """With `is_whole`, the first calls may do the work of all, as a generator does that fetches its rows."""

    def __init__(
        self, codes: Mapping[str, UserCode], apply: Apply, calls: Callable[[], Iterable[Call]], is_whole: bool
    ) -> None:
        self._apply, self._calls = apply, calls
        self.witness = Witness()
        self.digested: Digested = {}
        self.made: deque[tuple[Any, Any]] = deque()
        """The arguments and results of the calls so far."""
        self.doubts: dict[UserCode, str] = {}
        """Why a function's key may not tell its results."""
        self._keyed: dict[UserCode, dict[str, str]] = {}

        before = self._walks(code for code in codes.values() if not code.is_known_pure)
        inherited = {memo: reads_behind(memo) for walk in before.values() for memo in walk.memos}
        reached = {memo: self._parts(memo) for memo in inherited}
        rngs = Baseline([], [], {}) if is_whole or inherited else None
        self.make(KEY_CALLS)
        effect, self.witness.effect = self.witness.effect or (rngs and rngs.change()), None
        if effect:  # They recur in every run, so they may write, as a library does that unpacks its model.
            self.witness.reads = {name: digest_of(name) for name in self.witness.reads}
        self.effect = effect if is_whole else None
        began = time.thread_time()
        self.walks = self._walks(codes.values())
        self.walk_seconds = time.thread_time() - began
        self.has_settled = all(
            code in self.walks and self.walks[code].parts == before[code].parts for code in before
        )
        """Whether the first calls changed nothing."""

        self.pure_memos: list[Any] = []
        """The `lru_cache`s that were filled from what was seen to be read, and without any effect."""
        for memo, reads in inherited.items():
            self.witness.add(reads or {})
            is_pure = not effect and (self.has_settled or self._parts(memo) == reached[memo])
            self.pure_memos += [memo] if is_pure and reads is not None else []
        self.memos = [memo for memo in self.pure_memos if not altered_in(memo, may_call=True)]
        """Those of them that hold nothing else."""
        account_for(self.pure_memos, self.witness.reads)

        results = {"results": digest_bytes(ascii([result for _, result in self.made]).encode())}
        self.recipe = {
            label: code.declared() | self._identity(code, before.get(code), is_whole) | results
            for label, code in codes.items()
        }
        self._vouch(self.walks)

    def make(self, count: int) -> None:
        for code, argument in itertools.islice(self._calls(), len(self.made), len(self.made) + count):
            self.made.append((argument, self.witness.run(partial(self._apply, code.function, argument))))

    def _walks(self, codes: Iterable[UserCode]) -> dict[UserCode, Walk]:
        walks = {}
        for code in codes:
            try:
                walks[code] = Walk(code.function, self.digested)
            except Unidentifiable as reason:
                self.doubts[code] = str(reason)
        return walks

    def _parts(self, value: Any) -> object:
        with contextlib.suppress(Unidentifiable):
            return Walk(value, self.digested).parts
        return object()

    def _identity(self, code: UserCode, before: Walk | None, is_whole: bool) -> dict[str, str]:
        if not (walk := self.walks.get(code)):
            return {}
        if walk.reads_clock:
            self.doubts[code] = "it reads the clock"
        identity, first = walk.parts, (before or walk).parts
        if code.version is not None:
            identity = self._keyed[code] = _vouched_states.get(digest_json(first), first)
        elif is_whole:
            identity = identity | {"first state": digest_json(first)}
        if unexplained := [results_in(memo) for memo in walk.memos if memo not in self.memos]:
            try:
                return identity | {"memos": Walk(unexplained, self.digested).parts["code"]}
            except Unidentifiable as reason:
                self.doubts[code] = f"it uses a cached function, and {reason}"
        return identity

    def _vouch(self, walks: Mapping[UserCode, Walk]) -> None:
        for code in self._keyed.keys() & walks.keys():
            _vouched_states[digest_json(walks[code].parts)] = self._keyed[code]

    def close(self, *, has_state: bool) -> None:
        """After a whole run whose result is kept: what it left in memory must not change the next key."""
        account_for(self.pure_memos, self.witness.reads)
        if has_state:
            self._vouch(self._walks(self._keyed))
