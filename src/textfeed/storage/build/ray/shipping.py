"""Pickles a job for other machines, with the user's functions by value."""

import copyreg
import functools
import io
import json
import pickle
from typing import Any

import cloudpickle

from textfeed._base.identity.packing import pack
from textfeed._base.identity.user_code import UserCode
from textfeed._base.identity.walk import Unidentifiable
from textfeed.encoding.tokenizers.pretrained import Pretrained
from textfeed.encoding.tokenizers.words import UserFunction
from textfeed.errors import ClusterError


class Shipper(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, part: Any) -> Any:
        if isinstance(part, UserCode):
            return _code, (_packed(part), part.is_known_pure)
        if isinstance(part, UserFunction):  # Its own pickle would import the user's modules.
            return copyreg.__newobj__, (UserFunction,), vars(part)  # type: ignore[attr-defined]
        if isinstance(part, Pretrained):
            settings, definition = part.export()
            return _tokenizer, (type(part), json.dumps(settings), definition)
        return super().reducer_override(part)


def ship(value: object) -> bytes:
    shipped = io.BytesIO()
    Shipper(shipped).dump(value)
    return shipped.getvalue()


def _packed(code: UserCode) -> bytes:
    try:
        return pack(code.function)
    except (Unidentifiable, pickle.PicklingError, TypeError) as error:
        raise ClusterError(f"the function {code.name} cannot be sent to a cluster: {error}") from None


def _code(packed: bytes, is_known_pure: bool) -> UserCode:
    code = UserCode(pickle.loads(packed), None, ())
    code.is_known_pure = is_known_pure
    return code


@functools.lru_cache(2)
def _tokenizer(kind: type[Pretrained], settings: str, definition: bytes) -> Pretrained:
    """Loading one takes longer than a chunk does, so a worker keeps it for the next build."""
    return kind.restore(json.loads(settings), definition)
