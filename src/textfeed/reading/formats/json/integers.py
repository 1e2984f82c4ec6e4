"""orjson reads an integer of more than 64 bits as a float, and says nothing."""

import json
from typing import Any

_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_ENOUGH_DIGITS = b"0" * len(str(2**63))


def with_exact_integers(parsed: Any, text: bytes) -> Any:
    """`parsed`, or the result of the `json` module if orjson may have rounded an integer in `text`."""
    return json.loads(text) if _ENOUGH_DIGITS in text.translate(_DIGITS_AS_ZEROS) else parsed
