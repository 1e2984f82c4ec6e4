"""The gigatoken library. Where it knows a tokenizer's patterns, it is fastest on text in the Latin script."""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from textfeed._base.identity.origins import version_of
from textfeed._base.ragged import Growing, Ragged
from textfeed.encoding.pretokenizing.scanning import Scanner
from textfeed.encoding.strings.bulk import joined_bytes
from textfeed.encoding.strings.utf8 import CODES, rows_having, unknown_codes
from textfeed.encoding.tokenizers.definitions import Definition
from textfeed.encoding.tokenizers.engine import (
    BYTE_CHARACTERS,
    BYTE_LEVEL,
    BYTE_LEVEL_PATTERN,
    SEPARATOR,
    release_freed_memory,
    split_after,
)

# It encodes up to 1 MiB on the calling thread, and shares a longer text among its own threads.
_PART_BYTES = 256 << 10
_TEXT_BYTES_PER_THREAD = 400 << 20
_AGREED, _DISPUTED = 1, 2
# Together, the borders in these show which kind of character a pattern takes "#" for.
_CONTEXTS = ("a|#", "1|#", "!!|#", " |#", "中|#", "#|a", "#|Aa", "#|!", "#|\n", "a'#|a")


def gigatoken_version(definition: bytes) -> str | None:
    """Its version if it may be used, else None. Cache hits call this, so it must not parse or import."""
    return version_of("gigatoken") if b'"merges"' in definition else None  # Some platforms have no wheel.


class Gigatoken:
    """It remembers every word for each thread, so it is loaded anew after `bytes_per_thread`."""

    def __init__(self, definition: bytes, bytes_per_thread: int) -> None:
        self._definition, self._bytes_per_thread = definition, bytes_per_thread
        self._threads: set[int] = set()
        self._load()

    def _load(self) -> None:
        from gigatoken import Tokenizer

        self._bytes_seen = 0
        self._threads.clear()
        self._tokenizer: Any = Tokenizer.from_json(self._definition)
        release_freed_memory()

    def ids(self, text: bytes) -> NDArray[np.uint32]:
        from gigatoken import BytesSource

        self._threads.add(threading.get_ident())
        self._bytes_seen += len(text)
        if self._bytes_seen > self._bytes_per_thread * max(len(self._threads), 1):
            self._load()
        # Unlike `encode`, this releases the GIL. A list as its input would make it import awkward.
        return self._tokenizer.encode_batch_padded(BytesSource(text), 0)[0][0]  # type: ignore[no-any-return]


class PatternsAndMerges:
    """Encodes texts that have no added tokens, and need no normalizing.

    Raises `ValueError` or `RuntimeError` if gigatoken does not know the patterns.
    """

    def __init__(self, definition: Definition, patterns: Sequence[str], scanner: Scanner) -> None:
        self._definition, self._loading = definition, threading.Lock()
        self._patterns, self._scanner = list(patterns), scanner
        # In this model the bytes at a context's border merge, unless the pattern parts them.
        merges = [(BYTE_CHARACTERS[left], lead) for left in b"a1! \xad" for lead in BYTE_CHARACTERS[0xC0:]]
        merges += [
            (last, BYTE_CHARACTERS[right]) for last in BYTE_CHARACTERS[0x80:0xC0] for right in b"aA!\n"
        ]
        tokens = [*BYTE_CHARACTERS, *map("".join, merges)]
        self._probe = self._loaded(
            {"vocab": dict(zip(tokens, itertools.count())), "merges": merges}, len(tokens)
        )
        self._probe_end = len(tokens)
        self._end_id = definition.largest_id + 1
        self._verdicts = np.zeros(CODES, np.uint8)
        self._verdicts[ord(SEPARATOR)] = _DISPUTED

    def load(self) -> bool:
        """Whether gigatoken accepts the model."""
        with self._loading:
            return self._engine is not None

    @cached_property
    def _engine(self) -> Any:
        import orjson

        definition = self._definition
        model = {"vocab": definition.vocab, "merges": orjson.Fragment(bytes(definition.merges))}
        with contextlib.suppress(ValueError, RuntimeError):
            return self._loaded(
                model | {"ignore_merges": bool(definition.model.get("ignore_merges"))}, self._end_id
            )
        return None

    def _loaded(self, model: dict[str, Any], end_id: int) -> Gigatoken:
        import orjson

        splits = [
            {"type": "Split", "pattern": {"Regex": each}, "behavior": "Isolated"} for each in self._patterns
        ]
        splitter = {"type": "Sequence", "pretokenizers": [*splits, BYTE_LEVEL]}
        content = {
            "added_tokens": [{"id": end_id, "content": SEPARATOR, "special": True}],
            "pre_tokenizer": BYTE_LEVEL | {"use_regex": True}
            if self._patterns == [BYTE_LEVEL_PATTERN]
            else splitter,
            "model": {"type": "BPE"} | model,
        }
        return Gigatoken(orjson.dumps(content), _TEXT_BYTES_PER_THREAD)

    def _splits_alike(self, characters: list[str]) -> NDArray[np.bool_]:
        """Whether gigatoken splits around each as the scanner does, which has the reference's tables."""
        lefts, rights = zip(*(context.replace("|", "").split("#") for context in _CONTEXTS), strict=True)
        count, parts = len(_CONTEXTS), Ragged.of_strings([*lefts, *rights, *characters])
        context, character = np.divmod(np.arange(count * len(characters)), len(characters))
        order = np.stack([context, 2 * count + character, count + context], 1).ravel()
        texts = parts.take(order, np.arange(0, len(order) + 1, 3))
        ids = split_after(self._probe.ids(joined_bytes(texts, SEPARATOR).tobytes()), self._probe_end)
        is_parted = np.maximum.reduceat(ids.values, ids.offsets[:-1]) < len(BYTE_CHARACTERS)
        before, after = parts.lengths[context], parts.lengths[count + context]
        borders = np.where(after, texts.offsets[1:] - after, texts.offsets[:-1] + before)
        return np.logical_and.reduce(self._scanner.agrees(texts, borders, is_parted).reshape(count, -1))  # type: ignore[no-any-return]

    def disputed(self, texts: Ragged) -> NDArray[np.bool_]:
        """Which texts have a character that gigatoken's Unicode tables class differently."""
        if len(codes := unknown_codes(texts.values, self._verdicts)):
            self._verdicts[codes] = np.where(
                self._splits_alike([*map(chr, codes.tolist())]), _AGREED, _DISPUTED
            )
        return rows_having(texts, self._verdicts, _DISPUTED)

    def __call__(self, texts: Ragged, dtype: DTypeLike) -> Ragged:
        rows = Growing(dtype)
        rows.reserve(len(texts), len(texts.values) // 3)
        for part in texts.parts(_PART_BYTES):
            split_after(self._engine.ids(joined_bytes(part, SEPARATOR).tobytes()), self._end_id, rows)
        return rows.rows
