"""Shuffled, packed sequences of GPT-2 ids, as int64 tensors."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from benchmarks.child import Run
from benchmarks.corpus import Corpus
from benchmarks.job import OURS, Job, Ratio, Side
from benchmarks.jobs.subwords import GPT2
from benchmarks.results import Rows, digest

ROWS, WIDTH = 32, 1024
EPOCHS = 10  # One is over too soon to time.
WHOLE, BEST_FIT = "textfeed, with labels and positions", "textfeed, best fit, with labels and positions"


def job(corpus: Corpus) -> Job:
    sides = [
        Side(OURS, ours, {"ids_only": True}, needs=["torch"], setups=[save]),
        Side(WHOLE, ours, needs=["torch"], setups=[save]),
        Side(BEST_FIT, ours, {"packing": "best_fit"}, needs=["torch"], setups=[save]),
        Side("LitData", litdata_side, peer="litdata", needs=["torch"], setups=[save, save_litdata]),
    ]
    title = f"{EPOCHS} shuffled epochs of {ROWS} x {WIDTH:,} ids"
    targets, file = [Ratio("LitData", 2, 5), Ratio("LitData", ours=WHOLE)], corpus.file("lm.jsonl")
    return Job(title, file, "M tokens/s", sides, targets, {"tokenizer": corpus.tokenizer(GPT2)})


def save(run: Run) -> None:
    """The dataset, and all its ids in a row, with an end-of-text token after each document."""
    import textfeed

    text = textfeed.Text(run.options["tokenizer"])
    dataset = textfeed.read(run.file, columns=["text"]).encode(text=text)
    dataset.save(run.kept / "textfeed")
    ids, lengths = Rows.of_arrow(dataset.to_arrow()["text"])
    np.save(run.kept / "joined.npy", np.insert(ids, lengths.cumsum(), text.vocab["<|endoftext|>"]))


def count_tokens(run: Run) -> int:
    return len(np.load(run.kept / "joined.npy", mmap_mode="r"))


def _timed(run: Run, loader: Iterable[Any]) -> int:
    run.start()
    batches = sum(1 for _ in range(EPOCHS) for _ in loader)
    run.stop()
    return batches


def _figures(run: Run, batches: int, unshuffled: Iterable[Any]) -> dict[str, Any]:
    """LitData shuffles sequences and textfeed documents, so the unshuffled epochs are compared."""
    tokens, ids = count_tokens(run), np.concatenate([batch.numpy() for batch in unshuffled])
    if ids.dtype != np.int64 or ids.shape[1] != WIDTH or batches < EPOCHS * (tokens // (ROWS * WIDTH)):
        raise RuntimeError("these are not whole epochs of int64 sequences")
    return {"amount": EPOCHS * tokens / 1e6, "digest": digest([ids[: tokens // WIDTH]])}


def ours(run: Run, **options: Any) -> dict[str, Any]:
    import textfeed

    def loader(rows: slice, shuffle: bool) -> Any:
        task = textfeed.tasks.CausalLM("text", WIDTH, **options)
        dataset = textfeed.open(run.kept / "textfeed")[rows]
        return textfeed.Loader(dataset, ROWS, shuffle=shuffle, task=task, to="torch")

    list(loader(slice(100), shuffle=True))  # Loads the kernels.
    batches = _timed(run, loader(slice(None), shuffle=True))
    return _figures(run, batches, (batch["input_ids"] for batch in loader(slice(None), shuffle=False)))


def save_litdata(run: Run) -> None:
    """Items are whole sequences, so that it drops no tokens at the end of a chunk."""
    from litdata.streaming import Cache, TokensLoader

    ids = np.load(run.kept / "joined.npy")
    cache = Cache(str(run.kept / "litdata"), chunk_bytes="64MB", item_loader=TokensLoader())
    for number, sequence in enumerate(ids[: len(ids) // WIDTH * WIDTH].reshape(-1, WIDTH)):
        cache[number] = sequence
    cache.done()
    cache.merge()


def litdata_side(run: Run) -> dict[str, Any]:
    import torch
    from litdata.streaming import StreamingDataLoader, StreamingDataset, TokensLoader

    def collate(rows: list[Any]) -> Any:
        return torch.from_numpy(np.array(rows).astype(np.int64))

    def loader(shuffle: bool) -> Any:
        dataset = StreamingDataset(
            str(run.kept / "litdata"), item_loader=TokensLoader(WIDTH), shuffle=shuffle
        )
        return StreamingDataLoader(dataset, batch_size=ROWS, collate_fn=collate)

    next(iter(loader(shuffle=True)))
    return _figures(run, _timed(run, loader(shuffle=True)), loader(shuffle=False))


JOBS = {"packed": job}
