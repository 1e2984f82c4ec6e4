"""One run of users' functions over one dataset, whose result and effects must be those of a plain loop.

1. The constructor makes the first calls. Their results and the state after them go into the cache key.
2. On a cache miss, `go_on` makes a few more. If those look pure, the rest run in any order under a `Guard`.
3. If the guard raises, `fall_back` undoes the changes, and the remaining calls are made in order.
4. `end` allows caching only if the final state is that of the key. So a hit leaves the same state as a miss.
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
from textfeed._base.observing.first_calls import KEY_CALLS, FirstCalls, digest_values
from textfeed._base.observing.guard import Guard, guard_in_worker
from textfeed._base.observing.io_monitor import BlockedEffect
from textfeed._base.observing.reads import Reads, changed_in, named_files
from textfeed._base.observing.snapshot import DRAWS, Snapshot
from textfeed._base.observing.undoing import Undo
from textfeed._base.workers import SpreadFunction
from textfeed.errors import UsageError

_Result = TypeVar("_Result")

_FURTHER_CALLS = 13  # A prime, so that a counter with a shorter period does not end where it began.
FIRST_CALLS = KEY_CALLS + _FURTHER_CALLS
# Calls in order are checked after each chunk, so that a build can resume there. The check is skipped if it
# takes more than these seconds and more than this share of the time since the last one.
_CHECKING_SECONDS, _CHECKING_SHARE = 0.02, 0.2
# A check that takes longer than this, and than a usual chunk's calls, is made only at the end.
_LONG_CHECK_SECONDS, _CALLS_IN_CHUNK = 0.2, 20_000
_ADVICE = (
    'If that cannot change its results, as with a memo, pass version="1" to cache them, and change the '
    "version whenever they would change."
)


class Watch:
    """Decides how users' functions are called, and whether their results are cached. Use it in `io_hooks`.

    Args:
        codes: The functions, under their labels in the recipe.
        apply: Makes one call.
        calls: Returns the run's first calls, in order, with fresh arguments each time.
        is_whole: See `FirstCalls`.
    """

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
        self._first = first_calls = FirstCalls(codes, apply, calls, is_whole)
        self._monitor, self._walks = first_calls.monitor, first_calls.walks
        self._pending = first_calls.results  # Calls that were made ahead, until `result` hands them out.
        self.recipe = first_calls.recipe
        doubts = first_calls.doubts
        self.obstacle = next((doubts[code] for code in doubts if code.version is None), None)
        """Why the result cannot be cached, or None if no reason is known yet."""
        self.in_order = next((doubts[code] for code in doubts if code in self._watched), None)
        """Why the functions must be called on each row in turn, on the calling thread; or None."""
        self._impurity = first_calls.effect
        """The first effect or change of state, as a phrase that follows "it"; or None."""
        self._advice = _ADVICE
        self._is_ready = self._assumes_stateless = self._has_called = self._is_checked = False
        self._undos: list[Undo] = []

    def ignore(self, paths: Iterable[str]) -> None:
        """Do not record reads of these files and folders, which the cache key covers already."""
        self._monitor.ignore(paths)

    @property
    def name(self) -> str:
        return " or ".join(dict.fromkeys(code.name for code in self._watched or self._codes))

    @property
    def is_portable(self) -> bool:
        """Whether other processes would compute the same. With `depends_on=`, we cannot tell."""
        return all(map(self._is_portable, self._codes))

    @property
    def needs_this_thread(self) -> bool:
        """Whether calls must stay on the calling thread. PyTorch, for one, has settings per thread."""
        return bool(self.in_order) or not all(map(self._is_portable, self._watched))

    def _is_portable(self, code: UserCode) -> bool:
        return code in self._walks and self._walks[code].portable and not code.dependencies

    @property
    def _all_have_versions(self) -> bool:
        return all(code.version is not None for code in self._watched)

    # After a miss

    def go_on(self, *, may_reorder: bool, is_remote: bool = False, assume_stateless: bool = False) -> None:
        """After a cache miss, make a few more calls, and set either `in_order` or `guard` for the rest.

        Args:
            may_reorder: Whether the caller would make calls out of order at all.
            is_remote: The calls will run on a cluster.
            assume_stateless: The user's promise that the functions are pure. Only their reads are recorded.
        """
        if self._is_ready:
            return
        self._is_ready, self._assumes_stateless = True, assume_stateless
        known = [code for code in self._watched if code in self._walks]
        walks, memos = [self._walks[code] for code in known], self._first.memos
        functions = [code.function for code in known]
        self._snapshot = Snapshot(functions, walks, self._first.digested, self._first.pure_memos)
        for walk in walks:
            if walk.libraries - {"textfeed"}:
                self._monitor.add(named_files([*walk.reached, *walk.texts]))
        if assume_stateless:
            self.in_order, self.guard = None, Guard(None, self._monitor)
            return
        if _has_other_threads() and not is_remote:  # They may use the global RNGs at the same time.
            if any(walk.libraries or "random" in walk.standard for walk in walks):
                self.in_order = self.in_order or "it may draw random numbers beside other threads"
            elif len(known) == len(self._watched):
                self._snapshot.rngs.clear()
        began = time.thread_time()
        self._first.make(_FURTHER_CALLS)
        chunk_seconds = _CALLS_IN_CHUNK * (time.thread_time() - began) / _FURTHER_CALLS
        self._checked_at, self._snapshot.seconds = time.perf_counter(), self._first.walk_seconds
        if self._snapshot.seconds > max(_LONG_CHECK_SECONDS, chunk_seconds) and not is_remote:
            self.in_order = self.in_order or "it holds too much to check often"
            return
        self._check()
        if not may_reorder or any(memo not in memos for walk in walks for memo in walk.memos):
            self.in_order = self.in_order or "it may depend on this process or machine"
        if len(self._pending) < FIRST_CALLS and not is_remote:
            self.in_order = self.in_order or "it has had all rows"
        if not self.in_order:
            self._undos = self._snapshot.undos(memos)
            self.guard = Guard(self._snapshot, self._monitor, may_give_up=True)
            self._repeat_first_calls()

    def _repeat_first_calls(self) -> None:
        """If the results differ, there is state that we cannot see, or the first calls did more than load."""
        calls = list(itertools.islice(self._calls(), len(self._pending)))
        try:
            again = self.guard.run(partial(_results, self._apply, calls))
        except Exception:
            self.fall_back("it keeps state from its first rows", is_at_start=True)
            return
        if ascii(again) != ascii([result for _, result in self._pending]):
            self.fall_back("it keeps state from its first rows", is_at_start=True)
            if self._first.has_settled:
                self._impurity = "gives other results for the same rows"
                self._check()

    def _check(self) -> None:
        if not self._assumes_stateless:
            self._impurity = self._impurity or self._monitor.effect or self._snapshot.change()
        self._checked_at, self._is_checked = time.perf_counter(), True
        if self._impurity:
            self.in_order = self.in_order or f"it {self._impurity}"
            if not self._all_have_versions or self._impurity.startswith(DRAWS):
                self.obstacle = self.obstacle or f"it {self._impurity}"

    # In any order

    @cached_property
    def guard(self) -> Guard:
        """`go_on` sets it. On a cluster's node, it is made here."""
        warm_up = None if self._assumes_stateless else partial(_results, self._apply, self._calls())
        return guard_in_worker([code.function for code in self._watched], warm_up)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: vars(self)[name] for name in ("_apply", "_watched", "_assumes_stateless", "in_order")}
        return state | {"_calls": partial(list, list(itertools.islice(self._calls(), KEY_CALLS)))}

    def spread(self, code: UserCode, processes: int, *, is_distinct: bool = False) -> SpreadFunction:
        """The function, ready for up to `processes` processes. With `is_distinct`, no argument repeats."""

        def pack() -> bytes | None:
            from textfeed._base.identity.packing import pack

            return pack(code.function, self._walks[code]) if self._is_portable(code) else None

        if code.is_known_pure or self.in_order:  # In order, the words come from `result`; this is not called.
            return SpreadFunction(code.function, pack, processes)
        first = [argument for each, argument in itertools.islice(self._calls(), KEY_CALLS) if each is code]
        function = self.guard.for_distinct(code.function) if is_distinct else code.function
        make_worker_guard = partial(_guarded, self._apply, first, is_distinct)
        return SpreadFunction(function, pack, processes, self.guard, make_worker_guard)

    def fall_back(self, reason: str, *, is_at_start: bool) -> None:
        """Switch to calls in order, and undo what those out of order have changed. No call may be running."""
        self.in_order = reason
        self._monitor.blocks_effects, self._monitor.effect = False, None
        if not is_at_start:
            self._pending.clear()
        if self._snapshot.change():
            for undo in self._undos:
                undo()
            if (change := self._snapshot.change()) and not self._all_have_versions:
                raise UsageError(
                    f"{self.name} {change} on a few rows only, which cannot be undone after calls out of "
                    'order. If that cannot change its results, pass version="1"; else call it in map or '
                    "filter, with Build(workers=1)"
                )
        self._undos, self._has_called, self._is_checked = [], True, False

    # In order

    def run(self, work: Callable[[], _Result]) -> _Result:
        self._has_called, self._is_checked = True, False
        return self._monitor.run(work)

    def result(self, code: UserCode, argument: Any) -> Any:
        """The result of the next call, inside `run`. The first calls are not made a second time."""
        if self._pending:
            made_with, result = self._pending.popleft()
            if type(argument) is not str or made_with == argument:
                return result
            self._pending.clear()
        return self._apply(code.function, argument)

    # Resuming an interrupted build

    def evidence(self) -> Reads | None:
        """The reads so far, for a finished chunk's receipt. None if no later build may reuse the chunk."""
        if not self.in_order:
            return self.guard.reads
        if self._impurity or self._first.doubts or self._pending:  # Calls made ahead hide the state here.
            return None
        share = _CHECKING_SHARE * (time.perf_counter() - self._checked_at)
        if self._snapshot.seconds > max(_CHECKING_SECONDS, share):
            return None
        self._check()
        return None if self._impurity else dict(self._monitor.reads)

    def accepts(self, evidence: Reads | None) -> bool:
        """Whether an earlier build's chunk, whose receipt has `evidence`, may replace the next calls."""
        cannot_skip = self.in_order and (self._has_called or self._impurity)
        if evidence is None or cannot_skip or changed_in(evidence):
            return False
        if self.in_order:
            self._pending.clear()
        return True

    def add(self, evidence: Reads | None) -> None:
        """Count a chunk's reads as this run's. They may come from another node or an earlier build."""
        self._monitor.add(evidence or {})

    # Sharing results with builds over other rows. That is safe for a run of rows whose calls begin and end
    # in the state of the key, which is called being at rest here.

    @property
    def began_at_rest(self) -> bool:
        return self._first.has_settled or not self.in_order

    @property
    def first_results(self) -> str:
        return self._first.key_results

    def may_skip(self) -> bool:
        """In order: whether another build's results may replace the next calls."""
        if self._first.doubts or (self._pending and (self._has_called or not self._first.has_settled)):
            return False
        if not self._is_checked:
            self._check()
        if not self._impurity:
            self._pending.clear()
        return not self._impurity

    def is_repeatable(self) -> bool:
        """After the last call: whether the functions show no sign of a state that cannot be seen."""
        return not self.has_state and (not self.in_order or self.repeats(self._calls(), self.first_results))

    def repeats(self, calls: Iterable[Call], results: str) -> bool:
        """Whether these calls give the `first_results` of a run that began with them. They leave no trace."""
        if not self._is_checked:
            self._check()
        if self._impurity or self._first.doubts:
            return False
        monitor, undos = self._monitor, self._undos or self._snapshot.undos(self._first.memos)
        blocked, monitor.blocks_effects = monitor.blocks_effects, True
        try:
            again = digest_values(
                monitor.run(partial(_results, self._apply, itertools.islice(calls, KEY_CALLS)))
            )
        except (Exception, BlockedEffect):
            again = None
        had_effect, monitor.effect, monitor.blocks_effects = monitor.effect, None, blocked
        if not self._assumes_stateless and self._snapshot.change():
            for undo in undos:
                undo()
            self._is_checked = False
            return False
        return again == results and not had_effect

    # After the last call

    def end(self) -> Reads:
        """Make the final check, which settles `obstacle`. Returns the reads that the result depends on."""
        self._monitor.blocks_effects = False
        self._check()
        if not self.obstacle and (changed := changed_in(self._monitor.reads)):
            self.obstacle, self._advice = f"the {min(changed)} changed while it ran", ""
        if not self.obstacle:
            self._first.close(has_state=bool(self._impurity))
        return dict(sorted(self._monitor.reads.items()))

    @property
    def has_state(self) -> bool:
        return bool(self._impurity or self.obstacle)

    def warn(self) -> None:
        """Say why the results are not cached. Not for random draws, where `version=` would not help."""
        if self.obstacle and DRAWS not in self.obstacle:
            message = f"The results of {self.name} are not cached: {self.obstacle}. {self._advice}"
            warnings.warn(message.rstrip(), NotCachedWarning, _users_level())


def _has_other_threads() -> bool:
    others = (each for each in threading.enumerate() if each is not threading.current_thread())
    ours = "textfeed", "ExecutorManager"  # The second is loky's.
    return any(not each.daemon and not each.name.startswith(ours) for each in others)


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
