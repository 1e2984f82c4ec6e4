"""The patterns and special tokens of published tiktoken files, which their makers keep in code."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

_SUFFIXES = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SIGNS = r" ?[^\s\p{L}\p{N}]+"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"

# Each is spelled as in a `tokenizer.json`, where faster engines know it, and matches all of any text.
_GPT2 = rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+| ?\p{{N}}+|{_SIGNS}|\s+(?!\S)|\s+"
_LLAMA3 = rf"{_SUFFIXES}|{_LEAD}\p{{L}}+|\p{{N}}{{1,3}}|{_SIGNS}[\r\n]*|{_SPACES}"
_CL100K = _LLAMA3.replace(_SPACES, rf"\s+\z|{_SPACES}")
_QWEN = _LLAMA3.replace("{1,3}", "")
_O200K = (
    rf"{_LEAD}{_UPPER}*{_LOWER}+{_SUFFIXES}?|{_LEAD}{_UPPER}+{_LOWER}*{_SUFFIXES}?|"
    rf"\p{{N}}{{1,3}}|{_SIGNS}[\r\n/]*|{_SPACES}"
)
_TEKKEN = _O200K.replace(f"{_SUFFIXES}?", "").replace("{1,3}", "")
# From tiktoken's spelling of each to that one.
USUAL_SPELLINGS = {each: each for each in (_GPT2, _LLAMA3, _CL100K, _QWEN, _O200K, _TEKKEN)} | {
    r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s": _GPT2,
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|"
    r"\s*[\r\n]|\s+(?!\S)|\s": _CL100K,
}


class Encoding(NamedTuple):
    sha256: str  # Of the published file.
    size: int  # How many ranks that has.
    pattern: str
    specials: Mapping[str, int]
    start: str | None = None
    pad: str | None = None
    composes: bool = False


def _numbered(first: int, *groups: str | Iterable[str]) -> dict[str, int]:
    """A group is names with spaces between them, or a run of names."""
    names = (name for group in groups for name in (group.split() if isinstance(group, str) else group))
    return {f"<|{name}|>": number for number, name in enumerate(names, first)}


def _run(stem: str, first: int, last: int) -> list[str]:
    return [f"{stem}_{number}" for number in range(first, last + 1)]


_FIM, _RESERVED = "fim_prefix fim_middle fim_suffix", "reserved_special_token"
_LLAMA3_SPECIALS = _numbered(
    128_000,
    "begin_of_text end_of_text",
    _run(_RESERVED, 0, 1),
    "finetune_right_pad_id step_id start_header_id end_header_id eom_id eot_id python_tag image",
    _run(_RESERVED, 2, 245),
)
_LLAMA4_SPECIALS = _numbered(
    200_000,
    f"begin_of_text end_of_text {_FIM} header_start header_end eom eot step",
    _run(f"text_post_train_{_RESERVED}", 0, 5),
    "python_start python_end finetune_right_pad",
    _run(f"text_post_train_{_RESERVED}", 8, 68),
    "image_start image_end",
    _run(f"vision_{_RESERVED}", 0, 1),
    "tile_x_separator tile_y_separator",
    _run(f"vision_{_RESERVED}", 2, 5),
    f"image vision_{_RESERVED}_6 patch",
    _run(f"vision_{_RESERVED}", 7, 1047),
    _run(f"reasoning_{_RESERVED}", 0, 7),
    "reasoning_thinking_start reasoning_thinking_end",
    _run(_RESERVED, 0, 903),
)
_HARMONY_SPECIALS = _numbered(
    199_998,
    "startoftext endoftext reserved_200000 reserved_200001 return constrain reserved_200004 channel start",
    "end message reserved_200009 reserved_200010 reserved_200011 call",
    _run("reserved", 200_013, 200_017),
    "endofprompt",
    _run("reserved", 200_019, 201_087),
)
_P50K_FILE = "94b5ca7dff4d00767bc256fdd1b27e5b17361d7b8a5f968547f9f23eb70d2069", 50_280
_O200K_FILE = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d", 199_998

# Where two share a file, the file alone means the first.
OPENAI = {
    "r50k_base": Encoding(
        "306cd27f03c1a714eca7108e03d66b7dc042abe8c258b44c199a7ed9838dd930",
        50_256,
        _GPT2,
        _numbered(50_256, "endoftext"),
    ),
    "p50k_base": Encoding(*_P50K_FILE, _GPT2, _numbered(50_256, "endoftext")),
    "p50k_edit": Encoding(*_P50K_FILE, _GPT2, _numbered(50_256, "endoftext") | _numbered(50_281, _FIM)),
    "cl100k_base": Encoding(
        "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7",
        100_256,
        _CL100K,
        _numbered(100_257, f"endoftext {_FIM}") | _numbered(100_276, "endofprompt"),
    ),
    "o200k_base": Encoding(
        *_O200K_FILE, _O200K, _numbered(199_999, "endoftext") | _numbered(200_018, "endofprompt")
    ),
    "o200k_harmony": Encoding(*_O200K_FILE, _O200K, _HARMONY_SPECIALS),
}
ENCODINGS = OPENAI | {
    "llama3": Encoding(
        "82e9d31979e92ab929cd544440f129d9ecd797b69e327f80f17e1c50d5551b55",
        128_000,
        _LLAMA3,
        _LLAMA3_SPECIALS,
        "<|begin_of_text|>",
        "<|finetune_right_pad_id|>",
    ),
    "llama4": Encoding(
        "d0bdbaf59b0762c8c807617e2d8ea51420eb1b1de266df2495be755c8e0ed6ed",
        200_000,
        _O200K,
        _LLAMA4_SPECIALS,
        "<|begin_of_text|>",
        "<|finetune_right_pad|>",
    ),
    "qwen": Encoding(
        "b2b1b8dfb5cc5f024bafc373121c6aba3f66f9a5a0269e243470a1de16a33186",
        151_643,
        _QWEN,
        _numbered(151_643, "endoftext im_start im_end", _run("extra", 0, 204)),
        composes=True,
    ),
}


def simplest_pattern(pattern: str, published: Encoding | None) -> str:
    """A pattern that gives the same ids with this file, and that faster engines know.

    cl100k_base's differs from Llama 3's only in that it keeps a text's last line break with the spaces
    after it. The published file has no token that could join them.
    """
    return _LLAMA3 if pattern == _CL100K and published is OPENAI["cl100k_base"] else pattern
