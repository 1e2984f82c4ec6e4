"""Builds BERT's tokenizer as transformers does, where `tokenizer_config.json` overrides the other files."""

import contextlib
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from textfeed.encoding.vocab import lines_of, read_text
from textfeed.errors import DataError

_SPECIALS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")
_NORMALIZER_OPTIONS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}
_FLAT_NORMALIZER = re.compile(rb'"normalizer"\s*:\s*(\{[^{}]*\})')


def _normalizer_options(settings: dict[str, Any]) -> dict[str, Any]:
    return {ours: settings[key] for key, ours in _NORMALIZER_OPTIONS.items() if settings.get(key) is not None}


def with_settings(definition: bytes, settings: dict[str, Any]) -> bytes:
    """The definition, with the normalizer options of a `tokenizer_config.json`."""
    # They usually agree already, and a regular expression finds that out without parsing the vocabulary.
    if (options := _normalizer_options(settings)) and (found := _FLAT_NORMALIZER.search(definition)):
        with contextlib.suppress(ValueError):  # Loading it will say what is wrong.
            normalizer = json.loads(found[1])
            if normalizer.get("type") == "BertNormalizer" and normalizer | options != normalizer:
                import orjson

                return orjson.dumps(orjson.loads(definition) | {"normalizer": normalizer | options})
    return definition


def is_uncased(tokens: Iterable[str]) -> bool:
    return all(re.fullmatch(r"\[.+]|<.+>", token) for token in filter(re.compile("[A-Z]").search, tokens))


def from_vocab(path: Path, settings: dict[str, Any], added_ids: dict[str, int]) -> bytes:
    vocab = {token.rstrip(" \t"): number for number, token in enumerate(lines_of(read_text(path)))}
    options = {"lowercase": is_uncased(vocab)}

    added: dict[int, dict[str, Any]] = {
        vocab[each]: {"content": each, "special": True} for each in _SPECIALS if each in vocab
    }
    added |= {
        number: {"content": token, "normalized": True}
        for token, number in added_ids.items()
        if token not in _SPECIALS
    }
    added |= {int(number): token for number, token in settings.get("added_tokens_decoder", {}).items()}
    return definition_of(str(path), vocab, options | _normalizer_options(settings), added, longest_word=100)


def definition_of(
    name: str, vocab: dict[str, int], options: dict[str, Any], added: dict[int, Any], longest_word: int
) -> bytes:
    """A `tokenizer.json`. `options` are the normalizer's."""
    if "[UNK]" not in vocab:
        raise DataError(f"{name} has no [UNK], so it is no BERT vocabulary. For a list of words, use vocab=")
    normalizer = {"clean_text": True, "handle_chinese_chars": True, "strip_accents": None}
    ends = {
        role: [token, vocab[token]] for role, token in (("sep", "[SEP]"), ("cls", "[CLS]")) if token in vocab
    }
    model = {"unk_token": "[UNK]", "continuing_subword_prefix": "##"}
    definition = {
        "version": "1.0",
        "added_tokens": [
            {"id": number} | dict.fromkeys(_FLAGS, False) | added[number] for number in sorted(added)
        ],
        "normalizer": {"type": "BertNormalizer"} | normalizer | options,
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing"} | ends if len(ends) == 2 else None,
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {"type": "WordPiece", "vocab": vocab} | model | {"max_input_chars_per_word": longest_word},
    }
    return json.dumps(definition).encode()


def model_alone(definition: bytes) -> bytes:
    """A tokenizer that only splits at white space before it applies the model."""
    import orjson

    content = orjson.loads(definition.decode("utf-8-sig"))
    splitter = {"type": "WhitespaceSplit"}
    return orjson.dumps({"version": content["version"], "model": content["model"], "pre_tokenizer": splitter})
