import gc
import weakref

import pytest

from textfeed._base.observing.io_monitor import BlockedEffect, IOMonitor, io_hooks


class Cycle:
    def __init__(self):
        self.itself = self


def test_a_finalizer_that_runs_during_a_call_is_not_the_functions_effect(tmp_path):
    (path := tmp_path / "temporary").touch()
    monitor, garbage = IOMonitor(blocks_effects=True), [Cycle()]
    weakref.finalize(garbage[0], path.unlink)
    with io_hooks():
        monitor.run(lambda: (garbage.clear(), gc.collect()))
        assert monitor.effect is None and not path.exists()
        with pytest.raises(BlockedEffect):
            monitor.run(path.touch)
