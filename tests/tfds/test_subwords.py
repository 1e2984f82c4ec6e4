import pickle
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textfeed
from textfeed.tfds.deprecated import text
from textfeed.tfds.text import ByteTextEncoder, SubwordTextEncoder, TokenTextEncoder

PARTS = [
    "the", "The", "cat", "cats", " ", " ", " ", "  ", "_", "a_b", "\\", "\\&", "\\&undsc", "undsc", "<EOS>",
    "<EOS", "é", "naïve", "語", "日本", "。", "ΟΔΟΣ", "дом", "\u00d7", ",", ". ", ",_", "\n", "\r", "'", "\t",
    "5", "😀", "\u0301", "\0", "<pad>", "<0x41>",
]  # fmt: skip
TEXTS = st.lists(st.sampled_from(PARTS), max_size=15).map("".join)
CORPUS = ["the cat sat, and the cats sat on the mat <EOS>", "the_end"] * 3


def test_ids():
    encoder = SubwordTextEncoder([b"the_", "", "cat", "ca", "<EOS>", "é"])
    byte = {each: 6 + ord(each) for each in "s _b"}
    assert encoder.subwords == ["the_", "cat", "ca", "<EOS>", "é"] and encoder.vocab_size == 262
    assert encoder.encode("the cats cab_é<EOS>") == [
        1,
        2,
        byte["s"],
        byte[" "],
        3,
        byte["b"],
        byte["_"],
        5,
        4,
    ]
    assert encoder.encode("") == [] and encoder.decode([]) == ""
    assert encoder.encode(b"the cat") == encoder.encode(np.array("the cat")) == [1, 2]
    assert encoder.decode(np.array([1, 2, 6 + 0xC3, 0, 0])) == "the cat\ufffd"
    assert encoder.decode([1, 2, 0]) == encoder.decode([np.array(1), np.int32(2)]) == encoder.decode([1, 2])
    assert repr(encoder) == "<SubwordTextEncoder vocab_size=262>" and isinstance(encoder, text.TextEncoder)
    assert ByteTextEncoder().encode(b"\xff\0") == [256, 1]
    assert ByteTextEncoder(["ab", "abc"]).encode("abcé") == [1, 3 + ord("c"), 3 + 0xC3, 3 + 0xA9]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ByteTextEncoder().decode([1, 0, 1]), "0 pads only the end"),
        (lambda: ByteTextEncoder().decode([-1]), "no id is negative"),
        (lambda: SubwordTextEncoder(["ab"]).decode([258]), "258 is no id"),
        (lambda: ByteTextEncoder().encode(["a"]), "a string is needed"),
        (lambda: ByteTextEncoder("<EOS>"), "additional_tokens= must be different strings"),
        (lambda: SubwordTextEncoder.build_from_corpus(CORPUS, 257), "target_vocab_size"),
        (lambda: SubwordTextEncoder.build_from_corpus(CORPUS, 300, 0), "max_subword_length"),
        (lambda: SubwordTextEncoder.build_from_corpus(CORPUS, 300, reserved_tokens=["EOS"]), "unlike 'EOS'"),
        (lambda: SubwordTextEncoder.build_from_corpus(CORPUS, 300, reserved_tokens=["<a_"]), "unlike '<a_'"),
        (lambda: SubwordTextEncoder.build_from_corpus(["", b""], 300), "no text"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_learning():
    learned = SubwordTextEncoder.build_from_corpus(iter(CORPUS), 262, reserved_tokens=["<EOS>"])
    assert learned.subwords[:2] == ["<EOS>", "the_"]
    assert [learned.decode(learned.encode(each)) for each in CORPUS[:1]] == CORPUS[:1]
    endless = SubwordTextEncoder.build_from_corpus(iter(lambda: "abc def ", None), 300, max_corpus_chars=10)
    assert endless.subwords == ["def_", "abc_", "ab"]


def test_a_whole_dataset_gets_the_ids_of_single_texts_and_a_file_keeps_them(tmp_path):
    @settings(max_examples=25)
    @given(
        st.lists(TEXTS, min_size=20, max_size=20), st.lists(st.sampled_from(PARTS), unique=True, max_size=3)
    )
    def check(texts, tokens):
        learned = SubwordTextEncoder.build_from_corpus([*texts[:10], "a"], 400)
        for encoder in SubwordTextEncoder([*tokens, *learned.subwords]), ByteTextEncoder(tokens):
            encoded = encoder.encode_dataset(textfeed.read([{"text": each} for each in texts]))
            assert [row["text"].tolist() for row in encoded] == list(map(encoder.encode, texts))
            assert encoder.feature.vocab_size == encoder.vocab_size and encoder.feature.pad_value == 0
        learned.save_to_file(tmp_path / "v")
        with warnings.catch_warnings(action="ignore"):
            assert SubwordTextEncoder.load_from_file(tmp_path / "v").subwords == learned.subwords

    check()


def test_another_vocabulary_is_another_cache_entry():
    data = textfeed.read([{"text": "ab ab"}])
    encoders = [
        SubwordTextEncoder(["ab", "ab_"]),
        SubwordTextEncoder(["ab_", "ab"]),
        ByteTextEncoder(["ab", "ab_"]),
    ]
    assert [each.encode_dataset(data)[0]["text"].tolist() for each in encoders] == [
        [2, 1],
        [1, 2],
        [1, 35, 1],
    ]


@pytest.mark.parametrize("kind", [SubwordTextEncoder, ByteTextEncoder, TokenTextEncoder])
def test_a_function_that_uses_an_encoder_is_cached_however_much_that_was_used(kind):
    def folder(encoder):
        mapped = textfeed.read([{"text": each} for each in CORPUS]).map(
            lambda row: {"ids": encoder.encode(row["text"])}
        )
        assert mapped[0]["ids"] == encoder.encode(CORPUS[0])
        return mapped.rows.store.folder

    used = kind(["cat", "sat"])
    used.decode(used.encode("other words") + used.feature.encode("more"))
    with warnings.catch_warnings(action="error"):
        assert folder(used) == folder(kind(["cat", "sat"])) == folder(pickle.loads(pickle.dumps(used)))
        assert folder(used) != folder(kind(["sat", "cat"]))


def test_files(tmp_path):
    path, head = tmp_path / "v.subwords", "### SubwordTextEncoder\n### Metadata: {}\n"
    SubwordTextEncoder(["it's_", " é "]).save_to_file(tmp_path / "v")
    content = head + "'it's_'\n' é '\n"
    assert path.read_bytes().decode() == content
    path.write_bytes(f"\ufeff{content}\n".replace("\n", "\r\n").encode())
    assert SubwordTextEncoder.load_from_file(tmp_path / "v").subwords == ["it's_", " é "]
    path.write_bytes(f"{head}'a'\n'.\n\n'\n'.'\n'\n'next'\n".encode())
    with pytest.warns(UserWarning, match="has subwords with line ends"):
        assert SubwordTextEncoder.load_from_file(tmp_path / "v").subwords == ["a", ".\n\n", ".'\n", "next"]
    path.write_bytes(f"{head}'a'\nb\n'c'\n".encode())
    with pytest.raises(textfeed.DataError, match="line 4: a subword stands in single quotes"):
        SubwordTextEncoder.load_from_file(tmp_path / "v")
    ByteTextEncoder([" a "]).save_to_file(tmp_path / "v")
    assert ByteTextEncoder.load_from_file(tmp_path / "v").additional_tokens == [" a "]
    with pytest.raises(textfeed.UsageError, match="without its line ends"):
        ByteTextEncoder(["\n"]).save_to_file(tmp_path / "v")
