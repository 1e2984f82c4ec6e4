"""Real files, beside their makers' own code. CI runs these with tokenizers 0.23 and 1.x."""

import importlib
import itertools
import unicodedata
from functools import partial

import pytest
import tiktoken

from benchmarks.tokenizer_files import published_file
from textfeed import Text

pytestmark = pytest.mark.slow

QWEN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|"
    r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


@pytest.fixture(scope="module")
def texts(odd):
    spaces = (
        "a" + "".join(run) for length in range(6) for run in itertools.product(" \t\r\n", repeat=length)
    )
    return [*odd.many(4000), *spaces]


def ranks_of(path, monkeypatch):
    from tiktoken.load import load_tiktoken_bpe

    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    return load_tiktoken_bpe(str(path))


@pytest.mark.parametrize("family", ["llama3", "llama4"])
def test_llama(family, texts, assert_ids, monkeypatch):
    path = published_file(family)
    monkeypatch.syspath_prepend(path.parents[2])
    own, feature = (
        importlib.import_module(f"llama_models.{family}.tokenizer").Tokenizer(path),
        Text(path.parent),
    )
    assert_ids(
        feature,
        [*texts, *own.special_tokens],
        partial(own.encode, bos=False, eos=False, allowed_special="all"),
    )
    assert (feature.vocab_size, feature.pad_value) == (own.n_words, own.pad_id)
    assert (feature.document_template.start, feature.document_template.end) == ((own.bos_id,), (own.eos_id,))


def test_qwen(texts, assert_ids, monkeypatch):
    path, specials = published_file("qwen"), {"<|endoftext|>": 151_643, "<|im_start|>": 151_644}
    own = tiktoken.Encoding(
        "qwen", pat_str=QWEN, mergeable_ranks=ranks_of(path, monkeypatch), special_tokens=specials
    )
    # As with Qwen's tokenizer.json, a special token is found before NFC could join its ">" to this stroke.
    texts = [text for text in texts if "|>\u0338" not in text]
    assert_ids(
        Text(path), texts, lambda text: own.encode(unicodedata.normalize("NFC", text), allowed_special="all")
    )


def test_cl100k_base(texts, assert_ids, openai, tmp_path, monkeypatch):
    """Llama 3's file begins with it."""
    lines = published_file("llama3").read_bytes().splitlines(keepends=True)
    (path := tmp_path / "ranks").write_bytes(b"".join(lines[:100_256]))
    own = tiktoken.Encoding(**openai("cl100k_base", ranks_of(path, monkeypatch))[0])
    assert_ids(Text(path), [*texts, *own.special_tokens_set], partial(own.encode, allowed_special="all"))
    assert Text(own).codec.tokenizer.definition == Text(path).codec.tokenizer.definition


def test_tekken(texts, assert_ids):
    tekken = pytest.importorskip("mistral_common.tokens.tokenizers.tekken")
    own, feature = tekken.Tekkenizer.from_file(published_file("tekken")), Text(published_file("tekken"))
    assert_ids(feature, texts, partial(own.encode, bos=False, eos=False))
    assert [feature.decode([each]) for each in range(1100)] == own.vocab()[:1100]
    assert (feature.vocab_size, feature.pad_value, feature.unk_id) == (own.n_words, own.pad_id, own.unk_id)
    assert (feature.document_template.start, feature.document_template.end) == ((own.bos_id,), (own.eos_id,))
