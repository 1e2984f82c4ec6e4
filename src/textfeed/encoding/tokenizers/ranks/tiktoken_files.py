"""Reads a tiktoken file, whose lines each have a token in base64 and its rank, or a `tiktoken.Encoding`."""

import binascii
import codecs
import hashlib
import itertools
import numbers
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from textfeed.encoding.tokenizers.ranks.conversion import (
    ID_LIMIT,
    Layout,
    definition_of,
    remembered_definition,
)
from textfeed.encoding.tokenizers.ranks.encodings import (
    ENCODINGS,
    USUAL_SPELLINGS,
    Encoding,
    simplest_pattern,
)
from textfeed.encoding.tokenizers.ranks.syntax import translated
from textfeed.errors import DataError, UsageError, show

# Tokens with their ids, or tokens to be numbered after all others.
Specials = Mapping[str, int] | Iterable[str]
_Tokens = dict[str, int | None]  # None for one that has no id yet.

_NAMES = ", ".join(ENCODINGS)


def from_file(
    path: Path, content: bytes, pattern: str | None, specials: Specials, settings: Mapping[str, Any]
) -> tuple[bytes, dict[str, Any]]:
    """The definition and its named tokens. `settings` are those of the `tokenizer_config.json`."""
    name = str(path)
    if pattern is not None and pattern not in ENCODINGS and re.fullmatch(r"[\w -]*", pattern):
        raise UsageError(f"pattern= is a regular expression or one of {_NAMES}, not {pattern!r}")
    hinted = ENCODINGS.get(pattern or ""), _published(content), ENCODINGS.get(path.stem)
    known = [each for each in hinted if each]
    if pattern in ENCODINGS or (pattern is None and known):
        layout = layout_for(known[0].pattern)._replace(composes=known[0].composes)
    elif pattern is None:
        raise UsageError(
            f"{name} is a tiktoken file, which does not say how texts are split. Give its regular expression "
            f"with pattern= (--pattern), or the name of one: {_NAMES}"
        )
    else:
        layout = layout_for(pattern)
    # Another vocabulary may borrow a pattern, but the special tokens' ids would mean nothing to it.
    size = content.strip().count(b"\n") + 1
    own = next((each for each in known if each.size == size), None)
    tokens = _joined(_configured_specials(name, settings) or (own.specials if own else {}), specials)
    start, pad = (
        token if token in tokens else None for token in ((own.start, own.pad) if own else (None, None))
    )
    return _converted(name, content, layout._replace(start=start), tokens), _named_tokens(tokens, start, pad)


def from_encoding(encoding: Any) -> tuple[bytes, dict[str, Any]]:
    """These attributes are private, but tiktoken's README builds its own examples on them."""
    ranks = sorted(encoding._mergeable_ranks.items(), key=lambda item: item[1])
    content = b"".join(
        b"%s %d\n" % (binascii.b2a_base64(token, newline=False), rank) for token, rank in ranks
    )
    layout, specials = layout_for(encoding._pat_str), _joined({}, encoding._special_tokens)
    return _converted(encoding.name, content, layout, specials), _named_tokens(specials, None, None)


def _named_tokens(specials: _Tokens, start: str | None, pad: str | None) -> dict[str, Any]:
    ending = next((token for token in ("<|endoftext|>", "<|end_of_text|>") if token in specials), None)
    return {"bos_token": start, "eos_token": ending, "pad_token": pad}


def layout_for(pattern: str) -> Layout:
    if usual := USUAL_SPELLINGS.get(pattern):
        return Layout(usual, matches_everything=True)
    return Layout(translated(pattern))


def _published(content: bytes) -> Encoding | None:
    sha256 = hashlib.sha256(content).hexdigest()
    return next((each for each in ENCODINGS.values() if each.sha256 == sha256), None)


def _configured_specials(name: str, settings: Mapping[str, Any]) -> dict[str, int]:
    try:
        return {
            each["content"]: int(number) for number, each in settings.get("added_tokens_decoder", {}).items()
        }
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise DataError(
            f"the added_tokens_decoder that is configured for {name} is broken: {error!r}"
        ) from None


def _joined(known: Mapping[str, int], given: Specials) -> _Tokens:
    """A given token with an id replaces a known one of that name or id."""
    tokens: _Tokens
    if isinstance(given, Mapping):
        if wrong := [each for each in given.values() if not isinstance(each, numbers.Integral)]:
            raise UsageError(f"the id of a special token is an integer, not {show(wrong[0])}")
        taken = set(given.values())
        tokens = {token: number for token, number in known.items() if number not in taken}
        tokens |= {token: int(number) for token, number in given.items()}
    else:
        tokens = {**known, **{token: None for token in given if token not in known}}
    for token, number in tokens.items():
        if not token or not isinstance(token, str) or not 0 <= (number or 0) < ID_LIMIT:
            raise UsageError(
                f"a special token is a string with an id below {ID_LIMIT:,}, not {token!r}: {number}"
            )
    return tokens


def _converted(name: str, content: bytes, layout: Layout, specials: _Tokens) -> bytes:
    def convert() -> bytes:
        ranks = _read_ranks(name, content)
        unused = itertools.count(max([0, *ranks.values(), *filter(None, specials.values())]) + 1)
        ids = {token: next(unused) if number is None else number for token, number in specials.items()}
        ranks.pop(b"", None)  # Whisper's file has one, which no text can give.
        pattern = simplest_pattern(layout.pattern, _published(content))
        return definition_of(name, ranks, layout._replace(pattern=pattern, specials=ids))

    return remembered_definition(content, [layout, list(specials.items())], convert)


def _read_ranks(name: str, content: bytes) -> dict[bytes, int]:
    ranks: dict[bytes, int] = {}
    taken: set[int] = set()
    for number, line in enumerate(content.removeprefix(codecs.BOM_UTF8).splitlines(), 1):
        if not line.strip():
            continue
        try:
            written, digits = line.split()
            token = b"" if written == b"=" else binascii.a2b_base64(written, strict_mode=True)
            rank = int(digits)
        except ValueError:
            text = show(line.decode(errors="replace"))
            raise DataError(f"{name}, line {number}: {text} is not a token in base64 and its rank") from None
        if not 0 <= rank < ID_LIMIT:
            raise DataError(f"{name}, line {number}: the rank {rank} is not from 0 to {ID_LIMIT - 1:,}")
        if token in ranks or rank in taken:
            raise DataError(f"{name}, line {number}: an earlier line has the same token or rank")
        ranks[token] = rank
        taken.add(rank)
    return dict(sorted(ranks.items(), key=lambda item: item[1]))
