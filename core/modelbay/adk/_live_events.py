"""A live session's events, as ADK's responses."""

from __future__ import annotations

from collections.abc import Iterator

from google.adk.models.llm_response import LlmResponse as AdkResponse
from google.genai import types

from modelbay._values import (
    AudioDelta,
    FinishReason,
    InputTranscript,
    Interrupted,
    LiveEvent,
    ReasoningDelta,
    TextDelta,
    ToolCall,
    TurnComplete,
)

from ._responses import Fragments, ending_of, part_of


class Turn:
    """The turn under way. ADK shows fragments and stores only whole texts, so each text is sent both ways.

    Attributes:
        answering: Whether the model has begun an answer and not ended it.
    """

    def __init__(self, *, spoken: bool, hide_thoughts: bool) -> None:
        self.answering = False
        self._spoken = spoken
        self._hide_thoughts = hide_thoughts
        self._fragments = Fragments()
        self._heard: list[str] = []
        self._said: list[str] = []

    def translate(self, event: LiveEvent) -> Iterator[AdkResponse]:
        if not isinstance(event, InputTranscript):
            self.answering = not isinstance(event, Interrupted | TurnComplete)
        match event:
            case AudioDelta(data, mime_type):
                yield _holding(types.Part(inline_data=types.Blob(data=data, mime_type=mime_type)))
            case TextDelta(text):
                self._said.append(text)
                yield _transcript("output", text, whole=False) if self._spoken else self._fragments.text(text)
            case ReasoningDelta(text) if not self._hide_thoughts:
                yield self._fragments.thought(text)
            case InputTranscript(text):
                self._heard.append(text)
                yield _transcript("input", text, whole=False)
            case ToolCall():
                yield from self.flush()
                yield _holding(part_of(event))
            case Interrupted():
                yield from self.flush()
                yield AdkResponse(interrupted=True)
            case TurnComplete(response):
                yield from self.flush()
                ending = ending_of(response)
                # To ADK's clients a complete turn means "speak now", but after a tool the model goes on.
                ending.turn_complete = None if response.finish_reason is FinishReason.TOOL_CALLS else True
                yield ending

    def flush(self) -> Iterator[AdkResponse]:
        """The whole of what has so far been sent in fragments."""
        heard, said = "".join(self._heard), "".join(self._said)
        self._heard, self._said = [], []
        if heard:
            yield _transcript("input", heard, whole=True)
        if said:
            yield _transcript("output", said, whole=True) if self._spoken else _holding(types.Part(text=said))


def _holding(part: types.Part) -> AdkResponse:
    return AdkResponse(content=types.Content(role="model", parts=[part]))


def _transcript(side: str, text: str, *, whole: bool) -> AdkResponse:
    transcription = types.Transcription(text=text, finished=whole)
    if side == "input":
        return AdkResponse(input_transcription=transcription, partial=not whole)
    return AdkResponse(output_transcription=transcription, partial=not whole)
