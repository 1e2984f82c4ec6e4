"""Has a library apply a BPE model's merges to pieces, without any of the tokenizer's other steps."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textfeed._base.ragged import Ragged
from textfeed.encoding.strings.bulk import joined
from textfeed.encoding.tokenizers.bpe.alphabets import BYTE_TOKENS, SPACE_MARK, Alphabet
from textfeed.encoding.tokenizers.bpe.route import END_OF_PIECE
from textfeed.encoding.tokenizers.definitions import Definition
from textfeed.encoding.tokenizers.engine import BYTE_LEVEL, PART_BYTES, Engine, is_version_1, split_after

# Past these, picking out the tokens that occur in the pieces takes longer than loading them all.
_MOST_PICKINGS, _LONGEST_PICKED = 2, 200


class Merging:
    """Many threads may call it at once. No piece holds `END_OF_PIECE`."""

    def __init__(self, name: str, definition: Definition, has_gigatoken: bool, alphabet: Alphabet) -> None:
        self._name, self._definition, self._alphabet = name, definition, alphabet
        # Only tokenizers 0.x needs the help: it takes ten times as long for a new word.
        self.library = "gigatoken" if has_gigatoken and not is_version_1() else "tokenizers"
        self._loading = threading.Lock()
        self._whole: Callable[[Ragged], Ragged] | None = None
        self._pickings = 0

    def apply(self, pieces: Ragged) -> Ragged:
        if not len(pieces):
            return Ragged(pieces.offsets, np.empty(0, np.int32))
        with self._loading:
            self._whole = merge = self._whole or self._loaded()
        return Ragged.concat([merge(part) for part in pieces.parts(4 * PART_BYTES)])

    def apply_to_few(self, pieces: Ragged) -> Ragged:
        """A large model takes a second to load. One with only the tokens that occur gives the same ids."""
        self._pickings += 1
        is_worth_it = (
            self._pickings <= _MOST_PICKINGS and 0 < pieces.lengths.max(initial=0) <= _LONGEST_PICKED
        )
        if self._whole or not is_worth_it:
            return self.apply(pieces)
        return self._by_tokenizers(*self._occurring_in(pieces))(pieces)

    def _loaded(self) -> Callable[[Ragged], Ragged]:
        if self.library == "tokenizers":
            return self._by_tokenizers(self._definition.vocab, bytes(self._definition.merges))
        from textfeed.encoding.tokenizers.bpe.respelling import Respelled

        return Respelled(self._definition, self._alphabet)

    def _occurring_in(self, pieces: Ragged) -> tuple[dict[str, int], bytes]:
        import orjson

        words, whole = (
            [self._alphabet.spelled(each.encode()) for each in pieces.decode()],
            self._definition.vocab,
        )
        parts = {word[start:end] for word in words for end in range(len(word) + 1) for start in range(end)}
        vocab = {token: whole[token] for token in {*parts, *BYTE_TOKENS} if token in whole}
        if self._alphabet.is_byte_level:  # The library wants every byte.
            vocab |= {token: number for token, number in whole.items() if len(token) == 1}
        pairs = self._definition.merge_pairs()
        return vocab, orjson.dumps([pair for pair in pairs if pair[0] in vocab and "".join(pair) in vocab])

    def _by_tokenizers(self, vocab: dict[str, int], merges: bytes) -> Callable[[Ragged], Ragged]:
        import orjson

        alphabet, (end,) = (
            self._alphabet,
            Alphabet((), self._alphabet.is_byte_level, False).symbols(END_OF_PIECE),
        )
        vocab = {end: self._definition.largest_id + 1} | vocab
        split = {
            "type": "Split",
            "pattern": {"String": END_OF_PIECE},
            "behavior": "Isolated",
            "invert": False,
        }
        steps = [split, BYTE_LEVEL] if alphabet.is_byte_level else [split]
        model = {
            "type": "BPE",
            "vocab": vocab,
            "merges": orjson.Fragment(merges),
            "byte_fallback": not alphabet.is_byte_level,
        }
        content = orjson.dumps({
            "version": "1.0", "model": model, "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}
        })  # fmt: skip
        ids: Callable[[str], NDArray[Any]] = Engine(self._name, content).ids
        mark, end_id = " " if alphabet.is_byte_level else SPACE_MARK, vocab[end]
        return lambda pieces: split_after(ids(joined(pieces, END_OF_PIECE).replace(" ", mark)), end_id)
