"""Has a library apply a BPE model's merges to pieces, without any of the tokenizer's other steps."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textfeed._base.ragged import Ragged
from textfeed.encoding.strings.bulk import joined
from textfeed.encoding.tokenizers.bpe.alphabets import BYTE_TOKENS, SPACE_MARK, Alphabet
from textfeed.encoding.tokenizers.definitions import Definition
from textfeed.encoding.tokenizers.engine import (
    BYTE_CHARACTERS,
    BYTE_LEVEL,
    PART_BYTES,
    SEPARATOR,
    Engine,
    is_version_1,
    release_freed_memory,
)

# Past these, picking out the tokens that occur in the pieces takes longer than loading them all.
_MOST_PICKINGS, _LONGEST_PICKED = 2, 200


class Merging:
    """Many threads may call it at once. No piece holds `SEPARATOR`."""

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
            if self._whole is None:
                release_freed_memory()
                self._whole = self._loaded()
                release_freed_memory()
        return Ragged.concat([self._whole(part) for part in pieces.parts(4 * PART_BYTES)])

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
        pairs = self._definition.merge_pairs()
        return vocab, orjson.dumps([pair for pair in pairs if pair[0] in vocab and "".join(pair) in vocab])

    def _by_tokenizers(self, vocab: dict[str, int], merges: bytes) -> Callable[[Ragged], Ragged]:
        import orjson

        is_byte_level = self._alphabet.is_byte_level
        symbols = BYTE_CHARACTERS if is_byte_level else SEPARATOR
        missing = [each for each in symbols if each not in vocab]
        model = {
            "type": "BPE",
            "vocab": vocab | dict(zip(missing, itertools.count(self._definition.largest_id + 1))),
            "merges": orjson.Fragment(merges),
            "byte_fallback": not is_byte_level,
        }
        # As an added token, the separator would double the time that a new word takes.
        split = {"type": "Split", "pattern": {"String": SEPARATOR}, "behavior": "Isolated", "invert": False}
        steps = {"type": "Sequence", "pretokenizers": [split, BYTE_LEVEL] if is_byte_level else [split]}
        content = orjson.dumps({"version": "1.0", "model": model, "pre_tokenizer": steps})
        del model, merges  # Loading is the peak of a build's memory.
        engine = Engine(self._name, content)
        mark, ending = " " if is_byte_level else SPACE_MARK, engine.ids(SEPARATOR)
        return lambda pieces: _split_at(engine.ids(joined(pieces, SEPARATOR).replace(" ", mark)), ending)


def _split_at(ids: NDArray[Any], ending: NDArray[Any]) -> Ragged:
    """The ids before each occurrence of `ending`. Its bytes are one character, so no two overlap."""
    ends = np.flatnonzero(ids[: len(ids) - len(ending) + 1] == ending[0])
    for place, each in enumerate(ending[1:], 1):
        ends = ends[ids[ends + place] == each]
    values = np.delete(ids, (ends[:, None] + np.arange(len(ending))).ravel())
    return Ragged(np.append(0, ends - len(ending) * np.arange(len(ends))), values.astype(np.int32))
