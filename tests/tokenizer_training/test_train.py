import collections
import random
import subprocess
import sys

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

import textfeed
from tests.paths import ROOT
from textfeed import Build, DataError, UsageError, train_tokenizer
from textfeed.cli import main
from textfeed.tokenizer_training.counting import CountPieces, count_words
from textfeed.tokenizer_training.train import KINDS

ODD = "Café  naïve\tΟΔΟΣ 日本語、です。<0x41> it's x²\xa0 y 🙂\r\n\n  end "
each_kind = pytest.mark.parametrize("kind", list(KINDS))


@pytest.fixture
def prose(tmp_path):
    rng, syllables = random.Random(0), [first + last for first in "bdfgklmnprstvz" for last in "aeiou"]
    words = ["".join(rng.choices(syllables, k=rng.randrange(1, 4))) for _ in range(1000)]
    lines = (f"the chunk {' '.join(rng.choices(words, k=10))}, the End.\n" for _ in range(300))
    (tmp_path / "prose.txt").write_text("".join(lines))
    return textfeed.read(tmp_path / "prose.txt")


@each_kind
def test_it_has_the_size_and_special_tokens_that_were_asked_for(prose, kind, tmp_path):
    text = train_tokenizer(prose, kind=kind, vocab_size=700, specials=["<|user|>"], path=tmp_path / "new")
    assert len(set(text.vocab.tokens)) == text.vocab_size == 700
    assert text.encode("<|user|>") == [len(KINDS[kind].roles)]
    assert len(text.encode("the chunk")) == 2 and text.document_template.end
    assert prose.encode(text=text)[2]["text"].tolist() == textfeed.Text(tmp_path / "new").encode(
        prose[2]["text"]
    )
    if kind != "wordpiece":
        assert text.decode(text.encode(ODD)) == ODD


@each_kind
def test_it_is_the_same_whatever_the_chunks_workers_and_process(prose, kind, tmp_path):
    train_tokenizer(
        prose, kind=kind, vocab_size=600, path=tmp_path / "a", build=Build(workers=3, chunk_bytes=4000)
    )
    command = f"train-tokenizer --kind {kind} --vocab-size 600 --workers 1 --no-cache -o".split()
    subprocess.run(
        [sys.executable, "-m", "textfeed", *command, tmp_path / "b", tmp_path / "prose.txt"], check=True
    )
    assert (tmp_path / "a/tokenizer.json").read_bytes() == (tmp_path / "b/tokenizer.json").read_bytes()


def counted_words(data, chunk_bytes):
    kind = KINDS["bpe"]([], False)
    counted = data._prepared(CountPieces(["text"], kind), Build(chunk_bytes=chunk_bytes))
    words = count_words(counted.rows, kind, 1, 1)
    return dict(zip(words.strings.decode(), words.counts.tolist(), strict=True))


@pytest.mark.parametrize("room", [100_000, 3000])
def test_spilling_changes_no_count_and_no_sample(prose, room, monkeypatch):
    monkeypatch.setattr("textfeed.tokenizer_training.sampling._LEAST_BYTES", room)
    expected = counted_words(prose, 1 << 20)
    monkeypatch.setattr("textfeed.tokenizer_training.totals._MOST_STRINGS", 50)
    monkeypatch.setattr("textfeed.tokenizer_training.counting._PART_BYTES", 500)
    assert list(counted_words(prose, 4000).items()) == list(expected.items())


def test_a_sample_fits_and_keeps_common_words_and_the_weight_of_rare_ones(monkeypatch):
    rare = [{"text": f"{digit}{number:05}"} for number in range(10_000) for digit in "122"]
    data = textfeed.read(rare + [{"text": "common"}] * 77)
    monkeypatch.setattr("textfeed.tokenizer_training.sampling._LEAST_BYTES", 18_000)
    sample = counted_words(data, 1 << 20)
    assert 15_000 < len("".join(sample)) <= 18_000 and sample["common"] == 77
    for digit, total in {"1": 10_000, "2": 20_000}.items():
        assert sum(sample[word] for word in sample if word[0] == digit) == pytest.approx(total, rel=0.1)


def test_it_is_cached_until_the_text_or_an_option_changes(tmp_path, caplog):
    def builds(**options):
        caplog.clear()
        with caplog.at_level("INFO", "textfeed"):
            train_tokenizer(textfeed.read(file), **{"vocab_size": 300} | options)
        return len(caplog.records)

    (file := tmp_path / "a.txt").write_text("one two three\n")
    assert [builds(), builds(), builds(vocab_size=260), builds(lower=True)] == [2, 0, 1, 1]
    file.write_text("four five\n")
    assert builds() == 2


def test_another_tokenizer_is_not_replaced_unasked(prose, tmp_path):
    for _ in range(2):
        train_tokenizer(prose, vocab_size=300, path=tmp_path)
    with pytest.raises(UsageError, match="holds another tokenizer"):
        train_tokenizer(prose, vocab_size=310, path=tmp_path)
    assert textfeed.Text(tmp_path).vocab_size == 300
    assert train_tokenizer(prose, vocab_size=310, path=tmp_path, overwrite=True).vocab_size == 310


def test_it_learns_from_columns_lists_and_conversations_but_not_from_special_tokens():
    chat = [{"role": "user", "content": "gamma<|endoftext|>delta"}, {"role": "assistant", "content": None}]
    data = textfeed.read([{"a": "alpha", "b": ["beta"], "c": chat}, {"a": None}])
    tokens = set(train_tokenizer(data, ["a", "b", "c"], vocab_size=1000).vocab.tokens)
    assert tokens >= {"alpha", "beta", "gamma", "delta"} and not tokens & {"user", "endoftext"}


@pytest.mark.parametrize("kind", ["wordpiece", "unigram"])
def test_rare_characters_do_not_fill_the_vocabulary(kind):
    rows = [{"text": "common words " * 100}] * 1000 + [{"text": "".join(map(chr, range(0x4E00, 0x5000)))}]
    text = train_tokenizer(textfeed.read(rows), kind=kind, vocab_size=400)
    assert 20 < sum(token >= "\u4e00" for token in text.vocab.tokens) < 100
    assert kind == "unigram" or len(text.encode("common words")) == 2


@pytest.mark.parametrize(
    ("rows", "options", "error", "message"),
    [
        ([{"text": "a"}], {"vocab_size": 258}, UsageError, "above 258"),
        ([{"text": "abc"}], {"vocab_size": 8, "kind": "wordpiece"}, UsageError, "above 11"),
        ([{"text": "a"}], {"specials": ["x"]}, UsageError, "two or more"),
        ([{"text": "a"}], {"overwrite": True}, UsageError, "apply to path="),
        ([{"body": "a"}], {}, UsageError, "body"),
        ([{"text": 1}], {}, DataError, "learns from texts"),
        ([{"text": ""}], {}, DataError, "no word"),
        ([{"text": "a"}], {"min_freq": 2}, DataError, "no word that occurs 2 times"),
    ],
)
def test_mistakes_are_named(rows, options, error, message):
    with pytest.raises(error, match=message):
        train_tokenizer(textfeed.read(rows), **options)


def test_the_command_makes_a_tokenizer_for_the_others(tmp_path, capsys):
    data, folder = str(ROOT / "examples/data/train.jsonl"), str(tmp_path / "new")
    assert (
        main(["train-tokenizer", data, "--text", "label", "--kind", "wordpiece", "--lower", "-o", folder])
        == 0
    )
    assert main(["prepare", data, "--tokenizer", folder]) == 0
    assert len(textfeed.Text(folder).encode("POSITIVE")) == 1


# The oracle is tokenizers 0.x, which can run its pre-tokenizers and train.

_PARTS = st.sampled_from(
    [*ODD, *"'sllAZ09.,-#▁\x01\x1c\u200b\u3000\u0301İ", "'ll", " ", "word", "<|x|>", "EOS"]
)


@pytest.mark.slow
@each_kind
@pytest.mark.parametrize("lower", [False, True])
def test_the_counted_words_are_those_that_the_library_finds(prose, kind, lower, tmp_path):
    train_tokenizer(prose, kind=kind, vocab_size=500, lower=lower, path=tmp_path)
    library = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    rules = KINDS[kind]([], lower)

    @settings(max_examples=40)
    @given(st.lists(st.lists(_PARTS, max_size=30).map("".join), min_size=1, max_size=20))
    def check(texts):
        counted = textfeed.read([{"text": each} for each in texts])._prepared(
            CountPieces(["text"], rules), Build()
        )
        words = count_words(counted.rows, rules, 1, 1000)
        normalized = map(library.normalizer.normalize_str, texts) if library.normalizer else texts
        expected = [word for each in normalized for word, _ in library.pre_tokenizer.pre_tokenize_str(each)]
        if kind == "bpe":
            expected = [library.decoder.decode([word]) for word in expected]
        found = collections.Counter(dict(zip(words.strings.decode(), words.counts.tolist(), strict=True)))
        if kind == "unigram":  # Tabs and line ends are left to the bytes, and a text's first mark may be too.
            expected = [part for word in expected for part in word.translate({9: 10, 13: 10}).split("\n")]
            expected = [word for word in expected if word not in ("", "▁")]
            del found["▁"]
        assert found == collections.Counter(expected)

    check()


@pytest.mark.slow
@each_kind
def test_it_is_as_good_as_the_librarys_and_loads_in_transformers(shared_data, kind, tmp_path):
    from transformers import AutoTokenizer

    lines = next((shared_data / "iliad").glob("*.txt")).read_text("utf-8").splitlines()
    fit, held_out = lines[::2], [*lines[1::2], ODD]
    data = textfeed.read([{"text": each} for each in fit])
    text = train_tokenizer(data, kind=kind, vocab_size=2000, specials=["<|user|>"], path=tmp_path)

    loaded = AutoTokenizer.from_pretrained(tmp_path)
    assert {role: getattr(loaded, role) for role in KINDS[kind].roles} == KINDS[kind].roles
    assert "<|user|>" in loaded.all_special_tokens and len(loaded) == 2000
    encoded = textfeed.read([{"text": each} for each in held_out]).encode(text=text)
    assert [ids.tolist() for ids in encoded["text"]] == loaded(held_out, add_special_tokens=False)[
        "input_ids"
    ]
    batch = next(iter(textfeed.Loader(encoded, 8)))
    assert batch["text"].tolist() == loaded(held_out[:8], padding=True)["input_ids"]

    theirs = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    trainer = theirs.model.get_trainer()
    trainer.vocab_size, trainer.show_progress = 2000 - 256 * (kind == "unigram"), False
    trainer.initial_alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet() if kind == "bpe" else []
    theirs.train_from_iterator(fit, trainer)
    seen = set("".join(fit))
    known = [line for line in held_out[:1000] if seen.issuperset(line)]
    their_count = sum(len(each.ids) for each in theirs.encode_batch(known, add_special_tokens=False))
    # Only the library's Unigram joins punctuation to words.
    assert sum(len(text.encode(each)) for each in known) < (1.05 if kind == "unigram" else 1.01) * their_count
