"""One epoch of shuffled, bucketed, padded batches of sentence pairs. All sides start from the same ids."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.child import Run
from benchmarks.corpus import Corpus
from benchmarks.job import OURS, Job, Limit, Ratio, Side
from benchmarks.jobs import nli
from benchmarks.jobs.nli import BATCH_SIZE, TEXTS
from benchmarks.results import Rows, digest

AS_TENSORS, IN_DATALOADER = 'textfeed, to="torch"', "textfeed, in a DataLoader"
TRANSFORMED, OWN_TASK = "textfeed, with a transform", "textfeed, with a Task of one's own"
FLAT_IDS, DENSE_IDS = "NumPy by hand", "NumPy by hand, all rows padded beforehand"


def job(corpus: Corpus) -> Job:
    sides = [
        Side(OURS, ours, setups=[save]),
        Side(AS_TENSORS, ours, {"to": "torch"}, needs=["torch"], setups=[save]),
        Side(IN_DATALOADER, ours, {"to": "torch", "wrap": True}, needs=["torch"], setups=[save]),
        Side(TRANSFORMED, extended, {"has_task": False}, setups=[save]),
        Side(OWN_TASK, extended, {"has_task": True}, setups=[save]),
        Side(FLAT_IDS, numpy_side, {"padded": False}, peer="numpy", setups=[save]),
        Side(DENSE_IDS, numpy_side, {"padded": True}, peer="numpy", setups=[save]),
        Side("torchtext", torchtext_side, peer="torchtext", needs=["torch"], setups=[save]),
        Side("datasets", datasets_side, peer="datasets", setups=[save]),
    ]
    targets = [
        Ratio(FLAT_IDS, 1, 2),
        Ratio(DENSE_IDS, 1, 2),
        Ratio("torchtext", 15),
        Ratio("datasets"),
        Ratio("torchtext", ours=AS_TENSORS),
        Ratio("torchtext", ours=IN_DATALOADER),
        Ratio("datasets", ours=TRANSFORMED),
        Ratio("datasets", ours=OWN_TASK),
        Limit(OURS, "padding %", 2),
    ]
    title = f"one shuffled, bucketed, padded epoch in batches of {BATCH_SIZE}"
    return Job(title, corpus.file("nli.jsonl"), "batches/s", sides, targets)


def save(run: Run) -> None:
    dataset = nli.encoded(run.file)
    dataset.save(run.kept / "textfeed")
    table = dataset.to_arrow()
    arrays = {"label": table["label"].to_numpy().astype(np.int64)}
    for name in TEXTS:
        arrays[name], arrays[f"{name}_lengths"] = Rows.of_arrow(table[name])
    np.savez(run.kept / "ids.npz", **arrays)


def _load(run: Run) -> tuple[dict[str, Rows], NDArray[np.int64]]:
    arrays = np.load(run.kept / "ids.npz")
    return {name: Rows(arrays[name], arrays[f"{name}_lengths"].astype(np.int64)) for name in TEXTS}, arrays[
        "label"
    ]


def _timed(run: Run, epoch: Callable[[], Iterable[Any]]) -> dict[str, Any]:
    run.start()
    count = sum(1 for _ in epoch())
    run.stop()
    return {"amount": count} | _checked(epoch())


def _checked(batches: Iterable[Any]) -> dict[str, Any]:
    """The multiset of an epoch's rows. Padding must be 0, which adds nothing to a row's hash."""
    weights = np.random.default_rng(0).integers(1 << 62, size=(len(TEXTS), 1 << 20))
    hashes, tokens, cells = [], 0, 0
    for batch in batches:
        hashed = np.array(batch["label"].tolist())
        for name, factors in zip(TEXTS, weights, strict=True):
            ids, lengths = np.asarray(batch[name]), np.asarray(batch[f"{name}_lengths"])
            if ids.dtype != np.int64:
                raise TypeError(f"the ids are {ids.dtype}, not int64")
            hashed += ids @ factors[: ids.shape[1]] + lengths * factors[-1]
            tokens, cells = tokens + int(lengths.sum()), cells + ids.size
        hashes.append(hashed)
    halves = np.sort(np.concatenate(hashes)).view(np.uint32)
    return {"digest": digest([halves]), "padding %": 100 * (1 - tokens / cells)}


def ours(run: Run, to: str = "numpy", wrap: bool = False) -> dict[str, Any]:
    import textfeed

    def batches(dataset: Any) -> Any:
        if not wrap:
            return nli.loader(dataset, to)
        from torch.utils.data import DataLoader

        return DataLoader(nli.loader(dataset, to), batch_size=None)

    list(batches(textfeed.open(run.kept / "textfeed")[:2000]))  # Loads the kernels.
    dataset = textfeed.open(run.kept / "textfeed")
    return _timed(run, lambda: batches(dataset))


def extended(run: Run, has_task: bool) -> dict[str, Any]:
    """The same batches through a user's code: a transform that changes nothing, or a task that pads."""
    import textfeed

    class Pairs(textfeed.tasks.Task):
        targets = ("label",)

        def collate(self, samples: Any, rng: Any) -> dict[str, Any]:
            batch = {"label": samples["label"]}
            for name in TEXTS:
                batch[name] = samples.pad(samples[name])
                batch[f"{name}_lengths"] = np.array([len(ids) for ids in samples[name]])
            return batch

    def batches(dataset: Any) -> Any:
        options = {"task": Pairs()} if has_task else {"transform": lambda batch, rng: batch}
        return textfeed.Loader(dataset, BATCH_SIZE, shuffle=True, bucket=True, **options)

    list(batches(textfeed.open(run.kept / "textfeed")[:2000]))
    dataset = textfeed.open(run.kept / "textfeed")
    return _timed(run, lambda: batches(dataset))


def _bucketed(texts: dict[str, Rows]) -> tuple[NDArray[np.int64], NDArray[np.int64], list[int]]:
    """The rows by length with random ties, where each batch begins among them, and the batches' order."""
    random = np.random.default_rng()
    first, second = (rows.lengths for rows in texts.values())
    keys = first * (second.max() + 1) + second
    keys = keys.astype(np.min_scalar_type(keys.max()))  # Up to 16 bits, NumPy sorts by radix.
    order = random.permutation(len(keys))
    order = order[np.argsort(keys[order], kind="stable")]
    firsts = np.arange(0, len(order), BATCH_SIZE)
    return order, firsts, random.permutation(len(firsts)).tolist()


def numpy_side(run: Run, padded: bool) -> dict[str, Any]:
    """All that does not depend on the order is done before the timing, and the rest once for the epoch."""
    texts, labels = _load(run)
    columns = []
    for name, (ids, lengths) in texts.items():
        longest = int(lengths.max())
        windows = np.lib.stride_tricks.sliding_window_view(
            np.pad(ids.astype(np.int64), (0, longest)), longest
        )
        masks, starts = np.tri(longest + 1, longest, -1, np.int64), lengths.cumsum() - lengths
        if padded:
            windows, starts = windows[starts] * masks.astype(bool)[lengths], np.arange(len(lengths))
        columns.append((name, f"{name}_lengths", windows, masks, starts, lengths))

    def epoch() -> Iterator[dict[str, Any]]:
        order, firsts, steps = _bucketed(texts)
        ordered_labels, ordered = labels[order], []
        for *fixed, starts, lengths in columns:
            lengths = lengths[order]
            ordered.append((*fixed, starts[order], lengths, np.maximum.reduceat(lengths, firsts).tolist()))
        for step in steps:
            rows = slice(step * BATCH_SIZE, (step + 1) * BATCH_SIZE)
            batch = {"label": ordered_labels[rows]}
            for name, lengths_name, windows, masks, starts, lengths, widths in ordered:
                ids = batch[name] = windows[starts[rows], : widths[step]]
                kept = batch[lengths_name] = lengths[rows]
                if not padded:
                    ids *= masks[kept, : widths[step]]
            yield batch

    return _timed(run, epoch)


def torchtext_side(run: Run) -> dict[str, Any]:
    """Its examples hold tokens, which it looks up for each batch."""
    from torchtext import data

    import textfeed

    texts, labels = _load(run)
    tokens = np.array(textfeed.open(run.kept / "textfeed").features["premise"].vocab.tokens, object)
    words = data.Field(include_lengths=True, batch_first=True)
    words.build_vocab([])
    words.vocab.stoi.update(zip(tokens, range(len(tokens)), strict=True))
    fields = [*((name, words) for name in TEXTS), ("label", data.LabelField(use_vocab=False))]
    columns = [map(list, np.split(tokens[ids], lengths.cumsum()[:-1])) for ids, lengths in texts.values()]
    examples = [data.Example.fromlist(row, fields) for row in zip(*columns, labels.tolist(), strict=True)]
    iterator = nli.torchtext_batches(data.Dataset(examples, fields))

    def epoch() -> Iterator[dict[str, Any]]:
        for each in iterator:
            batch = {"label": each.label}
            for name in TEXTS:
                batch[name], batch[f"{name}_lengths"] = getattr(each, name)
            yield batch

    return _timed(run, epoch)


def datasets_side(run: Run) -> dict[str, Any]:
    """It has no bucketing of its own, so it gets NumPy's order."""
    import datasets
    import pyarrow as pa

    texts, labels = _load(run)
    columns = {
        name: pa.ListArray.from_arrays(np.append(0, rows.lengths.cumsum()), rows.ids)
        for name, rows in texts.items()
    }
    datasets.Dataset(pa.table(columns | {"label": labels})).save_to_disk(run.scratch / "datasets")
    dataset = datasets.load_from_disk(run.scratch / "datasets")

    def epoch() -> Iterator[dict[str, Any]]:
        order, firsts, steps = _bucketed(texts)
        for first in firsts[steps].tolist():
            yield nli.collated(dataset[order[first : first + BATCH_SIZE].tolist()])

    return _timed(run, epoch)


JOBS = {"batches": job}
