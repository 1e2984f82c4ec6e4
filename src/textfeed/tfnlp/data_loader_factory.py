"""Finds the loader of a config."""

from collections.abc import Callable
from typing import Any, TypeVar

from textfeed.errors import UsageError

_Loader = TypeVar("_Loader", bound=type)
_LOADERS: dict[type, Any] = {}


def register_data_loader_cls(data_config_cls: type) -> Callable[[_Loader], _Loader]:
    def register(loader: _Loader) -> _Loader:
        _LOADERS[data_config_cls] = loader
        return loader

    return register


def get_data_loader(data_config: Any) -> Any:
    for kind in type(data_config).__mro__:
        if kind in _LOADERS:
            return _LOADERS[kind](data_config)
    raise UsageError(
        f"no loader is registered for {type(data_config).__name__}; InputReader takes any config"
    )
