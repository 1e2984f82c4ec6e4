"""The two tokenizers of TensorFlow Datasets that fall back on bytes, so that no text is unknown to them.

In both, 0 pads, the entries of the vocabulary count from 1, and the 256 bytes follow them.
"""

import functools
import itertools
import operator
import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from textfeed._base.identity.digests import digest_json
from textfeed.encoding.strings.cutting import ANY, CONTINUATION, CutRule
from textfeed.encoding.tokenizers.alphanumeric import MIXED, WORD_BYTES, Alphanumeric
from textfeed.encoding.tokenizers.words import WordTokenizer

# In a subword, `_` stands for a space, and this for a real underscore.
UNDERSCORE = "\\&undsc"

_SIGN_BYTES = bytes(range(128)).translate(None, WORD_BYTES)
# All that begins with one of these bytes is a letter: Latin Extended, Cyrillic, and most Chinese characters.
_WORD_STARTS = WORD_BYTES + bytes([*range(0xC4, 0xCB), 0xD0, 0xD1, *range(0xE5, 0xEA)])
_REMEMBERED_PIECES = 1 << 17
_LONGEST_REMEMBERED = 64


def _rule_outside(tokens: Iterable[str], left: bytes, right: bytes) -> CutRule:
    """Cut between a byte of `left` and one of `right`, unless one of the tokens has those two in a row."""
    inside = {pair for token in tokens for pair in itertools.pairwise(token.encode())}
    rule = CutRule()
    for first in left:
        rule.between(bytes([first]), bytes(second for second in right if (first, second) not in inside))
    return rule


class EscapedWords(WordTokenizer):
    """The runs of word characters and of other characters, spelled as subwords spell them."""

    name = "escaped words"

    def __init__(self, reserved: Iterable[str]) -> None:
        self.reserved = list(dict.fromkeys([*reserved, UNDERSCORE]))
        self._runs = Alphanumeric(True, self.reserved, lowers=False)

    def split(self, text: str) -> list[str]:
        words: list[str] = []
        takes_space = False
        for run, following in itertools.pairwise([*self._runs.split(text), ""]):
            if takes_space:
                takes_space = False
            elif run == UNDERSCORE:
                # The escape itself becomes two words. TFDS encodes a space after it twice, so we must too.
                words += [run[:2], run[2:] + "_" * (following == " ")]
            else:
                takes_space = following == " "
                words.append(run.replace("_", UNDERSCORE) + "_" * takes_space)
        return words

    def rule(self, lower: bool) -> CutRule:
        return _rule_outside(self.reserved, _SIGN_BYTES, _WORD_STARTS)

    def piece_pattern(self) -> re.Pattern[str]:
        """Does for one string what `rule` does in bulk: its matches can be split apart from each other."""
        inside = [pair for token in self.reserved for pair in re.findall(r"\W\w", token)]
        signs, letters = (re.escape("".join(sorted(set(side)))) for side in zip(*inside, strict=True))
        return re.compile(rf"\w*\W*(?:(?=[{letters}])(?<=[{signs}])\w+\W*)*")


class ByteFallback(WordTokenizer):
    """Its own result is `ids`. As a word tokenizer it gives their `names`, which a `Vocab` numbers alike."""

    kind = "function"

    def __init__(self, entries: Sequence[str]) -> None:
        self.entries = list(entries)
        self.first_byte = 1 + len(entries)
        self._ids = {entry: number for number, entry in enumerate(entries, 1)}  # A duplicate's last id wins.

    def __reduce__(self) -> tuple[Any, ...]:
        """Leaves out what use has added, which would change the cache key of a user's function."""
        return type(self), (self.entries,)

    @abstractmethod
    def ids(self, text: str) -> list[int]: ...

    def ids_of_bytes(self, content: bytes) -> list[int]:
        first = self.first_byte
        return [first + byte for byte in content]

    def _spelled(self, entry: str) -> str:
        return entry

    @functools.cached_property
    def _spellings(self) -> dict[int, str]:
        """The bytes that each id stands for, as Latin-1, because strings are joined faster than bytes."""
        entries = (self._spelled(entry).encode().decode("latin-1") for entry in self.entries)
        return dict(enumerate([*entries, *map(chr, ANY)], 1))

    def text(self, ids: Sequence[int]) -> str:
        """The reverse of `ids`. Raises `KeyError` for a number that is no id, such as the padding."""
        spelled = "".join(operator.itemgetter(*ids)(self._spellings)) if ids else ""
        return spelled.encode("latin-1").decode(errors="replace")

    @functools.cached_property
    def names(self) -> list[str]:
        """A different string for each id."""
        names: dict[str, None] = {}
        for name in ["<pad>", *self.entries, *(f"<0x{byte:02X}>" for byte in ANY)]:
            while name in names:
                name += f"<{len(names)}>"
            names[name] = None
        return list(names)

    def split(self, text: str) -> list[str]:
        return list(map(self.names.__getitem__, self.ids(text)))

    def recipe(self) -> dict[str, Any]:
        return super().recipe() | {"entries": digest_json(self.entries)}


class Bytes(ByteFallback):
    """The entries are cut out wherever they stand, and the first listed wins. All the rest is bytes."""

    name = "bytes"

    def __init__(self, entries: Sequence[str]) -> None:
        super().__init__(entries)
        self._pattern = re.compile(f"({'|'.join(map(re.escape, entries))})")

    def ids(self, text: str) -> list[int]:
        ids: list[int] = []
        for place, part in enumerate(self._pattern.split(text) if self.entries else [text]):
            ids += [self._ids[part]] if place % 2 else self.ids_of_bytes(part.encode())
        return ids

    def rule(self, lower: bool) -> CutRule:
        return _rule_outside(self.entries, ANY, ANY.translate(None, CONTINUATION))


class Subwords(ByteFallback):
    """Takes the longest entry that fits at each place of a word, or else one character's bytes."""

    name = "subwords"

    def __init__(self, entries: Sequence[str]) -> None:
        super().__init__(entries)
        # Of two such entries that fit at one place, TFDS takes either, depending on Python's hash seed.
        mixed = sorted([UNDERSCORE, *filter(MIXED.search, entries)], key=len, reverse=True)
        self._words = EscapedWords(mixed)
        self._pieces = self._words.piece_pattern()
        self._remembered = functools.lru_cache(_REMEMBERED_PIECES)(self._ids_of_piece)
        self._ids = {"_": self.first_byte + ord(" ")} | self._ids | {UNDERSCORE: self.first_byte + ord("_")}
        lengths = defaultdict(set)
        for entry in self._ids:
            lengths[entry[:2]].add(len(entry))
        self._lengths = {start: sorted(found, reverse=True) for start, found in lengths.items()}

    def ids(self, text: str) -> list[int]:
        ids: list[int] = []
        for piece in self._pieces.findall(text):
            ids += self._remembered(piece) if len(piece) <= _LONGEST_REMEMBERED else self._ids_of_piece(piece)
        return ids

    def _ids_of_piece(self, piece: str) -> list[int]:
        ids, known = [], self._ids
        for word in self._words.split(piece):
            start = 0
            while start < len(word):
                for length in self._lengths.get(word[start : start + 2], ()):
                    if (found := word[start : start + length]) in known:
                        break
                else:
                    found = word[start]
                if found in known:
                    ids.append(known[found])
                else:
                    ids += self.ids_of_bytes(found.encode())
                start += len(found)
        return ids

    def split(self, text: str) -> list[str]:
        """The word cache calls this once for each piece, so nothing needs to be remembered here."""
        return list(map(self.names.__getitem__, self._ids_of_piece(text)))

    def _spelled(self, entry: str) -> str:
        return f"{entry[:-1]} " if entry.endswith("_") else entry

    def rule(self, lower: bool) -> CutRule:
        return self._words.rule(lower)
