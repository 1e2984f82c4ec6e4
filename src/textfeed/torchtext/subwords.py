"""The transforms that split text into subwords. `tokenizers` and `sentencepiece` do the splitting."""

from __future__ import annotations

import itertools
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from textfeed._base.identity.digests import FilePath
from textfeed.encoding.tokenizers import original_bert
from textfeed.encoding.tokenizers.engine import BYTE_CHARACTERS, BYTE_LEVEL
from textfeed.encoding.tokenizers.word_models import Memo, WordModel, bpe, wordpiece
from textfeed.encoding.vocab import lines_of, read_text
from textfeed.errors import DataError, show, show_all
from textfeed.torchtext.checks import ArgumentError
from textfeed.torchtext.data.functional import load_sp_model
from textfeed.torchtext.later import VocabError
from textfeed.torchtext.modules import TextTransform
from textfeed.torchtext.utils import get_asset_local_path

# torchtext matches with RE2, for which only ASCII has white space.
_SPACES = r"\t\n\x0b\f\r "
_ENDINGS = "'(?:s|t|re|ve|m|ll|d)"
_GPT2_PATTERN = (
    rf"(?<=[{_SPACES}]) {_ENDINGS}|{_ENDINGS}| ?\p{{L}}+| ?\p{{N}}+| ?[^{_SPACES}\p{{L}}\p{{N}}]+"
    rf"|[{_SPACES}]+(?![^{_SPACES}])|[{_SPACES}]+"
)
_GPT2_WORD = re.compile(r"\s*\S+|\s+", re.ASCII)
_CLIP_LETTERS = r"\p{L}" + "\u0345"  # RE2 ignores case here, and folds that mark to an iota.
_CLIP_PATTERN = rf"(?i:{_ENDINGS})|[{_CLIP_LETTERS}]+|\p{{N}}|[^{_CLIP_LETTERS}\p{{N}}]+"
_CLIP_SPECIALS = ("<|startoftext|>", "<|endoftext|>")
_CLIP_WORD = re.compile(r"[^\t\n\f\r ]+")
# Punctuation just before a special token takes the token's first characters.
_CLIP_SPECIAL = re.compile(r"(<\|(?:start|end)oftext\|>)|(?:[^\w\u0345]|_)+")
_WORD_END = "</w>"
_BYTES = str.maketrans(BYTE_CHARACTERS, "".join(map(chr, range(256))))
_UNKNOWN, _LONGEST_WORD = "[UNK]", 100
_NO_TOKEN = " "  # No merge has a space in it.


def _local(asset: FilePath) -> Path:
    return Path(get_asset_local_path(asset))


def _read_ids(asset: FilePath) -> dict[str, int]:
    try:
        ids = dict(json.loads(read_text(path := _local(asset))))
    except (json.JSONDecodeError, TypeError) as error:
        raise DataError(f"{path} is no JSON object of tokens and their ids: {error}") from None
    return ids


def _merge_lines(asset: FilePath) -> list[str]:
    """The lines after the header. The last is empty if the file ends with a line break."""
    return read_text(_local(asset)).split("\n")[1:]


def _merges(asset: FilePath, lines: Iterable[str]) -> list[tuple[str, str]]:
    merges = []
    for number, line in enumerate(lines, 2):
        if len(parts := line.split()) == 2:
            merges.append((parts[0], parts[1]))
        elif parts:
            raise DataError(f"{asset}, line {number}: a merge is two tokens, not {show(line)}")
    return merges


def _byte_level(pattern: str) -> dict[str, Any]:
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
    return {"type": "Sequence", "pretokenizers": [split, BYTE_LEVEL]}


class SentencePieceTokenizer(TextTransform):
    """Splits a text, or each of a list of texts, into the pieces of a SentencePiece model.

    Args:
        sp_model_path: The path or URL of the model.
    """

    def __init__(self, sp_model_path: FilePath) -> None:
        super().__init__()
        self.sp_model = load_sp_model(_local(sp_model_path))

    def _of_text(self, text: str) -> Any:
        return self.sp_model.EncodeAsPieces(text)


class _Subwords(TextTransform):
    """Gives tokens or, as torchtext does, their ids as strings."""

    def __init__(self, ids: dict[str, int], split: Callable[[str], list[str]], return_tokens: bool) -> None:
        super().__init__()
        self._ids, self._return_tokens, self._memo = ids, return_tokens, Memo(split)
        self._numerals = {token: str(number) for token, number in ids.items()}

    def _tokenize(self, text: str) -> list[str]:
        raise NotImplementedError

    def _of_text(self, text: str) -> list[Any]:
        tokens = self._tokenize(text)
        return tokens if self._return_tokens else list(map(self._numerals.__getitem__, tokens))


class BERTTokenizer(_Subwords):
    """WordPiece for a text, or for each of a list of texts. It adds no `[CLS]` or `[SEP]`.

    Args:
        vocab_path: The path or URL of a vocabulary with one token on each line.
        do_lower_case: Whether to lower-case the text.
        strip_accents: Whether to remove accents. By default it follows `do_lower_case`.
        return_tokens: Give the tokens, and not their ids as strings.
        never_split: Words, between spaces, that keep their case, accents and punctuation.
    """

    def __init__(
        self,
        vocab_path: FilePath,
        do_lower_case: bool = True,
        strip_accents: bool | None = None,
        return_tokens: bool = False,
        never_split: Iterable[str] | None = None,
    ) -> None:
        tokens = dict.fromkeys(lines_of(read_text(path := _local(vocab_path))))
        if _UNKNOWN not in tokens and not return_tokens:
            raise DataError(f"{path} has no {_UNKNOWN}, so it is no BERT vocabulary")
        model = wordpiece(str(path), tokens, _UNKNOWN, _LONGEST_WORD)
        strips = do_lower_case if strip_accents is None else strip_accents
        split = partial(_bert_tokens, model, do_lower_case, strips, frozenset(never_split or ()))
        super().__init__(dict(zip(tokens, itertools.count())), split, return_tokens)

    def _tokenize(self, text: str) -> list[str]:
        return self._memo.tokens(text.strip().split(" "))


def _bert_tokens(model: WordModel, lowers: bool, strips: bool, kept: frozenset[str], word: str) -> list[str]:
    is_kept = word in kept
    if strips:
        word = unicodedata.normalize("NFD", word) if is_kept else original_bert.without_accents(word)
    word = original_bert.cleaned(word)
    if not word.isascii():
        word = "".join(map(_bert_character, word))
    if not is_kept:
        # One character at a time, so there is no final sigma, and İ loses its dot.
        word = original_bert.punctuation_apart("".join(each.lower()[0] for each in word) if lowers else word)
    parts = (model(part) if len(part.encode()) <= _LONGEST_WORD else [_UNKNOWN] for part in word.split(" "))
    return list(itertools.chain.from_iterable(parts))


def _bert_character(character: str) -> str:
    """Unlike the original BERT, torchtext drops private and unassigned characters too."""
    category = unicodedata.category(character)
    return "" if category[0] == "C" else " " if category == "Zs" else character


class GPT2BPETokenizer(_Subwords):
    """GPT-2's byte-level BPE for a text, or for each of a list of texts.

    Args:
        encoder_json_path: The path or URL of a JSON object of the tokens and their ids.
        vocab_bpe_path: The path or URL of the merges, one on each line after a header.
        return_tokens: Give the tokens, and not their ids as strings.
    """

    SPECIAL_TOKENS_ATTRIBUTES = (
        *(f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")),
        "additional_special_tokens",
    )

    def __init__(
        self, encoder_json_path: FilePath, vocab_bpe_path: FilePath, return_tokens: bool = False
    ) -> None:
        merges = _merges(vocab_bpe_path, _merge_lines(vocab_bpe_path))
        model = bpe(str(vocab_bpe_path), BYTE_CHARACTERS, merges, pre_tokenizer=_byte_level(_GPT2_PATTERN))
        super().__init__(_read_ids(encoder_json_path), model, return_tokens)
        self._tokens = {number: token for token, number in self._ids.items()}
        self._specials: set[str] = set()
        self._special: re.Pattern[str] | None = None

    def add_special_tokens(self, special_tokens_dict: Mapping[str, Any]) -> int:
        """Keep some tokens whole from now on. Each takes one white space character on either side with it.

        Args:
            special_tokens_dict: A token under each of some names, such as `"pad_token"`, and a list of
                others under `"additional_special_tokens"`.

        Returns:
            How many of them were not in the vocabulary. Those get the next ids.
        """
        if wrong := special_tokens_dict.keys() - self.SPECIAL_TOKENS_ATTRIBUTES:
            raise ArgumentError(
                f"the names of special tokens are {show_all(self.SPECIAL_TOKENS_ATTRIBUTES)}, "
                f"not {show_all(wrong)}"
            )
        named, size = dict(special_tokens_dict), len(self._ids)
        others = named.pop("additional_special_tokens", ())
        # torchtext numbers the named ones as its hash table lists them, which is mostly from the last.
        for token in [*reversed(named.values()), *others]:
            number = self._ids.setdefault(token, len(self._ids))
            self._numerals[token], self._tokens[number] = str(number), token
            self._specials.add(token)
        if longest_first := sorted(filter(None, self._specials), key=len, reverse=True):
            self._special = re.compile(rf"\s?({'|'.join(map(re.escape, longest_first))})\s?", re.ASCII)
        return len(self._ids) - size

    def _tokenize(self, text: str) -> list[str]:
        tokens: list[str] = []
        for place, part in enumerate(self._special.split(text) if self._special else [text]):
            tokens += [part] if place % 2 else self._memo.tokens(_GPT2_WORD.findall(part))
        return tokens

    def decode(self, tokens: Iterable[str | int]) -> str:
        """The text of some ids. Special tokens are set off by spaces, and incomplete characters left out.

        Args:
            tokens: The ids, as strings or as numbers.
        """
        try:
            found = [self._tokens[int(each)] for each in tokens]
        except KeyError as error:
            raise IndexError(f"no token has the id {error}") from None
        parts: list[str] = []
        for is_special, run in itertools.groupby(found, self._specials.__contains__):
            if is_special:
                parts += run
            else:
                parts.append("".join(run).translate(_BYTES).encode("latin-1").decode(errors="ignore"))
        return " ".join(parts)


class CLIPTokenizer(_Subwords):
    """CLIP's BPE for a text, or for each of a list of texts. It lower-cases the text.

    Args:
        merges_path: The path or URL of the merges, one on each line after a header.
        encoder_json_path: The path or URL of a JSON object of the tokens and their ids. Without it, they
            follow from the merges.
        num_merges: How many of the merges are used, by default all. An `encoder_json_path` overrides it.
        return_tokens: Give the tokens, and not their ids as strings.
    """

    def __init__(
        self,
        merges_path: FilePath,
        encoder_json_path: FilePath | None = None,
        num_merges: int | None = None,
        return_tokens: bool = False,
    ) -> None:
        letters = [letter + ending for ending in ("", _WORD_END) for letter in sorted(BYTE_CHARACTERS)]
        ids = _read_ids(encoder_json_path) if encoder_json_path else {}
        count = len(ids) - len(letters) - len(_CLIP_SPECIALS) if ids else num_merges or None
        lines = _merge_lines(merges_path)[:count]
        if not ids:  # As in torchtext, an empty last line takes up an id.
            merged = ("".join(line.split()) for line in lines)
            ids = dict(zip([*letters, *merged, *_CLIP_SPECIALS], itertools.count()))
        model = bpe(
            str(merges_path), BYTE_CHARACTERS, _merges(merges_path, lines),
            suffix=_WORD_END, pre_tokenizer=_byte_level(_CLIP_PATTERN),
        )  # fmt: skip
        super().__init__(ids, partial(_clip_tokens, model), return_tokens)

    def _tokenize(self, text: str) -> list[str]:
        return self._memo.tokens(_CLIP_WORD.findall(text.lower().strip()))


def _clip_tokens(model: WordModel, word: str) -> list[str]:
    tokens, start = [], 0
    for found in _CLIP_SPECIAL.finditer(word):
        if found[1]:
            tokens += [*model(word[start : found.start()]), found[1]]
            start = found.end()
    return tokens + model(word[start:])


class CharBPETokenizer(TextTransform):
    """BPE over the characters of words, for a text or for each of a list of texts.

    Args:
        bpe_encoder_path: The path or URL of a JSON object of the tokens and their ids.
        bpe_merges_path: The path or URL of the merges, one on each line after a header.
        return_tokens: Give the tokens, and not their ids as numbers.
        unk_token: Stands for any token that has no id. Without it, such a token raises a `KeyError`.
        suffix: What the last token of a word ends with, such as `"</w>"`.
        special_tokens: Words that stay whole.
    """

    def __init__(
        self,
        bpe_encoder_path: FilePath,
        bpe_merges_path: FilePath,
        return_tokens: bool = False,
        unk_token: str | None = None,
        suffix: str | None = None,
        special_tokens: Sequence[str] | None = None,
    ) -> None:
        super().__init__()
        self._ids, self._return_tokens = _read_ids(bpe_encoder_path), return_tokens
        self._tokens = {number: token for token, number in self._ids.items()}
        self._unknown, self._suffix = unk_token, suffix or ""
        specials = frozenset(special_tokens or ())
        if missing := [each for each in filter(None, [unk_token, *specials]) if each not in self._ids]:
            raise VocabError(f"special tokens need an id, and {bpe_encoder_path} lacks {show_all(missing)}")
        merges = _merges(bpe_merges_path, _merge_lines(bpe_merges_path))
        model = bpe(str(bpe_merges_path), "", merges, suffix=suffix or None, unknown=_NO_TOKEN)
        self._memo = Memo(partial(_character_tokens, model, self._suffix, specials))

    @property
    def vocab_size(self) -> int:
        return len(self._ids)

    def _tokenize(self, text: str) -> list[str]:
        return self._memo.tokens(re.findall(r"\S+\n?", text))

    def _of_text(self, text: str) -> Any:
        return self._tokenize(text) if self._return_tokens else self.encode(text)

    def encode(self, text: str) -> list[int]:
        """The ids of one text.

        Args:
            text: The text.
        """
        return _looked_up(
            self._ids, self._tokenize(text), self._ids[self._unknown] if self._unknown else None
        )

    def decode(self, tokens: Iterable[int]) -> str:
        """The text of some ids. A space follows each word or, without a `suffix`, parts all tokens.

        Args:
            tokens: The ids.
        """
        found = _looked_up(self._tokens, tokens, self._unknown or None)
        return "".join(found).replace(self._suffix, " ") if self._suffix else " ".join(found)


def _looked_up(table: Mapping[Any, Any], keys: Iterable[Any], default: Any) -> list[Any]:
    return [table[key] if default is None else table.get(key, default) for key in keys]


def _character_tokens(model: WordModel, suffix: str, specials: frozenset[str], word: str) -> list[str]:
    """A character that takes part in no merge is a token of its own."""
    if word in specials:
        return [word]
    tokens, start = model(word), 0
    for place, token in enumerate(tokens):
        if token == _NO_TOKEN:
            tokens[place] = word[start] + suffix * (start == len(word) - 1)
        start += len(token)
    return tokens
