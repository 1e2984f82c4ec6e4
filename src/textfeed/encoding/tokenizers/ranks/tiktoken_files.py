"""Reads a tiktoken file, whose lines each have a token in base64 and its rank, or a `tiktoken.Encoding`."""

import binascii
import codecs
import hashlib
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

# Tokens with their ids, or tokens to be numbered after the last rank.
Specials = Mapping[str, int] | Iterable[str]

_NAMES = ", ".join(ENCODINGS)


def from_file(
    path: Path, content: bytes, pattern: str | None, specials: Specials, settings: Mapping[str, Any]
) -> tuple[bytes, dict[str, Any]]:
    """The definition and its named tokens. `settings` are those of the `tokenizer_config.json`."""
    name = str(path)
    if pattern is not None and pattern not in ENCODINGS and re.fullmatch(r"[\w -]*", pattern):
        raise UsageError(f"pattern= is a regular expression or one of {_NAMES}, not {pattern!r}")
    named = ENCODINGS.get(pattern or "")
    known = named or _published(content) or ENCODINGS.get(path.stem)
    if pattern is None and known is None:
        raise UsageError(
            f"{name} is a tiktoken file, which does not say how texts are split. Give its regular expression "
            f"with pattern= (--pattern), or the name of one: {_NAMES}"
        )
    split = known if named or pattern is None else None
    # Another vocabulary may borrow a pattern, but the special tokens' ids would mean nothing to it.
    own = known if known and known.size == _count_ranks(content) else None
    specials = specials or _configured_specials(name, settings) or (own.specials if own else {})
    start, pad = (
        token if token and token in specials else None for token in (own and own.start, own and own.pad)
    )
    layout = layout_for(split.pattern if split else str(pattern), {}, start)
    layout = layout._replace(composes=bool(split and split.composes))
    return _converted(name, content, layout, specials), _named_tokens(specials, start, pad)


def from_encoding(encoding: Any) -> tuple[bytes, dict[str, Any]]:
    """These attributes are private, but tiktoken's README builds its own examples on them."""
    ranks = sorted(encoding._mergeable_ranks.items(), key=lambda item: item[1])
    content = b"".join(
        b"%s %d\n" % (binascii.b2a_base64(token, newline=False), rank) for token, rank in ranks
    )
    layout, specials = layout_for(encoding._pat_str, {}, None), encoding._special_tokens
    return _converted(encoding.name, content, layout, specials), _named_tokens(specials, None, None)


def _named_tokens(specials: Specials, start: str | None, pad: str | None) -> dict[str, Any]:
    ending = next((token for token in ("<|endoftext|>", "<|end_of_text|>") if token in specials), None)
    return {"bos_token": start, "eos_token": ending, "pad_token": pad}


def layout_for(pattern: str, specials: Mapping[str, int], start: str | None) -> Layout:
    if usual := USUAL_SPELLINGS.get(pattern):
        return Layout(usual, specials, start, matches_everything=True)
    return Layout(translated(pattern), specials, start)


def _count_ranks(content: bytes) -> int:
    return content.strip().count(b"\n") + 1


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


def _converted(name: str, content: bytes, layout: Layout, specials: Specials) -> bytes:
    given = list(specials.items() if isinstance(specials, Mapping) else dict.fromkeys(specials, None).items())
    for token, number in given:
        is_id = isinstance(number, numbers.Integral) and 0 <= int(number) < ID_LIMIT
        if not token or not isinstance(token, str) or (isinstance(specials, Mapping) and not is_id):
            raise UsageError(
                f"a special token is a string with an id below {ID_LIMIT:,}, not {token!r}: {number!r}"
            )
    given = [(token, None if number is None else int(number)) for token, number in given]

    def convert() -> bytes:
        ranks = _read_ranks(name, content)
        after = enumerate(given, max(ranks.values(), default=0) + 1)
        ids = {token: following if number is None else number for following, (token, number) in after}
        ranks.pop(b"", None)  # Whisper's file has one, which no text can give.
        pattern = simplest_pattern(layout.pattern, _published(content))
        return definition_of(name, ranks, layout._replace(pattern=pattern, specials=ids))

    return remembered_definition(content, [layout, given], convert)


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
