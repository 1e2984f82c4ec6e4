"""Tokenizers made here, so that these tests need no download."""

import json
import string

import pytest
import tokenizers

import textfeed
from textfeed import Loader, Text
from textfeed.tfnlp.tokenization import bert_text

WORDS = ["the", "word", "##s", "un", "##aff", "##able", "##ing", "covid", "19", "中", "一"]
LETTERS = [*string.ascii_lowercase, *string.digits, *string.punctuation]
BERT_VOCAB = [
    "[PAD]",
    "[UNK]",
    "[CLS]",
    "[SEP]",
    "[MASK]",
    *WORDS,
    *LETTERS,
    *(f"##{each}" for each in LETTERS),
]


def added(number, content, **flags):
    defaults = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    return {"id": number, "content": content} | defaults | flags


def bert(*tokens):
    normalizer = {"clean_text": True, "handle_chinese_chars": True, "strip_accents": None, "lowercase": True}
    model = {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    vocab = {token: number for number, token in enumerate(dict.fromkeys(BERT_VOCAB))}
    return {
        "version": "1.0",
        "added_tokens": [
            added(len(vocab) + at, content, **flags) for at, (content, flags) in enumerate(tokens)
        ],
        "normalizer": {"type": "BertNormalizer"} | normalizer,
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {"type": "WordPiece", "vocab": vocab} | model,
    }


@pytest.mark.parametrize(
    "tokens",
    [
        [],
        [("<s>", {"special": True}), ("<mask>", {"lstrip": True}), ("</s>", {"rstrip": True})],
        [("covid-19", {"normalized": True})],
        [("the", {"normalized": True}), ("word", {"single_word": True})],
        [("a a", {"normalized": True})],
        [("中一", {"normalized": True})],
        [("a a", {}), (". .", {}), ("  ", {})],
        [(".", {})],
    ],
    ids=str,
)
def test_added_tokens_are_never_cut(odd, encode_texts, reference_ids, tmp_path, tokens):
    (path := tmp_path / "tokenizer.json").write_text(definition := json.dumps(bert(*tokens)))
    texts = odd.many(5000)
    dataset = encode_texts(texts, Text(path), chunk_bytes=50_000)
    for text, ids, expected in zip(texts, dataset["text"], reference_ids(definition)(texts), strict=True):
        assert ids.tolist() == expected, text


@pytest.mark.parametrize(
    "options",
    [{}, {"lowercase": False}, {"strip_accents": False}, {"lowercase": False, "strip_accents": True}],
    ids=str,
)
def test_every_character_that_is_cut_off_or_takes_the_shortcut(
    encode_texts, reference_ids, tmp_path, options
):
    codes = [*range(0x800), *range(0x2000, 0x2070), *range(0x3000, 0x3100), *range(0xFF00, 0xFF70)]
    characters = list(map(chr, [*codes, *range(0x33FF, 0xA001, 0x40), *range(0x3400, 0xA001, 0x40)]))
    content = bert()
    content["normalizer"] |= options
    tokens = dict.fromkeys([*BERT_VOCAB, *characters, *(f"##{each}" for each in characters)])
    content["model"]["vocab"] = {token: number for number, token in enumerate(tokens)}
    (path := tmp_path / "tokenizer.json").write_text(definition := json.dumps(content))
    texts = [f"a{each}b {each}\u0301{each}" for each in characters]
    dataset = encode_texts(texts, Text(path))
    for text, ids, expected in zip(texts, dataset["text"], reference_ids(definition)(texts), strict=True):
        assert ids.tolist() == expected, text


def test_case_15_ids_beyond_16_bits_round_trip(encode_texts, tmp_path):
    model = {
        "type": "WordLevel",
        "vocab": {f"w{number}": number for number in range(70_000)},
        "unk_token": "w0",
    }
    definition = {"version": "1.0", "added_tokens": [added(70_000, "<new>")], "model": model}
    (path := tmp_path / "tokenizer.json").write_text(
        json.dumps(definition | {"pre_tokenizer": {"type": "WhitespaceSplit"}})
    )
    encode_texts(["w1 w65535 w65536 <new>"], Text(path)).save(tmp_path / "saved")
    dataset = textfeed.open(tmp_path / "saved")
    assert dataset[0]["text"].tolist() == [1, 65_535, 65_536, 70_000]
    assert next(iter(Loader(dataset, 1)))["text"].tolist() == [[1, 65_535, 65_536, 70_000]]
    assert dataset.features["text"].vocab.tokens[70_000] == "<new>"


@pytest.mark.parametrize(("size", "width"), [(65_535, 16), (65_536, 32)])
def test_an_added_token_counts_for_the_width_of_ids(encode_texts, tmp_path, size, width):
    model = {
        "type": "WordLevel",
        "vocab": {f"w{number}": number for number in range(size)},
        "unk_token": "w0",
    }
    definition = {"version": "1.0", "added_tokens": [added(size, "<new>")], "model": model}
    (path := tmp_path / "tokenizer.json").write_text(json.dumps(definition))
    column = encode_texts(["<new>"], Text(path)).to_arrow()["text"]
    assert (column.type.value_type.bit_width, column.to_pylist()) == (width, [[size]])


@pytest.fixture
def vocab_file(tmp_path):
    (tmp_path / "vocab.txt").write_text("\n".join(dict.fromkeys(BERT_VOCAB)) + "\n", encoding="utf-8")
    return tmp_path / "vocab.txt"


def test_case_16_an_uncased_vocabulary_lowers_the_text(encode_texts, vocab_file):
    def tokens(feature):
        return feature.vocab.decode(encode_texts(["The Wörds"], feature)[0]["text"])

    assert tokens(Text(vocab_file)) == ["the", "word", "##s"]
    assert tokens(Text(vocab_file, lower=False)) == ["[UNK]", "[UNK]"]
    with vocab_file.open("a") as file:
        file.write("The\n")
    assert tokens(Text(vocab_file)) == ["The", "[UNK]"]


def test_the_template_is_in_batches_and_not_in_rows(encode_texts, vocab_file):
    def batch(**options):
        dataset = encode_texts(["the word words", "the"], Text(vocab_file, **options))
        assert len(dataset[1]["text"]) == 1
        lines = next(iter(Loader(dataset, 2)))["text"]
        return [" ".join(dataset.features["text"].vocab.decode(line)) for line in lines]

    assert batch(max_length=4) == ["[CLS] the word [SEP]", "[CLS] the [SEP] [PAD]"]
    assert batch(max_length=4, truncate_side="left")[0] == "[CLS] word ##s [SEP]"
    assert batch(start=None, end="[MASK]", max_length=3) == ["the word [MASK]", "the [MASK] [PAD]"]


def test_the_files_beside_a_vocabulary_count(encode_texts, vocab_file):
    def tokens(text):
        feature = Text(vocab_file.parent)
        return feature.vocab.decode(encode_texts([text], feature)[0]["text"])

    vocab_file.with_name("added_tokens.json").write_text(json.dumps({"words": len(set(BERT_VOCAB))}))
    vocab_file.with_name("tokenizer_config.json").write_text('{"strip_accents": false}')
    assert tokens("Words é") == ["words", "[UNK]"]
    vocab_file.with_name("tokenizer.json").write_text(json.dumps(bert()))
    vocab_file.with_name("tokenizer_config.json").write_text('{"do_lower_case": false}')
    assert tokens("The the") == ["[UNK]", "the"]


def test_the_words_of_a_token_list_are_split_further(vocab_file):
    dataset = textfeed.read([{"text": ["The", "unaffable"]}]).encode(text=Text(vocab_file))
    assert dataset.features["text"].vocab.decode(dataset[0]["text"]) == ["the", "un", "##aff", "##able"]


def test_case_19_padding_on_a_live_tokenizer_still_hits():
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(bert()))
    raw = textfeed.read([{"text": "the words"}, {"text": "the"}])
    first = raw.encode(text=Text(tokenizer))
    if hasattr(tokenizer, "compile"):
        tokenizer.padding, tokenizer.truncation = tokenizers.Padding(length=9), tokenizers.Truncation(1)
        assert raw.encode(text=Text(tokenizer.compile())).report.hit
    else:
        tokenizer.enable_padding(length=9)
        tokenizer.enable_truncation(1)
    assert raw.encode(text=Text(tokenizer)).report.hit
    assert [len(ids) for ids in first["text"]] == [3, 1]
    tokenizer.add_tokens(["words"])
    changed = raw.encode(text=Text(tokenizer))
    assert "column 'text' tokenizer definition changed" in changed.report.changes
    assert [len(ids) for ids in changed["text"]] == [2, 1]


def test_a_saved_dataset_brings_its_tokenizer(encode_texts, vocab_file, tmp_path):
    encode_texts(["the"], Text(vocab_file)).save(tmp_path / "saved")
    vocab_file.unlink()
    text = textfeed.open(tmp_path / "saved").features["text"]
    assert text.decode(encode_texts(["The words"], text)[0]["text"]) == "the words"
    assert text.decode(text.encode("unaffable")) == "unaffable"


@pytest.mark.parametrize(
    "options", [{"min_freq": 2}, {"vocab": ["a"]}, {"specials": ["<x>"]}, {"end": "<x>"}]
)
def test_options_that_cannot_apply_are_refused(vocab_file, options):
    with pytest.raises(textfeed.UsageError, match=next(iter(options))):
        Text(vocab_file, **options)


@pytest.mark.parametrize("name", ["tokenizer.json", "vocab.txt", "spiece.model"])
def test_a_file_that_is_no_tokenizer_is_named(encode_texts, tmp_path, name):
    (tmp_path / name).write_text("something else")
    with pytest.raises(textfeed.DataError, match=name):
        encode_texts(["a"], Text(tmp_path / name))


@pytest.mark.parametrize("model_type", ["unigram", "bpe"])
def test_sentencepiece_equals_the_reference(odd, encode_texts, tmp_path, model_type):
    sentencepiece = pytest.importorskip("sentencepiece")
    texts = odd.many(3000)
    with (path := tmp_path / "pieces.model").open("wb") as file:
        options = {"vocab_size": 400, "model_type": model_type, "minloglevel": 2, "num_threads": 1}
        sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(texts), model_writer=file, **options)
    processor = sentencepiece.SentencePieceProcessor(model_file=str(path))
    for given in (path, processor):
        dataset = encode_texts(texts, Text(given), chunk_bytes=10_000)
        assert [ids.tolist() for ids in dataset["text"]] == processor.encode(texts)


def test_the_original_bert_lowers_a_sigma_by_what_follows_punctuation(encode_texts, vocab_file):
    vocab_file.write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nασ\nας\n'\na\n", encoding="utf-8")
    feature = bert_text(vocab_file=vocab_file, lower=True)
    ids = encode_texts(["ΑΣ'a ΑΣ"], feature)[0]["text"]
    assert feature.vocab.decode(ids) == ["ασ", "'", "a", "ας"]
