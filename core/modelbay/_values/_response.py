"""What a model answers, whole or as a stream of deltas."""

from __future__ import annotations

from enum import StrEnum
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

from ._attempt import Attempt, FromAttempts
from ._errors import InvalidOutputError
from ._grounding import Citation, TokenLogprob
from ._messages import Message, Reasoning, ToolCall, VendorStep
from ._usage import Usage
from ._value import Unsaved, Value

if TYPE_CHECKING:
    import typing_extensions

    # The default, which Python 3.11 lacks, lets annotations say plain `LlmResponse`.
    T_co = typing_extensions.TypeVar("T_co", covariant=True, default=Any)
else:
    T_co = TypeVar("T_co", covariant=True)


class FinishReason(StrEnum):
    """Why the model stopped. A response's `raw_finish_reason` has the vendor's own word."""

    STOP = "stop"
    MAX_TOKENS = "max_tokens"
    TOOL_CALLS = "tool_calls"
    SAFETY = "safety"
    OTHER = "other"


class LlmResponse(Value, FromAttempts, Generic[T_co], frozen=True):
    """A whole answer. In `LlmResponse[City]`, the `value` is a `City`.

    Attributes:
        message: The ordered parts, ready to append to the history.
        raw_finish_reason: The vendor's own word for `finish_reason`.
        model: The model that answered, as the vendor names it.
        name: The name that the caller asked for.
        attempts: Who was tried, and why each failed.
        parsed: Holds `value`.
    """

    derived_fields: ClassVar[dict[str, Any]] = {"text": str, "cost": float | None}
    unsaved_fields: ClassVar[tuple[str, ...]] = ("parsed",)

    message: Message
    finish_reason: FinishReason
    raw_finish_reason: str | None = None
    usage: Usage | None = None
    model: str = ""
    name: str = ""
    attempts: tuple[Attempt, ...] = ()
    parsed: Unsaved | None = None

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed. A new `message` drops the `value` of the old one."""
        if "message" in changes:
            changes.setdefault("parsed", None)
        return Value.replace(self, **changes)

    def with_value(self, value: Any) -> Self:
        """A copy whose `value` is this one, for a wrapper that parses the output itself."""
        return self.replace(parsed=Unsaved(value))

    @property
    def text(self) -> str:
        """All the text of the answer, without the reasoning."""
        return self.message.text

    @property
    def reasoning(self) -> str:
        """All the reasoning that the vendor shows."""
        return "".join([part.text for part in self.message.parts if type(part) is Reasoning])

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        """Copies, so that code which adds to a call's arguments or pops one leaves the history as it was."""
        return tuple([call.replace() for call in self.message.tool_calls])

    @property
    def citations(self) -> tuple[Citation, ...]:
        """The sources of the answer."""
        return self.message.citations

    @property
    def logprobs(self) -> tuple[TokenLogprob, ...]:
        """One for each token of the text, if the request asked for `logprobs`."""
        return self.message.logprobs

    @property
    def steps(self) -> tuple[VendorStep, ...]:
        """What the vendor's own tools did, such as searches."""
        return tuple([part for part in self.message.parts if type(part) is VendorStep])

    @property
    def value(self) -> T_co:
        """The validated value that the request's `output` asked for. It is not saved as JSON."""
        if self.parsed is None:
            raise InvalidOutputError(
                f"no value: that takes a request with `output` and a normal stop (this one: {self.finish_reason})",
                partial=self,
            )
        value: T_co = self.parsed.held
        return value


class TextDelta(Value, frozen=True, tag="text", gc=False):
    """The next piece of the answer's text."""

    text: str


class ReasoningDelta(Value, frozen=True, tag="reasoning", gc=False):
    """The next piece of the model's reasoning."""

    text: str


class ToolCallDelta(Value, frozen=True, tag="tool_call", gc=False):
    """A fragment of the JSON arguments of call number `index`, for display. Run only the final response's calls."""

    index: int
    id: str
    name: str
    arguments: str


Delta = TextDelta | ReasoningDelta | ToolCallDelta
StreamEvent = Delta | LlmResponse
