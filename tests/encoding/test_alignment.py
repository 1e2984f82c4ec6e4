"""Tokens' places in real text, against the offsets that tokenizers 0.x reports."""

import json

import numpy as np
import pytest
import tokenizers

import textfeed

pytestmark = pytest.mark.slow

MODELS = [
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-multilingual-cased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "google-t5/t5-small",
]


@pytest.fixture(scope="module")
def texts(shared_data):
    articles = json.loads((shared_data / "squad/xquad.en.json").read_text("utf-8"))["data"]
    chinese = (shared_data / "thucnews/dev.txt").read_text("utf-8").splitlines()[:200]
    return [paragraph["context"] for article in articles for paragraph in article["paragraphs"]] + chinese


@pytest.mark.parametrize("model", MODELS)
def test_places_hold_the_librarys_offsets(encode_texts, texts, model):
    if hasattr(tokenizers.Tokenizer, "compile"):
        pytest.skip("tokenizers 1.x reports no offsets")
    library, feature = tokenizers.Tokenizer.from_pretrained(model), textfeed.Text(model, align="characters")
    library.no_truncation()
    for row, text in zip(encode_texts(texts, feature), texts, strict=True):
        encoding = library.encode(text, add_special_tokens=False)
        assert row["text"].tolist() == encoding.ids and row["text_text"] == text
        places = zip(encoding.ids, encoding.offsets, row["text_starts"], row["text_ends"], strict=True)
        for token, (first, stop), start, end in places:
            theirs, spelling = text[first:stop].strip(), feature.decode([token])
            if token == feature.unk_id or "\ufffd" in spelling:  # Neighbours of this kind share their place.
                assert theirs in text[start:end], text
            elif spelling.strip():
                assert text[start:end] == theirs and first <= start <= stop, text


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
    parts = np.split(ids, np.flatnonzero(feature.word_starts()[ids]))
    assert [feature.decode(part).strip() for part in parts if len(part)][-3:] == [
        "unaffable",
        ",",
        "snowboarders",
    ]
