"""The text transforms of torchtext 0.12 to 0.18. Each is a `torch.nn.Module`, and can be pickled."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from textfeed._base.identity.digests import FilePath
from textfeed.encoding.vocab import read_text
from textfeed.errors import show
from textfeed.torchtext import functional
from textfeed.torchtext.checks import ArgumentError, is_batch
from textfeed.torchtext.later import UndecidedVocab, Vocab
from textfeed.torchtext.modules import TextTransform, Transform, torch
from textfeed.torchtext.regex_tokenizer import RegexTokenizer
from textfeed.torchtext.subwords import (
    BERTTokenizer,
    CharBPETokenizer,
    CLIPTokenizer,
    GPT2BPETokenizer,
    SentencePieceTokenizer,
)

__all__ = [
    "AddToken",
    "BERTTokenizer",
    "CLIPTokenizer",
    "CharBPETokenizer",
    "GPT2BPETokenizer",
    "LabelToIndex",
    "MaskTransform",
    "PadTransform",
    "RegexTokenizer",
    "SentencePieceTokenizer",
    "Sequential",
    "StrToIntTransform",
    "ToTensor",
    "Truncate",
    "VocabTransform",
]


class Sequential(torch.nn.Sequential):  # type: ignore[misc]
    """Applies transforms one after another. It is made and changed like `torch.nn.Sequential`.

    Example:
        ```python
        from textfeed.torchtext import transforms
        from textfeed.torchtext.vocab import vocab

        words = vocab({"good": 1, "film": 1}, specials=["<pad>", "<s>"])
        steps = transforms.Sequential(
            transforms.VocabTransform(words), transforms.AddToken(1), transforms.ToTensor(padding_value=0)
        )
        assert steps([["good", "film"], ["film"]]).tolist() == [[1, 2, 3], [1, 3, 0]]
        ```
    """


class VocabTransform(Transform):
    """Turns a list of tokens, or a batch of such lists, into ids.

    Args:
        vocab: A result of `vocab` or `build_vocab_from_iterator`.
    """

    def __init__(self, vocab: Vocab) -> None:
        super().__init__()
        if not isinstance(vocab, Vocab | UndecidedVocab):
            raise ArgumentError(
                f"VocabTransform takes a result of vocab() or build_vocab_from_iterator(), not {show(vocab)}"
            )
        self.vocab = vocab

    def forward(self, input: Any) -> Any:
        return list(map(self.vocab, input)) if is_batch(input, 1, str) else self.vocab(input)


class LabelToIndex(TextTransform):
    """Turns the name of a class, or a list of names, into its number.

    Args:
        label_names: The names, in the order of their numbers.
        label_path: A file with a name on each line, in place of `label_names`.
        sort_names: Whether to number the names in sorted order.
    """

    def __init__(
        self,
        label_names: Sequence[str] | None = None,
        label_path: FilePath | None = None,
        sort_names: bool = False,
    ) -> None:
        super().__init__()
        if bool(label_names) == bool(label_path):
            raise ArgumentError("give either label_names or label_path")
        if label_path:
            label_names = [name for line in read_text(Path(label_path)).split("\n") if (name := line.strip())]
        names = list(label_names or ())
        self._numbers = Vocab(sorted(names) if sort_names else names)

    @property
    def label_names(self) -> list[str]:
        return self._numbers.get_itos()

    def _of_text(self, text: str) -> int:
        return self._numbers[text]


class ToTensor(Transform):
    """Turns a list of ids, or a batch of such lists, into a tensor.

    Args:
        padding_value: Fills a batch's shorter lists on the right. Without it, all must have one length.
        dtype: The type of a batch's tensor. As in torchtext, a single list always gives `torch.long`.
    """

    def __init__(self, padding_value: int | None = None, dtype: Any = torch.long) -> None:
        super().__init__()
        self.padding_value, self.dtype = padding_value, dtype

    def forward(self, input: Any) -> Any:
        return functional.to_tensor(input, self.padding_value, self.dtype)


class Truncate(Transform):
    """Cuts a list of tokens or ids, or each list of a batch.

    Args:
        max_seq_len: How many are kept, from the beginning.
    """

    def __init__(self, max_seq_len: int) -> None:
        super().__init__()
        self.max_seq_len = max_seq_len

    def forward(self, input: Any) -> Any:
        return functional.truncate(input, self.max_seq_len)


class AddToken(Transform):
    """Adds a token to a list, or to each list of a batch.

    Args:
        token: A token for lists of tokens, or an id for lists of ids.
        begin: Whether it goes first, or last.
    """

    def __init__(self, token: int | str, begin: bool = True) -> None:
        super().__init__()
        self.token, self.begin = token, begin

    def forward(self, input: Any) -> Any:
        return functional.add_token(input, self.token, self.begin)


class StrToIntTransform(Transform):
    """Turns the strings of digits that the tokenizers give into numbers, in a list or a batch of lists."""

    def forward(self, input: Any) -> Any:
        return functional.str_to_int(input)


class PadTransform(Transform):
    """Pads the last axis of a tensor on the right.

    Args:
        max_length: The length to pad to. A longer tensor is left as it is.
        pad_value: The id of the padding.
    """

    def __init__(self, max_length: int, pad_value: int) -> None:
        super().__init__()
        self.max_length, self.pad_value = max_length, pad_value

    def forward(self, x: Any) -> Any:
        missing = self.max_length - x.size(-1)
        return torch.nn.functional.pad(x, (0, missing), value=self.pad_value) if missing > 0 else x


class MaskTransform(Transform):
    """Masks a tensor of shape `[batch, length]` for a masked language model, with PyTorch's global RNG.

    It returns the changed ids, the original ids at the chosen positions, and a tensor that is 1 at those.
    Of the chosen tokens, 80% become `mask_idx` and 10% a random id.

    Args:
        vocab_len: Random ids are below this.
        mask_idx: The id of the mask token.
        bos_idx: The id of the start token.
        pad_idx: The id of the padding, which is not masked.
        mask_bos: Whether the start token may be masked.
        mask_prob: The share of each row's positions that is drawn, padding included.
    """

    mask_mask_prob, rand_mask_prob = 0.8, 0.1

    def __init__(
        self,
        vocab_len: int,
        mask_idx: int,
        bos_idx: int,
        pad_idx: int,
        mask_bos: bool = False,
        mask_prob: float = 0.15,
    ) -> None:
        super().__init__()
        self.vocab_len, self.mask_idx, self.bos_idx, self.pad_idx = vocab_len, mask_idx, bos_idx, pad_idx
        self.mask_bos, self.mask_prob = mask_bos, mask_prob

    def forward(self, tokens: Any) -> tuple[Any, Any, Any]:
        # The draws are torchtext's in kind and order, so that a seed gives the same masks.
        rows, length = tokens.shape
        ranks = torch.stack([torch.randperm(length) for _ in range(rows)]).to(tokens.device)
        chosen = (ranks < int(length * self.mask_prob)) & (tokens != self.pad_idx)
        if not self.mask_bos:
            chosen &= tokens != self.bos_idx
        chosen[0, 0] |= ~chosen.any()  # A loss needs at least one target.
        draws = torch.rand_like(tokens, dtype=torch.float)
        random_ids = torch.randint_like(tokens, self.vocab_len)
        changed = tokens.long().masked_fill(chosen & (draws >= 1 - self.mask_mask_prob), self.mask_idx)
        changed = torch.where(chosen & (draws < self.rand_mask_prob), random_ids, changed)
        return changed, tokens[chosen], chosen.int()
