"""Google's error bodies, and the finish reasons that are errors."""

import re
from typing import Any

from modelbay import (
    AuthenticationError,
    CallError,
    ContextLengthError,
    InvalidRequestError,
    InvalidToolCallError,
    ModelNotFoundError,
    QuotaError,
    ServerError,
    UnavailableError,
)
from modelbay.wire import Json, error_fields, reported_status, seconds, vendor_error

_FAILED_ENDINGS: dict[str, tuple[type[CallError], str]] = {
    "MALFORMED_FUNCTION_CALL": (InvalidToolCallError, "the model wrote a tool call that cannot be read"),
    "UNEXPECTED_TOOL_CALL": (InvalidToolCallError, "the model called a tool that was not on offer"),
    "MALFORMED_RESPONSE": (ServerError, "the model's answer was malformed"),
    "MISSING_THOUGHT_SIGNATURE": (InvalidRequestError, "the history lacks a signature; keep `response.message` whole"),
    "PUP_LIMITED_DISABLED": (UnavailableError, "Google has restricted this account"),
}
_BY_REASON: dict[str, type[CallError]] = {
    "API_KEY_INVALID": AuthenticationError,
    "API_KEY_EXPIRED": AuthenticationError,
    "BILLING_DISABLED": QuotaError,
}
_TOO_LONG = re.compile(r"exceeds the maximum number of tokens allowed|input token count is \d+ but model only supports")
_NO_QUOTA = re.compile(r"limit: 0(?![.,]?\d)")
_CANCELLED = 499


def check_ending(reason: str, message: object) -> None:
    """Raise the error that a finish reason stands for, if it stands for one."""
    if reason in _FAILED_ENDINGS:
        kind, meaning = _FAILED_ENDINGS[reason]
        raise kind(f"{meaning} ({reason}): {message}" if message else f"{meaning} ({reason})", code=reason)


def google_error(status: int, document: Any) -> CallError | None:
    """The error for a `google.rpc.Status` body, or for the fault of an Apigee proxy."""
    if isinstance(document, dict) and isinstance(fault := document.get("fault"), dict):
        return vendor_error(status, fault["faultstring"], code=fault.get("detail", {}).get("errorcode"))
    fields = error_fields(document)
    if fields is None:
        return None
    message, error = fields
    status = reported_status(status, error)
    details = _objects(error.get("details"))
    reason = next((detail["reason"] for detail in details if isinstance(detail.get("reason"), str)), "")
    kind = _BY_REASON.get(reason) or _kind(status, error.get("status"), message, details)
    # A spent daily quota comes with a delay of seconds too, after which it is still spent.
    hints = [] if kind is QuotaError else [detail["retryDelay"] for detail in details if "retryDelay" in detail]
    delay = seconds(hints[0]) if hints else None
    return vendor_error(status, message, kind=kind, code=reason or error.get("status"), retry_after=delay)


def _kind(status: int, name: object, message: str, details: list[Json]) -> type[CallError] | None:
    if status == 429:
        quotas = [str(found.get("quotaId")) for detail in details for found in _objects(detail.get("violations"))]
        return QuotaError if _NO_QUOTA.search(message) or any("PerDay" in quota for quota in quotas) else None
    if status == 400:
        if _TOO_LONG.search(message):
            return ContextLengthError
        if "Interactions API" in message:
            return ModelNotFoundError
        # The request is sound, but not for this account or from this country.
        return UnavailableError if name == "FAILED_PRECONDITION" else None
    return ServerError if status == _CANCELLED else None


def _objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
