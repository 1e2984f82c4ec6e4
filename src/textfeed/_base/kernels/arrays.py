"""The arrays that kernels take."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

U8 = NDArray[np.uint8]
I32 = NDArray[np.int32]
U32 = NDArray[np.uint32]
I64 = NDArray[np.int64]

_ELEMENT_TYPES = {"U8": "uint8", "I32": "int32", "U32": "uint32", "I64": "int64"}
# For smaller allocations, Arrow's pool would reserve megabytes per size class and thread.
_LARGEST_UNPOOLED = 512 << 10


def element_types(function: Callable[..., int]) -> list[str | None]:
    """For each parameter of a kernel, the type of its array's elements, or `None` for an `int`."""
    return [
        None if annotation == "int" else _ELEMENT_TYPES[annotation]
        for name, annotation in function.__annotations__.items()
        if name != "return"
    ]


def scratch(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """An uninitialised array. Large ones come from Arrow's pool, which reuses pages where malloc does not."""
    size = int(count) * np.dtype(dtype).itemsize
    return (
        np.frombuffer(pa.allocate_buffer(size), dtype) if size > _LARGEST_UNPOOLED else np.empty(count, dtype)
    )
