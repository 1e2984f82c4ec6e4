"""Calls that wait on the network: tried again after failures, explained without secrets, run side by side."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from textfeed.errors import MissingExtraError, MissingFileError, TextfeedError, TransferError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
# Seconds before each further attempt.
PAUSES = (0.0, 0.1, 0.5, 2.0, 5.0)
_LASTING = (PermissionError, IsADirectoryError, NotImplementedError, ValueError, TypeError)
_HINTS = {
    **dict.fromkeys(["HTTP status 401", "HTTP status 403", "NoCredentialsError"], "; check the credentials"),
    **dict.fromkeys(["TypeError", "ValueError"], "; check the URL and storage_options="),
}


def attempt(
    shown: str, verb: str, action: Callable[[], _Result], pauses: tuple[float, ...] | None = None
) -> _Result:
    """Libraries put whole URLs and keys in their messages, so only the kind of a failure is passed on."""
    for pause in (*(PAUSES if pauses is None else pauses), None):
        try:
            return action()
        except TextfeedError:
            raise
        except Exception as error:
            failure, may_pass = _explain(error, shown, verb)
        if pause is None or not may_pass:
            break
        time.sleep(pause)
    raise failure from None  # Outside the handler, so that the library's error is not even its context.


def _explain(error: Exception, shown: str, verb: str) -> tuple[TextfeedError, bool]:
    """The error to show, and whether another attempt may succeed."""
    if isinstance(error, ImportError):
        return MissingExtraError(f"Reaching {shown} needs a package: {error}"), False
    cause = _cause_of(error)
    status = status_of(error)
    reason = f"HTTP status {status}" if status else type(cause).__name__
    if status in (404, 410) or isinstance(cause, FileNotFoundError):
        what = f"the bucket or folder of {shown}" if verb == "written" else shown
        return MissingFileError(f"{what} was not found ({reason})"), False
    may_pass = status in (408, 429) or status >= 500 if status else not isinstance(cause, _LASTING)
    return TransferError(f"{shown} could not be {verb} ({reason}){_HINTS.get(reason, '')}"), may_pass


def _cause_of(error: BaseException) -> BaseException:
    """File systems turn failures into OSErrors. Over HTTP, every one becomes a missing file."""
    cause = error.__cause__ if isinstance(error, OSError) else None
    return error if cause is None or isinstance(cause, KeyError) else cause


def status_of(error: BaseException) -> int:
    """Where aiohttp, gcsfs, the Hub's client and botocore keep it."""
    cause = _cause_of(error)
    response = getattr(cause, "response", None)
    if isinstance(response, dict):
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    else:
        status = (
            getattr(response, "status_code", 0) or getattr(cause, "status", 0) or getattr(cause, "code", 0)
        )
    return status if isinstance(status, int) and status >= 400 else 0


def side_by_side(
    function: Callable[[_Item], _Result], items: Sequence[_Item], at_once: int = 32
) -> list[_Result]:
    """For work that waits on the network, or otherwise releases the GIL."""
    if min(len(items), at_once) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(at_once, "textfeed") as threads:
        return list(threads.map(function, items))
