"""Writes ranked tokens as a `tokenizer.json` that gives the ids which tiktoken gives."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from textfeed._base.files import home, write_note
from textfeed._base.identity.digests import digest_bytes, digest_json
from textfeed.encoding.tokenizers.engine import BYTE_CHARACTERS
from textfeed.errors import DataError

_VERSION = 2  # Raise it when the same file gives another definition.
# A vocabulary is held as a list, so a stray large id would take all memory.
ID_LIMIT = 1 << 24


class Layout(NamedTuple):
    """What a file of ranks leaves unsaid."""

    pattern: str  # In the syntax of `tokenizers`.
    specials: Mapping[str, int] = {}
    start: str | None = None
    composes: bool = False  # Whether texts are put in Unicode's form NFC.
    # tiktoken drops what its pattern does not match. Where nothing is left, the usual kind of split will do.
    matches_everything: bool = False


def remembered_definition(content: bytes, options: Any, convert: Callable[[], bytes]) -> bytes:
    """`convert()`, which takes about a second, kept in the cache under the file's content and `options`."""
    note = home() / "tokenizers" / digest_json([_VERSION, digest_bytes(content), options])
    with contextlib.suppress(OSError), note.open("rb") as file:
        digest, definition = file.read(32), file.read()
        if digest == digest_bytes(definition).encode():
            return definition
    definition = convert()
    with contextlib.suppress(OSError):  # A read-only cache only costs time.
        write_note(note, digest_bytes(definition).encode() + definition)
    return definition


def definition_of(name: str, ids: Mapping[bytes, int], layout: Layout) -> bytes:
    """`ids` has the ordinary tokens, in the order of their ranks."""
    import orjson

    if missing := [byte for byte in range(256) if bytes([byte]) not in ids]:
        raise DataError(f"{name} has no token for the byte {missing[0]:#04x}, so it cannot encode every text")
    vocab = {token.decode("latin-1").translate(BYTE_CHARACTERS): number for token, number in ids.items()}
    taken = set(ids.values())
    for token, number in layout.specials.items():
        if token in vocab or number in taken:
            raise DataError(f"the special token {token!r} with id {number} clashes with a token of {name}")
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False) | {"special": True}
    # o200k_harmony has two names for one id. The library keeps one, and its versions differ on which.
    first_names = {number: token for token, number in reversed(list(layout.specials.items()))}
    specials = [(first_names[number], number) for number in sorted(first_names)]
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    split = {
        "type": "Split",
        "pattern": {"Regex": layout.pattern},
        "behavior": "Isolated" if layout.matches_everything else "Removed",
        "invert": not layout.matches_everything,
    }
    definition = {
        "version": "1.0",
        "added_tokens": [{"id": number, "content": token} | flags for token, number in specials],
        "normalizer": {"type": "NFC"} if layout.composes else None,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [split, byte_level]},
        "post_processor": _template(layout.start, layout.specials[layout.start]) if layout.start else None,
        "decoder": byte_level,
        # The library renumbers an added token that its model lacks.
        "model": {
            "type": "BPE",
            "ignore_merges": True,
            "vocab": vocab | dict(specials),
            "merges": merges_of(vocab),
        },
    }
    return orjson.dumps(definition)


def merges_of(vocab: Mapping[str, int]) -> list[str] | list[list[str]]:
    """tiktoken joins any two neighbours that make a token, the one of lowest rank first."""
    merges = [
        f"{left} {right}"
        for token in vocab
        for cut in range(1, len(token))
        if (left := token[:cut]) in vocab and (right := token[cut:]) in vocab
    ]
    # Strings load faster than pairs, but the library takes one with this beginning for a comment.
    if any(token.startswith("#version") for token in vocab):
        return [merge.split(" ") for merge in merges]
    return merges


def _template(start: str, number: int) -> dict[str, Any]:
    def text(name: str, type_id: int) -> list[dict[str, Any]]:
        return [
            {"SpecialToken": {"id": start, "type_id": type_id}},
            {"Sequence": {"id": name, "type_id": type_id}},
        ]

    return {
        "type": "TemplateProcessing",
        "single": text("A", 0),
        "pair": text("A", 0) + text("B", 1),
        "special_tokens": {start: {"id": start, "ids": [number], "tokens": [start]}},
    }
