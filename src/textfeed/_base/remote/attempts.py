"""Network calls: retries, and errors that show no credentials."""

import logging
import re
import time
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from textfeed.errors import MissingExtraError, MissingFileError, TextfeedError, TransferError

_Result = TypeVar("_Result")
# Seconds before each retry, unless the server says how long to wait.
PAUSES = (0.0, 0.1, 0.5, 2.0, 5.0)
# The most seconds that a server may ask us to wait. The Hub counts calls over five minutes.
_LONGEST_WAIT = 600
GATED_ADVICE = (
    "a gated or private repository needs HF_TOKEN, set to the token of an account that was granted access"
)
# No retry helps after these.
_FINAL = (FileNotFoundError, PermissionError, IsADirectoryError, NotImplementedError, ValueError, TypeError)
_HINTS = {
    **dict.fromkeys(["HTTP status 401", "HTTP status 403", "NoCredentialsError"], "; check the credentials"),
    **dict.fromkeys(["TypeError", "ValueError"], "; check the URL and storage_options="),
}
_log = logging.getLogger("textfeed")


def attempt(shown: str, verb: str, action: Callable[[], _Result], *, retry: bool = True) -> _Result:
    """Call `action`, and retry after a transient failure. The error reads "`shown` could not be `verb`".

    Libraries put whole URLs and keys in their messages, so only the kind of a failure is passed on.
    """
    try:
        return patiently(shown, action, _is_transient) if retry else action()
    except TextfeedError:
        raise
    except Exception as error:
        failure = _explain(error, shown, verb)
    raise failure from None  # Outside the handler, so that the library's error is not even its context.


def patiently(
    shown: str, action: Callable[[], _Result], is_transient: Callable[[Any], bool] = lambda error: False
) -> _Result:
    """Call `action`, and retry if the server asks for a wait or `is_transient` accepts the error."""
    import tenacity

    def is_worth_retrying(error: BaseException) -> bool:
        return is_transient(error) or _asked_wait(error) is not None

    def pause(state: Any) -> float:
        asked = _asked_wait(state.outcome.exception())
        return PAUSES[min(state.attempt_number, len(PAUSES)) - 1] if asked is None else asked

    def log_wait(state: Any) -> None:
        if (seconds := _asked_wait(error := state.outcome.exception())) is not None:
            message = "%s: waiting %.0f s, as the server asks (HTTP status %d)"
            _log.warning(message, shown, seconds, status_of(error))

    def give_up(state: Any) -> NoReturn:
        if (seconds := _asked_wait(error := state.outcome.exception())) is None:
            raise error
        refusal = f"{shown} is refused for now (HTTP status {status_of(error)})"
        raise TransferError(f"{refusal}; try again in {seconds:,.0f} s")

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(is_worth_retrying),
        wait=pause,
        stop=lambda state: state.attempt_number > len(PAUSES) or state.upcoming_sleep > _LONGEST_WAIT,
        before_sleep=log_wait,
        retry_error_callback=give_up,
    )(action)


def _is_transient(error: BaseException) -> bool:
    if not isinstance(error, Exception) or isinstance(error, TextfeedError | ImportError):
        return False
    if status := status_of(error):
        return status in (408, 429) or status >= 500
    return not isinstance(_cause_of(error), _FINAL)


def _asked_wait(error: BaseException) -> float | None:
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


def _explain(error: Exception, shown: str, verb: str) -> TextfeedError:
    if isinstance(error, ImportError):
        return MissingExtraError(f"Reaching {shown} needs a package: {error}")
    cause = _cause_of(error)
    status = status_of(error)
    reason = f"HTTP status {status}" if status else type(cause).__name__
    if status in (404, 410) or isinstance(cause, FileNotFoundError):
        what = f"the bucket or folder of {shown}" if verb == "written" else shown
        return MissingFileError(f"{what} was not found ({reason})")
    if status in (401, 403) and "hf://" in shown:
        return TransferError(f"{shown} could not be {verb} ({reason}); {GATED_ADVICE}")
    if _headers_of(error).get("x-error-code") == "GatedRepo":
        return TransferError(f"{shown} could not be {verb} ({reason}); use hf://, as {GATED_ADVICE}")
    return TransferError(f"{shown} could not be {verb} ({reason}){_HINTS.get(reason, '')}")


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
