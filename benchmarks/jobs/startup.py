"""What textfeed costs before any real work."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

from benchmarks.child import Run
from benchmarks.job import Job, Limit, Side
from benchmarks.jobs import nli

if TYPE_CHECKING:
    from benchmarks.corpus import Corpus

ROWS = 100
MAIN_JOB = "import sys; from benchmarks.jobs import nli; next(iter(nli.loader(nli.encoded(sys.argv[1]))))"


def job(corpus: Corpus) -> Job:
    file = corpus.scratch / f"{ROWS}-rows.jsonl"
    with corpus.file("nli.jsonl", repeat=1).open("rb") as lines:
        file.write_bytes(b"".join(itertools.islice(lines, ROWS)))
    sides = [
        Side("Python alone", nothing),
        Side("import textfeed", only_import),
        Side(f"{ROWS} rows to a first batch", through_api),
        Side(f"{ROWS} rows through `textfeed prepare`", through_command),
        Side("compiling the main job's kernels", compile_kernels),
    ]
    targets = [Limit(sides[1].name, "seconds", 0.3), Limit(sides[-1].name, "seconds", 5)]
    return Job("fresh processes with next to no work", file, "s", sides, targets)


def nothing(run: Run) -> None:
    run.stop()


def only_import(run: Run) -> None:
    import textfeed  # noqa: F401

    run.stop()


def through_api(run: Run) -> None:
    next(iter(nli.loader(nli.encoded(run.file))))
    run.stop()


def through_command(run: Run) -> None:
    from textfeed.cli import main

    columns = ["--text", "premise", "--text", "hypothesis", "--label", "label"]
    status = main(["prepare", str(run.file), *columns, "--tokenizer", "split", "--lower"])
    run.stop()
    if status:
        raise RuntimeError("the command failed")


def compile_kernels(run: Run) -> dict[str, Any]:
    """The main job on a copy of the package without its compiled kernels, less the same job with them."""
    import importlib.util
    import os
    import shutil
    import subprocess
    import sys

    (package,) = importlib.util.find_spec("textfeed").submodule_search_locations
    copy = run.scratch / "path" / "textfeed"
    shutil.copytree(package, copy, ignore=shutil.ignore_patterns("*.o"))
    hiding = {"PYTHONPATH": str(copy.parent), "XDG_CACHE_HOME": str(run.scratch / "user")}

    def main_job(home: str) -> float:
        environment = os.environ | hiding | {"TEXTFEED_HOME": str(run.scratch / home)}
        run.start()
        subprocess.run([sys.executable, "-c", MAIN_JOB, run.file], env=environment, check=True)
        return run.elapsed()

    seconds = main_job("first") - main_job("second")
    run.stop()
    if not (kernels := len(list(copy.rglob("*.o")))):
        raise RuntimeError("nothing was compiled")
    return {"seconds": seconds, "kernels": kernels}


JOBS = {"startup": job}
