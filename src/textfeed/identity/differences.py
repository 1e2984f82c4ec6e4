"""Says in words how two recipes, or two loaders' settings, differ."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

DIGEST = re.compile(r"[0-9a-f]{32,}")


def leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from leaves(inner, (*path, key))
    else:
        yield path, value


def differences(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    old, new = dict(leaves(before)), dict(leaves(now))
    return [
        _describe(path, old.get(path), new.get(path)) for path in new | old if old.get(path) != new.get(path)
    ]


def _describe(path: tuple[str, ...], before: Any, now: Any) -> str:
    values = f" from {before!r} to {now!r}"
    return f"{' '.join(path)} changed{'' if DIGEST.search(values) or len(values) > 200 else values}"
