"""torchtext's `functional`: steps on a list of tokens or ids, or on a batch of such lists."""

from __future__ import annotations

from collections.abc import Callable
from itertools import chain
from typing import Any

from textfeed._base.extras import require
from textfeed.errors import show
from textfeed.torchtext.checks import is_batch

__all__ = ["add_token", "str_to_int", "to_tensor", "truncate"]


def _each_list(change: Callable[[list[Any]], list[Any]], value: Any, *kinds: type) -> list[Any]:
    return list(map(change, value)) if is_batch(value, 1, *kinds) else change(value)


def to_tensor(input: Any, padding_value: int | None = None, dtype: Any = None) -> Any:
    """A PyTorch tensor of ids.

    Args:
        input: A list of ids, or a batch of such lists.
        padding_value: Fills a batch's shorter lists on the right. Without it, all must have one length.
        dtype: The type of a batch's tensor, by default `torch.long`. As in torchtext, a single list always
            gives `torch.long`.
    """
    torch = require("torch", "to_tensor")
    if not is_batch(input, 1, int):
        return torch.tensor(input, dtype=torch.long)
    dtype = dtype or torch.long
    if padding_value is None:
        return torch.tensor(input, dtype=dtype)
    lengths = list(map(len, input))
    is_token = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    ids = torch.tensor(list(chain.from_iterable(input)), dtype=dtype)
    return torch.full(is_token.shape, padding_value, dtype=dtype).masked_scatter_(is_token, ids)


def truncate(input: Any, max_seq_len: int) -> Any:
    """The beginning of each list.

    Args:
        input: A list of tokens or of ids, or a batch of such lists.
        max_seq_len: How many are kept.
    """
    return _each_list(lambda items: items[:max_seq_len], input, int, str)


def add_token(input: Any, token_id: Any, begin: bool = True) -> Any:
    """Each list with one more token.

    Args:
        input: A list of tokens or of ids, or a batch of such lists.
        token_id: A token for lists of tokens, or an id for lists of ids.
        begin: Whether it goes first, or last.
    """
    if not isinstance(token_id, int | str):
        raise TypeError(f"Input type not supported: the token is an int or a str, not {show(token_id)}")
    kind = int if isinstance(token_id, int) else str
    return _each_list(lambda items: [token_id, *items] if begin else [*items, token_id], input, kind)


def str_to_int(input: Any) -> Any:
    """Ids as numbers, from the strings that the tokenizers give.

    Args:
        input: A list of strings of digits, or a batch of such lists.
    """
    return _each_list(lambda items: list(map(int, items)), input, str)
