"""One run of users' functions over one dataset, whose result and effects must be those of a plain loop.

1. `begin` makes the first calls for real, in every run. Their results and the state after them are the key.
2. On a miss, `go_on` makes a few more. If nothing has changed, the rest may run in any order under a guard.
3. Once the guard objects, `go_back` undoes what it let through, and the rest is called in order.
4. The result is reused only if the state at the end is that of the key. So a hit leaves the same state.
"""

from __future__ import annotations

import contextlib
import itertools
import sys
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from typing import Any, TypeVar

from textfeed.errors import UsageError
from textfeed.identity.digests import digest_bytes, digest_json
from textfeed.identity.user_code import NotCachedWarning, UserCode
from textfeed.identity.values import Digested
from textfeed.identity.walk import Unidentifiable, Walk, results_in
from textfeed.observing.guard import DRAWS, Baseline, Guard, guard_in_worker
from textfeed.observing.memos import account_for, reads_behind
from textfeed.observing.reads import Reads, changed_in, digest_of, named_files
from textfeed.observing.undoing import Undo, undos_for
from textfeed.observing.witness import Witness
from textfeed.workers import SpreadFunction

_Result = TypeVar("_Result")
Call = tuple[UserCode, Any]
Apply = Callable[
    [Any, Any], Any
]  # From a function and an argument to a result that no later call can change.

_KEY_CALLS = 8
_FURTHER_CALLS = 13  # A prime, so that a counter that goes round in circles does not come back.
FIRST_CALLS = _KEY_CALLS + _FURTHER_CALLS
# Calls in order are checked after each chunk, unless that takes longer than these seconds and this share.
_CHECKING_SECONDS, _CHECKING_SHARE = 0.02, 0.2

# For functions with a `version`: from their state after a run to that before it, which keys go on using.
_vouched_states: dict[str, dict[str, str]] = {}


class Watch:
    """Use it within `witness.tapped`. `calls` gives the first calls, with fresh arguments each time."""

    def __init__(
        self, codes: Mapping[str, UserCode], apply: Apply, calls: Callable[[], Iterable[Call]]
    ) -> None:
        self._codes = codes
        self._apply = apply
        self._calls = calls
        self._watched = [code for code in codes.values() if not code.is_known_pure]
        self._witness = Witness()
        self._digested: Digested = {}
        self._walks: dict[UserCode, Walk] = {}
        self._keyed: dict[UserCode, dict[str, str]] = {}
        self._memos: list[Any] = []  # Those whose contents are accounted for.
        self._made: deque[tuple[Any, Any]] = (
            deque()
        )  # Arguments and results that the build has yet to ask for.
        self._is_ready = self._has_called = self._has_settled = False
        self._undos: list[Undo] = []
        self._checked_at = time.perf_counter()
        self._is_trusted = False
        self.obstacle: str | None = None
        """Why the result cannot be reused, as far as is known."""
        self._state: str | None = None
        self.in_order: str | None = None
        """Why the functions must be called on each row in turn, on the calling thread."""

    # Up to the key

    def begin(self, *, is_whole: bool = False) -> dict[str, Any]:
        """The functions' part of the recipe. With `is_whole`, the first calls may do the work of all."""
        before = {code: walk for code in self._watched if (walk := self._walk(code))}
        inherited = {memo: reads_behind(memo) for walk in before.values() for memo in walk.memos}
        reached = {memo: self._reach_of(memo) for memo in inherited}
        rngs = Baseline([], [], {}) if is_whole or inherited else None
        self._make(_KEY_CALLS)
        effect, self._witness.effect = self._witness.effect or (rngs and rngs.change()), None
        if effect:  # As these calls are made in every run, they may write a library's cache of a download.
            self._witness.reads = {name: digest_of(name) for name in self._witness.reads}
            self._state = effect if is_whole else None
        self._walks = {code: walk for code in self._codes.values() if (walk := self._walk(code))}
        self._has_settled = all(self._parts(code) == walk.parts for code, walk in before.items())
        for memo, reads in inherited.items():
            self._witness.add(reads or {})
            if (
                reads is not None
                and not effect
                and (self._has_settled or self._reach_of(memo) == reached[memo])
            ):
                self._memos.append(memo)
        account_for(self._memos, self._witness.reads)
        results = digest_bytes(ascii([result for _, result in self._made]).encode())
        recipe = {}
        for label, code in self._codes.items():
            earlier = before[code].parts if code in before else {}
            recipe[label] = code.declared() | self._identity(code, earlier, is_whole) | {"results": results}
        self._vouch()
        return recipe

    def _walk(self, code: UserCode) -> Walk | None:
        try:
            return Walk(code.function, self._digested)
        except Unidentifiable as reason:
            self._object(code, str(reason))
            return None

    def _reach_of(self, memo: Any) -> object:
        with contextlib.suppress(Unidentifiable):
            return Walk(memo, self._digested).parts
        return object()

    def _parts(self, code: UserCode) -> dict[str, str]:
        return self._walks[code].parts if code in self._walks else {}

    def _object(self, code: UserCode, reason: str) -> None:
        if not code.is_known_pure:
            self.in_order = self.in_order or reason
        if code.version is None:
            self.obstacle = self.obstacle or reason

    def _identity(self, code: UserCode, earlier: dict[str, str], is_whole: bool) -> dict[str, Any]:
        if not (walk := self._walks.get(code)):
            return {}
        if walk.reads_clock:
            self._object(code, "it reads the clock")
        if code.version is not None:
            self._keyed[code] = _vouched_states.get(digest_json(earlier), earlier or walk.parts)
            return self._keyed[code]
        identity = walk.parts | ({"first state": digest_json(earlier)} if is_whole else {})
        if unexplained := [results_in(memo) for memo in walk.memos if memo not in self._memos]:
            try:
                identity |= {"memos": Walk(unexplained, self._digested).parts["code"]}
            except Unidentifiable as reason:
                self._object(code, f"it uses a cached function, and {reason}")
        return identity

    def _vouch(self) -> None:
        for code, parts in self._keyed.items():
            _vouched_states[digest_json(self._parts(code))] = parts

    def _make(self, count: int) -> None:
        for code, argument in itertools.islice(self._calls(), len(self._made), len(self._made) + count):
            self._made.append((argument, self._witness.run(partial(self._apply, code.function, argument))))

    def ignore(self, paths: Iterable[str]) -> None:
        """Files and folders that the key covers already."""
        self._witness.ignore(paths)

    # After a miss

    def go_on(self, *, may_reorder: bool, is_remote: bool = False, assume_stateless: bool = False) -> None:
        """Find out, as far as a few calls show it, how the rest must be made."""
        if self._is_ready:
            return
        self._is_ready, self._is_trusted = True, assume_stateless
        known = [code for code in self._watched if code in self._walks]
        walks = [self._walks[code] for code in known]
        self._baseline = Baseline([code.function for code in known], walks, self._digested)
        for walk in walks:
            if any(name.startswith("library ") and name != "library textfeed" for name in walk.parts):
                self._witness.add(named_files(walk.met))
        if assume_stateless:
            self.in_order, self.guard = None, Guard(None, self._witness)
            return
        self._make(_FURTHER_CALLS)
        self._check()
        if not may_reorder or any(memo not in self._memos for walk in walks for memo in walk.memos):
            self.in_order = self.in_order or "it may depend on this process or machine"
        if len(self._made) < FIRST_CALLS and not is_remote:
            self.in_order = self.in_order or "it has had all rows"
        if not self.in_order:
            met = itertools.chain.from_iterable(walk.met for walk in walks)
            self._undos = undos_for(met) + [memo.cache_clear for memo in self._memos]
            self._undos += [undo for _, undo in self._baseline.rngs.values()]
            self.guard = Guard(self._baseline, self._witness, may_give_up=True)
            if not self._has_settled:
                self._try_again()

    def _try_again(self) -> None:
        """The first calls changed something. That was only loading if they give the same once more."""
        calls = list(itertools.islice(self._calls(), len(self._made)))
        try:
            again = self.guard.run(partial(_results, self._apply, calls))
        except Exception:
            again = None
        if ascii(again) != ascii([result for _, result in self._made]):
            self.go_back("it treats the first rows apart", is_at_start=True)

    def _check(self) -> None:
        if not self._is_trusted:
            self._state = self._state or self._witness.effect or self._baseline.change()
        self._checked_at = time.perf_counter()
        if self._state:
            self.in_order = self.in_order or f"it {self._state}"
            if any(code.version is None for code in self._watched):
                self.obstacle = self.obstacle or f"it {self._state}"

    @property
    def is_portable(self) -> bool:
        """Whether other processes would compute the same. Declared files are state that is out of sight."""
        return all(map(self._is_portable, self._codes.values()))

    @property
    def may_skip_repeats(self) -> bool:
        """No check sees a flag that is set and cleared in between, so only loading may assign."""
        return not self._has_settled or not any(walk.assigns for walk in self._walks.values())

    def _is_portable(self, code: UserCode) -> bool:
        return code in self._walks and self._walks[code].portable and not code.dependencies

    # In any order

    @cached_property
    def guard(self) -> Guard:
        """`go_on` sets it. On a cluster's node, it is made here."""
        warm_up = None if self._is_trusted else partial(_results, self._apply, self._calls())
        return guard_in_worker([code.function for code in self._watched], warm_up)

    def __getstate__(self) -> dict[str, Any]:
        first = list(itertools.islice(self._calls(), _KEY_CALLS))
        kept = ("_codes", "_apply", "_watched", "_is_trusted", "in_order")
        return {name: vars(self)[name] for name in kept} | {"_calls": partial(list, first), "_walks": {}}

    def spread(self, code: UserCode, processes: int) -> SpreadFunction:
        def pack() -> bytes | None:
            from textfeed.identity.packing import pack

            return pack(code.function) if self._is_portable(code) else None

        if code.is_known_pure or self.in_order:  # In order, the pipeline gets words and never calls it.
            return SpreadFunction(code.function, pack, processes)
        first = [argument for each, argument in itertools.islice(self._calls(), _KEY_CALLS) if each is code]
        return SpreadFunction(code.function, pack, processes, self.guard, partial(_guard, self._apply, first))

    def go_back(self, reason: str, *, is_at_start: bool) -> None:
        """Undo what calls out of order have changed. No call may be running."""
        self.in_order = reason
        self._witness.forbids, self._witness.effect = False, None
        if not is_at_start:
            self._made.clear()
        if self._baseline.change():
            for undo in self._undos:
                undo()
        if (change := self._baseline.change()) and any(code.version is None for code in self._watched):
            raise UsageError(
                f"{self.name} {change} on a few rows only, which cannot be undone after calls out of order. "
                'If that cannot change its results, pass version="1"; else call it in map or filter, with '
                "Build(workers=1)"
            )
        self._undos, self._has_called = [], True

    # In order

    def run(self, work: Callable[[], _Result]) -> _Result:
        self._has_called = True
        return self._witness.run(work)

    def result(self, code: UserCode, argument: Any) -> Any:
        """The next call's, within `run`."""
        if self._made:
            made_with, result = self._made.popleft()
            if type(argument) is not str or made_with == argument:
                return result
            self._made.clear()
        return self._apply(code.function, argument)

    # The verdict

    def evidence(self) -> Reads | None:
        """After a chunk: what it rests on, or None if a later build may not go on from it."""
        if not self.in_order:
            return self.guard.reads
        if self._state or self.obstacle or len(self._walks) < len(self._codes):
            return None
        share = _CHECKING_SHARE * (time.perf_counter() - self._checked_at)
        if self._baseline.seconds > max(_CHECKING_SECONDS, share):
            return None
        self._check()
        return None if self._state else dict(self._witness.reads)

    def accepts(self, evidence: Reads | None) -> bool:
        """Whether a chunk that an earlier build has left may stand in for the next calls."""
        if evidence is None or (self.in_order and (self._has_called or self._state)) or changed_in(evidence):
            return False
        if self.in_order:
            self._made.clear()
        return True

    def add(self, evidence: Reads | None) -> None:
        self._witness.add(evidence or {})

    def end(self) -> Reads:
        """After the last call: what the result rests on. This settles `obstacle`."""
        self._witness.forbids = False
        self._check()
        for name in changed_in(self._witness.reads):
            self.obstacle = self.obstacle or f"the {name} changed while it ran"
        if self._state:
            self._walks = {code: walk for code in self._keyed if (walk := self._walk(code))}
            self._vouch()
        else:
            account_for(self._memos, self._witness.reads)
        return dict(sorted(self._witness.reads.items()))

    @property
    def has_state(self) -> bool:
        return bool(self._state or self.obstacle)

    @property
    def name(self) -> str:
        return " or ".join(dict.fromkeys(code.name for code in self._watched or self._codes.values()))

    def warn(self) -> None:
        """Random numbers are state for certain, which leaves the user nothing to decide."""
        if self.obstacle is None or DRAWS in self.obstacle:
            return
        advice = (
            'If that cannot change its results, as with a memo, pass version="1" to cache them, and change '
            "the version whenever they would change."
        )
        message = f"The results of {self.name} are not cached: {self.obstacle}."
        is_vouched = self.obstacle.endswith("while it ran")
        warnings.warn(message if is_vouched else f"{message} {advice}", NotCachedWarning, _users_level())


def _users_level() -> int:
    """Python shows a warning once for each line, so it must name the user's."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(("textfeed.", "contextlib")):
        level, frame = level + 1, frame.f_back
    return level


def _results(apply: Apply, calls: Iterable[Call]) -> list[Any]:
    return [apply(code.function, argument) for code, argument in calls]


def _guard(apply: Apply, arguments: list[Any], function: Any) -> Guard:
    return guard_in_worker([function], lambda: [apply(function, each) for each in arguments])
