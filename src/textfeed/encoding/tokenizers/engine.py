"""The one place that knows both interfaces of the `tokenizers` library, 0.x and 1.x."""

import copy
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from textfeed._base.ragged import Ragged
from textfeed.encoding.tokenizers.bert_files import model_alone
from textfeed.errors import DataError

# The library is slower on one long text than on several shorter ones.
PART_BYTES = 16 << 10


def library() -> Any:
    import tokenizers

    return tokenizers


def is_version_1() -> bool:
    return hasattr(library().Tokenizer, "compile")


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


def split_after(ids: NDArray[Any], separator_id: int) -> Ragged:
    """The ids before each separator."""
    is_separator = ids == separator_id
    ends = np.flatnonzero(is_separator)
    return Ragged(np.concatenate([[0], ends - np.arange(len(ends))]), ids[~is_separator].astype(np.int32))
