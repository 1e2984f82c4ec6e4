"""The first calls of a run, and the functions' part of the cache key.

The key describes each function as it is *after* these calls, which is why a cache hit makes them too. So a
function that loads a model on first use has the same key whether or not it has run before.
"""

import itertools
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from textfeed._base.identity.digests import digest_bytes, digest_json
from textfeed._base.identity.user_code import Apply, Call, UserCode
from textfeed._base.identity.values import Digested
from textfeed._base.identity.walk import Unidentifiable, Walk, identity_of, results_in
from textfeed._base.observing.io_monitor import IOMonitor
from textfeed._base.observing.memos import altered_in, reads_behind, record_history
from textfeed._base.observing.reads import digest_of
from textfeed._base.observing.snapshot import Snapshot

KEY_CALLS = 8

# A function with `version=` may change its state and still be cached. This maps its state after a run to its
# state before, so that its next use in this process has the same key.
_states_before: dict[str, dict[str, str]] = {}


def digest_values(values: list[Any]) -> str:
    return digest_bytes(ascii(values).encode())


class FirstCalls:
    """Makes the first `KEY_CALLS` calls, and computes `recipe`.

    Effects and changes in these calls normally count as loading. With `is_whole` they count in full, since
    the first calls may do all the work, as when a generator fetches all rows before it yields one.
    """

    def __init__(
        self, codes: Mapping[str, UserCode], apply: Apply, calls: Callable[[], Iterable[Call]], is_whole: bool
    ) -> None:
        self._apply, self._calls = apply, calls
        self.monitor = IOMonitor()
        self.digested: Digested = {}
        self.results: deque[tuple[Any, Any]] = deque()
        """The arguments and results of the calls so far."""
        self.doubts: dict[UserCode, str] = {}
        """For each function whose key may not determine its results, the reason."""
        self._versioned: dict[UserCode, dict[str, str]] = {}

        before = self._walks(code for code in codes.values() if not code.is_known_pure)
        inherited = {memo: reads_behind(memo) for walk in before.values() for memo in walk.memos}
        reached = {memo: identity_of(memo, self.digested) for memo in inherited}
        rngs = Snapshot([], [], {}) if is_whole or inherited else None
        self.make(KEY_CALLS)
        effect, self.monitor.effect = self.monitor.effect or (rngs and rngs.change()), None
        if effect:  # They may have written what they read, as a library does that unpacks its model.
            self.monitor.reads = {name: digest_of(name) for name in self.monitor.reads}
        self.effect = effect if is_whole else None
        began = time.thread_time()
        self.walks = self._walks(codes.values())
        self.walk_seconds = time.thread_time() - began
        self.has_settled = all(
            code in self.walks and self.walks[code].parts == before[code].parts for code in before
        )
        """Whether the first calls changed nothing."""

        self.pure_memos: list[Any] = []
        """The `lru_cache`s that were filled without effects, and by calls whose reads are all known."""
        for memo, reads in inherited.items():
            self.monitor.add(reads or {})
            is_pure = not effect and (self.has_settled or self._still_is(memo, reached[memo]))
            self.pure_memos += [memo] if is_pure and reads is not None else []
        self.memos = [memo for memo in self.pure_memos if not altered_in(memo, may_call=True)]
        """Those of `pure_memos` whose entries no caller has modified. They stay out of the key."""
        record_history(self.pure_memos, self.monitor.reads)

        self.key_results = digest_values([result for _, result in self.results])
        results = {"results": self.key_results}
        self.recipe = {
            label: code.declared() | self._identity(code, before.get(code), is_whole) | results
            for label, code in codes.items()
        }
        self._remember_states(self.walks)

    def make(self, count: int) -> None:
        for code, argument in itertools.islice(self._calls(), len(self.results), len(self.results) + count):
            self.results.append((argument, self.monitor.run(partial(self._apply, code.function, argument))))

    def _walks(self, codes: Iterable[UserCode]) -> dict[UserCode, Walk]:
        walks = {}
        for code in codes:
            try:
                walks[code] = Walk(code.function, self.digested)
            except Unidentifiable as reason:
                self.doubts[code] = str(reason)
        return walks

    def _still_is(self, value: Any, identity: object) -> bool:
        return identity is not None and identity_of(value, self.digested) == identity

    def _identity(self, code: UserCode, before: Walk | None, is_whole: bool) -> dict[str, str]:
        if not (walk := self.walks.get(code)):
            return {}
        if walk.reads_clock:
            self.doubts[code] = "it reads the clock"
        identity, first = walk.parts, (before or walk).parts
        if code.version is not None:
            identity = self._versioned[code] = _states_before.get(digest_json(first), first)
        elif is_whole:
            identity = identity | {"first state": digest_json(first)}
        if unexplained := [results_in(memo) for memo in walk.memos if memo not in self.memos]:
            try:
                return identity | {"memos": Walk(unexplained, self.digested).parts["code"]}
            except Unidentifiable as reason:
                self.doubts[code] = f"it uses a cached function, and {reason}"
        return identity

    def _remember_states(self, walks: Mapping[UserCode, Walk]) -> None:
        for code in self._versioned.keys() & walks.keys():
            _states_before[digest_json(walks[code].parts)] = self._versioned[code]

    def close(self, *, has_state: bool) -> None:
        """Call this after a run whose result is cached, so that what it left in memory changes no key."""
        record_history(self.pure_memos, self.monitor.reads)
        if has_state:
            self._remember_states(self._walks(self._versioned))
