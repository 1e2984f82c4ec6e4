"""Word tokenizers and pretrained tokenizers, and how one is chosen from what a user passes.

May import `encoding.vocab`, `encoding.feature`, `encoding.strings` and `_base`.
"""

import os
import re
from typing import Any

from textfeed._base.files import expanded
from textfeed._base.identity.user_code import Dependencies
from textfeed.encoding.tokenizers import locate, words
from textfeed.encoding.tokenizers.huggingface import HuggingFace
from textfeed.encoding.tokenizers.pretrained import Pretrained
from textfeed.encoding.tokenizers.sentencepiece import SentencePiece
from textfeed.encoding.tokenizers.words import WordTokenizer
from textfeed.errors import UsageError, show

Tokenizer = WordTokenizer | Pretrained


def resolve(given: Any, lower: bool | None, version: str | int | None, depends_on: Dependencies) -> Tokenizer:
    found: Tokenizer | None
    if isinstance(given, str | os.PathLike):
        found = _named(given, lower)
    elif isinstance(given, Tokenizer):
        found = given
    elif isinstance(given, re.Pattern):
        found = words.Regex(given)
    else:
        found = locate.from_object(given)
    if found is None:
        function = given if callable(given) else getattr(given, "tokenize", None)
        if not callable(function):
            raise UsageError(f"{show(given)} is no tokenizer. {_CHOICES}")
        return words.UserFunction(function, version, depends_on)
    if version is not None or depends_on:
        raise UsageError(f"version= and depends_on= are for a function of yours; {found.name} needs neither")
    is_fixed = isinstance(found, Pretrained | words.BasicEnglish) and lower is not None
    if is_fixed and lower != (found.lowers if isinstance(found, Pretrained) else True):
        raise UsageError(f"lower={lower} contradicts {found.name}, whose own definition decides that")
    return found


_CHOICES = (
    'Choose "split", "basic_english", "chars", "regex", "regex:PATTERN", "spacy", "spacy:LANGUAGE" or '
    '"nltk"; a Hub id with its owner, such as "google-bert/bert-base-uncased"; the path of a '
    "tokenizer.json, vocab.txt or SentencePiece model; a tokenizer object; or a function"
)


def _named(given: str | os.PathLike[str], lower: bool | None) -> Tokenizer:
    if isinstance(given, str) and (built_in := words.built_in(given)):
        return built_in
    if (path := expanded(given)).exists():
        return locate.from_path(path, lower)
    if isinstance(given, str) and locate.is_hub_id(given):
        return locate.from_hub(given, lower)
    raise UsageError(f"{os.fspath(given)!r} is no built-in tokenizer, existing path or Hub id. {_CHOICES}")


def restore(settings: dict[str, Any], definition: bytes) -> Tokenizer:
    """The reverse of a tokenizer's `export`."""
    if settings["kind"] in words.KINDS:
        return words.restore(settings)
    # Few jobs need these, and a short one would feel their import.
    from textfeed.encoding.tokenizers.alphanumeric import Alphanumeric
    from textfeed.encoding.tokenizers.original_bert import OriginalSentencePiece, OriginalWordPiece

    for kind in (HuggingFace, SentencePiece, OriginalWordPiece, OriginalSentencePiece):
        if settings["kind"] == kind.kind:
            return kind.restore(settings, definition)
    if settings["kind"] == Alphanumeric.name:
        return Alphanumeric.restore(settings)
    return words.restore(settings)
