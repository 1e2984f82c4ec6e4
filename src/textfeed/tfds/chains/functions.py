"""A user's function for `map` or `filter`, with its outer variables captured by value.

`tf.data` traces a function at once, so `map(lambda line: (line, index))` in a loop gives each dataset its own
`index`. A chain calls the function later, when the original would see only the last `index`.
"""

import dis
import types
from collections.abc import Callable
from typing import Any

from textfeed._base.identity.bytecode import with_nested
from textfeed._base.identity.names import ABSENT, cells_of
from textfeed.errors import UsageError, show


class ElementFunction:
    """Calls a function on an element, with a tuple's members as separate arguments. Lambdas pickle too."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise UsageError(f"a function is needed, not {show(function)}")
        self._function = _frozen(function) if isinstance(function, types.FunctionType) else function

    def __call__(self, element: Any) -> Any:
        try:
            return self._function(*element) if isinstance(element, tuple) else self._function(element)
        except Exception as error:
            error.add_note(f"The function was given {show(element)}.")
            if isinstance(error, StopIteration):  # The caller would take it for the end of the data.
                raise RuntimeError("the function raised StopIteration") from error
            raise

    def __getstate__(self) -> bytes:
        from textfeed._base.identity.packing import pickled

        return pickled(self._function)

    def __setstate__(self, state: bytes) -> None:
        import cloudpickle

        self._function = cloudpickle.loads(state)


def _frozen(function: types.FunctionType) -> types.FunctionType:
    """A copy with a snapshot of the closure and the globals. Variables that it assigns to stay shared."""
    code = function.__code__
    operations = [each for block in with_nested(code) for each in dis.get_instructions(block)]
    assigned = {each.argval for each in operations if each.opname == "STORE_DEREF"}
    cells = tuple(
        cell if name in assigned or value is ABSENT else types.CellType(value)
        for (name, value), cell in zip(cells_of(function).items(), function.__closure__ or (), strict=True)
    )
    assigns_global = any(each.opname == "STORE_GLOBAL" for each in operations)
    names = function.__globals__ if assigns_global else dict(function.__globals__)
    copy = types.FunctionType(code, names, function.__name__, function.__defaults__, cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
