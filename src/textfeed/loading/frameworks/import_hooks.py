"""Runs a function once a module has been imported, without importing that module.

wrapt does the same, but importing it would add a tenth to the time that reopening a dataset takes.
"""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def when_imported(name: str, hook: Callable[[Any], None]) -> None:
    """Calls `hook` with the module: now if it has been imported, and else right after its import."""
    if module := sys.modules.get(name):
        hook(module)
    else:
        sys.meta_path.insert(0, _Finder(name, hook))


class _Finder:
    """Lets the usual finders find the module, and adds the hook to the end of its execution."""

    def __init__(self, name: str, hook: Callable[[Any], None]) -> None:
        self._name, self._hook, self._is_searching = name, hook, False

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name != self._name or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_hook(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:  # A loader may serve many modules.
                self._hook(module)

        spec.loader.exec_module = execute_and_hook
        return spec  # type: ignore[no-any-return]
