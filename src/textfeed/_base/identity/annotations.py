"""Functions whose annotations name what does not exist at run time, as under `if TYPE_CHECKING:`.

Python 3.14 evaluates annotations when they are first read, so reading these raises `NameError`.
"""

import contextlib
import inspect
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

if sys.version_info >= (3, 14):
    from annotationlib import Format, get_annotations


def signature_of(function: Callable[..., Any], *, follow_wrapped: bool = True) -> inspect.Signature:
    if sys.version_info >= (3, 14):
        return inspect.signature(function, follow_wrapped=follow_wrapped, annotation_format=Format.FORWARDREF)
    return inspect.signature(function, follow_wrapped=follow_wrapped)


@contextlib.contextmanager
def readable_annotations(value: object) -> Iterator[None]:
    """Within the block, such a function has its annotations as text."""
    with contextlib.ExitStack() as undo:
        if sys.version_info >= (3, 14) and type(value) is types.FunctionType:
            try:
                get_annotations(value)
            except Exception:
                undo.callback(setattr, value, "__annotate__", value.__annotate__)
                value.__annotations__ = get_annotations(value, format=Format.STRING)
        yield
