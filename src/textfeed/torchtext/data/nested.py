"""A field whose tokens are split again, as words are into characters."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterable
from typing import Any

from textfeed._base.extras import require
from textfeed._base.identity.user_code import Dependencies
from textfeed.errors import UsageError
from textfeed.torchtext.columns import Column
from textfeed.torchtext.counts import Counts
from textfeed.torchtext.data.devices import device_of
from textfeed.torchtext.data.field import Field, Hook


def _like(field: Field, **changes: Any) -> Field:
    changed = copy.copy(field)
    vars(changed).update(changes)
    return changed


class NestedField(Field):
    """A field whose tokens are split again, as words are into characters.

    A batch has the shape (examples, words, characters). Both fields share one vocabulary. The other arguments
    are those of `Field`, and apply to the sequence of words.

    Args:
        nesting_field: The `Field` that splits and pads each word. Its `lower` and `unk_token` apply, and
            its `pad_token` if it is sequential.
        include_lengths: Whether a batch holds the triple (ids, words per example, characters per word).
    """

    def __init__(
        self,
        nesting_field: Field,
        use_vocab: bool = True,
        init_token: Any = None,
        eos_token: Any = None,
        fix_length: int | None = None,
        dtype: Any = None,
        preprocessing: Hook = None,
        postprocessing: Hook = None,
        tokenize: Any = None,
        tokenizer_language: str = "en",
        include_lengths: bool = False,
        pad_token: Any = "<pad>",
        pad_first: bool = False,
        truncate_first: bool = False,
        *,
        stop_words: Iterable[str] | None = None,
        is_target: bool = False,
        tensor_type: Any = None,
        version: str | int | None = None,
        depends_on: Dependencies = (),
    ) -> None:
        if isinstance(nesting_field, NestedField) or nesting_field.include_lengths:
            raise UsageError("the inner field can be neither a NestedField nor one with include_lengths=True")
        inner = self.nesting_field = nesting_field
        super().__init__(
            True, use_vocab, init_token, eos_token, fix_length, dtype, preprocessing, postprocessing,
            inner.lower, tokenize, tokenizer_language, include_lengths, True,
            inner.pad_token if inner.sequential else pad_token, inner.unk_token, pad_first, truncate_first,
            stop_words, is_target, tensor_type=tensor_type, version=version, depends_on=depends_on,
        )  # fmt: skip

    def refine(self, x: Any) -> Any:
        return [self.nesting_field.preprocess(word) for word in super().refine(x)]

    def build_vocab(self, *args: Any, **kwargs: Any) -> None:
        inner = self.nesting_field
        vectors = [kwargs.pop(option, None) for option in ("vectors", "unk_init", "vectors_cache")]
        rows = itertools.chain.from_iterable(map(Column.values, self._columns(args)))
        inner.build_vocab(itertools.chain.from_iterable(rows), **kwargs)
        self.vocab = self._new_vocab(Counts(inner.vocab.freqs), max_size=0)
        self.vocab.extend(inner.vocab)
        if vectors[0] is not None:
            self.vocab.load_vectors(*vectors)
        inner.vocab = self.vocab

    def pad(self, minibatch: Iterable[Any]) -> Any:
        if not self.nesting_field.sequential:
            return super().pad(minibatch)
        minibatch, inner = list(minibatch), self.nesting_field
        width = inner.fix_length
        if width is None:
            longest = max((len(word) for row in minibatch for word in row), default=0)
            width = longest + (inner.init_token is not None) + (inner.eos_token is not None)
        filler: list[Any] = []
        tokens = {"init_token": self.init_token, "eos_token": self.eos_token}
        marks = {name: None if token is None else [token] for name, token in tokens.items()}
        rows, lengths = Field.pad(_like(self, pad_token=filler, include_lengths=True, **marks), minibatch)
        words = list(itertools.chain.from_iterable(rows))
        spelled, sizes = _like(inner, fix_length=width, include_lengths=True).pad(words)
        for place, word in enumerate(words):
            if word is filler:
                spelled[place], sizes[place] = [self.pad_token] * width, 0
        count = len(rows[0])
        spelled, sizes = (
            [flat[row * count : (row + 1) * count] for row in range(len(rows))] for flat in (spelled, sizes)
        )
        return (spelled, lengths, sizes) if self.include_lengths else spelled

    def numericalize(self, arr: Any, device: Any = None) -> Any:
        torch, device = require("torch", "a Field's tensors"), device_of(device)
        rows, *lengths = arr if self.include_lengths else [arr]
        inner = _like(self.nesting_field, batch_first=True)
        if self.use_vocab and hasattr(self, "vocab"):
            inner.vocab = self.vocab
        tensor = torch.stack([inner.numericalize(row, device=device) for row in rows])
        if self.postprocessing is not None:
            changed = self.postprocessing(tensor.tolist(), self.vocab if self.use_vocab else None)
            tensor = torch.as_tensor(changed, dtype=self._dtype, device=device)
        tensor = tensor.to(self._dtype or tensor.dtype)
        sizes = [torch.as_tensor(each, dtype=torch.int64, device=device) for each in lengths]
        return (tensor, *sizes) if self.include_lengths else tensor
