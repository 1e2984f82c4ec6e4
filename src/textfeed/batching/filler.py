"""Labels that keep filler out of torch's losses. Only a batch that needs them imports this.

No plain value would do: a mean over nothing but -100 is NaN, and any float is a target to learn.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from textfeed.encoding.feature import IGNORE


class Labels(torch.Tensor):  # type: ignore[misc]
    """A tensor like any other, until it is the target of a function that takes `reduction=`.

    Such a loss leaves filler out, and is 0 if nothing else is there. Filler is -100, also once the classes
    have been cast to floats for a binary loss.
    """

    @staticmethod
    def of(labels: Any, real_lines: int) -> Any:
        if not labels.is_floating_point():
            return labels.as_subclass(Labels)
        labels = labels + 0.0  # A real -0.0 becomes 0.0.
        labels[real_lines:] = -0.0
        return labels.as_subclass(Scores)

    @staticmethod
    def is_filler(targets: Any) -> Any:
        return targets == IGNORE

    @classmethod
    @torch.compiler.disable  # type: ignore[untyped-decorator]  # A compiled graph fails on such a subclass.
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        first, second, kwargs = *[*args, None, None][:2], kwargs or {}
        with torch._C.DisableTorchFunctionSubclass():  # As in torch's own method of this name.
            if kwargs.get("reduction") in ("mean", "sum"):
                for targets in (second, first):  # `mse_loss(labels, outputs)` is common too.
                    if isinstance(targets, Labels):
                        return _loss(function, targets, args, kwargs)
            if function is torch.Tensor.gather and len(args) == 3:  # mBART takes each line's last label.
                args = (first, second, args[2].clamp(min=0))
            result = function(*args, **kwargs)
            is_labels = isinstance(first, cls) and type(result) is torch.Tensor and _is_like(result, first)
        # Attribute reads are not wrapped, or following a view's `_base` would never end.
        return result.as_subclass(cls) if is_labels and function.__name__ != "__get__" else result

    def __deepcopy__(self, memo: Any) -> Any:
        return self.clone()

    def __format__(self, spec: str) -> str:
        return format(self.as_subclass(torch.Tensor), spec)


class Scores(Labels):
    """Filler is -0.0, which equals 0 and can be told apart after a model has reshaped or moved the labels."""

    @staticmethod
    def is_filler(targets: Any) -> Any:
        return (targets == 0) & targets.signbit()


def _is_like(result: Any, labels: Any) -> bool:
    """Whether `result` may still be labels, so that the class does not spread through a model."""
    is_same_kind = result.is_floating_point() == labels.is_floating_point() and result.dtype != torch.bool
    is_cast = result.is_floating_point() and result.shape == labels.shape
    return (is_same_kind or is_cast) and not result.requires_grad


def _loss(function: Callable[..., Any], targets: Any, args: Sequence[Any], options: dict[str, Any]) -> Any:
    if not targets.is_floating_point():
        has_terms = (targets != options.get("ignore_index", IGNORE)).any()
        return torch.where(has_terms, function(*args, **options), 0)
    is_real = ~targets.is_filler(targets)
    args = [torch.where(is_real, each, 0) if each is targets else each for each in args]
    terms = function(*args, **options | {"reduction": "none"})
    if terms.ndim < is_real.ndim:  # Cross entropy has one term for a line's classes.
        is_real = is_real.any(dim=1)
    is_real = is_real.expand_as(terms)
    count = is_real.sum().clamp(min=1) if options["reduction"] == "mean" else 1
    return torch.where(is_real, terms, 0).sum() / count
