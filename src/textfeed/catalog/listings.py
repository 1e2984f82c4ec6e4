"""What a server has said about a dataset's files. It is asked once, so a dataset stays as it first was."""

import contextlib
import json
from collections.abc import Callable
from typing import Any

from textfeed._base.files import home, write_whole
from textfeed._base.identity.digests import digest_json
from textfeed.catalog.downloads import NotDownloadedError


def remembered(name: str, key: Any, ask: Callable[[], Any], *, download: bool, refresh: bool) -> Any:
    note = home() / "listings" / digest_json(key)
    if not refresh:
        with contextlib.suppress(FileNotFoundError, ValueError):
            return json.loads(note.read_bytes())
    if not download:
        raise NotDownloadedError(f"{name} has not been downloaded; pass download=True")
    text = json.dumps(ask(), default=str)
    note.parent.mkdir(parents=True, exist_ok=True)
    write_whole(note, text.encode())
    return json.loads(text)
