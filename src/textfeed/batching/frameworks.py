"""NumPy arrays to a framework's tensors. A framework is imported only when it is asked for."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from textfeed._base.extras import require
from textfeed.errors import UsageError, check_choice

Framework = Literal["numpy", "torch", "jax", "tensorflow"]
# Where packed documents lie, for transformers. All but `seq_idx` describe the flattened batch, in a shape or
# a value that changes at each step, for which JAX and TensorFlow would compile anew. They get none of them.
FLAT_KEYS = frozenset(("cu_seq_lens_q", "cu_seq_lens_k", "max_length_q", "max_length_k"))
BORDER_KEYS = FLAT_KEYS | {"seq_idx"}


def own_keys(batch: Mapping[str, Any]) -> list[str]:
    """The keys for JAX and TensorFlow. Outside a packed batch, such a name is a user's column."""
    return [key for key in batch if key not in BORDER_KEYS or "use_cache" not in batch]


def check_framework(to: str) -> None:
    require(check_choice("to", to, get_args(Framework)), f"Loader(to={to!r})")


def converted(values: dict[str, Any], to: str) -> dict[str, Any]:
    """`values` has each key's value at several steps."""
    if to == "numpy":
        return values
    if to != "torch":
        values = {key: values[key] for key in own_keys(values)}
    library, convert = require(to, f"Loader(to={to!r})"), _CONVERTERS[to]
    done: dict[int, Any] = {}  # Two keys may share their arrays.
    for key, steps in values.items():
        if id(steps) not in done:
            done[id(steps)] = convert(library, key, steps) if isinstance(steps[0], np.ndarray) else steps
    return {key: done[id(steps)] for key, steps in values.items()}


def _to_jax(jax: Any, key: str, steps: list[NDArray[Any]]) -> Any:
    # Unless 64 bits are enabled, JAX narrows integers without a look at their values.
    dtype = jax.dtypes.canonicalize_dtype(steps[0].dtype)
    narrowed = [array.astype(dtype, copy=False) for array in steps]
    if dtype != steps[0].dtype and dtype.kind in "iu" and not all(map(np.array_equal, narrowed, steps)):
        raise UsageError(
            f'{key!r} has numbers that do not fit in {dtype}; call jax.config.update("jax_enable_x64", True)'
        )
    return jax.device_put(narrowed)


_CONVERTERS: dict[str, Callable[[Any, str, Any], Any]] = {
    "torch": lambda torch, _, steps: list(map(torch.from_numpy, steps)),
    "jax": _to_jax,
    "tensorflow": lambda tf, _, steps: list(map(tf.convert_to_tensor, steps)),
}


def moved(value: Any, device: Any, non_blocking: bool) -> Any:
    """A tensor on `device`. Anything else stays as it is."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    if "torch" in libraries:
        return _moved_in_torch(value, device, non_blocking)
    if libraries & {"jax", "jaxlib"}:
        jax = require("jax", "Batch.to")
        if isinstance(device, str):
            platform, _, index = device.partition(":")
            device = jax.local_devices(backend=platform)[int(index or 0)]
        value = jax.device_put(value, device)
        return value if non_blocking else value.block_until_ready()
    if "tensorflow" in libraries:
        tf = require("tensorflow", "Batch.to")
        with tf.device(device):
            return tf.identity(value)
    return value


def _moved_in_torch(tensor: Any, device: Any, non_blocking: bool) -> Any:
    is_upload = tensor.device.type == "cpu" and require("torch", "Batch.to").device(device).type == "cuda"
    # Only then is it safe not to wait: the copy is ordered before the kernels that use it.
    if is_upload and non_blocking:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
