"""What a tokenizer's tokens spell, and what it makes of single characters. Both are found by trying it."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from textfeed._base.ragged import Ragged, offsets_from
from textfeed.encoding.tokenizers.engine import BYTE_CHARACTERS
from textfeed.encoding.tokenizers.pretrained import Pretrained

UNKNOWN = b"\xff"  # Spells the unknown token. No UTF-8 holds this byte.
# A letter and a symbol that hardly any vocabulary has. Some tokenizers make words of each kind apart.
_RARE = ("\U00010b21", "\U0001f73a")
_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")
_BYTE_OF = {character: byte for byte, character in enumerate(BYTE_CHARACTERS)}

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


@functools.lru_cache(1 << 16)
def folded(text: str) -> str:
    """Without case, composition and white space, which depend on a character's neighbours."""
    return "".join(unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold()).split())


def _remembered(
    known: dict[_Key, _Value], keys: Sequence[_Key], find: Callable[[list[_Key]], list[_Value]]
) -> list[_Value]:
    if new := [key for key in dict.fromkeys(keys) if key not in known]:
        known.update(zip(new, find(new), strict=True))
    return [known[key] for key in keys]


def usual_spellings(tokenizer: Pretrained) -> Ragged:
    """The text of every token as UTF-8. This is quick and tries nothing, so the caller checks the result."""
    tokens = tokenizer.vocab.strings
    if not tokenizer.marking[1]:
        return Ragged.of_bytes([_bytes_of(token.replace("▁", " ")) for token in tokens.decode()])
    bytes_by_code = np.zeros(512, np.uint8)
    bytes_by_code[list(map(ord, _BYTE_OF))] = list(_BYTE_OF.values())
    codes = np.frombuffer(str(tokens.values.data, "utf-8").encode("utf-32-le"), np.int32)
    offsets = offsets_from(tokens.values >> 6 != 2)[tokens.offsets]  # In characters.
    # An added token stands for itself, and not for bytes.
    others = np.flatnonzero(~np.isin(codes, list(map(ord, _BYTE_OF))))
    is_added = np.zeros(len(tokens), bool)
    is_added[np.searchsorted(offsets, others, "right") - 1] = True
    both = Ragged.concat([Ragged(offsets, bytes_by_code.take(codes, mode="clip")), tokens])
    return both.take(np.arange(len(tokens)) + len(tokens) * is_added)


def _bytes_of(token: str) -> bytes:
    return bytes.fromhex(found[1]) if (found := _BYTE_TOKEN.fullmatch(token)) else token.encode()


class Spellings:
    """Caches its answers for one build, whose threads share it."""

    def __init__(self, tokenizer: Pretrained) -> None:
        self._tokenizer = tokenizer
        self._tokens = tokenizer.vocab.tokens
        self._prefix, self._is_byte_level = tokenizer.marking
        # Some vocabularies mark a word's last piece, as in `a</w>`.
        self._suffix = "".join(self._tokens[each] for each in self._ids(["a"])[0]).partition("a")[2]
        self._spelled: dict[int, bytes] = {}
        # The unknown token may have any name.
        (rare,) = self._ids(_RARE[:1])
        solid = [token for token, spelled in zip(rare, self.of_tokens(rare), strict=True) if spelled.strip()]
        is_unknown = len(solid) == 1 and _RARE[0] not in self._spelled[solid[0]].decode(errors="replace")
        self._unknown = {*tokenizer.facts.roles["unk"], *(solid if is_unknown else ())}
        self._spelled |= dict.fromkeys(self._unknown, UNKNOWN)
        self.composes = functools.cache(self._composes)
        self._forms: dict[str, tuple[str, bool]] = {}
        self._joining: dict[str, int] = {}

    def _ids(self, texts: Sequence[str]) -> list[list[int]]:
        rows: list[list[int]] = self._tokenizer.encode(Ragged.of_strings(texts)).as_lists().to_pylist()
        return rows

    def of_tokens(self, tokens: Sequence[int]) -> list[bytes]:
        """The text of each token as UTF-8, perhaps with a part of a character at either end."""
        return _remembered(self._spelled, tokens, self._spell)

    def _spell(self, tokens: list[int]) -> list[bytes]:
        texts = [self._tokens[each].removeprefix(self._prefix).removesuffix(self._suffix) for each in tokens]
        if not self._is_byte_level:
            texts = texts if self._prefix else [text.replace("▁", " ") for text in texts]
            return list(map(_bytes_of, texts))
        # An added token stands for itself, and not for bytes.
        return [
            text.encode()
            if ids == [token] or not _BYTE_OF.keys() >= set(text)
            else bytes(map(_BYTE_OF.__getitem__, text))
            for token, text, ids in zip(tokens, texts, self._ids(texts), strict=True)
        ]

    def _round_trips(self, texts: Sequence[str]) -> list[bytes]:
        rows = self._ids(texts)
        self.of_tokens(list({token for row in rows for token in row}))
        return [b"".join(map(self._spelled.__getitem__, row)).strip() for row in rows]

    def of_characters(self, characters: Sequence[str]) -> list[tuple[str, bool]]:
        """Each character after tokenizing, spelling and folding, and whether only a part of it is unknown."""

        def form(character: str, spelled: bytes) -> tuple[str, bool]:
            if spelled == UNKNOWN:  # It may still be known within a word.
                return folded(character) or character, False
            return folded(spelled.decode(errors="surrogateescape")), UNKNOWN in spelled

        return _remembered(self._forms, characters, lambda new: list(map(form, new, self._round_trips(new))))

    def _composes(self, cluster: str) -> bool:
        """Whether a letter with combining marks gets the same ids as its composed form."""
        apart, together = self._ids([cluster, unicodedata.normalize("NFKC", cluster)])
        return apart == together

    def joining(self, characters: Sequence[str]) -> list[int]:
        """For each character, a bit for each of `_RARE` with which it merges into one unknown token."""

        def find(new: list[str]) -> list[int]:
            letters, symbols = (self._round_trips([rare + each + rare for each in new]) for rare in _RARE)
            return [
                (one == UNKNOWN) | (other == UNKNOWN) << 1
                for one, other in zip(letters, symbols, strict=True)
            ]

        return _remembered(self._joining, characters, find)

    @functools.cached_property
    def special_tokens(self) -> re.Pattern[str]:
        """Matches the texts that stand for one special token, such as `<unk>`."""
        tokens = sorted(self._tokenizer.special_ids | self._unknown)
        texts = [self._tokens[token] for token in tokens]
        pairs = zip(self._round_trips(texts), self.of_tokens(tokens), strict=True)
        whole = [
            text for text, (again, spelled) in zip(texts, pairs, strict=True) if text and again == spelled
        ]
        return re.compile("|".join(map(re.escape, sorted(whole, key=len, reverse=True))) or "(?!)")
