"""What the jobs on sentence pairs share."""

from pathlib import Path
from typing import Any

TEXTS = ("premise", "hypothesis")
SPECIALS = ["<pad>", "<unk>"]
BATCH_SIZE = 32


def encoded(file: Path, tokenizer: str = "split") -> Any:
    import textfeed

    words = textfeed.Text(tokenizer, lower=True)
    raw = textfeed.read(file, columns=[*TEXTS, "label"])
    return raw.encode(premise=words, hypothesis=words, label=textfeed.Label())


def loader(dataset: Any, to: Any = "numpy") -> Any:
    import textfeed

    return textfeed.Loader(dataset, BATCH_SIZE, shuffle=True, bucket=True, to=to)


def torchtext_batches(dataset: Any) -> Any:
    from torchtext.data import BucketIterator

    return BucketIterator(
        dataset, BATCH_SIZE, shuffle=True, sort_key=lambda row: (len(row.premise), len(row.hypothesis))
    )


def collated(columns: dict[str, Any]) -> dict[str, Any]:
    """A padded batch, from a list of rows for each column."""
    import numpy as np

    batch = {"label": np.array(columns["label"], np.int64)}
    for name in TEXTS:
        lengths = batch[f"{name}_lengths"] = np.array([len(row) for row in columns[name]])
        batch[name] = np.zeros((len(lengths), lengths.max()), np.int64)
        for line, row in zip(batch[name], columns[name], strict=True):
            line[: len(row)] = row
    return batch
