"""Tells whether a memo (an `lru_cache`) counts as state.

It does not, as long as it holds only what its function would return again. That fails if a file behind an
entry has changed, or if a caller has modified a cached object.
"""

import contextlib
import itertools
import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple

from textfeed._base.identity.walk import identity_of, results_in
from textfeed._base.observing.io_monitor import BlockedEffect, IOMonitor
from textfeed._base.observing.reads import Reads, changed_in

# This many of the oldest entries are checked, and as many of the newest.
_SAMPLE = 8
_CONSTANTS = (str, bytes, int, float, bool, type(None), frozenset, tuple)


class _History(NamedTuple):
    """A memo as we last saw it, and what had been read to fill it."""

    misses: int
    oldest: list[tuple[Any, Any]]
    reads: Reads


_histories: weakref.WeakKeyDictionary[Any, _History] = weakref.WeakKeyDictionary()
_fresh_digests: weakref.WeakKeyDictionary[Any, dict[Any, object]] = weakref.WeakKeyDictionary()


def _entries(memo: Any) -> dict[Any, Any]:
    held = results_in(memo)
    is_bounded = memo.cache_parameters()["maxsize"] is not None
    return dict(zip(held[::2], held[1::2], strict=True)) if is_bounded else held[0]  # type: ignore[return-value]


def reads_behind(memo: Any) -> Reads | None:
    """What was read to fill a memo. None if it was filled unobserved, or if any of that has changed."""
    if not (entries := _entries(memo)):
        _fresh_digests.pop(memo, None)
        return {}
    history = _histories.get(memo)
    if not history or history.misses != memo.cache_info().misses or changed_in(history.reads):
        return None
    return history.reads if all(entries.get(key) is result for key, result in history.oldest) else None


def record_history(memos: Iterable[Any], reads: Reads) -> None:
    """Note that only pure calls have filled these memos since `reads_behind`, and what those calls read."""
    for memo in memos:
        oldest = list(itertools.islice(_entries(memo).items(), 1))
        _histories[memo] = _History(memo.cache_info().misses, oldest, dict(reads))


def altered_in(memo: Any, *, may_call: bool) -> dict[Any, object]:
    """A digest for each sampled entry that callers may have changed, such as a set that they add to.

    With `may_call`, the memo's function is known to be pure. It is called again, and entries that equal the
    fresh result are left out.
    """
    entries = _entries(memo)
    keys = {*itertools.islice(entries, _SAMPLE), *itertools.islice(reversed(entries), _SAMPLE)}
    fresh, altered = _fresh_digests.setdefault(memo, {}), dict[Any, object]()
    for key in (key for key in keys if not _is_constant(entries[key])):
        # A memo with a few objects of a library's class may hold models, which are slow to load again.
        is_cheap = len(entries) > _SAMPLE or type(entries[key]).__module__ in ("builtins", "collections")
        if may_call and is_cheap and key not in fresh:
            fresh[key] = _recomputed(memo, key)
        if (digest := identity_of(entries[key]) or "unreadable") != fresh.get(key):
            altered[key] = digest
    _fresh_digests[memo] = {key: fresh[key] for key in keys & fresh.keys()}
    return altered


def _is_constant(value: Any) -> bool:
    return type(value) in _CONSTANTS and (type(value) is not tuple or all(map(_is_constant, value)))


def _recomputed(memo: Any, key: Any) -> object:
    """The digest of a fresh result for a memo's key, or None if there is none to be had.

    `lru_cache`'s key is the only argument, or a tuple of all arguments with a sentinel before the keywords.
    """
    parts = list(key) if type(key) is tuple else [key]
    marks = [index for index, part in enumerate(parts) if type(part) is object]
    if memo.cache_parameters()["typed"]:
        return None
    arguments, named = (parts[: marks[0]], parts[marks[0] + 1 :]) if marks else (parts, [])
    monitor = IOMonitor(blocks_effects=True)
    with contextlib.suppress(Exception, BlockedEffect):
        keywords = dict(zip(named[::2], named[1::2], strict=True))
        return identity_of(monitor.run(lambda: memo.__wrapped__(*arguments, **keywords)))
    return None
