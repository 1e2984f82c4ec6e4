"""Small tiktoken files and encodings, with tiktoken as the oracle."""

import json
import pickle
from functools import partial

import pytest
import tiktoken
from hypothesis import given, settings

import textfeed
from textfeed import DataError, Text, UsageError
from textfeed.cli import main
from textfeed.encoding.tokenizers.ranks.encodings import OPENAI

WORDS = r" ?\p{L}+|\s+|."


def oracle(ranks, pattern, specials=None):
    encoding = tiktoken.Encoding("toy", pat_str=pattern, mergeable_ranks=ranks, special_tokens=specials or {})
    return partial(encoding.encode, allowed_special="all")


@pytest.mark.parametrize("name", OPENAI)
def test_a_name_means_what_it_means_to_tiktoken(name, openai, toy_ranks, toy_file, odd, assert_ids):
    defined, sha256 = openai(name, toy_ranks)
    assert sha256 == OPENAI[name].sha256
    assert OPENAI[name].specials.items() <= defined["special_tokens"].items()
    assert set(OPENAI[name].specials.values()) == set(defined["special_tokens"].values())
    feature = Text(toy_file, pattern=name)
    assert feature.vocab_size == len(toy_ranks)  # The special tokens belong to another vocabulary.
    assert_ids(feature, [*odd.many(1500), "a\n  ", "1234567"], oracle(toy_ranks, defined["pat_str"]))


def test_any_text_gets_the_ids_of_tiktoken(toy_ranks, toy_file, odd, openai, assert_ids):
    specials = {"<|endoftext|>": 9000, "<s>": 8000}
    pattern = openai("cl100k_base", toy_ranks)[0]["pat_str"]
    feature = Text(toy_file, pattern=pattern, specials=specials)

    @settings(max_examples=20)
    @given(odd.texts)
    def check(texts):
        assert_ids(feature, texts, oracle(toy_ranks, pattern, specials))
        assert [feature.decode(feature.encode(text)) for text in texts] == texts

    check()
    assert (feature.vocab_size, feature.pad_value, feature.document_template.end) == (9001, 9000, (9000,))


@pytest.mark.parametrize(
    "pattern",
    [
        r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,2}|"
        r" ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+",
        r"[\p{Han}]+|[\p{L}\p{M}&&[^\p{Han}]]+|\pN{1,3}+|\s+$|[^$^]",
        r"^\S+|(?:a[ (]){1,2}+a|(?P<name>\w+)|\W\W?",
        r"(?i)the|[\w\x00-\x1f]+|[]\[{}+]+|\xe9",
        r"\p{L}+",
    ],
)
def test_other_patterns_are_read_as_tiktoken_reads_them(pattern, toy_ranks, toy_file, odd, assert_ids):
    texts = [*odd.many(1500, seed=1), "1234567 a a a a", "a \n b \n "]
    assert_ids(Text(toy_file, pattern=pattern), texts, oracle(toy_ranks, pattern))


@pytest.mark.parametrize("part", [r"\b", r"\<", "(?s:.)", "(?m)", "(?i)", "[[:alpha:]]", "[a-z--b]"])
def test_a_pattern_that_may_be_misread_is_refused(part, toy_file):
    with pytest.raises(UsageError, match="may not read as tiktoken does"):
        Text(toy_file, pattern=f"a{part}|.")


@pytest.mark.parametrize("pattern", ["(a|.", "[a|.", r"\p{Nothing}+"])
def test_a_broken_pattern_is_named(pattern, toy_file):
    with pytest.raises(UsageError, match="is not a valid regular expression"):
        Text(toy_file, pattern=pattern)


@pytest.mark.parametrize("name", ["cl100k_base", "o200k_harmony"])
def test_an_encoding_and_its_name(name, openai, toy_ranks, odd, assert_ids):
    encoding = tiktoken.Encoding(**openai(name, toy_ranks)[0])
    texts = [*odd.many(300), *encoding.special_tokens_set - {"<|reserved_200018|>"}]
    for feature in (Text(encoding), Text(name)):
        assert_ids(feature, texts, partial(encoding.encode, allowed_special="all"))
        assert (feature.vocab_size, feature.document_template.end) == (
            encoding.n_vocab,
            (encoding.eot_token,),
        )
        assert feature.decode([encoding.eot_token]) == "<|endoftext|>"


def test_the_spelling_and_order_of_lines_do_not_matter(toy_file, toy_ranks, odd, assert_ids):
    lines = toy_file.read_bytes().splitlines()[::-1]
    toy_file.write_bytes(b"\xef\xbb\xbf" + b"\r\n".join([*lines[:9], b"", *lines[9:], b"= 7000"]))
    feature = Text(toy_file, pattern=WORDS, specials=["<s>", "<|endoftext|>"])
    assert_ids(feature, odd.many(500), oracle(toy_ranks, WORDS, {"<s>": 7001, "<|endoftext|>": 7002}))


def test_specials_add_to_those_that_the_file_has(toy_file):
    configured = {"9000": {"content": "<a>"}, "9001": {"content": "<b>"}}
    toy_file.with_name("tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": configured}))
    assert Text(toy_file, pattern=WORDS, specials=["<c>", "<a>"]).encode("<a><b><c>") == [9000, 9001, 9002]
    assert Text(toy_file, pattern=WORDS, specials={"<c>": 9001}).decode([9000, 9001]) == "<a><c>"


def test_a_token_that_looks_like_a_comment(tmp_path, dumped):
    tokens = [*(bytes([byte]) for byte in range(256)), *(b"#versions"[:end] for end in range(2, 10))]
    (path := tmp_path / "a.tiktoken").write_bytes(dumped({token: rank for rank, token in enumerate(tokens)}))
    assert Text(path, pattern=".+").encode("#versions!") == [263, 33]


def test_a_file_named_after_an_encoding_has_its_pattern(toy_file):
    assert len(Text(toy_file.rename(toy_file.with_name("qwen.tiktoken")).parent).encode("1234")) == 4


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"YWI=", "line 3: 'YWI=' is not a token in base64"),
        (b"Y*I= 9999", "line 3: .* is not a token in base64"),
        (b"YWI= -1", "line 3: the rank -1"),
        (b"YWI= 99999999999", "line 3: the rank"),
        (b"YWI= 0", "line 3: an earlier line"),
        (b"AA== 9999", "line 3: an earlier line"),
        (b"", "no token for the byte 0x02"),
    ],
)
def test_a_broken_file(toy_file, line, message):
    lines = toy_file.read_bytes().splitlines()
    toy_file.write_bytes(b"\n".join([*lines[:2], line, *lines[3:]]))
    with pytest.raises(DataError, match=f"tokenizer.model.*{message}"):
        Text(toy_file, pattern=WORDS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "does not say how texts are split"),
        ({"pattern": "llama-3"}, "or one of r50k_base"),
        ({"pattern": 3}, "takes a string"),
        ({"pattern": WORDS, "specials": {"<s>": -1}}, "with an id below"),
        ({"pattern": WORDS, "specials": {"<s>": "9000"}}, "is an integer"),
        ({"pattern": WORDS, "specials": {"<s>": 5}}, "clashes"),
        ({"pattern": WORDS, "specials": ["123"]}, "clashes"),
    ],
)
def test_wrong_options(toy_file, options, message):
    with pytest.raises((UsageError, DataError), match=message):
        Text(toy_file, **options)


def test_other_tokenizers_refuse_these_options(tmp_path, toy_ranks):
    (vocab := tmp_path / "vocab.txt").write_text("[UNK]\na\n")
    encoding = tiktoken.Encoding("toy", pat_str=WORDS, mergeable_ranks=toy_ranks, special_tokens={})
    for tokenizer in ("split", str.split, vocab, encoding):
        with pytest.raises(UsageError, match="pattern= is for a tiktoken file"):
            Text(tokenizer, pattern=WORDS)
        with pytest.raises(UsageError, match="specials="):
            Text(tokenizer, specials={"<s>": 9000})


def test_the_cache_follows_the_file_and_survives_damage(toy_file, toy_ranks, dumped, home):
    def ids(pattern=".+"):
        return (
            textfeed.read([{"text": "1234"}]).encode(text=Text(toy_file, pattern=pattern))[0]["text"].tolist()
        )

    assert ids() == [toy_ranks[b"1234"]]
    (note,) = (home / "tokenizers").iterdir()
    note.write_bytes(note.read_bytes().replace(b'"1234":', b'"4321":'))
    assert Text(toy_file, pattern=".+").encode("1234") == [toy_ranks[b"1234"]]
    assert ids(".") == list(b"1234")
    toy_file.write_bytes(dumped(toy_ranks | {b"1234": 9999}))
    assert ids() == [9999]


def test_the_command_saves_a_dataset_that_needs_no_file(toy_file, toy_ranks, tmp_path):
    (source := tmp_path / "a.txt").write_text("the word 1234\n")
    flags = ["--tokenizer", str(toy_file), "--pattern", WORDS, "--special", "<|endoftext|>"]
    assert main(["prepare", str(source), *flags, "-o", str(tmp_path / "saved")]) == 0
    toy_file.unlink()
    saved = textfeed.open(tmp_path / "saved")
    feature = pickle.loads(pickle.dumps(saved.features["text"]))
    assert (
        saved[0]["text"].tolist()
        == feature.encode("the word 1234")
        == oracle(toy_ranks, WORDS)("the word 1234")
    )
    assert feature.decode([*saved[0]["text"], feature.pad_value]) == "the word 1234<|endoftext|>"


@pytest.mark.parametrize("file_name", ["tiktoken.model", "original/tokenizer.model", "mine.tiktoken"])
def test_a_hub_repository_with_only_ranks(hub, file_name, toy_file, toy_ranks, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    config = {"added_tokens_decoder": {"9000": {"content": "[EOS]"}}, "eos_token": "[EOS]"}
    hub.publish("me/model", {file_name: toy_file.read_bytes(), "tokenizer_config.json": json.dumps(config)})
    feature = Text("me/model", pattern=WORDS)
    assert feature.encode("the[EOS]") == oracle(toy_ranks, WORDS, {"[EOS]": 9000})("the[EOS]")
    assert feature.document_template.end == (9000,)


def test_the_hub_is_asked_once_for_an_absent_file(hub, toy_file, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    files = {
        "tokenizer.json": Text(toy_file, pattern=WORDS, specials={"<end>": 9000}).codec.tokenizer.definition
    }
    hub.publish("me/model", files)
    assert Text("me/model").document_template.end != (9000,)
    hub.calls.clear()
    Text("me/model")
    assert hub.calls == ["/me/model/resolve/main/tokenizer.json"]
    hub.publish("me/model", files | {"special_tokens_map.json": '{"eos_token": "<end>"}'})
    assert Text("me/model").document_template.end == (9000,)
