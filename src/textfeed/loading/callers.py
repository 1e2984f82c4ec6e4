"""Tells a loop inside another loop over the same loader from one that follows a `break`.

Both begin while an earlier iterator is still open. Only the call stack shows whether its `for` is running.
"""

from __future__ import annotations

import dis
import functools
import sys
from types import CodeType, FrameType

# Each frame's code and instruction, by the frame's id. Holding a frame would keep its iterator alive.
Stack = dict[int, tuple[CodeType, int]]


def stack() -> Stack:
    places: Stack = {}
    frame: FrameType | None = sys._getframe(1)
    while frame:
        places[id(frame)] = frame.f_code, frame.f_lasti
        frame = frame.f_back
    return places


def is_in_loop(asked: Stack, *, any_loop: bool) -> bool:
    """Whether this call comes from the body of the `for` that asked for a batch there.

    With `any_loop`, a loop that has asked with `next` counts too.
    """
    for frame, (code, now) in stack().items():
        code_then, then = asked.get(frame, (None, now))
        if code_then is code and then != now:
            return _share_a_loop(code, then, now, any_loop)
    return False


@functools.lru_cache(16)
def _share_a_loop(code: CodeType, then: int, now: int, any_loop: bool) -> bool:
    instructions = list(dis.get_instructions(code))
    asking = next(each for each in reversed(instructions) if each.offset <= then)
    if asking.opname == "FOR_ITER":
        return bool(then < now < asking.argval)
    jumps = (each for each in instructions if each.opcode in dis.hasjrel)
    return any_loop and any(each.argval <= min(then, now) and max(then, now) < each.offset for each in jumps)
