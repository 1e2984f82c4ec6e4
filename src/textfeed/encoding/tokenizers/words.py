"""Tokenizers that split a text into words, for a vocabulary that is learned or given."""

import itertools
import pickle
import re
import sys
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any

from textfeed._base.extras import installed_version, require
from textfeed._base.identity.origins import requirements_of
from textfeed._base.identity.user_code import Dependencies, UserCode
from textfeed.encoding.strings.cutting import ANY, CONTINUATION, GRAPHIC, LETTER_LEADS, CutRule
from textfeed.errors import UsageError

_ASCII = bytes(range(128))
_MAX_SPACY_STRINGS = 50_000
_WHITESPACE = bytes(byte for byte in _ASCII if chr(byte).isspace())


class WordTokenizer(ABC):
    name: str
    kind = "built-in"  # Its name in manifests. A "function" is not saved.
    joiner = " "
    # The value of `lower=` that the tokenizer itself implies, or None if the user may choose.
    fixed_lower: bool | None = None
    # A piece made only of these bytes is known to be one word, so `split` is not called for it.
    plain = b""

    @abstractmethod
    def split(self, text: str) -> Iterable[str]:
        """The words of a text. This defines the tokenizer; `plain` and `rule` are only optimisations."""

    def rule(self, lower: bool) -> CutRule | None:
        """Where texts can be cut without changing their words. With `lower`, those are lowered later."""
        return None

    def keeps_line_ends(self) -> bool:
        """Whether a newline is a word of its own, so that one call can split many pieces, one on a line."""
        return False

    def recipe(self) -> dict[str, Any]:
        return {"name": self.name, "unicode": unicodedata.unidata_version}

    def user_code(self) -> UserCode | None:
        """The user's function, if any. The build adds its identity to the cache key; `recipe` does not."""
        return None

    def pack(self) -> bytes | None:
        """`split`, pickled for worker processes, or None if it must run in this one."""
        return pickle.dumps(_Loaded(self))

    def export(self) -> dict[str, Any]:
        return {"kind": self.kind, "name": self.name}


class _Loaded:
    """Unpickles as `split` with its library loaded, so that a worker is warm before it is given work."""

    def __init__(self, tokenizer: WordTokenizer) -> None:
        self._tokenizer = tokenizer

    def __reduce__(self) -> tuple[Any, ...]:
        return _loaded_split, (self._tokenizer,)


def _loaded_split(tokenizer: WordTokenizer) -> Callable[[str], Iterable[str]]:
    # spaCy imports PyTorch if it can, which would cost each worker a second and most of its memory.
    sys.modules.setdefault("torch", None)  # type: ignore[arg-type]
    tokenizer.split("")
    return tokenizer.split


class Split(WordTokenizer):
    name = "split"
    plain = _ASCII

    def split(self, text: str) -> list[str]:
        return text.split()

    def rule(self, lower: bool) -> CutRule:
        return CutRule(fold=lower).separators(_WHITESPACE)


class BasicEnglish(WordTokenizer):
    """torchtext's: lower case, no double quotes, no `<br />`, `;` or `:`, and `'.,()!?` as words."""

    name = "basic_english"
    fixed_lower = True
    _SIGNS = "'.,()!?"
    _WORD = re.compile(rf"[{_SIGNS}]|[^\s;:{_SIGNS}]+")
    plain = GRAPHIC.translate(None, _SIGNS.encode() + b'";:')

    def split(self, text: str) -> list[str]:
        return self._WORD.findall(text.lower().replace('"', "").replace("<br />", " "))

    def rule(self, lower: bool) -> CutRule:
        separators = _WHITESPACE + b";:"
        rule = CutRule(fold=True).separators(separators).isolate(self._SIGNS.encode(), separators)
        # Never cut at the space in `<br />` (quotes in it are dropped first), nor next to a sigma, whose
        # lower case depends on its neighbours.
        return rule.guard([" />", ' /"', ' "/', ' ""', "Σ"])


class Chars(WordTokenizer):
    name = "chars"
    joiner = ""
    plain = _ASCII

    def split(self, text: str) -> list[str]:
        return list(text)

    def rule(self, lower: bool) -> CutRule:
        return CutRule(fold=lower).between(ANY, ANY.translate(None, CONTINUATION))


class Regex(WordTokenizer):
    """Each match that is not empty is a word."""

    def __init__(self, pattern: re.Pattern[str]) -> None:
        if not isinstance(pattern.pattern, str):
            raise UsageError("a tokenizer's regular expression is a string, not bytes")
        self._pattern = pattern
        self.name = f"regex:{pattern.pattern}"

    def split(self, text: str) -> list[str]:
        pattern = self._pattern
        matches = [match[0] for match in pattern.finditer(text)] if pattern.groups else pattern.findall(text)
        return list(filter(None, matches))

    def rule(self, lower: bool) -> CutRule | None:
        from textfeed.encoding.tokenizers.patterns import stays_within_words

        return CutRule().separators(b" ") if stays_within_words(self._pattern) else None

    def recipe(self) -> dict[str, Any]:
        return super().recipe() | {"flags": self._pattern.flags}

    def export(self) -> dict[str, Any]:
        return {"kind": "regex", "pattern": self._pattern.pattern, "flags": self._pattern.flags}


class Nltk(WordTokenizer):
    """`word_tokenize(text, preserve_line=True)`. Its rules look at context, so it sees whole texts."""

    name = "nltk"

    @cached_property
    def _tokenizer(self) -> Any:
        return require("nltk.tokenize", 'Text("nltk")').NLTKWordTokenizer()

    def split(self, text: str) -> Iterable[str]:
        words: list[str] = self._tokenizer.tokenize(text)
        return words

    def recipe(self) -> dict[str, Any]:
        return super().recipe() | {"library nltk": installed_version("nltk", 'Text("nltk")')}


class Spacy(WordTokenizer):
    """The tokenizer of `spacy.blank(language)`."""

    def __init__(self, language: str) -> None:
        self._language = language
        self.name = f"spacy:{language}"

    def __reduce__(self) -> tuple[Any, ...]:
        return Spacy, (self._language,)

    @cached_property
    def _tokenizer(self) -> Any:
        spacy = require("spacy", 'Text("spacy")')
        try:
            tokenizer = spacy.blank(self._language).tokenizer
        except ImportError as error:
            raise UsageError(f"spaCy cannot tokenize the language {self._language!r}: {error}") from None
        tokenizer.vocab.lex_attr_getters = {}  # Unused word attributes would take a third of the time.
        return tokenizer

    def keeps_line_ends(self) -> bool:
        return _spacy_keeps_line_ends(self._tokenizer)

    def split(self, text: str) -> list[str]:
        if len(self._tokenizer.vocab.strings) > _MAX_SPACY_STRINGS:  # It keeps every word that it has seen.
            del self._tokenizer
        return _spacy_words(self._tokenizer, text)

    def rule(self, lower: bool) -> CutRule | None:
        return _spacy_rule(self._tokenizer)

    def recipe(self) -> dict[str, Any]:
        recipe = super().recipe() | {"library spacy": installed_version("spacy", 'Text("spacy")')}
        # For some languages, such as Japanese, another package does the splitting.
        return recipe | {"requirements of spacy": requirements_of("spacy")}


def _spacy_words(tokenizer: Any, text: str) -> list[str]:
    return [token.text for token in tokenizer(text)]


def _is_rule_based(tokenizer: Any) -> bool:
    return type(tokenizer) is require("spacy.tokenizer", "spaCy").Tokenizer


def _spacy_keeps_line_ends(tokenizer: Any) -> bool:
    return _is_rule_based(tokenizer) and not any("\n" in case and case != "\n" for case in tokenizer.rules)


def _spacy_rule(tokenizer: Any) -> CutRule | None:
    """spaCy splits at a single space first. Only its special cases are then matched across one."""
    if not _is_rule_based(tokenizer):
        return None
    affixes = ("prefix_search", "suffix_search", "infix_finditer", "token_match", "url_match")
    bare = type(tokenizer)(tokenizer.vocab, **{name: getattr(tokenizer, name) for name in affixes})
    pairs = (pair for case in tokenizer.rules for pair in itertools.pairwise(_spacy_words(bare, case)))
    guards = {" ".join(pair) for pair in pairs}
    return CutRule().between(b" ", GRAPHIC + LETTER_LEADS, drop=True, if_solid=True).guard(guards)


def _spacy_within(function: Any) -> Any:
    """The spaCy tokenizer behind a function that only lists its tokens, as in many tutorials, or None."""
    from textfeed._base.identity.idioms import is_written_like, reached

    tokenizer: Any = None
    idioms = (
        lambda text: [token.text for token in tokenizer(text)],
        lambda text: [token.text.lower() for token in tokenizer(text)],
    )
    if not any(is_written_like(function, idiom) for idiom in idioms):
        return None
    called = next(reached(function))
    if not type(called).__module__.startswith("spacy."):
        return None
    # A pipeline's components may join or split tokens.
    return None if getattr(called, "pipe_names", None) else getattr(called, "tokenizer", called)


class UserFunction(WordTokenizer):
    kind = "function"

    def __init__(
        self, function: Callable[[str], Any], version: str | int | None, depends_on: Dependencies
    ) -> None:
        self.name = getattr(function, "__name__", type(function).__name__)
        self._spacy = None
        if type(function).__module__.startswith("spacy."):
            self._spacy = getattr(function, "tokenizer", function)
            function = partial(_spacy_words, self._spacy)
        self._code = UserCode(function, version, depends_on)
        self._code.name = self.name

    def split(self, text: str) -> Iterable[str]:
        words: Iterable[str] = self._code.function(text)
        return words

    def _spacy_tokenizer(self) -> Any:
        return self._spacy or _spacy_within(self._code.function)

    def rule(self, lower: bool) -> CutRule | None:
        if self._code.function is str.split:
            return Split().rule(lower)
        return None if (spacy := self._spacy_tokenizer()) is None else _spacy_rule(spacy)

    def keeps_line_ends(self) -> bool:
        return (spacy := self._spacy_tokenizer()) is not None and _spacy_keeps_line_ends(spacy)

    def recipe(self) -> dict[str, Any]:
        return {"name": "function"}

    def user_code(self) -> UserCode:
        # Judged anew for each build, because the globals that the function uses may have been rebound.
        spacy = self._spacy_tokenizer()
        is_spacys = spacy is not None and _is_rule_based(spacy)
        self._code.is_known_pure = is_spacys or self._code.function is str.split
        return self._code

    def __reduce__(self) -> tuple[Any, ...]:
        """A function that cannot be pickled is dropped, since a loader's workers never call it."""
        from textfeed._base.identity.packing import pickled

        try:
            return _unpickled_function, (pickled(vars(self)),)
        except (pickle.PicklingError, TypeError):
            return UnsavedFunction, (self.name,)

    def pack(self) -> None:
        """None, because the build's `Watch` decides whether a user's function may run in other processes."""


def _unpickled_function(state: bytes) -> UserFunction:
    tokenizer = UserFunction.__new__(UserFunction)
    vars(tokenizer).update(pickle.loads(state))
    return tokenizer


class UnsavedFunction(WordTokenizer):
    """Stands for a user's function in a dataset that was opened from disk, where no code is kept."""

    kind = "function"

    def __init__(self, name: str) -> None:
        self.name = name

    def split(self, text: str) -> Iterable[str]:
        raise UsageError(
            f"the function {self.name} was not saved with the dataset. "
            f"To encode more text, use Text({self.name}, vocab=dataset.features[column].vocab)"
        )

    def recipe(self) -> dict[str, Any]:
        return {"words": self.split("")}  # Raises, so that no build begins.


def built_in(name: str) -> WordTokenizer | None:
    kind, _, argument = name.partition(":")
    if kind == "spacy":
        return Spacy(argument or "en")
    if kind == "regex":
        try:
            return Regex(re.compile(argument or r"\w+|[^\w\s]"))
        except re.error as error:
            raise UsageError(f"{argument!r} is not a regular expression: {error}") from None
    return next((each() for each in (Split, BasicEnglish, Chars, Nltk) if each.name == name), None)
