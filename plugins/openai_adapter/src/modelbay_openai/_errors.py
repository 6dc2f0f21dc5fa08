"""Tells apart the errors that these servers report under one status."""

import re
from collections.abc import Mapping
from typing import Any

from modelbay import (
    CallError,
    ContextLengthError,
    InvalidOutputError,
    InvalidToolCallError,
    ModelNotFoundError,
    PromptRefusedError,
    QuotaError,
    RateLimitError,
    TruncatedStreamError,
)
from modelbay.wire import Json, error_fields, seconds, vendor_error

#: Tried in order, on the error's code and then on its type.
_KIND_BY_CODE: tuple[tuple[str, type[CallError]], ...] = (
    (r"insufficient_quota|credit_balance_exhausted|billing_\w+|\w+_(spend|usage)_limit_exceeded", QuotaError),
    (r"rate_?limit(_exceeded|_error|reached)|slow_down|too_many_requests", RateLimitError),
    (r"context_length_exceeded|exceed_context_size_error", ContextLengthError),
    (r"model_not_found|model_decommissioned|deploymentnotfound|invalid_model|unknown_model", ModelNotFoundError),
    (r"content_filter|bio_policy|\w*policy_?violation", PromptRefusedError),
    (r"tool_use_failed", InvalidToolCallError),
    (r"json_validate_failed", InvalidOutputError),
)

#: For the servers whose code says only "bad request".
_KIND_BY_MESSAGE: tuple[tuple[str, type[CallError]], ...] = (
    (
        r"maximum (context|model|prompt) length|max context length|context (window|size|length) (exceeded|of)"
        r"|exceeds? the (available )?context|(prompt|input) (is )?too long|greater than max_model_len"
        r"|reduce the length of the messages|the model takes at most",
        ContextLengthError,
    ),
    (r"credit balance|insufficient (balance|credits?|funds)", QuotaError),
    (r"^model not found|not a valid model|supported API model names|^model not exist", ModelNotFoundError),
    (r"violating our usage polic", PromptRefusedError),
)

#: The status that an error inside a 200 stands for. Any other counts as a failure of the server.
_STATUS_BY_CODE = (
    (r"invalid_api_key|authentication_error", 401),
    (r"invalid_\w+|unsupported_\w+|\w*image\w*|data_residency_mismatch|badrequesterror", 400),
)

_DELAY = re.compile(r"(?:try again in|retry after) (?:(\d+)m)?(\d+(?:\.\d+)?) ?(ms|s|seconds?)\b", re.IGNORECASE)
_BAD_REQUEST = (200, 400, 422)
NO_ENDING_FIX = "If this server never sends one, set the option `require_terminal_event: false`"


def classify(status: int, document: Any, headers: Mapping[str, str]) -> CallError | None:
    """The error in `document`, flat or nested, or `None` if it holds none."""
    fields = error_fields(document)
    if fields is None:
        return None
    message, holder = fields
    codes = [code for key in ("code", "type") if type(code := holder.get(key)) is str and code != "error"]
    if status < 400:
        status = _stated_status(holder) or _match(_STATUS_BY_CODE, codes) or status
    metadata = holder.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):
        # A gateway's own message only says that the provider behind it failed.
        message = f"{message}: {metadata['raw']}"
    kind = _match(_KIND_BY_CODE, codes)
    if kind is None and status in _BAD_REQUEST:
        kind = next((kind for pattern, kind in _KIND_BY_MESSAGE if re.search(pattern, message, re.IGNORECASE)), None)
    delay = None
    if not ("retry-after" in headers or "retry-after-ms" in headers) and (hint := _DELAY.search(message)):
        delay = seconds(60 * float(hint[1] or 0) + float(hint[2]) / (1000 if hint[3] == "ms" else 1))
    return vendor_error(status, message, kind=kind, code=next(iter(codes), None), retry_after=delay)


def failure(error: object, otherwise: str) -> CallError:
    """The error for a failure that a 200 reports, where `error` is the vendor's object, if it gave one."""
    return classify(200, {"error": error}, {}) or vendor_error(200, otherwise)


def cut_short() -> CallError:
    return TruncatedStreamError(f"the stream ended before its terminal event. {NO_ENDING_FIX}")


def _stated_status(holder: Json) -> int | None:
    stated = (holder.get(key) for key in ("code", "status_code", "status"))
    return next((int(str(status)) for status in stated if re.fullmatch(r"[45]\d\d", str(status))), None)


def _match(table: tuple[tuple[str, Any], ...], codes: list[str]) -> Any:
    return next((found for code in codes for pattern, found in table if re.fullmatch(pattern, code.lower())), None)
