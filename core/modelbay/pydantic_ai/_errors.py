"""A failed call, in the classes that pydantic-ai's retries and fallbacks go by."""

from typing import Any, NoReturn

from pydantic_ai import exceptions as ai

import modelbay._values as ours
from modelbay._values import CallError, FinishReason, LlmResponse

_CATEGORIES: dict[type[CallError], type[ai.ModelAPIError]] = {
    ours.RateLimitError: ai.ModelRateLimitError,
    ours.ServerError: ai.ModelServerError,
    ours.CallTimeoutError: ai.ModelTimeoutError,
    ours.ConnectionFailedError: ai.ModelConnectionError,
    ours.TruncatedStreamError: ai.ModelConnectionError,
    ours.QuotaError: ai.ModelQuotaExceededError,
    ours.ContextLengthError: ai.ModelContextWindowExceededError,
    ours.ModelNotFoundError: ai.ModelNotFoundError,
    ours.AuthenticationError: ai.ModelAuthenticationError,
    ours.InvalidRequestError: ai.ModelRequestRejectedError,
}


def raise_for_host(error: CallError, name: str, *, in_stream: bool = False) -> NoReturn:
    """Raise a `ModelAPIError` caused by `error`, or `error` itself if the request must go to no other model."""
    if not (error.falls_back or _is_callers_timeout(error)):
        raise error
    raise _api_error(error, name, in_stream) from error


def invalid_answer(error: CallError) -> LlmResponse | None:
    """The whole answer, if its only fault is the schema. pydantic-ai validates it, and has its own output retries."""
    answer = error.partial
    if not (isinstance(error, ours.InvalidOutputError) and answer and answer.finish_reason is FinishReason.STOP):
        return None
    # The last attempt did answer, so an unknown cost of it must make the total unknown.
    answered = [attempt.replace(outcome="ok") for attempt in error.attempts[-1:]]
    return answer.replace(attempts=(*error.attempts[:-1], *answered))


def _is_callers_timeout(error: CallError) -> bool:
    """In pydantic-ai, the `timeout` setting is for one model, and the next gets its own."""
    return isinstance(error, ours.CallTimeoutError) and error.phase == "caller"


def _api_error(error: CallError, name: str, in_stream: bool) -> ai.ModelAPIError:
    cause = error
    if isinstance(error, ours.AllFailedError) and error.errors:
        cause = next((member for member in error.errors if member.retryable), error.errors[0])
    message = str(error)
    if isinstance(cause, ours.CapabilityError):
        return ai.ModelFeatureUnsupportedError(name, "capability", message)
    if isinstance(cause, ours.EmptyResponseError):
        return ai.ModelEmptyResponseError(name, message)
    if isinstance(cause, ours.DriftError | ours.InvalidOutputError | ours.InvalidToolCallError):
        return ai.ModelInvalidResponseError(name, message)

    category: Any = next((theirs for kind, theirs in _CATEGORIES.items() if isinstance(cause, kind)), None)
    if isinstance(cause, ours.TransientError) and not (cause.retryable or _is_callers_timeout(cause)):
        category = None  # such as a bad certificate, which no retry mends
    details: Any = {"provider_error_code": cause.code, "retry_after": error.retry_after, "in_stream": in_stream}
    if cause.status is not None and cause.status >= 400 and category is not ai.ModelConnectionError:
        return ai.ModelHTTPError.for_category(
            category, status_code=cause.status, model_name=name, body=message, **details
        )
    failure: ai.ModelAPIError = (category or ai.ModelAPIError)(name, message, **details)
    return failure
