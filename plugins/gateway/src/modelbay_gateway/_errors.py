"""Errors as OpenAI's clients expect them, with nothing about what lies behind the gateway."""

import math
import re
from collections.abc import Iterable

import modelbay
from modelbay.wire import Json

_ADDRESS = re.compile(r"\b[a-z][a-z0-9+.-]*://\S+|\barn:\S+|\bprojects/\S+|\b\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?")
_TYPES = {401: "authentication_error", 429: "rate_limit_error"}
#: The errors that the client can mend, with OpenAI's code for each. Only these keep their message.
_ABOUT_THE_REQUEST: dict[type[modelbay.CallError], str | None] = {
    modelbay.ContextLengthError: "context_length_exceeded",
    modelbay.PromptRefusedError: "content_filter",
    modelbay.CapabilityError: "unsupported_parameter",
    modelbay.InvalidRequestError: None,
}
#: The field to name when a model lacks a capability.
_FIELDS = {
    "tools": "`tools`",
    "structured_output": "`response_format` or `text.format`",
    "sampling": "`temperature` and `top_p`",
    "reasoning": "`reasoning_effort` or `reasoning`",
    "web_search": "`web_search_options` or the tool `web_search`",
}


class ApiError(Exception):
    """What the client is told."""

    def __init__(
        self,
        status: int,
        message: str,
        *,
        code: str | None = None,
        param: str | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.param = param
        self.retry_after = retry_after

    def fields(self) -> Json:
        kind = _TYPES.get(self.status, "server_error" if self.status >= 500 else "invalid_request_error")
        return {"message": str(self), "type": kind, "param": self.param, "code": self.code}

    def headers(self) -> dict[str, str]:
        if self.retry_after is not None:
            return {"retry-after": str(math.ceil(self.retry_after))}
        # The catalog's retries are spent, and OpenAI's clients would multiply them by three.
        return {} if self.code == "rate_limit_exceeded" else {"x-should-retry": "false"}


def unsupported(param: str, reason: str) -> ApiError:
    return ApiError(400, f"`{param[:100]}` is not supported: {reason}", code="unsupported_parameter", param=param[:100])


def from_call_error(error: modelbay.CallError, hosts: Iterable[str]) -> ApiError:
    """Only an error about the request keeps its message, without any address and without the upstream `hosts`."""
    if isinstance(error, modelbay.AllFailedError):
        causes = [cause for cause in error.errors if not isinstance(cause, modelbay.CapabilityError)] or [*error.errors]
        told = [from_call_error(cause, hosts) for cause in causes]
        # If one member may yet recover, that matters more than another's verdict on the request.
        return next((each for each in told if each.status != 400), told[0])
    for kind, code in _ABOUT_THE_REQUEST.items():
        if isinstance(error, kind):
            return ApiError(400, _message(error, hosts), code=code, param=error.param)
    if isinstance(error, modelbay.QuotaError):
        message = error.message if error.code == "budget" else "the model's quota is spent"
        return ApiError(429, message, code="insufficient_quota")
    if isinstance(error, modelbay.RateLimitError):
        return ApiError(429, "the model is at its limit", code="rate_limit_exceeded", retry_after=error.retry_after)
    if isinstance(error, modelbay.CallTimeoutError):
        return ApiError(504, "the model did not answer in time", code="timeout")
    return ApiError(502, f"the model failed with {type(error).__name__}", code="upstream_error")


def _message(error: modelbay.CallError, hosts: Iterable[str]) -> str:
    message = error.message
    if error.failed_inputs and isinstance(error.__cause__, modelbay.CallError):
        # The whole message of a failed embedding has advice for Python callers, which a client cannot follow.
        message = f"{error.__cause__.message.rstrip('.')}. The first input that failed is {error.failed_inputs[0]}"
    message = _ADDRESS.sub("***", message)
    for host in hosts:
        message = message.replace(host, "***")
    lacking = re.match(r"the model lacks ([\w ]+),", message)
    if lacking:
        fields = [_FIELDS.get(name, name) for name in lacking[1].split(" and ")]
        return f"this model cannot take {', or '.join(fields)}"
    return message
