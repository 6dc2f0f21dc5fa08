"""From a vendor's status, headers and message to an error of the common tree."""

import math
import time
from collections.abc import Mapping
from http import HTTPStatus

from modelbay._values import (
    AuthenticationError,
    CallError,
    CallTimeoutError,
    ContextLengthError,
    InvalidRequestError,
    ModelNotFoundError,
    ProtocolError,
    QuotaError,
    RateLimitError,
    ServerError,
    UnavailableError,
)

_BY_STATUS: dict[int, type[CallError]] = {
    HTTPStatus.UNAUTHORIZED: AuthenticationError,
    HTTPStatus.PAYMENT_REQUIRED: QuotaError,
    HTTPStatus.FORBIDDEN: AuthenticationError,
    HTTPStatus.NOT_FOUND: ModelNotFoundError,
    HTTPStatus.REQUEST_TIMEOUT: CallTimeoutError,
    HTTPStatus.CONFLICT: ServerError,
    HTTPStatus.GONE: ModelNotFoundError,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: ContextLengthError,
    HTTPStatus.TOO_MANY_REQUESTS: RateLimitError,
    HTTPStatus.NOT_IMPLEMENTED: UnavailableError,
}


def vendor_error(
    status: int,
    message: str,
    *,
    kind: type[CallError] | None = None,
    code: object = None,
    retry_after: float | None = None,
) -> CallError:
    """The error for a vendor's `message`: of class `kind`, or else the one that `status` implies.

    For an error inside a stream, pass the status that it stands for; 200 counts as a server error.
    """
    if kind is None:
        by_range = {3: ProtocolError, 4: InvalidRequestError}
        kind = _BY_STATUS.get(status) or by_range.get(status // 100, ServerError)
    label = "the vendor reports" if status == HTTPStatus.OK else f"HTTP {status}"
    if code is not None and str(code) not in ("", str(status)):
        return kind(f"{label} ({code}): {message}", status=status, code=str(code), retry_after=retry_after)
    return kind(f"{label}: {message}", status=status, retry_after=retry_after)


def error_fields(document: object) -> tuple[str, dict[str, object]] | None:
    """The message of an error body in any of the usual forms, with the object that held it."""
    if isinstance(document, list) and document:
        document = document[0]
    if not isinstance(document, dict):
        return None
    error = document.get("error")
    holder = error if isinstance(error, dict) else document
    for key in ("message", "Message", "detail", "error"):
        if message := holder.get(key):
            return str(message), holder
    return (str(error), holder) if error else None


def objected_parameter(document: object) -> str | None:
    """The `param` of an error body, if it has one."""
    fields = error_fields(document)
    param = fields[1].get("param") if fields else None
    return param if isinstance(param, str) and param else None


def reported_status(status: int, error: Mapping[str, object]) -> int:
    """For an error inside a 200, the HTTP status that its `code` holds, if it holds one."""
    code = error.get("code")
    return code if status < 400 and type(code) is int and 400 <= code < 600 else status


def seconds(text: object, scale: float = 1.0) -> float | None:
    """A delay hint such as `2.5` or `"2.5s"`, or `None` if it is absent, negative or no number."""
    try:
        value = float(str(text).removesuffix("s")) * scale
    except ValueError:
        return None
    return value if 0 <= value < math.inf else None


def retry_after(headers: Mapping[str, str]) -> float | None:
    hint = headers.get("retry-after")
    delay = seconds(headers.get("retry-after-ms"), 0.001)
    if delay is None:
        delay = seconds(hint)
    if delay is None and hint:
        from email.utils import mktime_tz, parsedate_tz

        try:
            date = parsedate_tz(hint)
            delay = seconds(mktime_tz(date) - time.time()) if date else None
        except (OverflowError, ValueError):
            return None
    return delay
