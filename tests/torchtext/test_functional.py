import pickle
import random

import pytest

from textfeed import DataError
from textfeed.torchtext import functional as F
from textfeed.torchtext.data import functional

LINES = ["the quick brown fox", "jumps over the lazy dog", ""]


def test_lists_and_batches():
    assert (F.truncate([1, 2, 3], 2), F.truncate([["a", "b"], []], 1)) == ([1, 2], [["a"], []])
    assert (F.add_token([], "a"), F.add_token([[1], []], 0, begin=False)) == (["a"], [[1, 0], [0]])
    assert (F.str_to_int(["1"]), F.str_to_int([["2"], []])) == ([1], [[2], []])


@pytest.mark.parametrize("wrong", [(1, 2), [1, "a"], [[1], ["a"]], [[[1]]], [1.5], "a", ["a"], None])
def test_other_inputs_are_refused(wrong):
    with pytest.raises(TypeError, match="Input type not supported: give a list of int, or a list of those"):
        F.add_token(wrong, 0)


def test_sentencepiece(tmp_path):
    sentencepiece = pytest.importorskip("sentencepiece")
    (text := tmp_path / "my text.txt").write_text("\n".join(LINES))
    functional.generate_sp_model(text, 40, "bpe", tmp_path / "m")
    wanted = sentencepiece.SentencePieceProcessor(str(path := tmp_path / "m.model"))
    with path.open("rb") as file:
        models = [*map(functional.load_sp_model, (file, str(path))), functional.load_sp_model(spm_path=path)]
    for model in models:
        steps = functional.sentencepiece_numericalizer(model), functional.sentencepiece_tokenizer(model)
        ids, pieces = (list(step(iter(LINES))) for step in pickle.loads(pickle.dumps(steps)))
        assert (len(model), ids, pieces) == (40, wanted.encode(LINES), wanted.encode(LINES, out_type=str))
    with pytest.raises(DataError, match=r"my text\.txt is no .*SentencePiece model"):
        functional.load_sp_model(text)
    with text.open() as file, pytest.raises(TypeError, match="opened with 'rb'"):
        functional.load_sp_model(file)


def test_steps_over_lines():
    replaced = functional.custom_replace([("a+", "b"), ("b", " c ")])(["xaay", "b"])
    tokens = functional.simple_space_split(replaced)
    ids = functional.numericalize_tokens_from_iterator({"x": 0, "c": 1}, tokens, removed_tokens=["y"])
    assert list(map(list, ids)) == [[0, 1], [1]]


def test_wikipedia():
    lines = [
        "<page>\n",
        "#REDIRECT [[A]]\n",
        "[[Paris|The City]] had 20 {{cite}}cafés &amp; [[de:Paris]]bars\n",
    ]
    assert list(functional.filter_wikipedia_xml(lines)) == ["the city had two zero caf s bars"]


@pytest.mark.slow
def test_map_style_datasets_and_tensors():
    torch, rng = pytest.importorskip("torch"), random.Random(0)
    rows = [rng.choices(range(9), k=rng.randrange(5)) for _ in range(20)]
    dataset = pickle.loads(pickle.dumps(functional.to_map_style_dataset(iter(rows))))
    assert isinstance(dataset, torch.utils.data.Dataset) and (len(dataset), dataset[3]) == (20, rows[3])
    wanted = torch.nn.utils.rnn.pad_sequence([torch.tensor(row, dtype=torch.int32) for row in rows], True, -1)
    torch.testing.assert_close(F.to_tensor(list(dataset), -1, torch.int32), wanted)
