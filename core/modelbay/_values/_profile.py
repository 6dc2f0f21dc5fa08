"""What is known of a model and its vendor, as data that an entry's `profile` can override."""

import datetime
from typing import Annotated, Literal

from msgspec import Meta

from . import _errors
from ._capabilities import Capabilities
from ._errors import CallError
from ._response import FinishReason
from ._value import Value

_Count = Annotated[int, Meta(ge=1)]
_Text = Annotated[str, Meta(min_length=1)]

ErrorKind = Literal[
    "authentication",
    "context_length",
    "invalid_output",
    "invalid_request",
    "invalid_tool_call",
    "model_not_found",
    "prompt_refused",
    "quota",
    "rate_limit",
    "server",
    "unavailable",
]
_ERROR_CLASSES: dict[ErrorKind, type[CallError]] = {
    "authentication": _errors.AuthenticationError,
    "context_length": _errors.ContextLengthError,
    "invalid_output": _errors.InvalidOutputError,
    "invalid_request": _errors.InvalidRequestError,
    "invalid_tool_call": _errors.InvalidToolCallError,
    "model_not_found": _errors.ModelNotFoundError,
    "prompt_refused": _errors.PromptRefusedError,
    "quota": _errors.QuotaError,
    "rate_limit": _errors.RateLimitError,
    "server": _errors.ServerError,
    "unavailable": _errors.UnavailableError,
}


class ErrorRule(Value, frozen=True, kw_only=True):
    """A vendor's error is of this `kind` if it has one of the `codes`, or its message one of the `phrases`.

    Case is ignored. With `statuses`, the rule holds for those alone, and needs neither codes nor phrases.
    """

    kind: ErrorKind
    codes: tuple[_Text, ...] = ()
    phrases: tuple[_Text, ...] = ()
    statuses: tuple[int, ...] = ()

    def matches(self, error: CallError) -> bool:
        """Whether the rule holds for the vendor's `error`."""
        if self.statuses and error.status not in self.statuses:
            return False
        if not (self.codes or self.phrases):
            return bool(self.statuses)
        code, message = (error.code or "").casefold(), error.message.casefold()
        has_code = any(known.casefold() == code for known in self.codes)
        return has_code or any(phrase.casefold() in message for phrase in self.phrases)


class Profile(Value, frozen=True, kw_only=True):
    """The facts that any provider has. An adapter subclasses this to add its own.

    Attributes:
        capabilities: They win over the adapter's `known_capabilities`, and the entry's own win over them.
        retires: The day on which the vendor ends the model.
        finish_reasons: The meaning of the vendor's finish words.
        errors: The first rule that matches decides an error's class.
        embedding_batch_texts: The most texts in one request for embeddings.
        embedding_batch_tokens: The most tokens in all of them together.
        embedding_usage: Whether the vendor reports the tokens of embeddings.
        query_prefix: What an embedding model wants before a query.
        document_prefix: What it wants before a document.
    """

    capabilities: Capabilities = Capabilities()
    retires: datetime.date | None = None
    finish_reasons: dict[str, FinishReason] = {}
    errors: tuple[ErrorRule, ...] = ()
    embedding_batch_texts: _Count = 64
    embedding_batch_tokens: _Count = 100_000
    embedding_usage: bool = True
    query_prefix: str = ""
    document_prefix: str = ""

    def classify(self, error: CallError) -> CallError:
        """The vendor's `error`, in the class that the first matching rule gives it."""
        if error.status is None:
            return error
        kind = next((_ERROR_CLASSES[rule.kind] for rule in self.errors if rule.matches(error)), None)
        if kind is None or kind is type(error):
            return error
        classified = kind(
            error.message,
            status=error.status,
            code=error.code,
            retry_after=error.retry_after,
            partial=error.partial,
            param=error.param,
        )
        if type(error).retryable and not error.retryable:
            classified.retryable = False  # the vendor said so itself
        return classified
