"""An `lru_cache` is no state as long as it holds what its function would give again. This checks that."""

import contextlib
import itertools
import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple

from textfeed._base.identity.walk import Unidentifiable, Walk, results_in
from textfeed._base.observing.reads import Reads, changed_in
from textfeed._base.observing.witness import Forbidden, Witness

# So many of the oldest entries are looked at, and of the newest. A memo with no more may hold models.
_SAMPLE = 8
_CONSTANTS = (str, bytes, int, float, bool, type(None), frozenset, tuple)


class _Account(NamedTuple):
    misses: int
    oldest: list[tuple[Any, Any]]
    reads: Reads


_accounts: weakref.WeakKeyDictionary[Any, _Account] = weakref.WeakKeyDictionary()
_fresh_digests: weakref.WeakKeyDictionary[Any, dict[Any, object]] = weakref.WeakKeyDictionary()


def _entries(memo: Any) -> dict[Any, Any]:
    held = results_in(memo)
    is_bounded = memo.cache_parameters()["maxsize"] is not None
    return dict(zip(held[::2], held[1::2], strict=True)) if is_bounded else held[0]  # type: ignore[return-value]


def reads_behind(memo: Any) -> Reads | None:
    """What was read to fill it. None if it was filled out of sight, or if that reads otherwise now."""
    if not (entries := _entries(memo)):
        _fresh_digests.pop(memo, None)
        return {}
    account = _accounts.get(memo)
    if not account or account.misses != memo.cache_info().misses or changed_in(account.reads):
        return None
    return account.reads if all(entries.get(key) is result for key, result in account.oldest) else None


def account_for(memos: Iterable[Any], reads: Reads) -> None:
    """Since `reads_behind`, they were filled by calls that read no more than this and changed nothing."""
    for memo in memos:
        oldest = list(itertools.islice(_entries(memo).items(), 1))
        _accounts[memo] = _Account(memo.cache_info().misses, oldest, dict(reads))


def altered_in(memo: Any, *, may_call: bool) -> dict[Any, object]:
    """A digest for each sampled entry that callers may have changed, such as a set that they add to.

    With `may_call`, the function is pure, and an entry is compared with what it gives now.
    """
    entries = _entries(memo)
    keys = {*itertools.islice(entries, _SAMPLE), *itertools.islice(reversed(entries), _SAMPLE)}
    fresh, altered = _fresh_digests.setdefault(memo, {}), {}
    for key in (key for key in keys if not _is_constant(entries[key])):
        is_cheap = len(entries) > _SAMPLE or type(entries[key]).__module__ in ("builtins", "collections")
        if may_call and is_cheap and key not in fresh:
            fresh[key] = _made_again(memo, key)
        if (digest := _digest(entries[key])) != fresh.get(key):
            altered[key] = digest
    _fresh_digests[memo] = {key: fresh[key] for key in keys & fresh.keys()}
    return altered


def _is_constant(value: Any) -> bool:
    return type(value) in _CONSTANTS and (type(value) is not tuple or all(map(_is_constant, value)))


def _digest(value: Any) -> object:
    with contextlib.suppress(Unidentifiable):
        return Walk(value).parts
    return "unreadable"


def _made_again(memo: Any, key: Any) -> object:
    """A key is the one argument, or all of them with a mark before the keywords, and then perhaps types."""
    parts = list(key) if type(key) is tuple else [key]
    marks = [place for place, part in enumerate(parts) if type(part) is object]
    if memo.cache_parameters()["typed"]:
        return None
    arguments, named = (parts[: marks[0]], parts[marks[0] + 1 :]) if marks else (parts, [])
    witness = Witness()
    witness.forbids = True
    with contextlib.suppress(Exception, Forbidden):
        keywords = dict(zip(named[::2], named[1::2], strict=True))
        digest = _digest(witness.run(lambda: memo.__wrapped__(*arguments, **keywords)))
        return None if digest == "unreadable" else digest
    return None
