"""torchtext's `data.functional`: SentencePiece, and steps over an iterable of lines."""

from __future__ import annotations

import os
import re
import string
from collections.abc import Callable, Container, Iterable, Iterator
from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import IO, Any

from textfeed._base.extras import require
from textfeed._base.identity.digests import FilePath
from textfeed.encoding.tokenizers.sentencepiece import load_model
from textfeed.errors import MissingFileError, show

__all__ = [
    "custom_replace",
    "filter_wikipedia_xml",
    "generate_sp_model",
    "load_sp_model",
    "numericalize_tokens_from_iterator",
    "sentencepiece_numericalizer",
    "sentencepiece_tokenizer",
    "simple_space_split",
    "to_map_style_dataset",
]

Lines = Iterable[str]

# Mahoney's filter, which made the text8 corpus. Each step sees what the earlier ones have left.
_WIKI_MARKUP = {
    r"<.*>": "",
    r"&amp;": "&",
    r"&lt;": "<",
    r"&gt;": ">",
    r"<ref[^<]*</ref>": "",
    r"<[^>]*>": "",
    r"\[http:[^\] ]*": "[",
    **{rf"\|{placement}": "" for placement in ("thumb", "left", "right", r"\d+px")},
    r"\[\[image:[^\[\]]*\|": "",
    r"\[\[category:[^\]]*\]\]": "[[$1]]",  # As in torchtext, a category comes out as the word "one".
    r"\[\[[-a-z]*:[^\]]*\]\]": "",
    r"\[\[[^|\]]*\|": "[[",
    r"\{\{[^}]*\}\}": "",
    r"\{[^}]*\}": "",
    r"[\[\]]": "",
    r"&[^;]*;": " ",
}
_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_SPELLED = str.maketrans(
    {letter: letter.lower() for letter in string.ascii_uppercase}
    | {str(digit): f" {name} " for digit, name in enumerate(_DIGITS)}
)


def to_map_style_dataset(iter_data: Iterable[Any]) -> Any:
    """A `torch.utils.data.Dataset` that holds all the examples, so that it has a length and can be indexed.

    Args:
        iter_data: The examples. They are read once.
    """
    from textfeed.torchtext.data.map_style import MapStyleDataset

    return MapStyleDataset(iter_data)


def generate_sp_model(
    filename: FilePath,
    vocab_size: int = 20000,
    model_type: str = "unigram",
    model_prefix: FilePath = "m_user",
) -> None:
    """Train a SentencePiece model with the `sentencepiece` library.

    Args:
        filename: A text file with a sentence on each line, or several separated by commas.
        vocab_size: The number of pieces.
        model_type: `"unigram"`, `"bpe"`, `"char"` or `"word"`.
        model_prefix: The path of the two files that are written, before `.model` and `.vocab`.
    """
    require("sentencepiece", "generate_sp_model").SentencePieceTrainer.train(
        input=os.fspath(filename),
        vocab_size=vocab_size,
        model_type=model_type,
        model_prefix=os.fspath(model_prefix),
    )


def load_sp_model(spm: FilePath | IO[bytes] | None = None, *, spm_path: FilePath | None = None) -> Any:
    """A `sentencepiece.SentencePieceProcessor`.

    Args:
        spm: The path of a `.model` file, or that file opened in binary mode.
        spm_path: The name of `spm` in torchtext 0.6.
    """
    given = spm_path if spm is None else spm
    if isinstance(given, str | os.PathLike):
        if not (path := Path(given)).is_file():
            raise MissingFileError(f"no such file: {path}")
        return load_model(str(path), path.read_bytes())
    if not isinstance(content := getattr(given, "read", str)(), bytes):
        raise TypeError(f"load_sp_model takes a path or a file opened with 'rb', not {show(given)}")
    return load_model(str(getattr(given, "name", "the file")), content)


def _each_line(change: Callable[[str], Any], lines: Lines) -> Iterator[Any]:
    return (change(line) for line in lines)


def sentencepiece_numericalizer(sp_model: Any) -> Callable[[Lines], Iterator[list[int]]]:
    """A function that takes lines and yields the ids of each.

    Args:
        sp_model: A result of `load_sp_model`.
    """
    return partial(_each_line, sp_model.EncodeAsIds)


def sentencepiece_tokenizer(sp_model: Any) -> Callable[[Lines], Iterator[list[str]]]:
    """A function that takes lines and yields the pieces of each.

    Args:
        sp_model: A result of `load_sp_model`.
    """
    return partial(_each_line, sp_model.EncodeAsPieces)


def custom_replace(replace_pattern: Iterable[tuple[str, Any]]) -> Callable[[Lines], Iterator[str]]:
    """A function that takes lines and yields each with its matches replaced.

    Args:
        replace_pattern: Pairs of a regular expression and a replacement, as for `re.sub`, applied in order.
    """
    return partial(_each_line, partial(_replaced, [(re.compile(old), new) for old, new in replace_pattern]))


def _replaced(steps: list[tuple[re.Pattern[str], Any]], line: str) -> str:
    for pattern, replacement in steps:
        line = pattern.sub(replacement, line)
    return line


def simple_space_split(iterator: Lines) -> Iterator[list[str]]:
    """Yields the words of each line.

    Args:
        iterator: The lines, which are split at white space.
    """
    return _each_line(str.split, iterator)


def numericalize_tokens_from_iterator(
    vocab: Any, iterator: Iterable[Iterable[str]], removed_tokens: Container[str] | None = None
) -> Iterator[Iterator[int]]:
    """Yields an iterator of ids for each list of tokens.

    Args:
        vocab: Gives the id of a token as `vocab[token]`.
        iterator: The lists of tokens.
        removed_tokens: Tokens to leave out.
    """
    if removed_tokens is not None:
        iterator = (filterfalse(removed_tokens.__contains__, tokens) for tokens in iterator)
    return (map(vocab.__getitem__, tokens) for tokens in iterator)


def filter_wikipedia_xml(text_iterator: Lines) -> Iterator[str]:
    """Yields the prose of a Wikipedia dump as lower-case words of a to z, with digits spelled out.

    Args:
        text_iterator: The lines of the XML. Redirects, and lines with nothing left, are skipped.
    """
    articles = (line for line in text_iterator if "#REDIRECT" not in line and "#redirect" not in line)
    for line in custom_replace(_WIKI_MARKUP.items())(articles):
        letters = re.sub(r"[^a-z\n]+", " ", line.translate(_SPELLED))
        if words := letters.replace("\n ", "").split():
            yield " ".join(words)
