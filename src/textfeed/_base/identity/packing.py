"""A user's callable, packed for a worker process."""

import functools
import io
import pkgutil
import sys
import threading
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from textfeed._base.identity.annotations import readable_annotations
from textfeed._base.identity.names import CachedFunction, is_library_global
from textfeed._base.identity.origins import package_of
from textfeed._base.identity.walk import Walk

# cloudpickle's list of modules to send by value is shared by all threads.
_registry_lock = threading.Lock()


@functools.cache
def _pickler() -> Any:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            # In Python 3.15 a class's `__weakref__` names an owner that lacks it. The copy gets its own.
            if type(value) is types.GetSetDescriptorType and not hasattr(value.__objclass__, value.__name__):
                return type(None), ()
            with readable_annotations(value):
                return super().reducer_override(value)

    return Pickler


def pickled(value: object) -> bytes:
    """Like `cloudpickle.dumps`, which leaves the user's modules to be imported."""
    packed = io.BytesIO()
    _pickler()(packed).dump(value)
    return packed.getvalue()


def pack(function: Callable[..., Any], known: Walk | None = None) -> bytes:
    """Pickle `function` with the user's code by value, so that a worker never runs what is on disk.

    Pass the function's `Walk` as `known`, if there is one already.
    """
    import cloudpickle

    class Pickler(_pickler()):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            # Left alone, an `lru_cache` is pickled as its name.
            if type(value) is CachedFunction and not is_library_global(value):
                return _cached, (value.__wrapped__, value.cache_parameters())
            # A copy of a library's sentinel would not be the one that the library compares with.
            if type(value) is object and (name := _name_in_libraries(value, walk)):
                return pkgutil.resolve_name, (name,)
            return super().reducer_override(value)

    walk = known or Walk(function)
    nltk = sys.modules.get("nltk") if "nltk" in walk.libraries else None
    packed = io.BytesIO()
    with _registry_lock:
        names = walk.user_modules - cloudpickle.list_registry_pickle_by_value()
        modules = [sys.modules[name] for name in names if name in sys.modules]
        try:
            for module in modules:
                cloudpickle.register_pickle_by_value(module)
            Pickler(packed).dump(_WithNltkPath(function, nltk.data.path) if nltk else function)
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)
    return packed.getvalue()


def _name_in_libraries(value: object, walk: Walk) -> str | None:
    for module_name, module in list(sys.modules.items()):
        if package_of(module_name) in walk.libraries:
            for name, candidate in getattr(module, "__dict__", {}).items():
                if candidate is value:
                    return f"{module_name}:{name}"
    return None


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


@dataclass
class _WithNltkPath:
    """Unpickles as the bare function, once NLTK has been told where the user keeps its data."""

    function: Callable[..., Any]
    path: list[str]

    def __reduce__(self) -> tuple[Any, ...]:
        return _set_nltk_path, (self.function, self.path)


def _set_nltk_path(function: Callable[..., Any], path: list[str]) -> Callable[..., Any]:
    import nltk

    nltk.data.path[:] = path
    return function
