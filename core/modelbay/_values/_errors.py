"""The error tree. A class says what a caller, or a route, can do about the failure.

ModelbayError
    CatalogError            the boot failed; `problems` lists every cause
    UnknownModelError       the name is not in the catalog
    UsageError              the program used the API wrongly
    CallError               a call failed; `partial` is what had arrived
        TransientError          retried, and falls back
            ConnectionFailedError, CallTimeoutError, RateLimitError, ServerError,
            TruncatedStreamError, EmptyResponseError, InvalidToolCallError, InvalidOutputError
        UnavailableError        not retried, but falls back
            DriftError > ProtocolError
            QuotaError, ContextLengthError, ModelNotFoundError, CapabilityError
        RejectedError           not retried
            AuthenticationError     falls back
            InvalidRequestError     falls back if it was the vendor that said so
            PromptRefusedError      never falls back
        AllFailedError          every member of a route failed; `errors` lists them
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from ._text import printable

if TYPE_CHECKING:
    from ._attempt import Attempt
    from ._response import LlmResponse


class ModelbayError(Exception):
    """The base of every error that modelbay raises on purpose.

    Task queues such as Celery rebuild an error as `type(error)(*error.args)`, so every class takes its own `args`.
    """

    def __init_subclass__(cls) -> None:
        # Tracebacks and task queues then name the class by its public path.
        if cls.__module__ == __name__:
            cls.__module__ = "modelbay"

    def __reduce__(self) -> tuple[Any, ...]:
        # Subclasses have their own signatures, and errors must survive a process pool.
        return type(self).__new__, (type(self), *self.args), self.__dict__


ModelbayError.__module__ = "modelbay"


class Problem(NamedTuple):
    """One mistake found at boot: where it is, what is wrong and what to do."""

    cause: str
    fix: str = ""
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        text = " ".join(filter(None, (place and f"{place}:", self.cause.rstrip(".") + ".", self.fix)))
        return printable(text)


class CatalogError(ModelbayError):
    """The catalog, a plugin or an agent file is wrong."""

    def __init__(self, problems: Iterable[Problem] | str) -> None:
        self.problems: tuple[Problem, ...] = ()
        if isinstance(problems, str):
            super().__init__(problems)
            return
        self.problems = tuple(problems)
        count = len(self.problems)
        heading = "1 problem:" if count == 1 else f"{count} problems:"
        super().__init__("\n  ".join([heading, *map(str, self.problems)]))


class UnknownModelError(ModelbayError):
    """Nothing is registered under `name`."""

    def __init__(self, name: str, hint: str = "") -> None:
        self.name = name
        super().__init__(name[:200], hint)

    def __str__(self) -> str:
        name, hint = self.args
        return f"unknown model {name!r}. {hint}".strip()


class UsageError(ModelbayError):
    """The program used the API in a way that cannot work."""


class CallError(ModelbayError):
    """A call failed.

    Attributes:
        message: The cause, with the vendor's own message where there is one.
        source: The entry and model that failed.
        status: The HTTP status, or the one that an error inside a stream stands for.
        code: The vendor's error code.
        retry_after: Seconds until another try makes sense, if anyone said.
        param: The parameter that the vendor objected to.
        request_id: The vendor's id of the request, which its support asks for.
        rate_limits: The response's headers about rate limits.
        partial: What had arrived. Its tool calls are left out, since none may be run. After `embed`, it is the
            `Embeddings` of the texts that are not among the `failed_inputs`.
        failed_inputs: After `embed`, the indices of the texts that got no vector.
        attempts: Everything that was tried for this call.
    """

    retryable: bool = False
    falls_back: bool = False
    #: False if no connection could be made, so that nothing was sent.
    connected: bool = True

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        code: str | None = None,
        retry_after: float | None = None,
        partial: LlmResponse | None = None,
        param: str | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.retry_after = retry_after
        self.partial: LlmResponse | Any = partial
        self.param = param
        self.request_id: str | None = None
        self.rate_limits: dict[str, str] | None = None
        self.failed_inputs: tuple[int, ...] = ()
        self.source = ""
        self.attempts: tuple[Attempt, ...] = ()

    @property
    def message(self) -> str:
        """The cause, without the `source` that `str` puts before it."""
        return str(self.args[0])

    def reworded(self, message: str) -> Self:
        """Replace the message, and return this same error."""
        self.args = (message,)
        return self

    def __str__(self) -> str:
        return f"{self.source}: {self.message}" if self.source else self.message


class TransientError(CallError):
    """Another try, here or elsewhere, may work."""

    retryable = True
    falls_back = True


class ConnectionFailedError(TransientError):
    """The server could not be reached, or the connection broke."""


TimeoutPhase = Literal["first_output", "idle", "total", "caller", "vendor"]


class CallTimeoutError(TransientError):
    """A time limit passed. `phase` says which; `caller` is the call's own `timeout`."""

    def __init__(self, message: str, *, phase: TimeoutPhase = "vendor", **details: Any) -> None:
        super().__init__(message, **details)
        self.phase = phase
        if phase == "caller":
            self.retryable = self.falls_back = False


class RateLimitError(TransientError):
    """The vendor, or the entry's own limits, asked for a slower pace."""


class ServerError(TransientError):
    """The vendor failed or is overloaded."""


class TruncatedStreamError(TransientError):
    """The stream ended without its terminal event."""


class EmptyResponseError(TransientError):
    """The model stopped normally and said nothing."""


class InvalidToolCallError(TransientError):
    """The model produced a tool call that cannot be run."""


class InvalidOutputError(TransientError):
    """The reply does not fit the requested output schema."""

    @property
    def text(self) -> str:
        """What the model wrote."""
        return str(self.partial.text) if self.partial else ""


class UnavailableError(CallError):
    """This model cannot serve the request, but another may."""

    falls_back = True


class DriftError(UnavailableError):
    """The reply fits no accepted shape."""


class ProtocolError(DriftError):
    """The reply is not the protocol at all: HTML, broken JSON, a redirect, or past a size limit."""


class QuotaError(UnavailableError):
    """Credit or a long-term quota is spent."""


class ContextLengthError(UnavailableError):
    """The request is too long for the model."""


class ModelNotFoundError(UnavailableError):
    """The vendor does not serve this model."""


class CapabilityError(UnavailableError):
    """The request needs something that the model or its protocol lacks. Nothing was sent."""


class RejectedError(CallError):
    """The request or its credentials must change."""


class InvalidRequestError(RejectedError):
    """The request is malformed. With a `status`, that is only one vendor's word, so another model is tried."""

    def __init__(self, message: str, **details: Any) -> None:
        super().__init__(message, **details)
        self.falls_back = self.status is not None


class AuthenticationError(RejectedError):
    """The credentials are wrong, or do not allow this."""

    falls_back = True


class PromptRefusedError(RejectedError):
    """The vendor's policy refused the prompt."""


class AllFailedError(CallError):
    """Every member of a route failed. `errors` has each cause, in order."""

    falls_back = True

    def __init__(self, errors: Iterable[CallError] | str) -> None:
        self.errors: tuple[CallError, ...] = ()
        if isinstance(errors, str):
            super().__init__(errors)
            return
        nested = [error.errors if isinstance(error, AllFailedError) else (error,) for error in errors]
        self.errors = tuple(dict.fromkeys(cause for causes in nested for cause in causes))
        lines = [f"{type(error).__name__}: {error}" for error in self.errors]
        super().__init__(
            "\n  ".join(["every model failed:", *lines]),
            retry_after=min((e.retry_after for e in self.errors if e.retry_after is not None), default=None),
            partial=next((error.partial for error in reversed(self.errors) if error.partial), None),
        )
        self.retryable = any(error.retryable for error in self.errors)
