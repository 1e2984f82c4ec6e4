"""Real tokenizers on odd Unicode. CI runs these with tokenizers 0.23 and 1.x."""

import functools
import json
from pathlib import Path

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

import textfeed
from textfeed import Loader, Text

pytestmark = pytest.mark.slow

BERT, GPT2, T5 = "google-bert/bert-base-uncased", "openai-community/gpt2", "google-t5/t5-small"
MODELS = [
    BERT,
    "google-bert/bert-base-multilingual-cased",
    GPT2,
    "FacebookAI/roberta-base",
    T5,
    "FacebookAI/xlm-roberta-base",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
]


@functools.cache
def download(model, name="tokenizer.json"):
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(model, name))


def is_cached_by_word(feature):
    return feature.codec.tokenizer.route.name.startswith("word cache")


def assert_same(dataset, texts, expected):
    for text, ids, wanted in zip(texts, dataset["text"], expected, strict=True):
        assert ids.tolist() == wanted, text


@pytest.mark.parametrize("model", MODELS)
def test_ids_equal_the_reference(odd, encode_texts, reference_ids, model):
    feature, reference = Text(model), reference_ids(download(model).read_text("utf-8"))
    assert is_cached_by_word(feature)

    @settings(max_examples=50)
    @given(odd.texts, st.integers(20, 400), st.integers(1, 3))
    def check(texts, chunk_bytes, workers):
        assert_same(
            encode_texts(texts, feature, chunk_bytes=chunk_bytes, workers=workers), texts, reference(texts)
        )

    check()
    texts = odd.many(15_000)
    assert_same(encode_texts(texts, feature), texts, reference(texts))


@pytest.mark.parametrize("model", MODELS)
def test_ids_equal_the_reference_on_real_text(shared_data, encode_texts, reference_ids, model):
    files = ["wikitext-2/wiki.valid.tokens", "thucnews/dev.txt", "multi30k/raw/val.de.gz", "ag_news/test.csv"]
    texts = textfeed.read([shared_data / name for name in files], format="text")["text"][::3]
    # A live tokenizer of version 1 writes its definition in another layout.
    dataset = encode_texts(texts, Text(tokenizers.Tokenizer.from_file(str(download(model)))))
    assert is_cached_by_word(dataset.features["text"])
    assert_same(dataset, texts, reference_ids(download(model).read_text("utf-8"))(texts))


def sequence(key, *steps):
    return {"type": "Sequence", key: list(steps)}


def metaspace(scheme, split=True):
    return {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": split}


TIDYING = [
    {"type": "Strip", "strip_left": False, "strip_right": True},
    {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": "▁"},
]
ARRANGEMENTS = {
    "metaspace alone": (T5, True, {"pre_tokenizer": metaspace("always")}),
    "metaspace, tidied": (T5, True, {"pre_tokenizer": metaspace("always"), "normalizer": TIDYING}),
    "metaspace first": (T5, False, {"pre_tokenizer": metaspace("first")}),
    "metaspace unsplit": (T5, False, {"pre_tokenizer": metaspace("always", split=False)}),
    "words, NFKC": (BERT, True, {"pre_tokenizer": {"type": "Whitespace"}, "normalizer": {"type": "NFKC"}}),
}


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("name", ARRANGEMENTS)
def test_other_arrangements_equal_the_reference(odd, encode_texts, reference_ids, tmp_path, name, live):
    model, is_cut, changes = ARRANGEMENTS[name]
    original = json.loads(download(model).read_bytes())
    if changes.get("normalizer") is TIDYING:
        changes = changes | {"normalizer": sequence("normalizers", original["normalizer"], *TIDYING)}
    (path := tmp_path / "tokenizer.json").write_text(definition := json.dumps(original | changes))
    feature = Text(tokenizers.Tokenizer.from_str(definition) if live else path)
    assert is_cached_by_word(feature) == is_cut
    texts = odd.many(8000, seed=2)
    assert_same(encode_texts(texts, feature, chunk_bytes=40_000), texts, reference_ids(definition)(texts))


@pytest.mark.parametrize("model", [BERT, "google-bert/bert-base-multilingual-cased"])
def test_case_16_a_vocab_file_gives_the_ids_of_its_model(odd, encode_texts, reference_ids, tmp_path, model):
    (path := tmp_path / "vocab.txt").write_bytes(download(model, "vocab.txt").read_bytes())
    texts = ["The Quick BROWN Fox", *odd.many(5000)]
    assert_same(
        encode_texts(texts, Text(path)), texts, reference_ids(download(model).read_text("utf-8"))(texts)
    )


def test_the_words_of_a_token_list_stay_apart_in_byte_level_bpe():
    dataset = textfeed.read([{"text": ["Hello", "world"]}]).encode(text=Text("FacebookAI/roberta-base"))
    assert dataset[0]["text"].tolist() == [20920, 232] == dataset.features["text"].encode(["Hello", "world"])


def test_a_real_sentencepiece_model(odd, encode_texts):
    path = download(T5, "spiece.model")
    texts = odd.many(5000)
    expected = pytest.importorskip("sentencepiece").SentencePieceProcessor(model_file=str(path)).encode(texts)
    assert_same(encode_texts(texts, Text(path)), texts, expected)


@pytest.mark.skipif(hasattr(tokenizers.Tokenizer, "compile"), reason="transformers needs tokenizers 0.x")
@pytest.mark.parametrize("model", MODELS)
def test_batches_equal_those_of_transformers(model):
    tokenizer = pytest.importorskip("transformers").AutoTokenizer.from_pretrained(model)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    texts = ["Hello, wörld!", "", "It's a much longer sentence that will have to be cut somewhere.", " 中文 "]
    raw = textfeed.read([{"text": text} for text in texts])
    before = raw.encode(text=Text(tokenizer))
    expected = tokenizer(texts, padding=True, truncation=True, max_length=10)["input_ids"]
    for given_as in (tokenizer, model):
        dataset = raw.encode(text=Text(given_as, max_length=10))
        assert next(iter(Loader(dataset, 4)))["text"].tolist() == expected
        assert dataset.features["text"].vocab_size == len(tokenizer)
    assert raw.encode(text=Text(tokenizer)).report.folder == before.report.folder  # Case 19.
