"""`test_loaders_oracle.py` compares the tokens with the original's."""

import pickle

import pytest

from textfeed import UsageError
from textfeed.tfnlp import tokenization


@pytest.fixture
def tokenizer(tmp_path):
    (path := tmp_path / "vocab.txt").write_bytes(
        b"\xef\xbb\xbf[PAD]\r\n[UNK]\r\n\r\ncafe\r\n##s\r\n[unused0]\r\n"
    )
    return tokenization.FullTokenizer(path)


def test_tokens_and_ids(tokenizer):
    tokens = tokenizer.tokenize("Cafés,\u200b cafe".encode())
    assert tokens == ["cafe", "##s", "[UNK]", "cafe"] == tokenizer.convert_ids_to_tokens([3, 4, 1, 3])
    assert pickle.loads(pickle.dumps(tokenizer)).tokenize("cafes") == tokens[:2]
    with pytest.raises(KeyError):
        tokenizer.convert_tokens_to_ids(["tea"])


def test_a_renamed_token_is_used(tokenizer):
    assert tokenizer.tokenize("teas") == ["[UNK]"]
    tokenizer.vocab["tea"] = tokenizer.vocab.pop("[unused0]")
    assert tokenizer.convert_tokens_to_ids(tokenizer.tokenize("teas")) == [5, 4]


@pytest.mark.parametrize(("name", "lowers"), [("uncased", True), ("cased", False), ("multi_cased", False)])
def test_the_casing_of_a_checkpoint(name, lowers):
    checkpoint = f"models/{name}_L-12_H-768_A-12/bert_model.ckpt"
    tokenization.validate_case_matches_checkpoint(lowers, checkpoint)
    with pytest.raises(UsageError, match=f"do_lower_case={lowers}"):
        tokenization.validate_case_matches_checkpoint(not lowers, checkpoint)
