"""Errors that are modelbay's and LangChain's at once, as LangChain asks of a provider."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from langchain_core import exceptions as host
from langchain_core.runnables import Runnable, RunnableWithFallbacks

from modelbay import _values as ours

_KINDS: dict[type[ours.CallError], type[host.ModelError]] = {
    ours.PromptRefusedError: host.ModelRefusalError,
    ours.AuthenticationError: host.ModelAuthenticationError,
    ours.InvalidRequestError: host.ModelInvalidRequestError,
    ours.CapabilityError: host.ModelInvalidRequestError,
    ours.ModelNotFoundError: host.ModelNotFoundError,
    ours.ContextLengthError: host.ContextOverflowError,
    ours.RateLimitError: host.ModelRateLimitError,
    ours.ConnectionFailedError: host.ModelConnectionError,
    ours.CallTimeoutError: host.ModelTimeoutError,
    ours.TruncatedStreamError: host.IncompleteStreamError,
}

#: The failures, of any provider's model, after which another model may be asked: not a refusal or a spent budget.
FALLBACK_ERRORS: tuple[type[Exception], ...] = (
    host.ModelAPIError,
    host.ModelAuthenticationError,
    host.ModelPermissionDeniedError,
    host.ModelInvalidRequestError,
    host.ModelNotFoundError,
    host.ContextOverflowError,
    host.ModelRateLimitError,
    host.ModelConnectionError,
    host.ModelTimeoutError,
    host.IncompleteStreamError,
)


def is_retryable(error: BaseException) -> bool:
    return isinstance(error, ours.CallError) and error.retryable


@contextmanager
def host_errors() -> Iterator[None]:
    """Raises a `CallError` as a copy that is a LangChain `ModelError` too."""
    try:
        yield
    except ours.CallError as error:
        raise _host_error(error) from error


def _host_error(error: ours.CallError) -> Exception:
    bases: Any = (type(error), _kind_of(error))
    both = _subclass(bases)
    copy = both.__new__(both, *error.args)
    vars(copy).update(vars(error), is_retryable=error.retryable, raw_message=None, _original=error)
    return copy


def _kind_of(error: ours.CallError) -> type[host.ModelError]:
    if error.code == "budget":
        return host.ModelError
    for known, kind in _KINDS.items():
        if isinstance(error, known):
            return kind
    return host.ModelAPIError if error.falls_back else host.ModelError


@cache
def _subclass(bases: tuple[type, type]) -> type[Exception]:
    original = bases[0]
    # Pickle cannot find this class by its name, so it saves the original error and makes the copy again.
    members = {"__module__": original.__module__, "__reduce__": lambda self: (_host_error, (self._original,))}
    return type(original.__name__, bases, members)


class SafeFallbacks:
    """Changes the default of `with_fallbacks`, which in LangChain is to fall back on every exception."""

    def with_fallbacks(
        self: Any,
        fallbacks: Sequence[Runnable[Any, Any]],
        *,
        exceptions_to_handle: tuple[type[BaseException], ...] = FALLBACK_ERRORS,
        exception_key: str | None = None,
    ) -> RunnableWithFallbacks[Any, Any]:
        """A runnable that asks `fallbacks` in order when this one fails.

        Args:
            fallbacks: The runnables to try next.
            exceptions_to_handle: The failures to fall back on. The default leaves out refusals and spent budgets.
            exception_key: The key of the input under which a fallback gets the error.
        """
        return RunnableWithFallbacks(
            runnable=self, fallbacks=fallbacks, exceptions_to_handle=exceptions_to_handle, exception_key=exception_key
        )
