"""An `lru_cache` hides what its function has read. This keeps track of the ones that were filled in view."""

import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple

from textfeed.observing.reads import Reads


class _Account(NamedTuple):
    misses: int
    reads: Reads


_accounts: weakref.WeakKeyDictionary[Any, _Account] = weakref.WeakKeyDictionary()


def reads_behind(memo: Any) -> Reads | None:
    """What was read to fill it, or None if its contents have other causes too."""
    info = memo.cache_info()
    if not info.currsize:
        return {}
    account = _accounts.get(memo)
    return account.reads if account and account.misses == info.misses else None


def account_for(memos: Iterable[Any], reads: Reads) -> None:
    """Since `reads_behind`, they were filled by calls that read no more than this and changed nothing."""
    for memo in memos:
        _accounts[memo] = _Account(memo.cache_info().misses, dict(reads))
