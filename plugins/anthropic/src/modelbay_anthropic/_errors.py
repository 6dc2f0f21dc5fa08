"""Anthropic's errors, and Google's in front of them, as errors of the common tree."""

from modelbay import CallError, ContextLengthError, PromptRefusedError, QuotaError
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
_SPEND_LIMITS = ("enforced_spend_limit_reached", "contract_spend_limit_reached")
#: These have no code of their own: all are 400s.
_PHRASES: dict[str, type[CallError]] = {
    "prompt is too long": ContextLengthError,
    "exceed context limit": ContextLengthError,
    "you have reached your specified": QuotaError,
    "credit balance is too low": QuotaError,
    "blocked by content filtering policy": PromptRefusedError,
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
    kind: type[CallError] | None = None
    if cause in _SPEND_LIMITS:
        kind = QuotaError
    elif status == 400:
        kind = next((kind for phrase, kind in _PHRASES.items() if phrase in message.lower()), None)
    return vendor_error(status, message, kind=kind, code=cause or error.get("type") or error.get("status"))
