import collections
import re
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textfeed
from textfeed import Build, Text
from textfeed._base.observing.watch import FIRST_CALLS
from textfeed.encoding.tokenizers.patterns import stays_within_words
from textfeed.encoding.word_cache import piece_cache


def basic_english(text):
    """The steps in the order in which torchtext takes them."""
    text = text.lower().replace("'", " '  ").replace('"', "").replace(".", " . ").replace("<br />", " ")
    for sign in ",()!?":
        text = text.replace(sign, f" {sign} ")
    return text.replace(";", " ").replace(":", " ").split()


def matches_of(pattern):
    return lambda text: [match[0] for match in re.finditer(pattern, text) if match[0]]


REFERENCES = {
    "split": str.split,
    "basic_english": basic_english,
    "chars": list,
    "regex": matches_of(r"\w+|[^\w\s]"),
    r"regex:\b(\w)\w*\b": matches_of(r"\b(\w)\w*\b"),
    r"regex:\S+ ?": matches_of(r"\S+ ?"),
    r"regex:^\w|\w$|a*": matches_of(r"^\w|\w$|a*"),
}


def check(dataset, texts, reference, lower):
    expected = [[word.lower() if lower else word for word in reference(text)] for text in texts]
    vocab = dataset.features["text"].vocab
    for text, ids, words in zip(texts, dataset["text"], expected, strict=True):
        assert vocab.decode(ids) == words, text
    counts = collections.Counter(word for words in expected for word in words)
    ranked = sorted(counts.keys() - {"<pad>", "<unk>"}, key=lambda word: (-counts[word], word))
    assert vocab.tokens == ["<pad>", "<unk>", *ranked]
    assert vocab.counts.tolist() == [counts[token] for token in vocab.tokens]


@pytest.mark.parametrize("name", REFERENCES)
@settings(max_examples=20)
@given(data=st.data(), lower=st.booleans(), chunk_bytes=st.integers(20, 400), workers=st.integers(1, 3))
def test_words_equal_the_reference(odd, encode_texts, name, data, lower, chunk_bytes, workers):
    texts = data.draw(odd.texts)
    dataset = encode_texts(texts, Text(name, lower=lower or None), chunk_bytes=chunk_bytes, workers=workers)
    check(dataset, texts, REFERENCES[name], lower)


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("name", REFERENCES)
def test_words_equal_the_reference_in_bulk(odd, encode_texts, name, lower):
    texts = odd.many(10_000)
    check(
        encode_texts(texts, Text(name, lower=lower or None), chunk_bytes=100_000),
        texts,
        REFERENCES[name],
        lower,
    )


@pytest.mark.parametrize("name", ["split", "basic_english"])
def test_texts_that_several_rows_share(odd, encode_texts, name):
    texts = [text for place, text in enumerate(odd.many(1000)) for _ in range(1 + place % 4)]
    check(encode_texts(texts, Text(name), chunk_bytes=10_000), texts, REFERENCES[name], False)


@pytest.mark.parametrize("distinct", [65_535, 65_536, 65_537])
def test_a_chunk_with_as_many_words_as_two_bytes_can_number(encode_texts, distinct):
    texts = [" ".join(f"w{number}" for number in range(distinct)), "w0 other"]
    check(encode_texts(texts, Text(), chunk_bytes=400_000), texts, str.split, False)


def test_a_tally_that_remembers_only_some_chunks(odd, encode_texts, monkeypatch):
    monkeypatch.setattr("textfeed.storage.build.jobs._REMEMBERED_WORDS", 300)
    texts = odd.many(1000)
    check(encode_texts(texts, Text(), chunk_bytes=2000), texts, str.split, False)


def test_a_full_word_cache_starts_afresh(odd, encode_texts, monkeypatch):
    monkeypatch.setattr(piece_cache, "MAX_PIECES", 50)
    texts = odd.many(2000)
    check(encode_texts(texts, Text("regex"), chunk_bytes=2000, workers=4), texts, REFERENCES["regex"], False)


@pytest.mark.parametrize(
    ("pattern", "is_safe"),
    [(r"\w+", True), (r"[^\s,]+(?=,)", True), (r"[^ ]", True), (r"(?i)a|b", True), (r"\d+\b", True)]
    + [
        (each, False)
        for each in (r".", r"\W", r"[^a]", r"a b", r"\w$", r"\B", r"(?<! )a", r"[\x00-z]", r"(a)\1")
    ],
)
def test_only_patterns_that_cannot_see_a_space_are_cut(pattern, is_safe):
    assert stays_within_words(re.compile(pattern)) == is_safe


def test_a_pure_function_sees_each_distinct_text_whole_and_once(capsys):
    def tokenize(text):
        print(text, file=sys.stderr)
        return iter(text.split("|"))

    raw = textfeed.read([{"text": text} for text in ["a b|c", "d", "a b|c", ""] * 50])
    dataset = raw.encode(Build(chunk_bytes=100), text=Text(tokenize))
    assert [dataset.features["text"].vocab.decode(ids) for ids in dataset["text"][:4]] == [
        ["a b", "c"], ["d"], ["a b", "c"], [""],
    ]  # fmt: skip
    assert sorted(capsys.readouterr().err.splitlines()[2 * FIRST_CALLS :]) == ["", "a b|c", "d"]


@pytest.mark.parametrize("function", [str.upper, lambda text: [1, 2], lambda text: None])
def test_a_function_must_return_strings(encode_texts, function):
    with pytest.raises(textfeed.UsageError, match="returns a list of strings"):
        encode_texts(["a"], Text(function))


def test_a_failing_function_keeps_its_error_and_names_the_text(encode_texts):
    texts = [str(number) for number in range(1, 300)]
    texts[150] = "0"
    with pytest.raises(ZeroDivisionError) as caught:
        encode_texts(texts, Text(lambda text: [str(1 / int(text))]), chunk_bytes=200)
    assert "'0'" in caught.value.__notes__[0]


def test_case_12_strings_are_tokenized_and_lists_are_tokens(tmp_path):
    path = tmp_path / "mixed.jsonl"
    path.write_text('{"text": "New York"}\n{"text": ["New York", "x"]}\n{"text": []}\n{"text": "x y"}\n')
    for chunk_bytes in (1, 1000):
        dataset = textfeed.read(path).encode(
            Build(chunk_bytes=chunk_bytes, cache=False), text=Text(lower=True)
        )
        words = list(map(dataset.features["text"].vocab.decode, dataset["text"]))
        assert words == [["new", "york"], ["new york", "x"], [], ["x", "y"]]


def test_case_5_a_line_of_50_megabytes_is_encoded_whole(tmp_path):
    (tmp_path / "long.txt").write_text("short\n" + "word " * 10_000_000 + "end\n")
    dataset = textfeed.read(tmp_path / "long.txt").encode(text=Text())
    ids = dataset[1]["text"]
    assert len(ids) == 10_000_001
    assert dataset.features["text"].decode(ids[-2:]) == "word end"


def test_missing_text_names_its_line(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "a"}\n\n{"text": null}\n')
    with pytest.raises(textfeed.DataError, match=r"a\.jsonl, line 3, column 'text': the text is missing"):
        textfeed.read(tmp_path / "a.jsonl").encode(text=Text())


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(textfeed.UsageError, match=r"'gpt2' is no built-in.*basic_english.*Hub id"):
        Text("gpt2")


@pytest.mark.slow
def test_basic_english_equals_torchtext(odd, encode_texts):
    reference = pytest.importorskip("torchtext").data.get_tokenizer("basic_english")
    texts = odd.many(50_000, seed=1)
    check(encode_texts(texts, Text("basic_english")), texts, reference, False)


@pytest.fixture
def real_sentences(shared_data):
    return textfeed.read(shared_data / "ag_news/test.csv", names=["label", "title", "text"])["text"]


@pytest.mark.slow
@pytest.mark.parametrize(("language", "workers"), [("en", 1), ("en", 2), ("de", 2), ("zh", 1)])
def test_spacy_equals_the_reference(odd, encode_texts, real_sentences, language, workers):
    tokenizer = pytest.importorskip("spacy").blank(language).tokenizer
    texts = odd.many(20_000) + real_sentences + ["x:) )", "do n't e.g . a .", "he 's"]
    dataset = encode_texts(texts, Text(f"spacy:{language}"), workers=workers, chunk_bytes=300_000 * workers)
    check(dataset, texts, lambda text: [token.text for token in tokenizer(text)], False)


@pytest.mark.slow
def test_a_live_spacy_pipeline_keeps_its_special_cases(encode_texts):
    nlp = pytest.importorskip("spacy").blank("en")
    nlp.tokenizer.add_special_case("New York", [{"ORTH": "New York"}])
    nlp.tokenizer.add_special_case("gimme", [{"ORTH": "gim"}, {"ORTH": "me"}])
    texts = ["gimme New York, please", "New Jersey"]
    check(encode_texts(texts, Text(nlp)), texts, lambda text: [token.text for token in nlp(text)], False)


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_nltk_equals_the_reference(odd, encode_texts, real_sentences, workers):
    nltk = pytest.importorskip("nltk")
    texts = odd.many(20_000) + real_sentences
    dataset = encode_texts(texts, Text("nltk", lower=True), workers=workers, chunk_bytes=300_000 * workers)
    check(dataset, texts, lambda text: nltk.word_tokenize(text, preserve_line=True), True)


@pytest.mark.slow
def test_jieba_splits_chinese(shared_data):
    jieba = pytest.importorskip("jieba")
    raw = textfeed.read(shared_data / "thucnews/dev.txt", format="tsv", names=["text", "label"])
    check(raw.encode(text=Text(jieba.lcut), label=textfeed.Label()), raw["text"], jieba.lcut, False)
    assert raw.encode(text=Text(jieba.lcut), label=textfeed.Label()).report.hit
