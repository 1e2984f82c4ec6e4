"""Takes a tokenizer's added tokens out of texts, and later puts their ids between those of the rest."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textfeed._base.kernels import I32, I64, U8, helper, kernel, scratch
from textfeed._base.kernels.primitives import address_of, bytes_equal, copy_bytes, trailing_zeros
from textfeed._base.ragged import Ragged
from textfeed.encoding.strings.utf8 import character_at, start_of_previous

# In place of an id. NO_TOKEN: the text stays text. UNCERTAIN: the row is left to the library.
NO_TOKEN, UNCERTAIN = -1, -2
_STRIPS_LEFT, _STRIPS_RIGHT = 1, 2


class AddedToken(NamedTuple):
    content: str
    id: int
    lstrip: bool = False
    rstrip: bool = False


class Segments(NamedTuple):
    """Row `i` consists of the segments `groups[i]:groups[i + 1]`: each a text, and then a token's id."""

    texts: Ragged
    tokens: I32
    groups: I64

    @classmethod
    def of(cls, texts: Ragged) -> Segments:
        return cls(texts, np.full(len(texts), NO_TOKEN, np.int32), np.arange(len(texts) + 1))

    def joined(self, ids: Ragged) -> Ragged:
        """The ids of each row, given those of each segment's text."""
        if len(self.tokens) == len(self.groups) - 1:
            return ids
        has_token = self.tokens >= 0
        tokens = Ragged(np.append(0, np.cumsum(has_token)), self.tokens[has_token].astype(ids.values.dtype))
        order = np.arange(2 * len(ids), dtype=np.int32).reshape(2, -1).T.ravel()
        return Ragged.concat([ids, tokens]).take(order, 2 * self.groups)

    def rows_with(self, chosen: NDArray[np.bool_]) -> I64:
        """The rows that have any of the chosen segments."""
        return np.unique(np.searchsorted(self.groups, np.flatnonzero(chosen), "right") - 1)


class AddedTokens:
    """Finds the leftmost token, and of those the longest, in a trie."""

    def __init__(self, tokens: Iterable[AddedToken]) -> None:
        by_content = {token.content.encode(): token for token in tokens if token.content}
        used = sorted(set(b"".join(by_content)))
        self._symbols = np.zeros(256, np.uint8)
        self._symbols[used] = np.arange(1, len(used) + 1)
        self._width = len(used) + 1
        nodes = {b"": 0}
        for content in by_content:
            for length in range(1, len(content) + 1):
                nodes.setdefault(content[:length], len(nodes))
        # A node's first column numbers the token that ends there, from 1 on.
        self._trie = np.zeros((len(nodes), self._width), np.int32)
        self._trie[[nodes[each] for each in by_content], 0] = np.arange(1, len(by_content) + 1)
        del (children := dict(nodes))[b""]
        symbols = self._symbols[[each[-1] for each in children]]
        self._trie[[nodes[each[:-1]] for each in children], symbols] = list(children.values())
        found = [
            (each.id, _STRIPS_LEFT * each.lstrip + _STRIPS_RIGHT * each.rstrip)
            for each in by_content.values()
        ]
        self._found = np.array([(NO_TOKEN, 0), *found], np.int32)
        seconds: dict[int, set[bytes]] = {}
        for content in by_content:
            seconds.setdefault(content[0], set()).add(content[1:2])
        # Each first byte, with the second if that is always the same.
        self._starts = [
            (first, ord(min(rest)) if len(rest) == 1 and min(rest) else -1) for first, rest in seconds.items()
        ]

    def split(self, segments: Segments) -> Segments:
        if not self._starts:
            return segments
        texts, room = segments.texts, len(segments.texts.values) // 16
        # In the last block, which cannot be loaded whole, any position is suspect.
        masks = np.zeros(-(-len(texts.values) // 64), np.int64)
        masks[-1:] = -1
        for first, second in self._starts:
            _mark_suspects(texts.values, len(masks) - 1, first, second, masks)
        while True:
            matches = scratch(4 * room + 4, np.int64)
            room, count = room, _find(
                texts.values, len(texts.values), texts.offsets, masks,
                self._symbols, self._trie, self._width, self._found, matches, room,
            )  # fmt: skip
            if count <= room:
                break
            room = count
        if not count:
            return segments
        total = len(texts) + count
        offsets, values = scratch(total + 1, np.int64), scratch(len(texts.values), np.uint8)
        tokens, groups = scratch(total, np.int32), scratch(len(texts) + 1, np.int64)
        size = _remove(
            texts.values, texts.offsets, len(texts), segments.tokens, matches, count,
            values, offsets, tokens, groups,
        )  # fmt: skip
        return Segments(Ragged(offsets, values[:size]), tokens, groups[segments.groups])


@helper
def _is_white_space(code: int) -> bool:
    if code < 0x2000:
        return 9 <= code <= 13 or code == 32 or code == 0x85 or code == 0xA0 or code == 0x1680
    return (
        code <= 0x200A
        or code == 0x2028
        or code == 0x2029
        or code == 0x202F
        or code == 0x205F
        or code == 0x3000
    )


@kernel
def _mark_suspects(text: U8, blocks: int, first: int, second: int, masks: I64) -> int:
    """Set the bit of each position that has these two bytes. A `second` of -1 stands for any."""
    for block in range(blocks):
        address = address_of(text) + 64 * block
        masks[block] |= bytes_equal(address, first) & (bytes_equal(address + 1, second) | -(second < 0))
    return 0


@kernel
def _find(
    text: U8, size: int, offsets: I64, masks: I64,
    symbols: U8, trie: I32, width: int, found: I32, matches: I64, room: int,
) -> int:  # fmt: skip
    """Write each match's row, start, end and id. Those past `room` are only counted."""
    count = row = 0
    searched = taken = 0  # The ends of the last match, and of the last one that was taken out.
    for block in range(0, size, 64):
        suspects = masks[block >> 6]
        while suspects:
            start = block + trailing_zeros(suspects)
            suspects &= suspects - 1
            if not searched <= start < size:
                continue
            while offsets[row + 1] <= start:
                row += 1
            node, position, token, end = 0, start, 0, start
            while position < offsets[row + 1] and symbols[text[position]]:
                node = trie[node * width + symbols[text[position]]]
                if not node:
                    break
                position += 1
                if trie[node * width]:
                    token, end = trie[node * width], position
            searched = end
            if found[2 * token] == NO_TOKEN:
                continue
            floor = max(taken, offsets[row])
            while found[2 * token + 1] & _STRIPS_LEFT and start > floor:
                previous = start_of_previous(text, start, floor)
                if not _is_white_space(character_at(text, previous, start)[0]):
                    break
                start = previous
            while found[2 * token + 1] & _STRIPS_RIGHT and end < offsets[row + 1]:
                code, length = character_at(text, end, offsets[row + 1])
                if not _is_white_space(code):
                    break
                end += length
            searched = taken = end
            suspects &= -1 << min(end - block, 63)
            at = 4 * min(count, room)
            matches[at], matches[at + 1], matches[at + 2], matches[at + 3] = row, start, end, found[2 * token]
            count += 1
    return count


@kernel
def _remove(
    text: U8, offsets: I64, rows: int, row_tokens: I32, matches: I64, count: int,
    values: U8, new_offsets: I64, tokens: I32, groups: I64,
) -> int:  # fmt: skip
    """Copy the text between the matches, and return its size."""
    size = match = 0
    new_offsets[0] = groups[0] = 0
    for row in range(rows):
        position, is_last = offsets[row], False
        while not is_last:
            is_last = match == count or matches[4 * match] != row
            end = offsets[row + 1] if is_last else matches[4 * match + 1]
            copy_bytes(address_of(values) + size, address_of(text) + position, end - position)
            size += end - position
            new_offsets[row + match + 1] = size
            tokens[row + match] = row_tokens[row] if is_last else matches[4 * match + 3]
            if not is_last:
                position = matches[4 * match + 2]
                match += 1
        groups[row + 1] = row + match + 1
    return size
