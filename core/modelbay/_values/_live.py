"""Live sessions: text and audio in both directions over one open connection."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Literal

from msgspec.structs import force_setattr

from ._errors import CallError, InvalidRequestError
from ._messages import Media, Message, ToolCall, ToolResult
from ._request import Settings
from ._response import LlmResponse, ReasoningDelta, TextDelta
from ._tools import Tool, as_tools
from ._value import Value


class LiveConfig(Settings, frozen=True, kw_only=True):
    """How to open a session.

    Attributes:
        modality: What the model answers in. Spoken answers come with their transcript as text deltas.
        transcribe_input: Also report what the user said, as `InputTranscript` events.
        detect_turns: Whether the vendor decides when the user has stopped speaking. If not, call `end_audio`.
    """

    system: str | None = None
    tools: tuple[Tool, ...] = ()
    modality: Literal["text", "audio"] = "text"
    voice: str | None = None
    transcribe_input: bool = False
    detect_turns: bool = True

    def __post_init__(self) -> None:
        Settings.__post_init__(self)
        force_setattr(self, "tools", as_tools(self.tools))
        if self.modality not in ("text", "audio"):
            raise InvalidRequestError("modality is 'text' or 'audio'")


class AudioDelta(Value, frozen=True):
    """A piece of the model's speech, in the format that `mime_type` names."""

    data: bytes
    mime_type: str


class InputTranscript(Value, frozen=True):
    """Part of what the user said."""

    text: str


class Interrupted(Value, frozen=True):
    """The user spoke over the model: stop playing its audio, and drop the tool calls listed here."""

    cancelled_calls: tuple[str, ...] = ()


class TurnComplete(Value, frozen=True):
    """The end of a model turn, with its text, tool calls, finish reason and usage."""

    response: LlmResponse


LiveEvent = TextDelta | ReasoningDelta | AudioDelta | InputTranscript | ToolCall | Interrupted | TurnComplete


class LiveSession(ABC):
    """An open session. Iterate over it for events; the iteration ends when the vendor closes it normally.

    An error raised while iterating may leave the session open: iterate again to go on.
    """

    #: The audio format that `send_audio` takes.
    input_audio_type: str = "audio/pcm;rate=24000"
    #: Set by `BaseLlm.connect`, so that observers hear of each turn.
    on_turn: Callable[[LlmResponse | CallError], None] | None = None

    @abstractmethod
    async def send_messages(self, messages: Sequence[Message], *, respond: bool = True) -> None:
        """Add turns to the conversation and, with `respond`, ask for an answer."""

    @abstractmethod
    async def send_audio(self, data: bytes) -> None:
        """Send a piece of the user's speech, in `input_audio_type`."""

    @abstractmethod
    async def end_audio(self) -> None:
        """Say that the user has stopped speaking."""

    @abstractmethod
    async def send_tool_results(self, *results: ToolResult) -> None:
        """Answer tool calls. The model goes on once all of a turn's calls are answered."""

    @abstractmethod
    async def interrupt(self) -> None:
        """Stop the answer that is under way."""

    @abstractmethod
    def receive(self) -> AsyncIterator[LiveEvent]:
        """For adapters: the vendor's events, normalised. Callers iterate over the session itself."""

    async def send(self, *parts: str | Media) -> None:
        """Send a user turn and ask for an answer."""
        await self.send_messages([Message.user(*parts)])

    async def send_frame(self, image: Media) -> None:
        """Show the model a frame of a camera or screen, without asking for an answer or interrupting one."""
        await self.send_messages([Message.user(image)], respond=False)

    async def __aiter__(self) -> AsyncIterator[LiveEvent]:
        try:
            async for event in self.receive():
                if self.on_turn and isinstance(event, TurnComplete):
                    self.on_turn(event.response)
                yield event
        except CallError as error:
            if self.on_turn:
                self.on_turn(error)
            raise
