"""Handles Ctrl-C while the `textfeed` command is still importing the package, so no traceback is printed.

The package imports this first. It does nothing in other programs.
"""

import os
import signal
import sys

INTERRUPTED = 130


def _stop(*_: object) -> None:
    # Not an exception, which NumPy's import would turn into an ImportError. Nothing needs tidying yet.
    os.write(2, b"Interrupted.\n")
    os._exit(INTERRUPTED)


def end_startup() -> None:
    """From now on Ctrl-C is a `KeyboardInterrupt`."""
    if signal.getsignal(signal.SIGINT) is _stop:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _is_the_command() -> bool:
    """In `sys.orig_argv`, the script or the module of `python -m` comes just before the arguments."""
    program = "".join(sys.orig_argv[-len(sys.argv) :][:1])
    if sys.argv[:1] == ["-m"]:
        return program.removeprefix("-m") == "textfeed"
    # A program may have replaced its `sys.argv`, and then `program` is any of its arguments.
    names = {os.path.basename(each).removesuffix(".exe") for each in (program, *sys.argv[:1])}  # noqa: PTH119
    return names == {"textfeed"}


if _is_the_command() and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, _stop)
