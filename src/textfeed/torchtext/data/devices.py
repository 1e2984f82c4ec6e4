"""Reads `device=`, including the integers of early torchtext."""

import warnings
from typing import Any

from textfeed._base.extras import require


def device_of(device: Any) -> Any:
    """A `torch.device`, or None for the default one."""
    if device is None:
        return None
    torch = require("torch", "device=")
    if not isinstance(device, int):
        return torch.device(device)
    if device >= 0 and torch.cuda.is_available():
        return torch.device("cuda", device)
    if device >= 0:
        warnings.warn(
            f"device={device} names a GPU and there is none, so batches stay on the CPU", stacklevel=3
        )
    return torch.device("cpu")
