"""Functions that are applied to each token in turn."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

from textfeed.errors import UsageError


class Pipeline:
    """Applies a function to each token of a list, or to a single value.

    `add_before` and `add_after` chain further functions.

    Args:
        convert_token: The function. By default tokens stay as they are.
    """

    def __init__(self, convert_token: Callable[..., Any] | None = None) -> None:
        if convert_token is not None and not callable(convert_token):
            raise UsageError(f"a Pipeline takes a function, not {convert_token!r}")
        self.convert_token = self.identity if convert_token is None else convert_token
        self.pipes = [self]

    def __call__(self, x: Any, *args: Any) -> Any:
        for pipe in self.pipes:
            x = pipe.call(x, *args)
        return x

    def call(self, x: Any, *args: Any) -> Any:
        convert = self.convert_token
        return [convert(token, *args) for token in x] if isinstance(x, list) else convert(x, *args)

    def add_before(self, pipeline: Callable[..., Any]) -> Self:
        self.pipes = _pipes_of(pipeline) + self.pipes
        return self

    def add_after(self, pipeline: Callable[..., Any]) -> Self:
        self.pipes = self.pipes + _pipes_of(pipeline)
        return self

    @staticmethod
    def identity(x: Any) -> Any:
        return x


def _pipes_of(step: Callable[..., Any]) -> list[Any]:
    return (step if isinstance(step, Pipeline) else Pipeline(step)).pipes
