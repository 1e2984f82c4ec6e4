"""The one place that knows both interfaces of the `tokenizers` library, 0.x and 1.x."""

from __future__ import annotations

import copy
import ctypes
import json
import platform
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from textfeed._base.kernels import I64, U8, U32, kernel
from textfeed._base.kernels.primitives import address_of, store_u16, store_u32
from textfeed._base.ragged import Growing, Ragged
from textfeed.encoding.tokenizers.bert_files import model_alone
from textfeed.errors import DataError

# The library is slower on one long text than on several shorter ones.
PART_BYTES = 16 << 10
# A call to a library costs several times more than tokenizing a word. So many texts go into one call, each
# followed by this noncharacter, which the tokenizer is told to split at.
SEPARATOR = "\ufdd0"
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
# What the library's ByteLevel step splits by.
BYTE_LEVEL_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_VISIBLE = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
_HIDDEN = [byte for byte in range(256) if byte not in _VISIBLE]
# The character that a byte-level vocabulary writes for each byte.
BYTE_CHARACTERS = "".join(
    chr(byte if byte in _VISIBLE else 0x100 + _HIDDEN.index(byte)) for byte in range(256)
)


def library() -> Any:
    import tokenizers

    return tokenizers


def is_version_1() -> bool:
    return hasattr(library().Tokenizer, "compile")


def release_freed_memory() -> None:
    """Loading a large model frees hundreds of megabytes, which glibc would keep."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


class Engine:
    """A tokenizer that neither pads nor truncates, with `added` as one more added token."""

    def __init__(
        self, name: str, definition: bytes, *, split_specials: bool = False, added: str = ""
    ) -> None:
        self._split_specials = split_specials
        try:
            tokenizer = library().Tokenizer.from_str(definition.decode("utf-8-sig"))
            if added:
                tokenizer.add_tokens([library().AddedToken(added, normalized=False)])
            if is_version_1():
                tokenizer.padding = tokenizer.truncation = None
                tokenizer = tokenizer.compile()
                self.added_ids = set(tokenizer.added_tokens)
            else:
                tokenizer.no_padding()
                tokenizer.no_truncation()
                tokenizer.encode_special_tokens = split_specials
                self.added_ids = set(tokenizer.get_added_tokens_decoder())
        except Exception as error:  # Version 0 raises nothing narrower.
            raise DataError(f"tokenizers {library().__version__} cannot load {name}: {error}") from None
        self.tokenizer = tokenizer

    def with_model_alone(self, name: str, definition: bytes) -> Self:
        """One that only splits at white space before it applies the model."""
        if is_version_1():
            return type(self)(name, model_alone(definition))
        bare = copy.copy(self)  # Version 0 can share the model, which takes long to load.
        bare.tokenizer = library().Tokenizer(self.tokenizer.model)
        bare.tokenizer.pre_tokenizer = library().pre_tokenizers.WhitespaceSplit()
        return bare

    def ids(self, text: str, *, template: bool = False) -> NDArray[Any]:
        """It releases the GIL, and keeps one core busy."""
        try:
            if is_version_1():
                options = {"add_special_tokens": template, "encode_special_tokens": self._split_specials}
                return np.from_dlpack(self.tokenizer.encode(text, **options).ids_dlpack)
            (encoding,) = self.tokenizer.encode_batch_fast([text], add_special_tokens=template)
        except Exception as error:
            raise DataError(f"the tokenizer failed: {error}") from None
        return np.array(encoding.ids, np.int64)

    def pair(self, first: str, second: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The ids and the token types of two texts in their template."""
        encoding = self.tokenizer.encode(*([(first, second)] if is_version_1() else [first, second]))
        return tuple(encoding.ids), tuple(encoding.type_ids)


def normalizing(normalizer: dict[str, Any]) -> Callable[[str], NDArray[np.uint8]]:
    """Gives the bytes of a normalized text. Version 1 runs a normalizer only as part of a tokenizer."""
    model = {"type": "BPE", "vocab": {each: byte for byte, each in enumerate(BYTE_CHARACTERS)}, "merges": []}
    content = {"version": "1.0", "normalizer": normalizer, "pre_tokenizer": BYTE_LEVEL, "model": model}
    engine = Engine("a pattern", json.dumps(content).encode())
    return lambda text: engine.ids(text).astype(np.uint8)


def split_after(ids: NDArray[Any], separator_id: int, rows: Growing | None = None) -> Ragged:
    """The ids before each separator. They are appended to `rows`, if that is given."""
    rows = rows or Growing(np.int32)
    ids = ids.astype(np.uint32, copy=False)
    rows.reserve(int(np.count_nonzero(ids == separator_id)), len(ids))
    values = rows.values.view(np.uint8)
    rows.count = _append_rows(
        ids, len(ids), separator_id, rows.offsets, rows.count, values, rows.values.itemsize
    )
    return rows.rows


@kernel
def _append_rows(ids: U32, count: int, separator: int, offsets: I64, row: int, values: U8, width: int) -> int:
    used = offsets[row]
    for index in range(count):
        if ids[index] == separator:
            row += 1
            offsets[row] = used
            continue
        if width == 2:
            store_u16(address_of(values) + 2 * used, ids[index])
        else:
            store_u32(address_of(values) + 4 * used, ids[index])
        used += 1
    return row
