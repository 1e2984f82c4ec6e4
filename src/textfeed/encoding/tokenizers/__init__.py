"""Word tokenizers and pretrained tokenizers, and how one is chosen from what a user passes.

May import `encoding.vocab`, `encoding.feature`, `encoding.strings` and `_base`.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from textfeed._base.files import expanded
from textfeed._base.identity.user_code import Dependencies
from textfeed.encoding.tokenizers import words
from textfeed.encoding.tokenizers.words import WordTokenizer
from textfeed.errors import UsageError, show

if TYPE_CHECKING:
    from textfeed.encoding.tokenizers.pretrained import Pretrained

_CHOICES = (
    'Choose "split", "basic_english", "chars", "regex", "regex:PATTERN", "spacy", "spacy:LANGUAGE" or '
    '"nltk"; a Hub id with its owner, such as "google-bert/bert-base-uncased"; the path of a '
    "tokenizer.json, vocab.txt, SentencePiece model, tiktoken file or tekken.json; an encoding of tiktoken, "
    'such as "cl100k_base"; a tokenizer object; or a function'
)


def resolve(
    given: Any,
    lower: bool | None,
    version: str | int | None,
    depends_on: Dependencies,
    pattern: str | None = None,
    specials: Mapping[str, int] | Iterable[str] = (),
) -> WordTokenizer | Pretrained:
    """`pattern` and `specials` complete a tiktoken file. Any other pretrained tokenizer refuses them."""
    found = _word_tokenizer(given) or _pretrained(given, lower, pattern, specials)
    if pattern is not None and (found is None or isinstance(found, WordTokenizer)):
        raise UsageError('pattern= is for a tiktoken file. To split words by a pattern, use "regex:PATTERN"')
    if found is None:
        function = given if callable(given) else getattr(given, "tokenize", None)
        if not callable(function):
            raise UsageError(f"{show(given)} is no tokenizer. {_CHOICES}")
        return words.UserFunction(function, version, depends_on)
    if version is not None or depends_on:
        raise UsageError(f"version= and depends_on= are for a function of yours; {found.name} needs neither")
    if lower is not None and found.fixed_lower not in (None, lower):
        raise UsageError(f"lower={lower} contradicts {found.name}, whose own definition decides that")
    return found


def _word_tokenizer(given: Any) -> WordTokenizer | None:
    if isinstance(given, str):
        return words.built_in(given)
    if isinstance(given, re.Pattern):
        return words.Regex(given)
    return given if isinstance(given, WordTokenizer) else None


def _pretrained(
    given: Any, lower: bool | None, pattern: str | None, specials: Mapping[str, int] | Iterable[str]
) -> Pretrained | None:
    from textfeed.encoding.tokenizers import locate

    hints = locate.Hints(lower, pattern, specials)
    if not isinstance(given, str | os.PathLike):
        found = locate.from_object(given)
    elif (path := expanded(given)).exists():
        return locate.from_path(path, hints)
    elif isinstance(given, str) and locate.is_hub_id(given):
        return locate.from_hub(given, hints)
    elif (found := locate.from_encoding_name(given)) is None:
        raise UsageError(
            f"{os.fspath(given)!r} is no built-in tokenizer, existing path or Hub id. {_CHOICES}"
        )
    if found is not None:
        locate.refuse_tiktoken_hints(found.name, hints)
    return found


def restore_words(settings: dict[str, Any]) -> WordTokenizer:
    """The reverse of a word tokenizer's `export`."""
    if settings["kind"] == "regex":
        return words.Regex(re.compile(settings["pattern"], settings["flags"]))
    if settings["kind"] == "alphanumeric":
        from textfeed.encoding.tokenizers.alphanumeric import Alphanumeric

        return Alphanumeric(settings["keeps_signs"], settings["reserved"], settings["lowers"])
    built_in = words.built_in(settings["name"]) if settings["kind"] == "built-in" else None
    return built_in or words.UnsavedFunction(settings["name"])
