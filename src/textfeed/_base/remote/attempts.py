"""Network calls: retries, errors that show no credentials, and running many calls at once."""

import logging
import re
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from textfeed._base.threads import Threads
from textfeed.errors import MissingExtraError, MissingFileError, TextfeedError, TransferError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
# Seconds before each retry.
PAUSES = (0.0, 0.1, 0.5, 2.0, 5.0)
# How often, and for how many seconds, a server may ask for a wait. The Hub counts calls over five minutes.
_MOST_WAITS, _LONGEST_WAIT = 5, 600
GATED_ADVICE = (
    "a gated or private repository needs HF_TOKEN, set to the token of an account that was granted access"
)
_PERMANENT = (PermissionError, IsADirectoryError, NotImplementedError, ValueError, TypeError)
_HINTS = {
    **dict.fromkeys(["HTTP status 401", "HTTP status 403", "NoCredentialsError"], "; check the credentials"),
    **dict.fromkeys(["TypeError", "ValueError"], "; check the URL and storage_options="),
}
_log = logging.getLogger("textfeed")


def attempt(shown: str, verb: str, action: Callable[[], _Result], *, retry: bool = True) -> _Result:
    """Call `action`, and retry after a transient failure. The error reads "`shown` could not be `verb`".

    Libraries put whole URLs and keys in their messages, so only the kind of a failure is passed on.
    """
    for pause in (*(PAUSES if retry else ()), None):
        try:
            return patiently(shown, action) if retry else action()
        except TextfeedError:
            raise
        except Exception as error:
            failure, is_transient = _explain(error, shown, verb)
        if pause is None or not is_transient:
            break
        time.sleep(pause)
    raise failure from None  # Outside the handler, so that the library's error is not even its context.


def patiently(shown: str, action: Callable[[], _Result]) -> _Result:
    """Call `action`, and retry after a 429 or 503 that says how long to wait. Other errors propagate."""
    for waits in range(_MOST_WAITS + 1):
        try:
            return action()
        except Exception as error:
            if (seconds := _asked_wait(error)) is None:
                raise
            status = status_of(error)
        if waits == _MOST_WAITS or seconds > _LONGEST_WAIT:
            break
        _log.warning("%s: waiting %.0f s, as the server asks (HTTP status %d)", shown, seconds, status)
        time.sleep(seconds)
    raise TransferError(f"{shown} is refused for now (HTTP status {status}); try again in {seconds:,.0f} s")


def _asked_wait(error: Exception) -> float | None:
    """The seconds to wait, from `Retry-After` (seconds or a date) or the Hub's `RateLimit` header."""
    if status_of(error) not in (429, 503):
        return None
    import email.utils

    headers = _headers_of(error)
    if re.fullmatch("[0-9]+([.][0-9]+)?", asked := headers.get("retry-after", "").strip()):
        return float(asked)
    if date := email.utils.parsedate_tz(asked):
        return max(0.0, email.utils.mktime_tz(date) - time.time())
    reset = re.search(r"\br=0; *t=([0-9]+)", headers.get("ratelimit", ""))
    return float(reset[1]) if reset else None


def _headers_of(error: BaseException) -> dict[str, str]:
    """The response's headers, with names in lower case."""
    cause = _cause_of(error)
    response: Any = getattr(cause, "response", cause)
    if isinstance(response, dict):
        headers = response.get("ResponseMetadata", {}).get("HTTPHeaders")
    else:
        headers = getattr(response, "headers", None)
    return {name.lower(): value for name, value in (headers or {}).items()}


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
    if status in (401, 403) and "hf://" in shown:
        return TransferError(f"{shown} could not be {verb} ({reason}); {GATED_ADVICE}"), False
    if _headers_of(error).get("x-error-code") == "GatedRepo":
        return TransferError(f"{shown} could not be {verb} ({reason}); use hf://, as {GATED_ADVICE}"), False
    is_transient = status in (408, 429) or status >= 500 if status else not isinstance(cause, _PERMANENT)
    return TransferError(f"{shown} could not be {verb} ({reason}){_HINTS.get(reason, '')}"), is_transient


def _cause_of(error: BaseException) -> BaseException:
    """The error behind fsspec's `OSError`. Over HTTP, fsspec reports any failure as a missing file."""
    has_answer = getattr(error, "response", None) is not None
    cause = error.__cause__ if isinstance(error, OSError) and not has_answer else None
    return error if cause is None or isinstance(cause, KeyError) else cause


def status_of(error: BaseException) -> int:
    """The HTTP status in an error of aiohttp, gcsfs, the Hub's client or botocore; else 0."""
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
    """`map` on threads, for work that waits on the network or otherwise releases the GIL."""
    if min(len(items), at_once) < 2:
        return list(map(function, items))
    with Threads(at_once) as threads:
        return [each.result() for each in [threads.submit(function, item) for item in items]]
