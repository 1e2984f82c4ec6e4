"""Applies any BPE model's merges with gigatoken.

gigatoken always splits by a pattern first, with Unicode tables of its own. So each symbol of the model is
respelled as a letter that every table knows. A piece is then one word, whatever characters it had.
"""

from __future__ import annotations

import itertools
import string

import numpy as np
import orjson
from numpy.typing import NDArray

from textfeed._base.ragged import Ragged
from textfeed.encoding.strings.bulk import joined
from textfeed.encoding.tokenizers.bpe.alphabets import BYTE_TOKENS, Alphabet, code_points
from textfeed.encoding.tokenizers.bpe.gigatoken import Gigatoken
from textfeed.encoding.tokenizers.definitions import Definition
from textfeed.encoding.tokenizers.engine import BYTE_CHARACTERS, BYTE_LEVEL, SEPARATOR, split_after

# Letters of two, three and four bytes: Latin, then ideographs.
_LETTERS = (range(0x100, 0x220), range(0x4E00, 0x9FA6), range(0x20000, 0x2A6D7))
_END, _END_ID = "\n", (1 << 32) - 1
_WORD_BYTES_PER_THREAD = 16 << 20


class Respelled:
    def __init__(self, definition: Definition, alphabet: Alphabet) -> None:
        self._alphabet, vocab = alphabet, definition.vocab
        # A token for a byte takes part in no merge, so it is a symbol and not six characters.
        bytes_tokens = [] if alphabet.is_byte_level else BYTE_TOKENS
        codes = code_points("".join(vocab))
        symbols = [*map(chr, np.flatnonzero(np.bincount(codes)).tolist()), *bytes_tokens]
        symbols.sort(key=lambda each: each != alphabet.spelled(b" "))
        spare = map(chr, itertools.chain(*_LETTERS))
        self._letters = {each: each if each in [*string.ascii_letters] else next(spare) for each in symbols}
        spelled = {
            symbol: letter.encode().decode("latin-1").translate(BYTE_CHARACTERS)
            for symbol, letter in self._letters.items()
        }
        table = {ord(symbol): letter for symbol, letter in spelled.items() if len(symbol) == 1}
        names = {token: token.translate(table) for token in vocab} | spelled
        # The first merges put each letter together from its bytes.
        begun = dict.fromkeys(each[:size] for each in spelled.values() for size in range(2, len(each) + 1))
        numbers = {
            name: number
            for number, name in enumerate(dict.fromkeys([*BYTE_CHARACTERS, *begun, *names.values()]))
        }
        self._ids = np.full(len(numbers), _END_ID, np.uint32)
        self._ids[[numbers[names[token]] for token in vocab]] = list(vocab.values())
        renamed = [(each[:-1], each[-1]) for each in begun] + [
            (names[left], names[right]) for left, right in definition.merge_pairs()
        ]
        model = {"type": "BPE", "vocab": numbers, "merges": renamed}
        content = orjson.dumps({"model": model, "pre_tokenizer": BYTE_LEVEL | {"use_regex": True}})
        del renamed, model, names, numbers
        self._engine = Gigatoken(content, _WORD_BYTES_PER_THREAD)
        self._of_bytes = Ragged.of_strings([*(self._letters.get(each, "") for each in BYTE_CHARACTERS), _END])

    def __call__(self, pieces: Ragged) -> Ragged:
        return split_after(self._ids[self._engine.ids(self._as_letters(pieces))], _END_ID)

    def _letters_of(self, character: str) -> str:
        if character == SEPARATOR:
            return _END
        return "".join(self._letters[each] for each in self._alphabet.symbols(character))

    def _as_letters(self, pieces: Ragged) -> bytes:
        order: NDArray[np.integer]
        if self._alphabet.is_byte_level:
            letters = self._of_bytes
            order = np.insert(pieces.values.astype(np.int32), pieces.offsets[1:], len(letters) - 1)
        else:
            codes, order = np.unique(code_points(joined(pieces, SEPARATOR)), return_inverse=True)
            letters = Ragged.of_strings(map(self._letters_of, map(chr, codes.tolist())))
        return letters.take(order, np.array([0, len(order)])).values.tobytes()
