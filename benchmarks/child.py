"""The measured process. It imports next to nothing, since some jobs time it from its start."""

import importlib
import json
import os
import sys
import time
from pathlib import Path
from typing import Any


class Run:
    """What a side is given. It calls `stop` when the job is done, then checks its work and returns figures.

    Among the figures, `digest` stands for the result, and `amount` is the numerator of a rate.
    """

    def __init__(self, order: dict[str, Any]) -> None:
        self.file = Path(order["file"])
        self.kept = Path(order["kept"])  # Shared by the job's runs on this file.
        self.scratch = Path(order["scratch"])  # Empty, and removed after the run. TEXTFEED_HOME is in it.
        self.options: dict[str, Any] = order["options"]
        self.seconds: float | None = None
        self._began: float = order["began"]

    def start(self) -> None:
        """Without this call, the time counts from before the process was started."""
        self._began = time.monotonic()

    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def stop(self) -> None:
        """End the timing, and the watch on memory."""
        self.seconds = self.elapsed()
        (self.scratch / "stopped").touch()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def main() -> None:
    order = json.loads(sys.argv[1])
    run = Run(order)
    function = getattr(importlib.import_module(order["module"]), order["function"])
    figures = function(run, **order["arguments"]) or {}
    timing = {} if run.seconds is None else {"seconds": run.seconds}
    (run.scratch / "figures.json").write_text(json.dumps(timing | figures))


if __name__ == "__main__":
    main()
