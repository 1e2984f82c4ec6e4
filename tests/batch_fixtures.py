"""Small datasets for the tests of batching, tasks and loading."""

import string

import pytest

import textfeed
from textfeed.planning import documents, joined, order, packed, padded


@pytest.fixture(scope="session")
def make():
    """A dataset whose tokens are all different: they count up from `first`, row after row."""
    vocab = textfeed.Vocab(["<pad>", "<s>", "</s>", *map(str, range(3, 20_000))])

    def dataset(lengths, first=10, **options):
        rows = []
        for length in lengths:
            rows.append(
                {
                    "id": len(rows),
                    "text": " ".join(map(str, range(first, first + length))),
                    "y": len(rows) % 3,
                }
            )
            first += length
        features = {"text": textfeed.Text(vocab=vocab, **options), "y": textfeed.Label([0, 1, 2])}
        return textfeed.read(rows).encode(features, textfeed.Build(cache=False, chunk_bytes=1000))

    return dataset


@pytest.fixture
def small_windows(monkeypatch):
    """So that a few rows cross every kind of border that millions would."""
    monkeypatch.setattr(padded, "WINDOW_ROWS", 12)
    monkeypatch.setattr(padded, "MIN_WINDOW_BATCHES", 1)
    monkeypatch.setattr(packed, "WINDOW_BATCHES", 2)
    monkeypatch.setattr(packed, "MIN_WINDOW_BATCHES", 1)
    monkeypatch.setattr(packed, "MIN_WINDOW_ROWS", 3)
    monkeypatch.setattr(order, "BLOCK_TOKENS", 32)
    monkeypatch.setattr(order, "REGION_BLOCKS", 3)
    monkeypatch.setattr(order, "ROWS_BETWEEN_MARKS", 4)
    monkeypatch.setattr(joined, "WINDOW_SEQUENCES", 6)
    monkeypatch.setattr(joined, "MIN_WINDOW_BATCHES", 2)
    monkeypatch.setattr(documents, "LONGEST_DOCUMENT_ROWS", 8)


@pytest.fixture(scope="session")
def wordpiece(tmp_path_factory):
    """A BERT vocabulary in which each letter is a piece."""
    path = tmp_path_factory.mktemp("wordpiece") / "vocab.txt"
    letters = string.ascii_lowercase
    tokens = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        *".,?()",
        *letters,
        *("##" + each for each in letters),
    ]
    path.write_text("\n".join(tokens))
    return path
