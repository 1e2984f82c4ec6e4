"""Says in words how two recipes, or two loaders' settings, differ."""

import re
from collections.abc import Mapping
from typing import Any

DIGEST = re.compile(r"[0-9a-f]{32,}")


def differences(before: Any, now: Any, path: tuple[str, ...] = ()) -> list[str]:
    if not (isinstance(before, Mapping) and isinstance(now, Mapping)):
        return [] if before == now else [_describe(path, before, now)]
    # With no key in common it is a thing of another kind, whose details would only be noise.
    if path and before != now and not before.keys() & now.keys():
        return [f"{' '.join(path)} changed"]
    keys = dict.fromkeys([*now, *before])
    return [change for key in keys for change in differences(before.get(key), now.get(key), (*path, key))]


def _describe(path: tuple[str, ...], before: Any, now: Any) -> str:
    values = f" from {before!r} to {now!r}"
    return f"{' '.join(path)} changed{'' if DIGEST.search(values) or len(values) > 200 else values}"
