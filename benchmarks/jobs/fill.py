"""How full best-fit packing makes its sequences, and how full any packing could."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.child import Run
from benchmarks.corpus import Corpus
from benchmarks.job import Job, Limit, Side
from benchmarks.jobs.packed import ROWS, WIDTH, save
from benchmarks.jobs.subwords import GPT2
from benchmarks.results import Rows


def job(corpus: Corpus, name: str) -> Job:
    sides = [
        Side(f"length {width:,}", ours, {"width": width}, setups=[save]) for width in (WIDTH, 2048, 8192)
    ]
    targets = [Limit(sides[0].name, "fill %", 99, is_floor=True)]
    title, file = "best-fit packing of GPT-2 ids, with documents kept whole", corpus.file(name)
    return Job(title, file, "", sides, targets, {"tokenizer": corpus.tokenizer(GPT2)}, is_timed=False)


def fewest_sequences(lengths: NDArray[np.int64], width: int) -> int:
    """Martello and Toth's lower bound L2 on the bins that items of at most `width` need."""
    sizes = np.arange(width + 1)
    counts = np.bincount(lengths, minlength=width + 1)
    is_large = 2 * sizes > width
    fewest = 0
    for least in range(width // 2 + 1):
        # Each large item has a bin of its own. Small items of `least` or more can only use room of that size.
        room = (counts * (width - sizes))[is_large & (width - sizes >= least)].sum()
        small = (counts * sizes)[~is_large & (sizes >= least)].sum()
        fewest = max(fewest, int(counts[is_large].sum() + max(0, -((room - small) // width))))
    return fewest


def ours(run: Run, width: int) -> dict[str, Any]:
    import textfeed

    dataset = textfeed.open(run.kept / "textfeed")
    task = textfeed.tasks.CausalLM("text", width, packing="best_fit", ids_only=True)
    sequences, rows = 0, []
    for batch in textfeed.Loader(dataset, ROWS, shuffle=True, task=task):
        sequences += len(batch["input_ids"])
        rows.append(batch.rows)
    run.stop()

    lengths = Rows.of_arrow(dataset.to_arrow()["text"]).lengths.astype(np.int64) + 1
    if not np.array_equal(np.bincount(np.concatenate(rows)), -(-lengths // width)):
        raise RuntimeError("a document was lost, or cut more often than its length demands")
    tokens = int(lengths.sum())
    # A longer document becomes full sequences and a remainder. Cut anywhere, it could fill every gap.
    with_our_cuts = int((lengths // width).sum()) + fewest_sequences(lengths % width, width)
    with_any_cuts = max(fewest_sequences(lengths[lengths <= width], width), -(-tokens // width))
    return {
        "fill %": 100 * tokens / (sequences * width),
        "bound %": 100 * tokens / (with_our_cuts * width),
        "bound % if long documents are cut anywhere": 100 * tokens / (with_any_cuts * width),
        "long documents %": 100 * float(np.mean(lengths > width)),
    }


JOBS = {"fill": partial(job, name="lm.jsonl"), "fill-paragraphs": partial(job, name="en.txt")}
