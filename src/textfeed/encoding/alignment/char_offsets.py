"""Which characters of a text each token stands for.

tokenizers 1.x reports no offsets, so they are recovered by aligning two strings: what the tokens spell, and
what the tokenizer makes of each character of the text. Both are `folded`. "Units" are their code points.
"""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textfeed._base.kernels import I32, I64, U8, helper, kernel
from textfeed._base.ragged import Ragged, offsets_from
from textfeed.encoding.alignment.spellings import UNKNOWN, Spellings, folded
from textfeed.errors import RowError

_UNKNOWN = ord(UNKNOWN.decode(errors="surrogateescape"))
_UNITS_TO_CONFIRM = 4
_MOST_UNMATCHED_UNITS = 32
_PART_BYTES = 128 << 10  # Aligning takes about a hundred bytes of memory for each byte of text.


def _codes(text: str) -> I32:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.int32)


def _numbered(values: NDArray[Any]) -> tuple[list[int], I32]:
    """The distinct values, and each value's place among them. Unlike `np.unique`, it does not sort."""
    present = np.zeros(int(values.max(initial=0)) + 1, bool)
    present[values] = True
    distinct, places = np.flatnonzero(present), np.empty(len(present), np.int32)
    places[distinct] = np.arange(len(distinct))
    return distinct.tolist(), places[values]


def _units(forms: Iterable[str]) -> Ragged:
    forms = list(forms)
    return Ragged(offsets_from(np.fromiter(map(len, forms), np.int64)), _codes("".join(forms)))


def find_char_offsets(spellings: Spellings, texts: Ragged, ids: Ragged) -> tuple[I32, I32]:
    """Each token's start and end offset, in characters. They are equal for a token of white space."""
    places, row = [], 0
    for part in texts.parts(_PART_BYTES):
        try:
            places.append(_offsets_in(spellings, part.decode(), ids.slice(row, row + len(part))))
        except RowError as error:
            raise RowError(row + error.row, error.cause) from None
        row += len(part)
    starts, ends = np.concatenate(places, axis=1, dtype=np.int32)
    return starts, ends


def _offsets_in(spellings: Spellings, texts: list[str], ids: Ragged) -> I64:
    whole, rows = "".join(texts), offsets_from(np.fromiter(map(len, texts), np.int64))
    codes, numbers = _numbered(_codes(whole))
    characters = list(map(chr, codes))
    forms = spellings.of_characters(characters)
    text = _units(form for form, _ in forms).take(numbers)
    owners = np.repeat(np.arange(len(whole) + 1, dtype=np.int32), np.append(text.lengths, 1))
    spelled, first_units, stop_units = _spelled(spellings, ids.values)

    goes_on = np.zeros(len(owners), np.uint8)
    if (spelled == _UNKNOWN).any():
        runs = _unknown_runs(spellings, whole, characters, numbers)[owners]
        is_whole = ~np.array([is_parted for _, is_parted in forms], bool)[numbers[owners[:-1]]]
        goes_on[1:] = (runs[1:] == runs[:-1]) & is_whole

    firsts, stops = np.zeros((2, len(spelled) + 1), np.int64)
    spelled_rows = np.append(first_units, len(spelled))[ids.offsets]
    if failed := _match(
        text.values, text.offsets[rows], goes_on, spelled, spelled_rows, len(ids), firsts, stops
    ):
        raise RowError(failed - 1, "the tokenizer changes this text too much to tell its tokens' places")

    firsts, stops = firsts[first_units], stops[stop_units - 1]
    has_text = (stop_units > first_units) & (stops > firsts)
    # A token also has the accents that the tokenizer strips from its last letter.
    is_stripped = [
        not form and unicodedata.category(each)[0] == "M"
        for each, (form, _) in zip(characters, forms, strict=True)
    ]
    others = np.append(np.flatnonzero(~np.array(is_stripped, bool)[numbers]), len(whole))
    ends = others[np.searchsorted(others, np.minimum(owners[stops - 1] + 1, len(whole)))]
    row_starts, row_stops = np.repeat(rows[:-1], ids.lengths), np.repeat(rows[1:], ids.lengths)
    ends = np.maximum.accumulate(np.where(has_text, np.minimum(ends, row_stops), row_starts))
    starts = np.minimum.accumulate(np.where(has_text, owners[firsts], ends)[::-1])[::-1]
    return np.stack([starts - row_starts, ends - row_starts])


def _spelled(spellings: Spellings, ids: NDArray[Any]) -> tuple[I32, I64, I64]:
    """The units that the tokens spell, and each token's range in them. Bytes of a character share a range."""
    tokens, numbers = _numbered(ids)
    utf8 = Ragged.of_bytes(spellings.of_tokens(tokens)).take(numbers)
    codes, numbers = _numbered(_codes(str(utf8.values.data, "utf-8", "surrogateescape")))
    sizes = np.array([len(chr(code).encode(errors="surrogateescape")) for code in codes], np.int64)
    borders = offsets_from(sizes[numbers])
    units = _units(folded(chr(code)) for code in codes).take(numbers)
    firsts = np.searchsorted(borders, utf8.offsets[:-1], "right") - 1
    return units.values, units.offsets[firsts], units.offsets[np.searchsorted(borders, utf8.offsets[1:])]


def _may_compose(character: str) -> bool:
    """Whether it can combine with the character before it: a mark, or a Hangul vowel or final consonant."""
    first = unicodedata.normalize("NFKD", character)[0]
    return unicodedata.category(first)[0] == "M" or "\u1160" <= first <= "\u11ff"


@functools.lru_cache(1 << 16)
def _composed_start(cluster: str) -> str:
    """The longest prefix of a letter and its marks that composes to one character, or "" if none does."""
    starts = (cluster[:size] for size in range(len(cluster), 1, -1))
    return next((start for start in starts if len(unicodedata.normalize("NFKC", start)) == 1), "")


def _unknown_runs(spellings: Spellings, text: str, characters: list[str], numbers: I32) -> I64:
    """A run number for each character and for the end. One unknown token would cover a whole run.

    That is a whole word for WordPiece, and a run of unknown characters for Unigram.
    """
    kinds = np.array(spellings.joining(characters), np.uint8)[numbers]
    is_inside = np.zeros(len(text) + 1, bool)
    # A letter and its accent may be unknown together and known apart, or the other way round.
    if signs := "".join(filter(_may_compose, characters)):
        found = ((each.start(), _composed_start(each[0])) for each in re.finditer(f".[{signs}]{{1,3}}", text))
        composed = {start: cluster for start, cluster in found if cluster and spellings.composes(cluster)}
        for start, kind in zip(composed, spellings.joining(list(composed.values())), strict=True):
            stop = start + len(composed[start])
            kinds[start:stop], is_inside[start + 1 : stop] = kind, True
    is_inside[1:-1] |= kinds[1:] & kinds[:-1] != 0
    for special in spellings.special_tokens.finditer(text):
        is_inside[special.start() : special.end()] = True
        is_inside[[special.start(), special.end()]] = False
    return np.cumsum(~is_inside)


@helper
def _agree(text: I32, position: int, end: int, spelled: I32, unit: int, last: int) -> bool:
    """Whether the next few units of the text and of the tokens are equal.

    Fewer are enough if an unknown token comes next, or if the text and the tokens both end there.
    """
    for step in range(_UNITS_TO_CONFIRM):
        if unit + step >= last or position + step >= end:
            return unit + step == last and position + step == end
        if spelled[unit + step] != text[position + step]:
            return spelled[unit + step] == _UNKNOWN  # type: ignore[no-any-return]
    return True


@helper
def _next_agreement(
    text: I32, position: int, end: int, spelled: I32, unit: int, last: int
) -> tuple[int, int]:
    """The fewest units to skip in the text and in the tokens so that they agree. (-1, -1) if none do."""
    for both in range(1, end - position + _MOST_UNMATCHED_UNITS + 1):
        for skipped in range(min(both, _MOST_UNMATCHED_UNITS) + 1):
            if _agree(text, position + both - skipped, end, spelled, unit + skipped, last):
                return both - skipped, skipped
    return -1, -1


@kernel
def _match(
    text: I32, text_rows: I64, goes_on: U8, spelled: I32, rows: I64, count: int, firsts: I64, stops: I64
) -> int:
    """For each unit of `spelled`, write its range in `text`. Returns 0, or 1 + the row that failed.

    Where the two differ, as after a normalizer that looks at several characters, each unmatched unit gets the
    whole unmatched range of the text.
    """
    for row in range(count):
        position, end, unit, last = text_rows[row], text_rows[row + 1], rows[row], rows[row + 1]
        while unit < last:
            taken, units = 1, 1
            if spelled[unit] == _UNKNOWN:
                taken = min(1, end - position)
                while position + taken < end and goes_on[position + taken]:
                    taken += 1
            elif position == end or spelled[unit] != text[position]:
                taken, units = _next_agreement(text, position, end, spelled, unit, last)
                if units < 0:
                    return row + 1
                if not units and unit > rows[row] and spelled[unit - 1] == _UNKNOWN:
                    stops[unit - 1] = position + taken
            for each in range(unit, unit + units):
                firsts[each], stops[each] = position, position + taken
            position, unit = position + taken, unit + units
        if last > rows[row] and spelled[last - 1] == _UNKNOWN:
            stops[last - 1] = end
    return 0
