"""Where the prompt ends and the completion begins, in rows that are stored whole."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from textfeed._base.kernels import I64, kernel
from textfeed._base.kernels.helpers import load_uint
from textfeed._base.kernels.primitives import load_u8
from textfeed.batching.fields import Field
from textfeed.encoding.chat.mask import mask_column
from textfeed.errors import DamagedError
from textfeed.storage.mapped import Located


def completion_starts(locate: Callable[[Field], Located], fields: Sequence[Field], *, has_masks: bool) -> I64:
    """For one side or two, the index of each completion's first stored token, with shape (sides, rows).

    What two sides share is the prompt. With masks, the completion begins with the first answer that reaches
    beyond that, or else with the last answer. A lone side's begins with its last answer.
    """
    sides = [locate(field) for field in fields]
    first, last, count = sides[0], sides[-1], len(sides[0].lengths)
    shared = np.minimum(first.lengths, last.lengths)
    if len(sides) > 1:
        _shorten_to_shared(
            first.addresses, last.addresses, first.dtype.itemsize, last.dtype.itemsize, count, shared
        )
    starts = np.tile(shared, (len(sides), 1))
    for field, ids, own in zip(fields, sides, starts, strict=True) if has_masks else ():
        mask = locate(Field(mask_column(field.column)))
        if mask.dtype.itemsize != 1 or not np.array_equal(mask.lengths, ids.lengths):
            raise DamagedError(
                f"{mask_column(field.column)!r} does not have one value for each id in {field.column!r}"
            )
        _move_to_answer(mask.addresses, mask.lengths, count, own)
    return starts


@kernel
def _shorten_to_shared(one: I64, other: I64, width: int, other_width: int, count: int, lengths: I64) -> int:
    for row in range(count):
        for place in range(lengths[row]):
            if load_uint(one[row] + width * place, width) != load_uint(
                other[row] + other_width * place, other_width
            ):
                lengths[row] = place
                break
    return 0


@kernel
def _move_to_answer(masks: I64, lengths: I64, count: int, starts: I64) -> int:
    """To the start of the first run of 1s that ends after it, else of the last; without any, to the end."""
    for row in range(count):
        mask, length, place = masks[row], lengths[row], starts[row]
        while place < length and not load_u8(mask + place):
            place += 1
        if place == length:
            while place and not load_u8(mask + place - 1):
                place -= 1
            if not place:
                starts[row] = length
                continue
        while place and load_u8(mask + place - 1):
            place -= 1
        starts[row] = place
    return 0
