"""A chain's batches have the start and end tokens and the length limit of their `Text`."""

import pytest

import textfeed
from textfeed import Loader, Text
from textfeed.tfds.chains import Chain

ROWS = [{"text": text} for text in ("a b c d e", "", "<s> b </s>", "c", "<s> a b c d", "d e")]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"start": "<s>", "end": "</s>"},
        {"end": "</s>", "max_length": 3},
        {"start": "<s>", "max_length": 3, "truncate_side": "left"},
    ],
)
def test_batches_are_those_of_a_loader(options):
    data = textfeed.read(ROWS).encode(text=Text(**options))
    batches = [batch["text"].tolist() for batch in Chain.of(data).padded_batch(4)]
    assert batches == [batch["text"].tolist() for batch in Loader(data, 4)]
