"""What users stored opens in every later release. The files in `version_1` must never be written again."""

import json
from pathlib import Path

import pytest

import textfeed
from textfeed import Loader
from textfeed._base.identity.digests import digest_bytes
from textfeed.planning.order import Order
from textfeed.planning.permutation import key_for
from textfeed.tasks import BPTT, QA, CausalLM, Classify, MaskedLM, Tag

STORED = Path(__file__).parent / "version_1"
LOADERS = {
    "bucketed": {"batch_size": 4, "bucket": True},
    "budget": {"max_tokens": 60, "bucket": True},
    "concatenated": {"batch_size": 2, "task": CausalLM("words", 5)},
    "best fit": {"batch_size": 2, "task": CausalLM("words", 5, packing="best_fit")},
    "streams": {"batch_size": 2, "task": BPTT("words", 3)},
    "mixed": {"batch_size": 4},
}

ENCODER_TASKS = {
    "masked": MaskedLM("context", 12, short_rate=0.3),
    "pairs": MaskedLM("question", 16, rows="sentences", pairs="next_sentence", whole_words=True, max_ngram=2),
    "order": MaskedLM("context", 12, rows="documents", pairs="sentence_order"),
    "classes": Classify("question", "context", seq_length=12),
    "tags": Tag(seq_length=6),
    "answers": QA(seq_length=14, doc_stride=3, max_question=4),
}


@pytest.fixture
def dataset():
    return textfeed.open(STORED / "dataset")


def loader_for(dataset, name):
    data = textfeed.mix([dataset[:30], dataset[30:]], [1, 2], unit="tokens") if name == "mixed" else dataset
    return Loader(data, shuffle=True, seed=7, **LOADERS[name])


def test_a_dataset_opens_whole(dataset):
    row, features = dataset[7], dataset.features
    assert (len(dataset), dataset.columns) == (40, ["words", "pieces", "label", "score", "note"])
    assert features["words"].decode(row["words"]) == "w7 w8"
    assert features["pieces"].decode(row["pieces"]) == "cats"
    assert (features["label"].names[row["label"]], row["score"], row["note"]) == ("odd", 3.5, {"n": 7})
    new = [{"words": "W8 new", "pieces": "Cats", "label": "even", "score": "1"}]
    (batch,) = Loader(textfeed.read(new).encode(**features), 1)
    assert features["words"].decode(batch["words"][0]) == "w8 <unk> </s>"
    assert (batch["pieces"].tolist(), batch["label"].tolist()) == ([[2, 4, 5, 3]], [0])


def test_a_vocabulary_opens(dataset):
    vocab = textfeed.Vocab.load(STORED / "vocab.json")
    assert vocab == dataset.features["words"].vocab
    assert vocab.counts.tolist() == dataset.features["words"].vocab.counts.tolist()


@pytest.mark.parametrize("name", LOADERS)
def test_a_state_resumes_with_the_same_batches(dataset, name):
    stored, loader = json.loads((STORED / "states.json").read_text())[name], loader_for(dataset, name)
    loader.load_state_dict(stored["state"])
    assert [batch.rows.tolist() for _ in range(2) for batch in loader] == stored["rows"]


def encoder_loader(name):
    return Loader(textfeed.open(STORED / "aligned"), 4, task=ENCODER_TASKS[name], shuffle=True, seed=7)


def digest_of_two_epochs(loader):
    arrays = (batch[key] for _ in range(2) for batch in loader for key in sorted(batch))
    return digest_bytes(b"".join(array.tobytes() for array in arrays))


@pytest.mark.parametrize("name", ENCODER_TASKS)
def test_an_encoder_task_resumes_with_the_same_masks_and_pairs(name):
    stored, loader = json.loads((STORED / "encoder_states.json").read_text())[name], encoder_loader(name)
    loader.load_state_dict(stored["state"])
    assert digest_of_two_epochs(loader) == stored["digest"]


def test_large_datasets_keep_their_order_and_windows():
    order = Order(10**9, 20, None, True, key_for(0))
    rows = [order.rows(1, stretch, 10**8, 10**8 + 3).tolist() for stretch in (range(10**9), range(5, 10**9))]
    assert rows == [[895083899, 415432549, 87234756], [449297380, 480331219, 682051885]]
    large = textfeed.read([{"text": "a " * (number % 9 + 1)} for number in range(140_000)]).encode(
        text=textfeed.Text()
    )
    digests = [
        digest_bytes(b"".join(batch.rows.tobytes() for batch in Loader(large, shuffle=True, **options)))[:8]
        for options in ({"batch_size": 500, "bucket": True}, {"batch_size": 8, "task": CausalLM("text", 32)})
    ]
    assert digests == ["d5ab4d3e", "39c48984"]
    task = MaskedLM("text", 16, rows="sentences", pairs="next_sentence", mask_token="<unk>")
    assert digest_of_two_epochs(Loader(large, 500, task=task, shuffle=True))[:8] == "2683edce"
