"""NumPy arrays to a framework's tensors. A framework is imported only when it is asked for."""

import functools
from collections.abc import Callable
from typing import Any, Literal, get_args

import numpy as np

from textfeed.errors import check_choice
from textfeed.extras import require

Framework = Literal["numpy", "torch", "jax", "tensorflow"]


def check_framework(to: str) -> None:
    check_choice("to", to, get_args(Framework))
    converter(to)


@functools.cache
def converter(to: str) -> Callable[[Any], Any] | None:
    if to == "numpy":
        return None
    library = require(to, f"Loader(to={to!r})")
    convert: Callable[[Any], Any] = {
        "torch": lambda: library.from_numpy,
        "jax": lambda: library.device_put,
        "tensorflow": lambda: library.convert_to_tensor,
    }[to]()
    return convert


def converted(values: dict[str, Any], to: str) -> dict[str, Any]:
    if (convert := converter(to)) is None:
        return values
    return {
        key: list(map(convert, steps)) if isinstance(steps[0], np.ndarray) else steps
        for key, steps in values.items()
    }


def moved(value: Any, device: Any, non_blocking: bool) -> Any:
    library = type(value).__module__.partition(".")[0]
    if library == "torch":
        torch = require("torch", "Batch.to")
        is_upload = value.device.type == "cpu" and torch.device(device).type == "cuda"
        # Only then is it safe not to wait: the copy is ordered before the kernels that use it.
        return (
            value.pin_memory().to(device, non_blocking=True)
            if is_upload and non_blocking
            else value.to(device)
        )
    return value
