"""Pickles a job for other machines, with the user's functions by value."""

import copyreg
import functools
import io
import json
import pickle
from collections.abc import Callable
from typing import Any

import cloudpickle

from textfeed.encoding.tokenizers.pretrained import Pretrained
from textfeed.encoding.tokenizers.words import UserFunction
from textfeed.errors import ClusterError
from textfeed.identity.functions import Unidentifiable, pack
from textfeed.identity.user_code import UserCode


def ship(value: object, *, assume_stateless: bool) -> bytes:
    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, part: Any) -> Any:
            if isinstance(part, UserCode):
                return _code, (_packed(part, assume_stateless),)
            if isinstance(part, UserFunction):  # Its own pickle, for loaders, names the user's modules.
                return copyreg.__newobj__, (UserFunction,), vars(part)  # type: ignore[attr-defined]
            if isinstance(part, Pretrained):
                settings, definition = part.export()
                return _tokenizer, (type(part), json.dumps(settings), definition)
            return super().reducer_override(part)

    shipped = io.BytesIO()
    Pickler(shipped).dump(value)
    return shipped.getvalue()


def _packed(code: UserCode, assume_stateless: bool) -> bytes:
    name = _name_of(code.function)
    if not (code.is_portable or assume_stateless):
        doubt = "keep state from call to call" if code.may_remember else "depend on this process or machine"
        raise ClusterError(
            f"{name} may {doubt}, so a cluster could give other results. Run this step without executor='ray'"
            "; or, if a row's result is the same in any process and any order, pass assume_stateless=True"
        )
    try:
        return pack(code.function)
    except (Unidentifiable, pickle.PicklingError, TypeError) as error:
        raise ClusterError(f"{name} cannot be sent to a cluster: {error}") from None


def _name_of(function: Callable[..., Any]) -> str:
    return f"the function {getattr(function, '__name__', type(function).__name__)}"


def _code(packed: bytes) -> UserCode:
    return UserCode(pickle.loads(packed), None, ())


@functools.lru_cache(2)
def _tokenizer(kind: type[Pretrained], settings: str, definition: bytes) -> Pretrained:
    """Loading one takes longer than a chunk does, so a worker keeps it for the next build."""
    return kind.restore(json.loads(settings), definition)
