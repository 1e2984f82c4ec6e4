"""Which tokens of a vocabulary begin a word, judged by how the vocabulary marks its pieces."""

import re
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

# Where only a space marks a word, punctuation and ideographs count as words of their own, as for BERT.
_AFTER_SPACE_MARK = r"▁|[^\w\u0300-\u036f\u0900-\u0eff]|[\u3400-\u9fff]"
# Byte-level vocabularies write white space from U+0100 on, and an ideograph's first byte as ä to é.
_BYTE_LEVEL = r"[\u0100-\u0120!-/:-@\[-`{-~ä-é]"


def word_starts(tokens: Sequence[str], continuing_prefix: str, is_byte_level: bool) -> NDArray[np.bool_]:
    begins: Callable[[str], object] = re.compile(_BYTE_LEVEL if is_byte_level else _AFTER_SPACE_MARK).match
    if continuing_prefix:
        begins = lambda token: not token.startswith(continuing_prefix)  # noqa: E731
    return np.fromiter((bool(begins(token)) for token in tokens), bool, len(tokens))
