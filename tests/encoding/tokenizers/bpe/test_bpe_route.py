"""The route for BPE gives the library's ids, for small random vocabularies in every known arrangement."""

import json
import random
import subprocess
import sys

import pytest
import tokenizers

import textfeed
from textfeed import Text
from textfeed.encoding.tokenizers.bpe import route, steps
from textfeed.encoding.tokenizers.engine import BYTE_CHARACTERS, BYTE_LEVEL
from textfeed.encoding.tokenizers.huggingface import HuggingFace
from textfeed.encoding.word_cache import id_cache

CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
ENDING = r"\s*[\r\n]+|\s+(?!\S)|\s+"
LLAMA3 = CONTRACTION + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + ENDING
LEAD, UPPER, LOWER = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
O200K = (
    f"{LEAD}{UPPER}*{LOWER}+{CONTRACTION}?|{LEAD}{UPPER}+{LOWER}*{CONTRACTION}?"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + ENDING
)
TEKKEN = O200K.replace(CONTRACTION + "?", "").replace("{1,3}", "")
DEEPSEEK = (
    r"\p{N}{1,3}",
    "[一-龥぀-ゟ゠-ヿ]+",
    "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+"
    "| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
)
GPT2 = BYTE_LEVEL | {"use_regex": True}
NFC = {"type": "NFC"}
MARK = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}


def split(pattern, behavior="Isolated", kind="Regex"):
    return {
        "type": "Split",
        "pattern": {kind: pattern},
        "behavior": behavior,
        "invert": behavior == "Removed",
    }


def in_turn(*steps):
    return {"pre_tokenizer": {"type": "Sequence", "pretokenizers": list(steps)}}


def by(*patterns, behavior="Isolated"):
    return in_turn(*(split(each, behavior) for each in patterns), BYTE_LEVEL)


def metaspace(scheme, splits=False):
    return {
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": splits}
    }


BYTE_LEVEL_LAYOUTS = {
    "gpt2": {"pre_tokenizer": GPT2},
    "prefix space": {"pre_tokenizer": GPT2 | {"add_prefix_space": True}},
    "modernbert": {"pre_tokenizer": GPT2, "normalizer": NFC},
    "smollm": in_turn({"type": "Digits", "individual_digits": True}, GPT2),
    "llama3": by(LLAMA3),
    "qwen": by(LLAMA3.replace("{1,3}", "")) | {"normalizer": NFC},
    "olmo": by(LLAMA3, behavior="Removed"),
    "o200k": by(O200K),
    "tekken": by(TEKKEN),
    "deepseek": by(*DEEPSEEK),
    "bloom": by(r" ?[^(\s|[.,!?…。，、।۔،])]+"),
    "no pattern": by(),
}
MARKED_LAYOUTS = {
    "llama2": {
        "normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, MARK]}
    },
    "gemma": {"normalizer": MARK, "pre_tokenizer": split(" ", "MergedWithPrevious", "String")},
    "mistral": metaspace("first"),
    "always": metaspace("always"),
    "split at marks": metaspace("always", splits=True),
}
ADDED = [
    ("<|endoftext|>", {"special": True}),
    ("<s>", {"special": True, "rstrip": True}),
    ("<mask>", {"lstrip": True}),
    ("<extra_id_0>", {"normalized": True}),
    ("word", {"single_word": True}),
    ("<br", {}),
    ("<br />", {}),
]


def definition_of(layout, texts, seed, *, added=ADDED, **options):
    """Merges that are learned from random neighbours in `texts`, whatever the patterns say."""
    rng, is_marked = random.Random(seed), "ByteLevel" not in json.dumps(layout)
    if is_marked:
        words = [list(text.replace(" ", "▁")) for text in texts]
        common = sorted({each for word in words for each in word if rng.random() < 0.02})
        tokens = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), *common]
    else:
        words, tokens = [[BYTE_CHARACTERS[byte] for byte in text.encode()] for text in texts], BYTE_CHARACTERS
    vocab, merges = dict.fromkeys(tokens), {}
    for word in rng.sample(words, 300):
        for _ in range(min(len(word) - 1, 8)):
            at = rng.randrange(len(word) - 1)
            if word[at] in vocab and word[at + 1] in vocab:
                merges[word[at], word[at + 1]] = vocab[word[at] + word[at + 1]] = None
                word[at : at + 2] = [word[at] + word[at + 1]]
    model = {"type": "BPE", "vocab": {token: at for at, token in enumerate(vocab)}, "merges": list(merges)}
    if is_marked:
        model |= {"byte_fallback": True, "unk_token": "<unk>", "fuse_unk": True}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    ids = iter(range(len(vocab), len(vocab) + len(added)))
    added = [
        {"id": model["vocab"][text] if text in vocab else next(ids), "content": text} | flags | more
        for text, more in added
    ]
    return json.dumps({"version": "1.0", "added_tokens": added, "model": model | options} | layout)


@pytest.fixture
def check(encode_texts, reference_ids, tmp_path):
    """Compares the ids, and gives the route's name."""

    def compare(definition, texts, *, live=False, expected=None, **options):
        (path := tmp_path / "tokenizer.json").write_text(definition)
        feature = Text(tokenizers.Tokenizer.from_str(definition) if live else path)
        found = (
            encode_texts(texts, feature, **{"chunk_bytes": 20_000} | options).to_arrow()["text"].to_pylist()
        )
        for text, ids, wanted in zip(texts, found, expected or reference_ids(definition)(texts), strict=True):
            assert ids == wanted, ascii(text)
        return feature.codec.tokenizer.route.name

    return compare


@pytest.mark.parametrize("wide_bytes", [-1, 1], ids=["by pieces", "direct"])
@pytest.mark.parametrize("name", BYTE_LEVEL_LAYOUTS)
def test_byte_level_layouts(odd, check, monkeypatch, name, wide_bytes):
    monkeypatch.setattr(route, "_MOST_WIDE_BYTES", wide_bytes)
    texts = odd.many(2500, seed=name)
    definition = definition_of(BYTE_LEVEL_LAYOUTS[name], texts, name, ignore_merges=len(name) % 3 != 1)
    assert check(definition, texts, live=wide_bytes > 0).startswith("word cache with merges")


def test_threads_share_one_engine(odd, check, monkeypatch):
    pytest.importorskip("gigatoken")
    monkeypatch.setattr(route, "_MOST_WIDE_BYTES", 1)
    made, make = [], steps.PatternsAndMerges
    monkeypatch.setattr(steps, "PatternsAndMerges", lambda *given: made.append(given) or make(*given))
    texts = odd.many(2500)
    check(definition_of(BYTE_LEVEL_LAYOUTS["gpt2"], texts, 0), texts, workers=8, chunk_bytes=5000)
    assert len(made) == 1


@pytest.mark.parametrize("falls_back", [True, False])
@pytest.mark.parametrize("name", MARKED_LAYOUTS)
def test_layouts_that_mark_spaces(odd, check, name, falls_back):
    texts = odd.many(2500, seed=name)
    definition = definition_of(MARKED_LAYOUTS[name], texts, name, byte_fallback=falls_back)
    assert check(definition, texts, live=not falls_back).startswith("word cache with merges")


@pytest.mark.parametrize("normalized", [True, False])
def test_runs_of_spaces_as_added_tokens(odd, check, normalized):
    runs = [(text, {"normalized": normalized}) for text in ("  ", "   ", "\n", "é")]
    texts = odd.many(2500)
    assert "merges" in check(
        definition_of(BYTE_LEVEL_LAYOUTS["modernbert"], texts, 0, added=ADDED + runs), texts
    )


@pytest.mark.parametrize("name", ["qwen", *MARKED_LAYOUTS])
def test_nuls_marks_and_normalized_tokens_need_no_reference(odd, check, monkeypatch, name):
    monkeypatch.setattr(HuggingFace, "encode", None)
    added = [(text, {"normalized": True}) for text in ("</s>", "a a", "▁▁", "\n")] + [("▁.", {})]
    rng, parts = random.Random(0), ["</s>", "a", "the", " ", "▁", ".", "\n", "\0", "中"]
    texts = ["".join(rng.choices(parts, k=rng.randrange(12))) for _ in range(1000)]
    check(definition_of((BYTE_LEVEL_LAYOUTS | MARKED_LAYOUTS)[name], texts, 0, added=added), texts)


def random_pattern(rng, depth=0):
    atoms = ["a", "(?i:s)", " ", r"\s", r"\p{L}", r"\p{N}", r"[^\s\p{L}]", r"[a-z\n]", r"\p{Lu}", "."]
    items = [rng.choice(atoms) + rng.choice(["", "", "+", "{1,2}", "++", "+?"])]
    for _ in range(rng.randrange(3)):
        extras = [f"(?!{rng.choice(atoms)})", rng.choice(atoms) + rng.choice(["?", "*", "*+", ""])]
        extras += [] if depth else [f"(?:{random_pattern(rng, 1)})?"]
        items.insert(rng.randrange(len(items) + 1), rng.choice(extras))
    return "".join(items) + (
        f"|{random_pattern(rng, depth)}" if rng.random() < (0.2 if depth else 0.6) else ""
    )


def test_random_patterns(odd, check):
    rng, texts = random.Random(0), odd.many(400)
    layouts = [by(*(random_pattern(rng) for _ in range(rng.choice([1, 1, 1, 2])))) for _ in range(30)]
    names = [check(definition_of(layout, texts, 0), texts) for layout in layouts]
    assert sum(name.startswith("word cache") for name in names) >= 20


@pytest.mark.parametrize(
    ("layout", "reason"),
    [
        (by(r"(?<=a)\w+|."), "its pattern has '(?<=a)"),
        ({"pre_tokenizer": GPT2, "normalizer": {"type": "Lowercase"}}, "the normalizer Lowercase"),
        (metaspace("never") | {"normalizer": {"type": "Prepend", "prepend": "▁"}}, "a mark before each text"),
    ],
)
def test_the_slow_path_says_why(odd, check, layout, reason):
    texts = odd.many(400)
    name = check(definition_of(layout, texts, 0), texts)
    assert name.startswith("whole texts, which is slower")
    assert reason in name


@pytest.mark.parametrize(
    "layout", [BYTE_LEVEL_LAYOUTS["smollm"], MARKED_LAYOUTS["llama2"]], ids=["bytes", "marks"]
)
def test_a_long_document_is_shared_among_threads(odd, check, monkeypatch, layout):
    monkeypatch.setattr(id_cache, "_LONG_CHUNK", 1000)
    monkeypatch.setattr("textfeed.encoding.pretokenizing.scanning._PART_BYTES", 500)
    texts = [text for text in odd.many(2500) if not {*text} & {*"\ufdd0\x04"}]
    assert "merges" in check(
        definition_of(layout, texts, 0, added=[]), ["", "".join(texts), "", "a", ""], workers=3
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["smollm", "qwen", "o200k", "deepseek"])
def test_every_character(check, reference_ids, monkeypatch, name):
    ranges = (0, 0x3500), (0xA000, 0xAD00), (0xF900, 0x13100), (0x16000, 0x17000), (0x1CC00, 0x1FC00)
    texts = [
        f"a{each}a 1{each}Aa!!{each} '{each}\u0323" for span in ranges for each in map(chr, range(*span))
    ]
    # Any two bytes that the patterns leave together are likely to merge.
    merges = [(left, right) for left in BYTE_CHARACTERS for right in BYTE_CHARACTERS]
    merges = random.Random(0).sample(merges, 60_000)
    vocab = {token: at for at, token in enumerate([*BYTE_CHARACTERS, *map("".join, merges)])}
    content = {
        "version": "1.0",
        "added_tokens": [],
        "model": {"type": "BPE", "vocab": vocab, "merges": merges},
    }
    expected = reference_ids(definition := json.dumps(content | BYTE_LEVEL_LAYOUTS[name]))(texts)
    for wide_bytes in (-1, 1):  # By pieces, and direct.
        monkeypatch.setattr(route, "_MOST_WIDE_BYTES", wide_bytes)
        assert "merges" in check(definition, texts, expected=expected, chunk_bytes=300_000)


@pytest.mark.parametrize(
    "options",
    [
        {"byte_fallback": True, "normalization_rule_name": "identity", "remove_extra_whitespaces": False},
        {"byte_fallback": True, "add_dummy_prefix": False, "user_defined_symbols": ["<br />", "a a"]},
        {"byte_fallback": True, "split_by_whitespace": False},
        {"treat_whitespace_as_suffix": True},
    ],
    ids=["like Llama 2", "symbols", "across spaces", "suffix"],
)
def test_bare_sentencepiece_models(odd, encode_texts, tmp_path, options):
    sentencepiece = pytest.importorskip("sentencepiece")
    texts = odd.many(2500)
    with (path := tmp_path / "pieces.model").open("wb") as file:
        usual = {"vocab_size": 800, "model_type": "bpe", "minloglevel": 2, "character_coverage": 0.98}
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts), model_writer=file, **usual, **options
        )
    found = encode_texts(texts, feature := Text(path), chunk_bytes=20_000).to_arrow()["text"].to_pylist()
    assert found == sentencepiece.SentencePieceProcessor(model_file=str(path)).encode(texts)
    assert feature.codec.tokenizer.route.name == "word cache with merges by sentencepiece"


def test_the_report_and_the_command_name_the_path(odd, tmp_path):
    (path := tmp_path / "tokenizer.json").write_text(definition_of(by(r"(?<=a)\w+|."), odd.many(400), 0))
    (file := tmp_path / "rows.jsonl").write_text('{"text": "a b", "words": "c"}\n')
    first, again = (textfeed.read(file).encode(text=Text(path), words=Text()).report for _ in range(2))
    assert list(first.paths) == ["text"]
    assert again.paths == {}
    arguments = ["prepare", str(file), "--text", "text", "--tokenizer", str(path), "--no-cache"]
    printed = subprocess.run([sys.executable, "-m", "textfeed", *arguments], capture_output=True, text=True)
    assert "whole texts, which is slower" in printed.stdout
