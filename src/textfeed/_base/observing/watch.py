"""One run of users' functions over one dataset, whose result and effects must be those of a plain loop.

1. The first calls are made for real, in every run. Their results and the state after them are the key.
2. On a miss, `go_on` makes a few more. If nothing has changed, the rest may run in any order under a guard.
3. Once the guard objects, `go_back` undoes what it let through, and the rest is called in order.
4. The result is reused only if the state at the end is that of the key. So a hit leaves the same state.
"""

from __future__ import annotations

import itertools
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from typing import Any, TypeVar

from textfeed._base.identity.user_code import Apply, Call, NotCachedWarning, UserCode
from textfeed._base.observing.guard import DRAWS, Baseline, Guard, guard_in_worker
from textfeed._base.observing.opening import KEY_CALLS, Opening
from textfeed._base.observing.reads import Reads, changed_in, named_files
from textfeed._base.observing.undoing import Undo, undos_for
from textfeed._base.workers import SpreadFunction
from textfeed.errors import UsageError

_Result = TypeVar("_Result")

_FURTHER_CALLS = 13  # A prime, so that a counter that goes round in circles does not come back.
FIRST_CALLS = KEY_CALLS + _FURTHER_CALLS
# Calls in order are checked after each chunk, unless that takes longer than these seconds and this share.
_CHECKING_SECONDS, _CHECKING_SHARE = 0.02, 0.2
# A check that takes longer than this, and than a usual chunk's calls, is made only at the end.
_LONG_CHECK_SECONDS, _CALLS_IN_CHUNK = 0.2, 20_000
_ADVICE = (
    'If that cannot change its results, as with a memo, pass version="1" to cache them, and change the '
    "version whenever they would change."
)


class Watch:
    """Makes the first calls, which `calls` gives with fresh arguments each time. Use it within `tapped`."""

    def __init__(
        self,
        codes: Mapping[str, UserCode],
        apply: Apply,
        calls: Callable[[], Iterable[Call]],
        *,
        is_whole: bool = False,
    ) -> None:
        self._codes, self._apply, self._calls = list(codes.values()), apply, calls
        self._watched = [code for code in self._codes if not code.is_known_pure]
        self._opening = opening = Opening(codes, apply, calls, is_whole)
        self._witness, self._made, self._walks = opening.witness, opening.made, opening.walks
        self.recipe = opening.recipe
        doubts = opening.doubts
        self.obstacle = next((doubts[code] for code in doubts if code.version is None), None)
        """Why the result cannot be reused, as far as is known."""
        self.in_order = next((doubts[code] for code in doubts if code in self._watched), None)
        """Why the functions must be called on each row in turn, on the calling thread."""
        self._state = opening.effect
        self._advice = _ADVICE
        self._is_ready = self._is_trusted = self._has_called = False
        self._undos: list[Undo] = []

    def ignore(self, paths: Iterable[str]) -> None:
        """Files and folders that the key covers already."""
        self._witness.ignore(paths)

    @property
    def name(self) -> str:
        return " or ".join(dict.fromkeys(code.name for code in self._watched or self._codes))

    @property
    def is_portable(self) -> bool:
        """Whether other processes would compute the same. Declared files are state that is out of sight."""
        return all(map(self._is_portable, self._codes))

    @property
    def needs_this_thread(self) -> bool:
        """A library that may have settings in this process may have them in this thread, as PyTorch does."""
        return bool(self.in_order) or not all(map(self._is_portable, self._watched))

    def _is_portable(self, code: UserCode) -> bool:
        return code in self._walks and self._walks[code].portable and not code.dependencies

    @property
    def _is_vouched_for(self) -> bool:
        return all(code.version is not None for code in self._watched)

    # After a miss

    def go_on(self, *, may_reorder: bool, is_remote: bool = False, assume_stateless: bool = False) -> None:
        """Find out, as far as a few calls show it, how the rest must be made."""
        if self._is_ready:
            return
        self._is_ready, self._is_trusted = True, assume_stateless
        known = [code for code in self._watched if code in self._walks]
        walks, memos = [self._walks[code] for code in known], self._opening.memos
        functions = [code.function for code in known]
        self._baseline = Baseline(functions, walks, self._opening.digested, self._opening.pure_memos)
        for walk in walks:
            self._witness.add(named_files([*walk.met, *walk.texts]) if walk.libraries - {"textfeed"} else {})
        if assume_stateless:
            self.in_order, self.guard = None, Guard(None, self._witness)
            return
        if _has_other_threads() and not is_remote:  # Their draws can neither be told apart nor be undone.
            if any(walk.libraries or "random" in walk.standard for walk in walks):
                self.in_order = self.in_order or "it may draw random numbers beside other threads"
            elif len(known) == len(self._watched):
                self._baseline.rngs.clear()
        began = time.thread_time()
        self._opening.make(_FURTHER_CALLS)
        chunk_seconds = _CALLS_IN_CHUNK * (time.thread_time() - began) / _FURTHER_CALLS
        self._checked_at, self._baseline.seconds = time.perf_counter(), self._opening.walk_seconds
        if self._baseline.seconds > max(_LONG_CHECK_SECONDS, chunk_seconds) and not is_remote:
            self.in_order = self.in_order or "it holds too much to check often"
            return
        self._check()
        if not may_reorder or any(memo not in memos for walk in walks for memo in walk.memos):
            self.in_order = self.in_order or "it may depend on this process or machine"
        if len(self._made) < FIRST_CALLS and not is_remote:
            self.in_order = self.in_order or "it has had all rows"
        if not self.in_order:
            self._undos = undos_for(walks) + [memo.cache_clear for memo in memos]
            self._undos += [undo for _, undo in self._baseline.rngs.values()]
            self.guard = Guard(self._baseline, self._witness, may_give_up=True)
            self._repeat_first_calls()

    def _repeat_first_calls(self) -> None:
        """Other results show state that is out of sight, or that the first calls did more than loading."""
        calls = list(itertools.islice(self._calls(), len(self._made)))
        try:
            again = self.guard.run(partial(_results, self._apply, calls))
        except Exception:
            self.go_back("it keeps state from its first rows", is_at_start=True)
            return
        if ascii(again) != ascii([result for _, result in self._made]):
            self.go_back("it keeps state from its first rows", is_at_start=True)
            if self._opening.has_settled:
                self._state = "gives other results for the same rows"
                self._check()

    def _check(self) -> None:
        if not self._is_trusted:
            self._state = self._state or self._witness.effect or self._baseline.change()
        self._checked_at = time.perf_counter()
        if self._state:
            self.in_order = self.in_order or f"it {self._state}"
            if not self._is_vouched_for or self._state.startswith(DRAWS):
                self.obstacle = self.obstacle or f"it {self._state}"

    # In any order

    @cached_property
    def guard(self) -> Guard:
        """`go_on` sets it. On a cluster's node, it is made here."""
        warm_up = None if self._is_trusted else partial(_results, self._apply, self._calls())
        return guard_in_worker([code.function for code in self._watched], warm_up)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: vars(self)[name] for name in ("_apply", "_watched", "_is_trusted", "in_order")}
        return state | {"_calls": partial(list, list(itertools.islice(self._calls(), KEY_CALLS)))}

    def spread(self, code: UserCode, processes: int, *, is_distinct: bool = False) -> SpreadFunction:
        """`is_distinct` says that it will get each distinct argument once."""

        def pack() -> bytes | None:
            from textfeed._base.identity.packing import pack

            return pack(code.function, self._walks[code]) if self._is_portable(code) else None

        if code.is_known_pure or self.in_order:  # In order, a pipeline gets words and never calls it.
            return SpreadFunction(code.function, pack, processes)
        first = [argument for each, argument in itertools.islice(self._calls(), KEY_CALLS) if each is code]
        function = self.guard.for_distinct(code.function) if is_distinct else code.function
        return SpreadFunction(
            function, pack, processes, self.guard, partial(_guarded, self._apply, first, is_distinct)
        )

    def go_back(self, reason: str, *, is_at_start: bool) -> None:
        """Undo what calls out of order have changed. No call may be running."""
        self.in_order = reason
        self._witness.forbids, self._witness.effect = False, None
        if not is_at_start:
            self._made.clear()
        if self._baseline.change():
            for undo in self._undos:
                undo()
            if (change := self._baseline.change()) and not self._is_vouched_for:
                raise UsageError(
                    f"{self.name} {change} on a few rows only, which cannot be undone after calls out of "
                    'order. If that cannot change its results, pass version="1"; else call it in map or '
                    "filter, with Build(workers=1)"
                )
        self._undos, self._has_called = [], True

    # In order

    def run(self, work: Callable[[], _Result]) -> _Result:
        self._has_called = True
        return self._witness.run(work)

    def result(self, code: UserCode, argument: Any) -> Any:
        """The next call's, within `run`. The first ones are known already."""
        if self._made:
            made_with, result = self._made.popleft()
            if type(argument) is not str or made_with == argument:
                return result
            self._made.clear()
        return self._apply(code.function, argument)

    # Going on from an earlier build

    def evidence(self) -> Reads | None:
        """After a chunk: what it rests on, or None if a later build may not go on from it."""
        if not self.in_order:
            return self.guard.reads
        if self._state or self._opening.doubts:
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

    # The verdict

    def end(self) -> Reads:
        """After the last call: what the result rests on. This settles `obstacle`."""
        self._witness.forbids = False
        self._check()
        if not self.obstacle and (changed := changed_in(self._witness.reads)):
            self.obstacle, self._advice = f"the {min(changed)} changed while it ran", ""
        if not self.obstacle:
            self._opening.close(has_state=bool(self._state))
        return dict(sorted(self._witness.reads.items()))

    @property
    def has_state(self) -> bool:
        return bool(self._state or self.obstacle)

    def warn(self) -> None:
        """Random numbers are state for certain, which leaves the user nothing to decide."""
        if self.obstacle and DRAWS not in self.obstacle:
            message = f"The results of {self.name} are not cached: {self.obstacle}. {self._advice}"
            warnings.warn(message.rstrip(), NotCachedWarning, _users_level())


def _has_other_threads() -> bool:
    others = (each for each in threading.enumerate() if each is not threading.current_thread())
    return any(
        not each.daemon and not each.name.startswith(("textfeed", "ExecutorManager")) for each in others
    )


def _users_level() -> int:
    """Python shows a warning once for each line, so it must name the user's."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(("textfeed.", "contextlib")):
        level, frame = level + 1, frame.f_back
    return level


def _results(apply: Apply, calls: Iterable[Call]) -> list[Any]:
    return [apply(code.function, argument) for code, argument in calls]


def _guarded(apply: Apply, arguments: list[Any], is_distinct: bool, function: Any) -> tuple[Any, Guard]:
    guard = guard_in_worker([function], lambda: [apply(function, each) for each in arguments])
    return guard.for_distinct(function) if is_distinct else function, guard
