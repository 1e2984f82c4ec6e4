import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textfeed
from textfeed.tfds.text import Tokenizer, TokenTextEncoder

PARTS = [
    "a",
    "b",
    "Cat",
    "cat",
    "EOS",
    "<EOS>",
    "it's",
    "a b",
    "_",
    " ",
    ".",
    "'",
    "<",
    "\t",
    "é",
    "İ",
    "Σ",
    "Α",
    "—",
    "<pad>",
]
TEXTS = st.lists(st.sampled_from(PARTS), max_size=12).map("".join)


def test_tokenizer():
    assert Tokenizer().tokenize(b"It's 5_0, na\xc3\xafve!") == ["It", "s", "5_0", "naïve"]
    keeping = Tokenizer(alphanum_only=False, reserved_tokens=["<EOS>", "a.", "a.b"])
    assert keeping.tokenize("x, <EOS>a.b") == ["x", ", ", "<EOS>", "a.", "b"]
    assert keeping.join(keeping.tokenize("x, <EOS>a.b")) == "x, <EOS>a.b"
    with pytest.raises(textfeed.UsageError, match="must be different"):
        Tokenizer(reserved_tokens=["a", "a"])


def test_ids():
    encoder = TokenTextEncoder(["the", "Cat ", "it's", "the"], lowercase=True)
    assert encoder.encode("The cat: it's a <pad>") == [4, 2, 3, 5, 5] and encoder.vocab_size == 6
    assert encoder.decode([4, 2, 5, 0, 0]) == "the cat UNK"
    with pytest.raises(textfeed.UsageError, match="0 pads only the end"):
        encoder.decode([0, 1])
    with pytest.raises(textfeed.DataError, match="'dog' is not in the vocabulary"):
        TokenTextEncoder(["cat"], oov_buckets=0).encode("dog")


def test_a_whole_dataset_gets_the_ids_of_single_texts():
    @settings(max_examples=60)
    @given(
        st.lists(TEXTS, min_size=20, max_size=20),
        st.lists(st.sampled_from([*PARTS, "σ", "ς", "ασ", "ας"]), max_size=12),
        st.booleans(),
        st.sampled_from([1, 5]),
        st.none()
        | st.builds(Tokenizer, st.booleans(), st.lists(st.sampled_from(PARTS), unique=True, max_size=3)),
    )
    def check(texts, tokens, lowercase, buckets, tokenizer):
        texts += ["ΑΣ.Α ΑΣ' a.Σ aΣ.a aΣ..."]
        encoder = TokenTextEncoder(tokens, buckets, lowercase=lowercase, tokenizer=tokenizer)
        encoded = encoder.encode_dataset(textfeed.read([{"text": text} for text in texts]))
        assert [row["text"].tolist() for row in encoded] == list(map(encoder.encode, texts))

    check()


class AtCommas:
    def tokenize(self, text):
        return text.split(",")


def test_a_tokenizer_of_the_users():
    encoder = TokenTextEncoder(["a b", "c"], lowercase=True, tokenizer=AtCommas())
    encoded = encoder.encode_dataset(textfeed.read([{"text": "A b,<pad>,c", "other": "kept"}]), "text")
    assert encoded[0]["text"].tolist() == encoder.encode("A b,<pad>,c") == [1, 3, 2]
    assert encoded[0]["other"] == "kept"


def test_a_saved_dataset_encodes_alike(tmp_path):
    encoder, data = TokenTextEncoder(["it's", "b"], lowercase=True), textfeed.read([{"text": "It's B c"}])
    encoder.encode_dataset(data).save(tmp_path / "saved")
    assert data.encode(**textfeed.open(tmp_path / "saved").features)[0]["text"].tolist() == [1, 2, 3]


def test_files(tmp_path):
    tokenizer = Tokenizer(reserved_tokens=["b.", "a"])
    TokenTextEncoder(["a", "é"], 2, tokenizer=tokenizer).save_to_file(tmp_path / "v")
    assert (tmp_path / "v.tokens").read_text("utf-8").splitlines() == [
        "### TokenTextEncoder",
        '### Metadata: {"has_tokenizer": true, "lowercase": false, "oov_buckets": 2, "oov_token": "UNK"}',
        "a",
        "é",
    ]
    loaded = TokenTextEncoder.load_from_file(tmp_path / "v")
    assert (loaded.encode("aé"), loaded.vocab_size) == ([1, 2], 5)
    (tmp_path / "v.tokens").write_text("a\nb\n")
    with pytest.raises(textfeed.DataError, match=re.escape("v.tokens was not written by")):
        TokenTextEncoder.load_from_file(tmp_path / "v")
    with pytest.raises(textfeed.UsageError, match="without its spaces"):
        TokenTextEncoder([" a"], strip_vocab=False).save_to_file(tmp_path / "w")
