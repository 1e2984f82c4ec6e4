"""A CSV or TSV file to an Arrow table of strings, beside Arrow's own parser. The rate is per CPU-second."""

import csv
import json
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.child import Run
from benchmarks.corpus import Corpus
from benchmarks.job import OURS, Job, Ratio, Side
from benchmarks.results import digest

PEER, DETECTING = "Arrow's parser", "textfeed, detecting the quoting"
Rows = Callable[[Iterable[str]], Iterator[Iterable[Any]]]


def _records(lines: Iterable[str]) -> Iterator[Iterable[Any]]:
    return (json.loads(line).values() for line in lines)


def _numbered(lines: Iterable[str]) -> Iterator[Iterable[Any]]:
    return enumerate(line.rstrip("\n") for line in lines)


def _words(lines: Iterable[str], width: int) -> Iterator[Iterable[Any]]:
    return zip(*[(word for line in lines for word in line.split())] * width, strict=False)


def job(corpus: Corpus, title: str, source: str, rows: Rows, **dialect: Any) -> Job:
    delimiter = dialect.get("delimiter", ",")
    path = corpus.scratch / f"{title.replace(' ', '-')}.{'csv' if delimiter == ',' else 'tsv'}"
    with corpus.file(source).open(encoding="utf-8") as lines, path.open("w", -1, "utf-8", newline="") as file:
        writer, body = csv.writer(file, **{"lineterminator": "\n", **dialect}), rows(lines)
        first = list(next(body))
        names = [f"column_{number}" for number in range(len(first))]
        writer.writerows([names, first])
        writer.writerows(body)
    sides = [Side(OURS, ours, {"quoting": True}), Side(PEER, arrow, peer="pyarrow")]
    targets = [Ratio(PEER, 1, 2)]
    if delimiter == "\t":
        sides.append(Side(DETECTING, ours))
        targets.append(Ratio(PEER, 1, ours=DETECTING))
    options = {"names": names, "delimiter": delimiter, "has_newlines": source == "lm.jsonl"}
    return Job(f"Read {title}", path, "MB/CPU-s", sides, targets, options)


def _measure(run: Run, read: Callable[[Path], Any]) -> dict[str, Any]:
    """A file of one row first loads the libraries and the kernels."""
    names, delimiter = run.options["names"], run.options["delimiter"]
    small = run.scratch / run.file.name
    small.write_text(delimiter.join(names) + "\n" + delimiter.join(['"x,y"'] * len(names)) + "\n", "utf-8")
    read(small)
    began = time.process_time()
    table = read(run.file)
    seconds = time.process_time() - began
    run.stop()
    cells = (cell for column in table.columns for cell in column.to_pylist())
    return {"seconds": seconds, "amount": run.file.stat().st_size / 1e6, "digest": digest([], cells)}


def ours(run: Run, quoting: bool | None = None) -> dict[str, Any]:
    import textfeed

    return _measure(run, lambda path: textfeed.read(path, quoting=quoting).to_arrow())


def arrow(run: Run) -> dict[str, Any]:
    """With the settings that cost it least: one thread, known types, and newlines in cells only if needed."""
    import pyarrow as pa
    from pyarrow import csv

    given = run.options
    options = (
        csv.ReadOptions(use_threads=False),
        csv.ParseOptions(delimiter=given["delimiter"], newlines_in_values=given["has_newlines"]),
        csv.ConvertOptions(column_types=dict.fromkeys(given["names"], pa.string())),
    )
    return _measure(run, lambda path: csv.read_csv(path, *options))


def _case(title: str, source: str, rows: Rows, **dialect: Any) -> Callable[[Corpus], Job]:
    return partial(job, title=title, source=source, rows=rows, **dialect)


JOBS = {
    "csv": _case("CSV of long quoted documents", "lm.jsonl", _records),
    "csv-crlf": _case("CSV of sentence pairs with CRLF", "nli.jsonl", _records, lineterminator="\r\n"),
    "csv-short": _case("CSV of four words a row", "en.txt", partial(_words, width=4)),
    "csv-wide": _case(
        "CSV of 100 quoted columns", "en.txt", partial(_words, width=100), quoting=csv.QUOTE_ALL
    ),
    "csv-multi": _case("CSV in many scripts", "multi.txt", _numbered, quoting=csv.QUOTE_ALL),
    "csv-tabs": _case("TSV of paragraphs", "en.txt", _numbered, delimiter="\t"),
}
