"""Large builds of repeated text. `--megabytes N` makes them small, for a trial.

All that they write is in the runner's folders, which it deletes: up to 30 GB at a time.
"""

from __future__ import annotations

import collections
import itertools
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.child import Run
from benchmarks.corpus import Corpus
from benchmarks.job import FLAT, OURS, PREPARING_MEMORY, Job, Limit, Side
from benchmarks.jobs.subwords import GPT2, timed

MEGABYTES, SCALES = 100, (1, 10, 100)
BATCH_SIZE, SEQ_LENGTH, LAST_STEPS = 32, 1024, 3


def sizes_job(corpus: Corpus) -> Job:
    megabytes, sides, targets = corpus.megabytes or MEGABYTES, [], []
    for kind, tokenizer in {"GPT-2": corpus.tokenizer(GPT2), "words": "split"}.items():
        small, middle, large = names = [f"{kind}, {scale * megabytes:,g} MB" for scale in SCALES]
        sides += [
            Side(name, build, {"tokenizer": tokenizer, "scale": scale}, setups=[write_inputs])
            for name, scale in zip(names, SCALES, strict=True)
        ]
        targets += [
            Limit(large, "rate", 1 / FLAT, is_floor=True, relative_to=small),
            Limit(large, "rate", 1 / FLAT, is_floor=True, relative_to=middle),
            Limit(large, "memory MB", FLAT, relative_to=small),
            Limit(large, "memory MB", FLAT, relative_to=middle),
            Limit(large, "memory MB", PREPARING_MEMORY.must),
        ]
    title = "one file of REPEATED text to ids on disk, at three sizes"
    return Job(title, corpus.file("en.txt", repeat=1), "MB/s", sides, targets, {"megabytes": megabytes})


def write_inputs(run: Run) -> None:
    with run.file.open("rb") as lines, (unit := run.scratch / "unit").open("wb") as output:
        for line in itertools.cycle(lines):
            output.write(line)
            if output.tell() >= run.options["megabytes"] * 1e6:
                break
    for scale in SCALES:
        with unit.open("rb") as content, (run.kept / f"{scale}.txt").open("wb") as output:
            for _ in range(scale):
                content.seek(0)
                shutil.copyfileobj(content, output)


def build(run: Run, tokenizer: str, scale: int) -> dict[str, Any]:
    import textfeed

    run.file = run.kept / f"{scale}.txt"
    run.start()
    known = None if tokenizer == "split" else textfeed.Text(tokenizer)
    dataset, figures = timed(run, lambda file: textfeed.read(file).encode(text=known or textfeed.Text()))
    return figures | {"output MB": dataset.rows.store.size / 1e6, "M tokens": _tokens(dataset) / 1e6}


def _tokens(dataset: Any) -> int:
    return int(dataset.rows.store.manifest.numbers["text"].values)


def tokens_job(corpus: Corpus) -> Job:
    least = int(corpus.megabytes * 1e7) if corpus.megabytes else 2**32
    return Job(
        f"more than {least:,} GPT-2 ids of REPEATED text, whose end is read back in three ways",
        corpus.file("en.txt", repeat=1),
        "s",
        [Side(OURS, many_tokens, needs=["megatron-core"])],
        [PREPARING_MEMORY, Limit(OURS, "M tokens", least / 1e6, is_floor=True)],
        {"tokenizer": corpus.tokenizer(GPT2), "least": least},
        is_timed=False,
    )


def many_tokens(run: Run) -> dict[str, Any]:
    """The text ends with lines that are nowhere else, so that a position that wraps round finds others."""
    import textfeed
    from textfeed.exporting import export

    text = textfeed.Text(run.options["tokenizer"])
    shutil.copy(run.file, once := run.scratch / "once.txt")
    repeats = run.options["least"] // _tokens(textfeed.read(once).encode(text=text)) + 1
    links = [run.scratch / f"{number}.txt" for number in range(repeats)]
    for link in links:
        link.hardlink_to(once)
    lines = [
        f"Closing line {number} of them all." for number in range(LAST_STEPS * BATCH_SIZE * SEQ_LENGTH // 4)
    ]
    (closing := run.scratch / "closing.txt").write_text("\n".join(lines) + "\n")
    last = [[*text.encode(line), *text.document_template.end] for line in lines]

    run.start()
    folder = textfeed.read([*links, closing]).encode(text=text).report.folder
    built = run.elapsed()
    dataset = textfeed.open(folder)
    total = _tokens(dataset) + len(dataset)  # With end-of-text.
    export(dataset, run.scratch / "megatron.idx")
    figures = {"M tokens": _tokens(dataset) / 1e6, "build s": built, "export s": run.elapsed() - built}
    _expect("ds[-1]", dataset[-1]["text"].tolist(), last[-1][:-1])
    _check_loader(folder, list(itertools.chain.from_iterable(last)), total)
    run.stop()
    _check_megatron(run.scratch / "megatron", last, len(dataset), total)
    return figures


def _expect(what: str, found: Any, right: Any) -> None:
    if found != right:
        raise RuntimeError(f"{what} is wrong")


def _check_loader(folder: Path, ending: list[int], total: int) -> None:
    import textfeed

    def loader() -> Any:
        task = textfeed.tasks.CausalLM("text", SEQ_LENGTH, ids_only=True)
        return textfeed.Loader(textfeed.open(folder), BATCH_SIZE, task=task)

    first, restored = loader(), loader()
    done = len(first) - LAST_STEPS
    collections.deque(itertools.islice(first, done), 0)
    restored.load_state_dict(json.loads(json.dumps(first.state_dict())))
    ids = np.concatenate([batch["input_ids"].ravel() for batch in restored]).tolist()
    left = total - done * BATCH_SIZE * SEQ_LENGTH
    _expect("the number of batches", (LAST_STEPS - 1) * BATCH_SIZE * SEQ_LENGTH < left <= len(ids), True)
    _expect("the restored loader's last batches", ids[:left], ending[-left:])


def _check_megatron(prefix: Path, last: list[list[int]], rows: int, total: int) -> None:
    from megatron.core.datasets.indexed_dataset import IndexedDataset

    exported = IndexedDataset(str(prefix))
    _expect(
        "the export's size", (len(exported), exported.sequence_lengths.sum(dtype=np.int64)), (rows, total)
    )
    _expect("the export's end", [exported[row].tolist() for row in range(rows - len(last), rows)], last)


JOBS = {"large": sizes_job, "large-tokens": tokens_job}
