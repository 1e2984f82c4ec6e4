"""JSON behind its own checksum, for the files that only save work: receipts, and the list of parts."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from textfeed._base.identity.digests import digest_bytes
from textfeed.errors import DamagedError


def seal(value: Any) -> bytes:
    content = json.dumps(value).encode()
    return digest_bytes(content).encode() + b" " + content


@contextlib.contextmanager
def unsealed(data: bytes) -> Iterator[Any]:
    """Gives the value. An error in taking it apart counts as damage, as another release's may differ."""
    digest, _, content = data.partition(b" ")
    try:
        if digest != digest_bytes(content).encode():
            raise ValueError("it does not match its checksum")
        yield json.loads(content)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise DamagedError(repr(error)) from None
