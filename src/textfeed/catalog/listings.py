"""Caches a server's listing of a dataset's files, which pins the dataset to the version first used."""

import contextlib
import json
from collections.abc import Callable
from typing import Any

from textfeed._base.files import home, write_whole
from textfeed._base.identity.digests import digest_json
from textfeed.catalog.downloads import NotDownloadedError


def cached_listing(name: str, key: Any, ask: Callable[[], Any], *, download: bool, refresh: bool) -> Any:
    """The JSON cached under `key`. `ask` is called only if there is none, or with `refresh`."""
    path = home() / "listings" / digest_json(key)
    if not refresh:
        with contextlib.suppress(FileNotFoundError, ValueError):
            return json.loads(path.read_bytes())
    if not download:
        raise NotDownloadedError(f"{name} has not been downloaded; pass download=True")
    text = json.dumps(ask(), default=str)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, text.encode())
    return json.loads(text)
