"""Anthropic's errors, and Google's in front of them, as errors of the common tree."""

from modelbay import CallError
from modelbay.wire import error_fields, reported_status, vendor_error

#: The status that an error inside a stream stands for.
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "conflict_error": 409,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "api_error": 500,
    "timeout_error": 504,
    "overloaded_error": 529,
}


def classify(status: int, document: object) -> CallError | None:
    fields = error_fields(document)
    if fields is None:
        return None
    message, error = fields
    details = error.get("details")
    cause = details.get("error_code") if isinstance(details, dict) else None
    if status < 400:
        status = _STATUSES.get(str(error.get("type"))) or reported_status(status, error)
    return vendor_error(status, message, code=cause or error.get("type") or error.get("status"))
