"""How a BPE vocabulary spells text: with a character for each byte, or with a mark for each space."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from textfeed._base.ragged import Ragged, offsets_from
from textfeed.encoding.tokenizers.engine import BYTE_CHARACTERS, SEPARATOR

SPACE_MARK = "▁"
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]
_NO_TEXT = 0xFE  # No UTF-8 holds this byte.


def code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le"), np.uint32)


class Alphabet:
    def __init__(self, tokens: Collection[str], is_byte_level: bool, falls_back_to_bytes: bool) -> None:
        self.is_byte_level = is_byte_level
        self._tokens = tokens
        self._falls_back_to_bytes = falls_back_to_bytes
        for_bytes = BYTE_CHARACTERS if is_byte_level else BYTE_TOKENS
        # Some bytes occur in no UTF-8.
        needed = [each for byte, each in enumerate(for_bytes) if byte < 0xF5 and byte not in (0xC0, 0xC1)]
        self.has_every_byte = (is_byte_level or falls_back_to_bytes) and all(
            each in tokens for each in needed
        )

    def symbols(self, character: str) -> list[str]:
        """The tokens that the merges begin with."""
        if self.is_byte_level:
            return [BYTE_CHARACTERS[byte] for byte in character.encode()]
        character = character.replace(" ", SPACE_MARK)
        if character in self._tokens or not self._falls_back_to_bytes:
            return [character]
        return [BYTE_TOKENS[byte] for byte in character.encode()]

    def has(self, character: str) -> bool:
        return self.has_every_byte or all(each in self._tokens for each in self.symbols(character))

    def spelled(self, text: bytes) -> str:
        if self.is_byte_level:
            return text.decode("latin-1").translate(BYTE_CHARACTERS)
        return text.decode().replace(" ", SPACE_MARK)

    def texts_of_tokens(self) -> Ragged:
        """The bytes that each token stands for."""
        if not self.is_byte_level:
            return Ragged.of_strings(
                each.replace(" ", SEPARATOR).replace(SPACE_MARK, " ") for each in self._tokens
            )
        bytes_by_code = np.full(ord(max(BYTE_CHARACTERS)) + 2, _NO_TEXT, np.uint8)
        bytes_by_code[code_points(BYTE_CHARACTERS)] = np.arange(256)
        offsets = offsets_from(np.fromiter(map(len, self._tokens), np.int64, len(self._tokens)))
        return Ragged(offsets, bytes_by_code.take(code_points("".join(self._tokens)), mode="clip"))
