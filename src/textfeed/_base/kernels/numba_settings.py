"""Keeps the user's Numba settings out of our kernels, and ours out of the user's own functions."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from numba.core import codegen, config, registry
from numba.core.compiler_lock import global_compiler_lock


@contextlib.contextmanager
def lowering_only() -> Iterator[None]:
    """Inside, Numba has its default settings, and leaves the optimizing to us.

    Its settings and its code generator belong to the whole process. The lock keeps other threads from
    compiling until both are put back.
    """
    with global_compiler_lock:
        config.reload_config()  # Or Numba would notice a changed environment in the middle of our work.
        context = registry.cpu_target.target_context
        context.refresh()  # What Numba sets up once, the user's functions need too.
        settings, generator = dict(vars(config)), context._internal_codegen
        try:
            threads = str(config.NUMBA_NUM_THREADS)  # Numba refuses to change this once it has threads.
            config._env_reloader.process_environ({"NUMBA_NUM_THREADS": threads, "NUMBA_OPT": "0"})
            context._internal_codegen = _generator()
            yield
        finally:
            vars(config).update(settings)
            context._internal_codegen = generator


@functools.cache
def _generator() -> Any:
    """It takes the processor and the level of optimization from the settings in force when it is made."""
    return codegen.JITCPUCodegen("textfeed")
