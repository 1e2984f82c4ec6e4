"""The tokenizers of the original BERT and ALBERT scripts, which prepare a text with Python's Unicode tables.

`tokenizers` has other tables, drops private-use characters and knows no final sigma.
"""

import re
import string
import unicodedata
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, Self

from textfeed._base.files import Place
from textfeed._base.ragged import Ragged
from textfeed.encoding.strings.cutting import CutRule
from textfeed.encoding.tokenizers import bert_files
from textfeed.encoding.tokenizers.huggingface import HuggingFace
from textfeed.encoding.tokenizers.routes import Route, WholeTexts
from textfeed.encoding.tokenizers.sentencepiece import SentencePiece
from textfeed.encoding.vocab import lines_of, read_text

_LONGEST_WORD = 400
_IDEOGRAPH = re.compile(
    "[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002ceaf\U0002f800-\U0002fa1f]"
)
_WORD_MARK = "▁"


class _Replacements(dict[int, str]):
    """A table for `str.translate` that is filled as characters turn up."""

    def __init__(self, replace: Callable[[str], str]) -> None:
        self._replace = replace

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, self._replace(chr(code)))


@_Replacements
def _cleaned(each: str) -> str:
    if each in "\t\n\r":
        return " "
    if each == "\ufffd" or unicodedata.category(each) in ("Cc", "Cf"):
        return ""
    return f" {each} " if _IDEOGRAPH.match(each) else each


@_Replacements
def _punctuation_apart(each: str) -> str:
    return f" {each} " if each in string.punctuation or unicodedata.category(each)[0] == "P" else each


_without_accents = _Replacements(lambda each: "" if unicodedata.category(each) == "Mn" else each)
_without_combining = _Replacements(lambda each: "" if unicodedata.combining(each) else each)


def cleaned(text: str) -> str:
    """Without control characters, and with spaces around each ideograph."""
    return text.translate(_cleaned)


def without_accents(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFD", text).translate(_without_accents)


def punctuation_apart(text: str) -> str:
    return text.translate(_punctuation_apart)


def spaced(text: str, lowers: bool, splits_punctuation: bool = True) -> str:
    """BERT's words, with white space between them."""
    text = without_accents(cleaned(text).lower()) if lowers else cleaned(text)
    return punctuation_apart(text) if splits_punctuation else text


def for_albert(text: str, lowers: bool, tidies: bool = True) -> str:
    text = " ".join(text.split()) if tidies else text
    if not text.isascii():
        text = unicodedata.normalize("NFKD", text).translate(_without_combining)
    return text.lower() if lowers else text


def parts_of_piece(model: Any, piece: str) -> list[str]:
    """For ALBERT, a comma after a digit is a piece of its own. `model` is a `SentencePieceProcessor`."""
    if not (piece.endswith(",") and piece[-2:-1].isdigit()):
        return [piece]
    first, *rest = model.encode(piece[:-1].replace(_WORD_MARK, ""), out_type=str)
    first = first if piece.startswith(_WORD_MARK) else first.removeprefix(_WORD_MARK)
    return [*filter(None, [first]), *rest, ","]


class OriginalWordPiece(HuggingFace):
    """Special tokens are not recognised in a text: "[MASK]" is two brackets and a word."""

    kind = "original wordpiece"

    @classmethod
    def from_vocab(cls, path: Place, lower: bool) -> Self:
        return cls._of_lines(str(path), path.name, read_text(path), lower)

    @classmethod
    @lru_cache(1)  # A program's loaders share a vocabulary, and setting one up takes a tenth of a second.
    def _of_lines(cls, path: str, name: str, lines: str, lower: bool) -> Self:
        tokens = [line.strip() for line in lines_of(lines)]
        vocab = {token: number for number, token in enumerate(tokens)}
        definition = bert_files.definition_of(path, vocab, {"lowercase": lower}, {}, _LONGEST_WORD)
        return cls(name, definition, {"pad_token": tokens[0]})

    @property
    def special_ids(self) -> set[int]:
        return set()

    def _rule(self) -> CutRule | None:
        rule = self._parsed.cut_rule()
        return rule and rule.guard(["Σ"])  # Its lower case depends on letters even beyond punctuation.

    @cached_property
    def _of_words(self) -> HuggingFace:
        return HuggingFace(self.name, bert_files.model_alone(self.definition), {})

    @cached_property
    def _lowers(self) -> bool:
        return self._parsed.lowers

    def _encode_in_full(self, texts: Ragged) -> Ragged:
        return self._of_words.encode(Ragged.of_strings(spaced(text, self._lowers) for text in texts.decode()))

    def _options(self) -> dict[str, Any]:
        return super()._options() | {"rules": self.kind, "Unicode": unicodedata.unidata_version}


class OriginalSentencePiece(SentencePiece):
    """`config["lower"]` says whether texts are lowered."""

    kind = "original sentencepiece"

    @cached_property
    def route(self) -> Route:
        return WholeTexts(self.encode, "it prepares each text in Python")

    @cached_property
    def _parts(self) -> Ragged:
        model = self._model
        return Ragged.of_ids([model.piece_to_id(parts_of_piece(model, piece)) for piece in self._tokens()])

    def encode(self, texts: Ragged) -> Ragged:
        ids = super().encode(
            Ragged.of_strings(for_albert(text, self.config["lower"]) for text in texts.decode())
        )
        return self._parts.take(ids.values, ids.offsets)

    def _options(self) -> dict[str, Any]:
        return super()._options() | self.config | {"rules": self.kind, "Unicode": unicodedata.unidata_version}
