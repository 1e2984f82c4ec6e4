"""A loader on 100 million short rows, beside one on a million."""

from __future__ import annotations

import itertools
import json
from typing import TYPE_CHECKING, Any

from benchmarks.child import Run
from benchmarks.job import FLAT, Job, Limit, Side

if TYPE_CHECKING:
    from benchmarks.corpus import Corpus

ROWS, REPEATS = 1_000_000, 100
LAYOUTS = ("bucketed", "packed")


def job(corpus: Corpus) -> Job:
    rows = min(corpus.rows or ROWS, ROWS)
    with corpus.file("en.txt", repeat=1).open(encoding="utf-8") as lines:
        words = itertools.cycle(word for line in lines for word in line.split())
        file = corpus.scratch / "short-rows.txt"
        texts = (" ".join(itertools.islice(words, 2 + row % 7)) for row in range(rows))
        file.write_text("\n".join(texts) + "\n", "utf-8")
    sides, targets = [], []
    for layout in LAYOUTS:
        small, large = (f"{layout}, {repeats * rows:,} rows" for repeats in (1, REPEATS))
        sides += [
            Side(small, first_batch, {"layout": layout, "repeats": 1}, setups=[build]),
            Side(large, first_batch, {"layout": layout, "repeats": REPEATS}, setups=[build]),
            Side(f"{large}, restored", restore, {"layout": layout}, setups=[build]),
        ]
        targets += [
            Limit(large, "seconds", 1),
            Limit(f"{large}, restored", "seconds", 1),
            Limit(large, "memory MB", FLAT, relative_to=small),
        ]
    title = f"to the first batch, and to one restored in mid-epoch; the text is repeated {REPEATS} times"
    return Job(title, file, "s", sides, targets, {"rows": rows})


def _loader(run: Run, layout: str, repeats: int) -> Any:
    import textfeed

    dataset = textfeed.open(run.kept / f"{repeats} repeats")
    if layout == "bucketed":
        return textfeed.Loader(dataset, 32, shuffle=True, bucket=True)
    return textfeed.Loader(dataset, 32, shuffle=True, task=textfeed.tasks.CausalLM("text", 1024))


def _digest(batch: Any) -> str:
    from benchmarks.results import digest

    return digest([batch.rows, *batch.values()])


def repeated(run: Run, repeats: int) -> Any:
    import textfeed

    links = [run.scratch / f"{number}-of-{repeats}.txt" for number in range(repeats)]
    for link in links:
        link.hardlink_to(run.file)
    dataset = textfeed.read(links).encode(text=textfeed.Text("split", lower=True, max_size=50_000))
    if len(dataset) != repeats * run.options["rows"]:
        raise RuntimeError(f"the dataset has {len(dataset):,} rows")
    return dataset


def build(run: Run) -> None:
    for repeats in (1, REPEATS):
        repeated(run, repeats).save(run.kept / f"{repeats} repeats")
    for layout in LAYOUTS:
        loader = _loader(run, layout, REPEATS)
        steps, batches = len(loader), iter(loader)
        for _ in range(steps // 2):
            next(batches)
        saved = {"state": loader.state_dict(), "following": _digest(next(batches))}
        (run.kept / f"{layout}.json").write_text(json.dumps(saved))


def first_batch(run: Run, layout: str, repeats: int) -> dict[str, Any]:
    """The time is that to the first batch. Memory is watched for five times the smaller dataset's rows."""
    loader = _loader(run, layout, repeats)
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    first = next(batches)
    seconds = run.elapsed()
    for _ in range(5 * run.options["rows"] // len(first.rows)):
        next(batches)
    run.stop()
    return {"seconds": seconds}


def restore(run: Run, layout: str) -> None:
    saved = json.loads((run.kept / f"{layout}.json").read_text())
    loader = _loader(run, layout, REPEATS)
    loader.load_state_dict(saved["state"])
    batch = next(iter(loader))
    run.stop()
    if _digest(batch) != saved["following"]:
        raise RuntimeError("the restored loader gave another batch than the uninterrupted one")


JOBS = {"scale": job}
