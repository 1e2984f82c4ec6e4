"""Until the callers import `io_monitor`."""

from textfeed._base.observing.io_monitor import io_hooks as tapped

__all__ = ["tapped"]
