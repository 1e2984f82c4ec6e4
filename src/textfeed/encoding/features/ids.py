"""The feature for token ids whose tokenizer is not at hand."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, Self

import pyarrow as pa

from textfeed._base.namings import Namings
from textfeed._base.ragged import is_list, is_string
from textfeed.encoding.codecs.ready_ids import MAX_VOCAB_SIZE, IdCodec
from textfeed.encoding.feature import Attachments, Feature
from textfeed.encoding.features.number import Number
from textfeed.encoding.features.text import Text
from textfeed.encoding.strings.list_cells import Lists
from textfeed.errors import UsageError, check_count


class Ids(Text):
    """Lists of token ids that were made elsewhere, stored as they are.

    Tasks treat the column as they treat a `Text`, but nothing can decode it. If you have the tokenizer, pass
    `Text(tokenizer)` instead: it takes ids too, and knows its special tokens. Rows must not be padded
    already. An id that is missing, negative, fractional or too large is an error that names its row.

    Args:
        pad: The id that pads a batch's rows.
        bos: The id that a batch puts before each row, unless the row begins with it already.
        eos: The id that a batch puts after each row, unless the row ends with it already.
        mask: The id of the mask token, which the task `MaskedLM` needs together with `vocab_size`.
        vocab_size: All ids must be below it. Up to 65,536, each is stored in two bytes instead of four.
        max_length: The most ids of a row in a batch, counting `bos` and `eos`.
        truncate_side: Which side of a longer row is cut off.
        lists: Read lists that are written as text, as in a CSV file. Give their separator, or True for lists
            in brackets.

    Example:
        ```python
        rows = [{"input_ids": [5, 8, 13]}, {"input_ids": [21, 34]}]
        data = textfeed.read(rows).encode(input_ids=textfeed.Ids(eos=1, vocab_size=50))
        task = textfeed.tasks.CausalLM("input_ids", seq_length=4, packing=None)
        print(next(iter(textfeed.Loader(data, 2, task=task)))["input_ids"])
        ```
    """

    def __init__(
        self,
        *,
        pad: int = 0,
        bos: int | None = None,
        eos: int | None = None,
        mask: int | None = None,
        vocab_size: int | None = None,
        max_length: int | None = None,
        truncate_side: Literal["left", "right"] = "right",
        lists: Lists = None,
    ) -> None:
        size = None if vocab_size is None else check_count("vocab_size", vocab_size, least=1)
        if size and size > MAX_VOCAB_SIZE:
            raise UsageError(f"vocab_size= is at most {MAX_VOCAB_SIZE:,}, not {size:,}")
        self._limit = size or MAX_VOCAB_SIZE
        roles: dict[str, int | None] = {"pad": self._checked("pad", pad)}
        for role, option, given in ("start", "bos", bos), ("end", "eos", eos), ("mask", "mask", mask):
            roles[role] = None if given is None else self._checked(option, given)
        self._set_up(IdCodec(roles, size), max_length, truncate_side, lists)

    def _checked(self, option: str, given: int) -> int:
        if (number := check_count(option, given, least=0)) >= self._limit:
            raise UsageError(f"{option}={number} is outside the vocabulary, 0 to {self._limit - 1:,}")
        return number

    def __repr__(self) -> str:
        settings = self._codec.export()[0]
        return f"Ids({', '.join(f'{key}={value}' for key, value in settings.items() if value is not None)})"

    @property
    def has_tokenizer(self) -> bool:
        return False

    @property
    def needs_end_token(self) -> bool:
        """Without `eos`, the rows are taken to have their own."""
        return False

    @property
    def valid_ids(self) -> range:
        return range(self._limit)

    def mask_id(self, token: str | None = None) -> int:
        if token is not None or not (found := self._codec.ids_of("mask")):
            raise UsageError("Ids knows its mask token only by id: give Ids(mask=), and no mask_token=")
        return found[0]

    def suited_to(self, columns: Mapping[str, pa.Array]) -> dict[str, Feature]:
        return dict.fromkeys(columns, self)

    def cells_of(self, column: pa.Array, namings: Namings = (None,)) -> pa.Array:
        cells = super().cells_of(column)
        is_written = self.lists and is_list(cells.type) and is_string(cells.type.value_type)
        return Number("int64", decimal=".").finish(cells) if is_written else cells

    @classmethod
    def restore(cls, settings: dict[str, Any], attachments: Attachments) -> Self:
        return cls(**settings)
