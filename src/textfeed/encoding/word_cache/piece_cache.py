"""A cache from pieces of text to their tokens, shared by all the threads of one build."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import numpy as np

from textfeed._base.ragged import Growing, Ragged
from textfeed.encoding.strings.hash_table import StringTable

# Past either limit, the cache is emptied. Common words are back after one chunk.
MAX_PIECES = 1 << 20
MAX_BYTES = 32 << 20


class PieceCache:
    """`tokenize` gives a row of values for each string. It is called on many threads, without a lock."""

    def __init__(self, tokenize: Callable[[Ragged], Ragged], dtype: Any) -> None:
        self._tokenize = tokenize
        self._dtype = dtype
        self._lock = threading.Lock()
        self._clear()

    def _clear(self) -> None:
        self._pieces = StringTable()
        self._results = Growing(self._dtype)
        self._latest: Future[Ragged] = Future()
        self._latest.set_result(self._results.rows)

    def look_up(self, pieces: Ragged) -> Ragged:
        """The tokenizer's row for each piece."""
        with self._lock:
            if len(self._pieces) > MAX_PIECES or len(self._pieces.strings.values) > MAX_BYTES:
                self._clear()
            known = len(self._pieces)
            numbers = self._pieces.add(pieces)
            new = self._pieces.strings.slice(known, len(self._pieces))
            results, earlier, mine = self._results, self._latest, Future[Ragged]()
            self._latest = mine
        # Threads tokenize at the same time, but append their results in the order of their pieces' numbers.
        try:
            tokenized = self._tokenize(new) if len(new) else Ragged(new.offsets, np.empty(0, self._dtype))
            earlier.result()
            results.append(tokenized)
            mine.set_result(results.rows)
        except BaseException as error:
            mine.set_exception(error)
            raise
        return mine.result().take(numbers)
