"""Runs a job's sides in turn, each time in a fresh process."""

from __future__ import annotations

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from benchmarks.job import Job, Side, version_of
from benchmarks.memory import peak_megabytes

ROOT = Path(__file__).resolve().parents[1]
OFFLINE = {
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LITDATA_DISABLE_VERSION_CHECK": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
}
LOOPBACK_ONLY = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


class SideError(Exception):
    pass


@dataclass
class Measured:
    side: Side
    runs: list[dict[str, Any]] = field(default_factory=list)
    skipped: str | None = None
    error: str | None = None

    @property
    def digests(self) -> set[str | None]:
        return {run.get("digest") for run in self.runs}

    @property
    def figures(self) -> dict[str, float]:
        """Medians, but the largest of the peaks of memory."""
        figures = {}
        for name in dict.fromkeys(name for run in self.runs for name in run if name != "digest"):
            values = [run[name] for run in self.runs if name in run]
            figures[name] = max(values) if name == "memory MB" else statistics.median(values)
        return figures


def measure(job: Job, runs: int, peers: Collection[str] | None, scratch: Path) -> list[Measured]:
    sides = [Measured(side, skipped=_reason_to_skip(side, peers)) for side in job.sides]
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        launcher = _Launcher(job, Path(folder))
        for number in range(1 + (runs if job.is_timed else 1)):
            for each in sides:
                if each.skipped or each.error:
                    continue
                _show_progress(f"{each.side.label}: {f'run {number}' if number else 'warming up'}")
                try:
                    if number:
                        each.runs.append(launcher.run(each.side))
                    else:
                        launcher.warm_up(each.side)
                except SideError as error:
                    each.runs, each.error = [], str(error)
    _show_progress("")
    return sides


def _reason_to_skip(side: Side, peers: Collection[str] | None) -> str | None:
    if side.peer and peers is not None and side.peer not in peers:
        return "not among --peers"
    if side.loopback_only and (
        not shutil.which("unshare")
        or subprocess.run([*LOOPBACK_ONLY, "true"], capture_output=True).returncode
    ):
        return "it needs a network namespace, and `unshare` cannot make one here"
    missing = [library for library in side.libraries if not version_of(library)]
    return f"not installed: {', '.join(missing)}" if missing else None


def _show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


def import_libraries(_: Any, names: list[str]) -> None:
    for name in names:
        import_module("official" if name == "tf-models-official" else name)


class _Launcher:
    def __init__(self, job: Job, folder: Path) -> None:
        self._job = job
        self._folder = folder
        self._set_up: set[tuple[Callable[..., Any], Path | None]] = set()

    def warm_up(self, side: Side) -> None:
        """Our sides run whole, to compile their kernels and read the input. Peers only need bytecode."""
        for setup in side.setups:
            if (setup, side.file) not in self._set_up:
                self._call(side, setup, {})
                self._set_up.add((setup, side.file))
        if not self._job.warms_up:
            return
        if side.peer:
            self._call(side, import_libraries, {"names": side.libraries})
        elif self._job.is_timed:
            self.run(side)

    def run(self, side: Side) -> dict[str, Any]:
        figures = self._call(side, side.function, side.options)
        if "amount" in figures:
            figures["rate"] = figures.pop("amount") / figures["seconds"]
        return figures

    def _call(self, side: Side, function: Callable[..., Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
        file = side.file or self._job.file
        kept = self._folder / f"kept-{file.name}"
        kept.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._folder) as name:
            scratch = Path(name)
            order = {"module": function.__module__, "function": function.__name__, "arguments": arguments}
            order |= {"file": str(file), "kept": str(kept), "scratch": name, "options": self._job.options}
            environment, log = _environment(scratch), scratch / "log"
            with log.open("wb") as output:
                order["began"] = time.monotonic()
                command = [sys.executable, "-m", "benchmarks.child", json.dumps(order)]
                command = LOOPBACK_ONLY + command if side.loopback_only else command
                process = subprocess.Popen(command, cwd=ROOT, env=environment, stdout=output, stderr=output)
            try:
                memory = peak_megabytes(process, scratch / "stopped")
                status = process.wait()
            finally:
                process.kill()
            if status:
                ending = log.read_text(errors="replace").splitlines()[-12:]
                raise SideError("\n".join([f"{function.__name__} ended with status {status}", *ending]))
            figures = json.loads((scratch / "figures.json").read_text())
            return figures | ({"memory MB": memory} if memory else {})


def _environment(scratch: Path) -> dict[str, str]:
    folders = {"TEXTFEED_HOME": str(scratch / "home"), "HF_DATASETS_CACHE": str(scratch / "datasets")}
    environment = os.environ | OFFLINE | folders
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # Without bytecode, imports take several times as long.
    return environment
