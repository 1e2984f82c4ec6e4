"""Tokens' places in real and random text, against the offsets that tokenizers 0.x reports."""

import functools
import json
import random
import re
import unicodedata

import numpy as np
import pytest
import tokenizers

import textfeed
from textfeed.tasks import QA

pytestmark = pytest.mark.slow
needs_offsets = pytest.mark.skipif(hasattr(tokenizers.Tokenizer, "compile"), reason="1.x reports no offsets")

MODELS = [
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-multilingual-cased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "google-t5/t5-small",
]


# Letters, then the signs that go on them.
SCRIPTS = {
    "Latin": ([(0x41, 0x5A), (0x61, 0x7A), (0xC0, 0x17E), (0x1EA0, 0x1EF9)], [(0x300, 0x303)]),
    "Greek": ([(0x391, 0x3A1), (0x3AC, 0x3CE)], []),
    "Cyrillic": ([(0x400, 0x45F)], [(0x301, 0x301)]),
    "Armenian": ([(0x531, 0x556), (0x561, 0x586)], []),
    "Hebrew": ([(0x5D0, 0x5EA)], [(0x5B0, 0x5BC)]),
    "Arabic": ([(0x621, 0x64A), (0x660, 0x669)], [(0x64B, 0x652)]),
    "Devanagari": ([(0x905, 0x939)], [(0x93C, 0x93C), (0x93E, 0x94D), (0x901, 0x903)]),
    "Bengali": ([(0x995, 0x9A8)], [(0x9BE, 0x9C3), (0x9CB, 0x9CD)]),
    "Tamil": ([(0xBA8, 0xBAA), (0xBAE, 0xBB9)], [(0xBBE, 0xBC2), (0xBCA, 0xBCD)]),
    "Telugu": ([(0xC15, 0xC28)], [(0xC3E, 0xC44), (0xC46, 0xC48)]),
    "Thai": ([(0xE01, 0xE2E), (0xE40, 0xE44)], [(0xE31, 0xE39), (0xE48, 0xE4B)]),
    "Tibetan": ([(0xF49, 0xF4C), (0xF0B, 0xF0B)], [(0xF72, 0xF72), (0xF7A, 0xF7D)]),
    "Myanmar": ([(0x1000, 0x1021)], [(0x102B, 0x1032)]),
    "Georgian": ([(0x10D0, 0x10F0)], []),
    "Ethiopic": ([(0x1200, 0x1247)], []),
    "Khmer": ([(0x1780, 0x17A2)], [(0x17B6, 0x17C5)]),
    "Japanese": ([(0x3041, 0x3096), (0x30A1, 0x30FA), (0x4E00, 0x4E5F)], []),
    "Chinese": ([(0x4E00, 0x9FA5), (0x20000, 0x20010)], []),
    "Korean": ([(0xAC00, 0xD7A3)], []),
    "full width": ([(0xFF10, 0xFF3A), (0xFF71, 0xFF9D)], []),
    "emoji": ([(0x1F600, 0x1F64F)], [(0x1F3FB, 0x1F3FF)]),
}
BETWEEN = [*" " * 8, "", ", ", ". ", "-", "\n", "\u00a0", "。", "। ", " (", "” ", "  "]


def in_many_scripts(count):
    rng = random.Random(0)

    def character(ranges):
        return chr(rng.randint(*rng.choice(ranges))) if ranges else ""

    def word(letters, signs):
        return "".join(
            character(letters) + character(signs) * rng.randint(0, 1) for _ in range(rng.randint(1, 4))
        )

    for _ in range(count):
        words = [word(*script) for script in rng.choices(list(SCRIPTS.values()), k=2) * 2] + ["we", "Tea"]
        yield "".join(rng.choice(words) + rng.choice(BETWEEN) for _ in range(rng.randint(1, 12)))


def paragraphs(shared_data, language):
    articles = json.loads((shared_data / f"squad/xquad.{language}.json").read_text("utf-8"))["data"]
    return [paragraph for article in articles for paragraph in article["paragraphs"]]


@functools.cache
def library(model):
    tokenizer = tokenizers.Tokenizer.from_pretrained(model)
    tokenizer.no_truncation()
    return tokenizer


def offsets(encoding, text):
    """By token, without white space. A token that is only the mark of a word's start has none."""
    found = {}
    for place, (token, (start, end)) in enumerate(zip(encoding.tokens, encoding.offsets, strict=True)):
        if token != "▁" and text[start:end].strip():
            found[place] = (end - len(text[start:end].lstrip()), start + len(text[start:end].rstrip()))
    return found


def assert_same_spans(model, contexts, answers):
    """`answers` are ranges of characters. Their tokens are those whose offsets overlap them."""
    text, task = textfeed.Text(model, align="characters"), QA(seq_length=8192)
    rows = [
        {"question": "?", "context": context, "answers": {"text": context[start:end], "answer_start": start}}
        for context, (start, end) in zip(contexts, answers, strict=True)
    ]
    data = textfeed.read(rows).encode(question=text, context=text)
    found = [
        [origins[first], origins[last]]
        for batch in textfeed.Loader(data, 64, task=task)
        for origins, first, last in zip(
            batch.origins, batch["start_positions"], batch["end_positions"], strict=True
        )
    ]
    encodings = library(model).encode_batch(contexts, add_special_tokens=False)
    for context, (start, end), encoding, span in zip(contexts, answers, encodings, found, strict=True):
        inside = [
            place
            for place, (first, stop) in offsets(encoding, context).items()
            if first < end and stop > start
        ]
        assert span == (inside[:1] + inside[-1:] or span), (ascii(context), start, end)


@pytest.mark.parametrize("model", MODELS)
@needs_offsets
def test_places_are_the_librarys_offsets(encode_texts, shared_data, model):
    texts = [paragraph["context"] for paragraph in paragraphs(shared_data, "en")[:50]]
    texts += [
        *(shared_data / "thucnews/dev.txt").read_text("utf-8").splitlines()[:200],
        *in_many_scripts(800),
    ]
    assert_same_places(encode_texts(texts, textfeed.Text(model, align="characters")), texts, library(model))


def assert_same_places(rows, texts, tokenizer):
    encodings = tokenizer.encode_batch(texts, add_special_tokens=False)
    for row, text, encoding in zip(rows, texts, encodings, strict=True):
        assert row["text"].tolist() == encoding.ids and row["text_text"] == text
        for place, (first, stop) in offsets(encoding, text).items():
            start, end = row["text_starts"][place], row["text_ends"][place]
            # The library leaves out the accents that it strips from a token's last letter.
            only_signs = all(unicodedata.category(each)[0] == "M" for each in text[stop:end])
            assert start == first and end >= stop and only_signs, (ascii(text), place)


@pytest.mark.parametrize("family", ["WordLevel", "BPE", "Unigram", "byte fallback"])
@needs_offsets
def test_places_with_a_small_vocabulary(encode_texts, tmp_path, family):
    """It leaves most characters unknown."""
    models, trainers, splitters = tokenizers.models, tokenizers.trainers, tokenizers.pre_tokenizers
    options = {"vocab_size": 2500, "special_tokens": ["<oov>"], "show_progress": False}
    last, each_byte = {"end_of_word_suffix": "</w>"}, ["<oov>", *(f"<0x{byte:02X}>" for byte in range(256))]
    model, splitter, trainer = {
        "WordLevel": (
            models.WordLevel(unk_token="<oov>"),
            splitters.WhitespaceSplit(),
            trainers.WordLevelTrainer(**options),
        ),
        "BPE": (
            models.BPE(unk_token="<oov>", **last),
            splitters.Whitespace(),
            trainers.BpeTrainer(**options, **last),
        ),
        "Unigram": (
            models.Unigram(),
            splitters.Metaspace(),
            trainers.UnigramTrainer(unk_token="<oov>", **options),
        ),
        "byte fallback": (
            models.BPE(byte_fallback=True),
            splitters.Metaspace(),
            trainers.BpeTrainer(**options | {"special_tokens": each_byte}),
        ),
    }[family]
    trained, texts = tokenizers.Tokenizer(model), list(in_many_scripts(800))
    trained.normalizer, trained.pre_tokenizer = tokenizers.normalizers.NFC(), splitter
    trained.train_from_iterator([*texts[:150], "a \u00e9"], trainer)
    trained.save(str(path := tmp_path / "tokenizer.json"))
    rows = encode_texts(texts, textfeed.Text(path, align="characters"))
    assert_same_places(rows, texts, tokenizers.Tokenizer.from_file(str(path)))


@pytest.mark.parametrize("model", MODELS)
@needs_offsets
def test_case_55_spans_in_many_scripts(model):
    rng, contexts = random.Random(1), list(in_many_scripts(500))
    words = ([word.span() for word in re.finditer(r"[^\s,.(”।。-]+", context)] for context in contexts)
    chosen = (sorted(rng.choices(spans, k=2)) for spans in words)
    assert_same_spans(model, contexts, [(first[0], last[1]) for first, last in chosen])


@pytest.mark.parametrize("model", [MODELS[0], MODELS[2], MODELS[4]])
@needs_offsets
def test_case_55_spans_in_hindi_questions(shared_data, model):
    asked = [
        (each["context"], qa["answers"][0]) for each in paragraphs(shared_data, "hi") for qa in each["qas"]
    ]
    ranges = [(answer["answer_start"], answer["answer_start"] + len(answer["text"])) for _, answer in asked]
    assert_same_spans(model, [context for context, _ in asked], ranges)


@needs_offsets
def test_case_56_an_unknown_word_that_holds_the_answer():
    assert_same_spans(MODELS[1], ["tag sowelovetea🙂 we love tea today"], [(17, 28)])


@pytest.mark.parametrize("model", [each for each in MODELS if "/roberta" not in each])
@needs_offsets
def test_words_have_the_librarys_pieces(encode_texts, model):
    sentences = [text.split() for text in in_many_scripts(300)]
    rows = encode_texts(sentences, textfeed.Text(model, align="words"))
    for row, words in zip(rows, sentences, strict=True):
        encoding = library(model).encode(words, is_pretokenized=True, add_special_tokens=False)
        assert row["text"].tolist() == encoding.ids
        assert np.repeat(np.arange(len(words)), row["text_word_lengths"]).tolist() == encoding.word_ids


@pytest.mark.parametrize("model", MODELS)
def test_places_rise_within_any_text(odd, encode_texts, model):
    texts = odd.many(3000)
    for row, text in zip(encode_texts(texts, textfeed.Text(model, align="characters")), texts, strict=True):
        starts, ends = row["text_starts"], row["text_ends"]
        assert len(starts) == len(row["text"]) and (starts <= ends).all(), ascii(text)
        assert (np.diff(ends, prepend=0, append=len(text)) >= 0).all(), ascii(text)
        assert (np.diff(starts, prepend=0) >= 0).all(), ascii(text)


@pytest.mark.parametrize("model", MODELS)
def test_word_starts(model):
    feature = textfeed.Text(model)
    ids = feature.encode("a unaffable, snowboarders")[1:]
    parts = np.split(ids, np.flatnonzero(feature.codec.word_starts()[ids]))
    assert [feature.decode(part).strip() for part in parts if len(part)][-3:] == [
        "unaffable",
        ",",
        "snowboarders",
    ]
