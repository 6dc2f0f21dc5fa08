"""What a model answers, whole or as a stream of deltas."""

from __future__ import annotations

from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from msgspec import Meta

from ._errors import InvalidOutputError
from ._messages import Message, Reasoning, ToolCall
from ._value import Unsaved, Value

_Dollars = Annotated[float, Meta(ge=0, le=1e9)]


class FinishReason(StrEnum):
    STOP = "stop"
    MAX_TOKENS = "max_tokens"
    TOOL_CALLS = "tool_calls"
    SAFETY = "safety"
    OTHER = "other"


class Usage(Value, frozen=True):
    """Token counts. `None` is unknown, never zero.

    Attributes:
        input_tokens: All of the prompt, cache reads and writes included.
        output_tokens: All that was generated, reasoning included.
    """

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None
    cache_write_tokens: int | None = None

    @property
    def total_tokens(self) -> int | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        return self.input_tokens + self.output_tokens


class Price(Value, frozen=True):
    """US dollars per million tokens. Cache reads and writes cost as much as other input unless stated."""

    input: _Dollars
    output: _Dollars
    cached: _Dollars | None = None
    cache_write: _Dollars | None = None


class Attempt(Value, frozen=True):
    """One try at one model.

    Attributes:
        name: The catalog entry that was tried.
        model: Its real model name.
        outcome: `skipped` means that nothing was sent; `cancelled`, that the caller left or another member won.
        started: Seconds since the epoch.
        error: The message of the error whose class is named in `error_type`.
        notes: What the adapter wants known, such as history that it could not send.
        estimated_output_tokens: Guessed from the text that arrived, if the vendor's final count never did.
    """

    name: str
    provider: str
    model: str
    outcome: Literal["ok", "failed", "skipped", "cancelled"]
    started: float
    seconds: float
    usage: Usage | None = None
    error_type: str | None = None
    error: str | None = None
    notes: tuple[str, ...] = ()
    owner: str | None = None
    tenant: str | None = None
    price: Price | None = None
    estimated_output_tokens: int | None = None


class LlmResponse(Value, frozen=True):
    """A whole answer.

    Attributes:
        message: The ordered parts, ready to append to the history.
        raw_finish_reason: The vendor's own word for `finish_reason`.
        model: The model that answered, as the vendor names it.
        name: The name that the caller asked for.
        attempts: Who was tried, and why each failed.
        parsed: Holds `value`.
    """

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
        return self.replace(parsed=Unsaved(value))

    @property
    def text(self) -> str:
        return self.message.text

    @property
    def reasoning(self) -> str:
        return "".join([part.text for part in self.message.parts if type(part) is Reasoning])

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        """Copies, so that code which adds to a call's arguments or pops one leaves the history as it was."""
        return tuple([call.replace() for call in self.message.tool_calls])

    @property
    def value(self) -> Any:
        """The validated value that the request's `output` asked for. It is not saved as JSON."""
        if self.parsed is None:
            raise InvalidOutputError(
                f"no value: that takes a request with `output` and a normal stop (this one: {self.finish_reason})",
                partial=self,
            )
        return self.parsed.held


class TextDelta(Value, frozen=True, tag="text", gc=False):
    text: str


class ReasoningDelta(Value, frozen=True, tag="reasoning", gc=False):
    text: str


class ToolCallDelta(Value, frozen=True, tag="tool_call", gc=False):
    """A fragment of the JSON arguments of call number `index`, for display. Run only the final response's calls."""

    index: int
    id: str
    name: str
    arguments: str


Delta = TextDelta | ReasoningDelta | ToolCallDelta
StreamEvent = Delta | LlmResponse
