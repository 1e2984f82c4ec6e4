"""NFC for whole chunks. Most text is in that form already, so the library sees only where it may not be."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from textfeed._base.kernels import I64, U8, kernel, scratch
from textfeed._base.kernels.primitives import trailing_zeros
from textfeed._base.ragged import Ragged
from textfeed.encoding.pretokenizing.characters import Characters
from textfeed.encoding.strings.hash_table import StringTable
from textfeed.encoding.strings.utf8 import character_at, leads_in_block, start_of_previous

_SEPARATOR = b"\0"  # Nothing composes with it.


def composed(texts: Ragged, characters: Characters, normalize: Callable[[str], U8]) -> Ragged:
    """`characters` must know those of `texts`. It learns those of the result."""
    text = texts.values
    runs = scratch(len(text) + 2, np.int64)
    count = _unstable_runs(text, len(text), texts.offsets, characters.is_unstable, runs)
    if not count:
        return texts
    borders = np.union1d(runs[:count], texts.offsets)
    pieces, chosen = Ragged(borders, text), np.searchsorted(borders, runs[:count:2])
    table = StringTable()
    numbers = table.add(pieces.take(chosen))
    before = [each.encode() for each in table.strings.decode()]
    after = normalize(_SEPARATOR.join(before).decode()).tobytes().split(_SEPARATOR)
    if before == after:
        return texts
    characters.learn((replacements := Ragged.of_bytes(after)).values)
    order = np.arange(len(pieces))
    order[chosen] = len(pieces) + numbers
    return Ragged.concat([pieces, replacements]).take(order, np.searchsorted(borders, texts.offsets))


@kernel
def _unstable_runs(text: U8, size: int, offsets: I64, is_unstable: U8, runs: I64) -> int:
    """Write the start and end of each run of unstable characters, with the one before it in its row."""
    count = row = 0
    for block in range(0, size, 64):
        leads = leads_in_block(text, block, size)
        while leads:
            position = block + trailing_zeros(leads)
            leads &= leads - 1
            code, width = character_at(text, position, size)
            if is_unstable[code] and width > 1:
                while offsets[row + 1] <= position:
                    row += 1
                if not count or runs[count - 1] < position or position == offsets[row]:
                    start = start_of_previous(text, position, offsets[row])
                    runs[count] = start if text[start] else position
                    count += 2
                runs[count - 1] = position + width
    return count
