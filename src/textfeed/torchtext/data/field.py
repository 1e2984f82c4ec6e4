"""Fields: how a column is tokenized, padded and turned into tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from textfeed._base.extras import require
from textfeed._base.identity.user_code import Dependencies
from textfeed._base.kernels import I64
from textfeed.batching.padding import PaddedRows
from textfeed.encoding.features.text import Template
from textfeed.errors import UsageError
from textfeed.torchtext.classic import Vocab
from textfeed.torchtext.columns import Column
from textfeed.torchtext.counts import Counts
from textfeed.torchtext.data.devices import device_of
from textfeed.torchtext.data.sheet import Attribute
from textfeed.torchtext.data.utils import get_tokenizer

Hook = Callable[..., Any] | None


class RawField:
    """Values of any kind, which a batch holds as a list.

    Args:
        preprocessing: Applied to each value when its example is made.
        postprocessing: Applied to each batch's list.
        is_target: Whether a batch counts this field among its targets when it is unpacked.
    """

    def __init__(
        self, preprocessing: Hook = None, postprocessing: Hook = None, is_target: bool = False
    ) -> None:
        self.preprocessing = preprocessing
        self.postprocessing = postprocessing
        self.is_target = is_target

    def preprocess(self, x: Any) -> Any:
        return self.refine(x)

    def refine(self, x: Any) -> Any:
        """The last step of `preprocess`. Its result is never cached."""
        return x if self.preprocessing is None else self.preprocessing(x)

    def process(self, batch: Any, *args: Any, **kwargs: Any) -> Any:
        return batch if self.postprocessing is None else self.postprocessing(batch)


class Field(RawField):
    """How a column becomes tensors: tokenizing, a vocabulary, and padding.

    Args:
        sequential: Whether a value is a sequence of tokens. If not, it is neither tokenized nor padded.
        use_vocab: Whether values are looked up in a vocabulary. If not, they must be numbers.
        init_token: A token to put before each sequence.
        eos_token: A token to put after each sequence.
        fix_length: Pad or cut every sequence to this length, instead of padding to a batch's longest.
        dtype: The tensors' type. The default is `torch.int64`.
        preprocessing: Applied to each example's tokens, before the vocabulary is built.
        postprocessing: Called with each batch's lists of ids and the vocabulary, before the tensor is made.
        lower: Whether to lower-case the tokens.
        tokenize: A function or a name, as for `get_tokenizer`. The default splits at white space.
        tokenizer_language: The `language` of `get_tokenizer`.
        include_lengths: Whether a batch holds the pair (ids, lengths).
        batch_first: Whether the shape is (batch, length) instead of (length, batch).
        pad_token: The token that pads.
        unk_token: The token that stands for unknown ones. With None they are an error.
        pad_first: Whether to pad at the start.
        truncate_first: Whether `fix_length` cuts from the start.
        stop_words: Tokens to drop.
        is_target: As for `RawField`.
        tensor_type: The name of `dtype` in torchtext 0.2.
        version: Lets a `tokenize` function with state be cached, as for `textfeed.Text`.
        depends_on: Files that such a function reads outside Python, as for `textfeed.Text`.

    Example:
        ```python
        from textfeed.torchtext import data

        field = data.Field(lower=True, batch_first=True)
        rows = [field.preprocess("A good film"), field.preprocess("A bore")]
        field.build_vocab(rows)
        assert field.process(rows).shape == (2, 3)
        ```
    """

    vocab_cls: Any = Vocab
    vocab: Any

    def __init__(
        self,
        sequential: bool = True,
        use_vocab: bool = True,
        init_token: Any = None,
        eos_token: Any = None,
        fix_length: int | None = None,
        dtype: Any = None,
        preprocessing: Hook = None,
        postprocessing: Hook = None,
        lower: bool = False,
        tokenize: Any = None,
        tokenizer_language: str = "en",
        include_lengths: bool = False,
        batch_first: bool = False,
        pad_token: Any = "<pad>",
        unk_token: Any = "<unk>",
        pad_first: bool = False,
        truncate_first: bool = False,
        stop_words: Iterable[str] | None = None,
        is_target: bool = False,
        *,
        tensor_type: Any = None,
        version: str | int | None = None,
        depends_on: Dependencies = (),
    ) -> None:
        super().__init__(preprocessing, postprocessing, is_target)
        if dtype is not None and tensor_type is not None:
            raise UsageError("tensor_type= is the older name of dtype=; pass one of them")
        self.sequential, self.use_vocab = sequential, use_vocab
        self.init_token, self.eos_token, self.unk_token = init_token, eos_token, unk_token
        self.pad_token = pad_token if sequential else None
        self.fix_length, self.pad_first, self.truncate_first = fix_length, pad_first, truncate_first
        self.dtype = tensor_type if dtype is None else dtype
        self.lower = lower
        self.tokenize = get_tokenizer(tokenize, tokenizer_language)
        self.stop_words = None if stop_words is None else set(stop_words)
        self.include_lengths, self.batch_first = include_lengths, batch_first
        self.version, self.depends_on = version, depends_on

    @property
    def dtype(self) -> Any:
        return require("torch", "a Field's tensors").int64 if self._dtype is None else self._dtype

    @dtype.setter
    def dtype(self, value: Any) -> None:
        self._dtype = getattr(value, "dtype", value)  # `torch.FloatTensor` stands for its dtype.

    tensor_type = dtype

    def keeps(self, *methods: str) -> bool:
        """Whether none of these methods is overridden, so that the bulk code may stand in for them."""
        return all(
            name not in vars(self) and getattr(type(self), name) is getattr(Field, name) for name in methods
        )

    @property
    def dropped_words(self) -> set[str] | None:
        return self.stop_words if self.sequential and self.use_vocab else None

    def preprocess(self, x: Any) -> Any:
        """Tokenize one value, lower-case it, drop stop words and apply `preprocessing`.

        Args:
            x: A text, or a list of tokens.
        """
        if self.sequential and isinstance(x, str):
            x = self.tokenize(x.rstrip("\n"))
        if self.lower:
            x = [token.lower() for token in x] if isinstance(x, list) else x.lower()
        if (dropped := self.dropped_words) is not None:
            x = [token for token in x if token not in dropped]
        return self.refine(x)

    def build_vocab(self, *args: Any, **kwargs: Any) -> None:
        """Count tokens and set `vocab`.

        Args:
            *args: Datasets, of which every column with this field is counted, or iterables of values.
            **kwargs: Passed to `vocab_cls`, which is `Vocab`: `min_freq`, `max_size`, `vectors` and so on.
                `specials` are added to the field's own.
        """
        self.vocab = self._new_vocab(Counts.of(map(self._countable, self._columns(args))), **kwargs)

    def _columns(self, sources: Iterable[Any]) -> Iterable[Column]:
        for source in sources:
            if hasattr(source, "current_rows"):
                names = [name for name, field in source.fields.items() if field is self]
                yield from (Attribute(source, name).column() for name in names)
            else:
                yield source.column() if isinstance(source, Attribute) else Column.of(source)

    def _countable(self, column: Column) -> Column:
        return Column.of(map(list, column.values())) if self.sequential and not column.is_list else column

    def _new_vocab(self, counts: Counts, specials: Iterable[Any] = (), **options: Any) -> Any:
        own = self.unk_token, self.pad_token, self.init_token, self.eos_token
        specials = [token for token in dict.fromkeys([*own, *specials]) if token is not None]
        vocab = self.vocab_cls(
            counts if self.vocab_cls is Vocab else counts.counter(), specials=specials, **options
        )
        if isinstance(vocab, Vocab):
            vocab.use_as_unknown(self.unk_token)
        return vocab

    def process(self, batch: Any, device: Any = None) -> Any:
        """`pad`, then `numericalize`.

        Args:
            batch: Preprocessed values.
            device: Where the tensors go.
        """
        return self.numericalize(self.pad(batch), device=device)

    def pad(self, minibatch: Iterable[Any]) -> Any:
        """Lists of tokens of equal length, with `init_token` and `eos_token`. With `include_lengths`, a pair.

        Args:
            minibatch: Preprocessed values.
        """
        if not self.sequential:
            return list(minibatch)
        if not len(column := Column.of(map(list, minibatch))):
            return ([], []) if self.include_lengths else []
        padded = self.pad_column(column, np.arange(len(column)), np.array([0, len(column)]))
        tokens = self.padding_words(column)[padded.gather(len(column.words))]
        rows = padded.matrices(tokens)[0].tolist()
        return (rows, padded.lengths.tolist()) if self.include_lengths else rows

    def padding_words(self, column: Column) -> Any:
        """The token for each index that `pad_column` can give."""
        return np.concatenate([column.words.objects, np.fromiter(self.added_tokens, object, 3)])

    @property
    def added_tokens(self) -> list[Any]:
        return [self.pad_token, self.init_token, self.eos_token]

    def pad_column(self, column: Column, rows: I64, borders: I64) -> PaddedRows:
        """Lay out several batches of word indices. The `added_tokens` take the indices after the words."""
        pad = len(column.words)
        template = Template(
            (pad + 1,) * (self.init_token is not None), (pad + 2,) * (self.eos_token is not None)
        )
        return PaddedRows(
            column.rows.take(rows),
            borders,
            template,
            max_length=self.fix_length,
            width=self.fix_length,
            keeps_end=self.truncate_first,
            pad_left=self.pad_first,
        )

    def numericalize(self, arr: Any, device: Any = None) -> Any:
        """Look tokens up, apply `postprocessing`, and make a tensor. With `include_lengths`, a pair.

        Args:
            arr: What `pad` returned.
            device: Where the tensors go.
        """
        torch, device = require("torch", "a Field's tensors"), device_of(device)
        if self.include_lengths and not isinstance(arr, tuple):
            raise UsageError(
                "with include_lengths=True, numericalize takes a pair: the rows and their lengths"
            )
        arr, lengths = arr if isinstance(arr, tuple) else (arr, None)
        if self.use_vocab:
            stoi = self.built_vocab.stoi
            arr = [[stoi[token] for token in row] if self.sequential else stoi[row] for row in arr]
        elif not self.sequential:
            parse = float if self.dtype.is_floating_point else int
            arr = [parse(value) if isinstance(value, str) else value for value in arr]
        if self.postprocessing is not None:
            arr = self.postprocessing(arr, self.vocab if self.use_vocab else None)
        tensor = torch.as_tensor(arr, dtype=self.dtype, device=device)
        if self.sequential and not self.batch_first:
            tensor = tensor.t().contiguous()
        return (
            (tensor, torch.as_tensor(lengths, dtype=torch.int64, device=device))
            if self.include_lengths
            else tensor
        )

    @property
    def built_vocab(self) -> Any:
        if not hasattr(self, "vocab"):
            raise UsageError("this Field has no vocabulary: call its build_vocab, or pass use_vocab=False")
        return self.vocab


class LabelField(Field):
    """A `Field` for class labels: one token, no unknown class, and a target of its batch.

    Args:
        **kwargs: Passed to `Field`, except that `sequential`, `unk_token` and `is_target` are fixed.
    """

    def __init__(self, **kwargs: Any) -> None:
        kwargs.update(sequential=False, unk_token=None, is_target=True)
        super().__init__(**kwargs)
