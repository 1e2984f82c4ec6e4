"""`python -m benchmarks CORPUS [JOB...]`."""

import fnmatch
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

from benchmarks import report
from benchmarks.catalog import JOBS, PEERS
from benchmarks.corpus import NAMES, Corpus, MissingInputError
from benchmarks.runner import measure

COUNT = click.IntRange(min=1)
HELP = f"""Run each JOB beside its peers, and print medians, ratios and which targets are met.

CORPUS is a folder with {", ".join(NAMES)}, or one file for the jobs that are named.
A JOB may have a *, as in 'ids-*-english'. By default all jobs run: {", ".join(JOBS)}.
"""


def _jobs(_context: Any, _argument: Any, patterns: tuple[str, ...]) -> tuple[str, ...]:
    if unknown := [pattern for pattern in patterns if not fnmatch.filter(JOBS, pattern)]:
        raise click.BadParameter(f"{unknown[0]!r} is not one of {', '.join(JOBS)}")
    return tuple(dict.fromkeys(name for pattern in patterns for name in fnmatch.filter(JOBS, pattern)))


def _peers(_context: Any, _option: Any, text: str | None) -> list[str] | None:
    if text is None:
        return None
    peers = [] if text == "none" else text.split(",")
    if unknown := [peer for peer in peers if peer not in PEERS]:
        raise click.BadParameter(f"{unknown[0]!r} is not one of none, {', '.join(PEERS)}")
    return peers


@click.command(help=HELP)
@click.argument("path", metavar="CORPUS", type=click.Path(exists=True, path_type=Path))
@click.argument("names", metavar="[JOB]...", nargs=-1, callback=_jobs)
@click.option("--runs", type=COUNT, default=3, show_default=True, help="Timed runs of each side.")
@click.option("--peers", callback=_peers, help=f"Only these, with commas, or none: {', '.join(PEERS)}.")
@click.option("--rows", type=COUNT, help="Use the first lines of each file.")
@click.option("--megabytes", type=click.FloatRange(min=0, min_open=True), help="The same, by size.")
@click.option("--repeat", type=COUNT, default=1, help="Repeat each file, for memory and scaling checks.")
@click.option("--json", "json_path", type=click.Path(dir_okay=False, path_type=Path), help="Also write JSON.")
def main(
    path: Path, names: tuple[str, ...], runs: int, peers: list[str] | None, json_path: Path | None, **cut: Any
) -> None:
    if path.is_file() and not names:
        raise click.UsageError("name the jobs that this file is for, or give a folder")
    whole = report.machine() | {"input": cut, "jobs": {}}
    click.echo(report.machine_text(whole))
    if cut["rows"] or cut["megabytes"]:
        click.echo("These are HEADS of the files. The targets are set for whole ones.")
    if cut["repeat"] > 1:
        click.echo(f"The text is REPEATED {cut['repeat']} times, which flatters word caches.")
    with tempfile.TemporaryDirectory(prefix="textfeed-benchmarks-") as scratch:
        corpus = Corpus(path.absolute(), Path(scratch), **cut)
        for name in names or JOBS:
            try:
                job = JOBS[name](corpus)
                whole["jobs"][name] = report.job_report(job, measure(job, runs, peers, corpus.scratch))
            except MissingInputError as error:
                whole["jobs"][name] = {"skipped": str(error)}
            click.echo(report.job_text(name, whole["jobs"][name]))
            if json_path:  # After each job, so that an interrupted run keeps what it has.
                json_path.write_text(json.dumps(whole, indent=1), "utf-8")
    sys.exit(0 if all(map(report.is_sound, whole["jobs"].values())) else 1)


if __name__ == "__main__":
    main()
