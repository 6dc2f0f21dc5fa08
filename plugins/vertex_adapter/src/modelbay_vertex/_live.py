"""Gemini Live: text, audio and tool calls over one websocket."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from modelbay import (
    AudioDelta,
    Call,
    CallError,
    CallTimeoutError,
    CapabilityError,
    ConnectionFailedError,
    FinishReason,
    InputTranscript,
    Interrupted,
    InvalidRequestError,
    LiveConfig,
    LiveEvent,
    LiveSession,
    Media,
    Message,
    ToolCall,
    ToolCallDelta,
    ToolResult,
    TruncatedStreamError,
    TurnComplete,
)
from modelbay.wire import MISREAD, Json, Place, Renames, WebSocket, drift, fit_history, holds, optional, required

from ._errors import google_error
from ._grounding import GROUNDING_KEYS
from ._live_tools import live_declaration
from ._llm import GenerateContentLlm
from ._parts import PartReader, read_blob
from ._reply import GeminiReply
from ._request import check_parallel_calls, conversation, function_response, media_outside

#: The keys of a message that end a turn, and stand in for a finish reason.
_ENDINGS = {"turnComplete": FinishReason.STOP, "toolCall": FinishReason.TOOL_CALLS, "interrupted": FinishReason.OTHER}
_SPEECH_KEYS = frozenset({"modelTurn", "outputTranscription", "inputTranscription", "interimInputTranscription"})
_FLAGS = frozenset({"turnComplete", "interrupted", "generationComplete", "waitingForInput"})
_TRANSCRIPT_KEYS = frozenset({"text", "languageCode", "speakerLabel", "startOffset", "endOffset"})
_PARTS = "serverContent.modelTurn.parts[]"
_MESSAGE = Place(
    "",
    {"serverContent", "toolCall"},
    {"serverContent": holds(*_SPEECH_KEYS, *_FLAGS), "toolCall": holds("functionCalls")},
)
_CONTENT = Place("serverContent.", _SPEECH_KEYS, {"modelTurn": holds("parts"), "outputTranscription": holds("text")})


@asynccontextmanager
async def open_session(llm: GenerateContentLlm[Any], config: LiveConfig) -> AsyncIterator[LiveSession]:
    setup = _setup(llm, config)
    async with llm.websocket(llm.live_url) as socket:
        await socket.send({"setup": setup})
        refusal = await _refusal(llm, socket)
        if refusal:
            raise socket.clean(refusal)
        yield GeminiSession(llm, socket, detect_turns=config.detect_turns)


async def _refusal(llm: GenerateContentLlm[Any], socket: WebSocket) -> CallError | None:
    """Why the server did not confirm the session. It is raised elsewhere, since its reply may echo the key."""
    try:
        async with asyncio.timeout(llm.policy.timeout.idle):
            greeting = await socket.receive()
    except TimeoutError:
        return CallTimeoutError("the server did not confirm the live session in time", phase="idle")
    if greeting is None:
        return ConnectionFailedError("the server closed the live session before confirming it")
    if "setupComplete" in greeting:
        return None
    return llm.profile.classify(google_error(200, greeting) or drift("setupComplete", "is missing", greeting))


def _setup(llm: GenerateContentLlm[Any], config: LiveConfig) -> Json:
    generation = llm.generation_config(config)
    generation["responseModalities"] = [config.modality.upper()]
    setup: Json = {"model": llm.resource, "generationConfig": generation}
    if config.voice:
        generation["speechConfig"] = {"voiceConfig": {"prebuiltVoiceConfig": {"voiceName": config.voice}}}
    if config.system:
        setup["systemInstruction"] = {"parts": [{"text": config.system}]}
    if config.tools:
        check_parallel_calls(config)
        for tool in config.tools:
            if not llm.valid_tool_name.fullmatch(tool.name):
                raise CapabilityError(f"rename the tool {tool.name[:80]!r} to match {llm.valid_tool_name.pattern}")
        # A model that thinks in the background refuses blocking calls, and says when it is still at work.
        thinks = generation.get("thinkingConfig", {}).get("thinkingLevel", "MINIMAL") != "MINIMAL"
        behavior = {"behavior": "BLOCKING"} if llm.profile.live_calls == "blocking_on_request" and not thinks else {}
        setup["tools"] = [{"functionDeclarations": [live_declaration(tool) | behavior for tool in config.tools]}]
    if config.modality == "audio":
        setup["outputAudioTranscription"] = {}
    if config.transcribe_input:
        setup["inputAudioTranscription"] = {}
    if not config.detect_turns:
        setup["realtimeInputConfig"] = {"automaticActivityDetection": {"disabled": True}}
    return llm.with_extra(setup, config)


class GeminiSession(LiveSession):
    input_audio_type = "audio/pcm;rate=16000"

    def __init__(self, llm: GenerateContentLlm[Any], socket: WebSocket, *, detect_turns: bool) -> None:
        self._llm = llm
        self._socket = socket
        self._detect_turns = detect_turns
        self._speaking = False
        #: Kept here, so that a caller who stops iterating and starts again misses nothing.
        self._events: deque[LiveEvent | CallError] = deque()
        self._unanswered: dict[str, ToolCall] = {}
        self._cancelled: set[str] = set()
        self._answers: dict[str, Json] = {}
        #: Whether the last turn was tool calls, whose own `turnComplete` may yet come.
        self._after_calls = False
        self._begin_turn()

    async def send_messages(self, messages: Sequence[Message], *, respond: bool = True) -> None:
        llm = self._llm
        system, turns = conversation(fit_history(messages, llm.origin, llm.valid_call_id, Call(llm.name)), llm.profile)
        if system:
            raise InvalidRequestError("a Gemini session takes system text only as it opens: connect(system=...)")
        await self._socket.send({"clientContent": {"turns": turns, "turnComplete": respond}})

    async def send_audio(self, data: bytes) -> None:
        if not (self._detect_turns or self._speaking):
            self._speaking = True
            await self._socket.send({"realtimeInput": {"activityStart": {}}})
        await self._socket.send({"realtimeInput": {"audio": {"mimeType": self.input_audio_type, "data": data}}})

    async def send_frame(self, image: Media) -> None:
        if image.data is None:
            raise InvalidRequestError("a frame is sent as bytes, not as a URL")
        await self._socket.send({"realtimeInput": {"video": {"mimeType": image.mime_type, "data": image.data}}})

    async def end_audio(self) -> None:
        if self._detect_turns:
            await self._socket.send({"realtimeInput": {"audioStreamEnd": True}})
        elif self._speaking:
            self._speaking = False
            await self._socket.send({"realtimeInput": {"activityEnd": {}}})

    async def send_tool_results(self, *results: ToolResult) -> None:
        for result in results:
            if result.call_id not in self._unanswered and result.call_id not in self._cancelled:
                raise InvalidRequestError(f"the tool result for {result.call_id!r} answers no open call")
            other = media_outside(result, self._llm.profile)
            if other:
                raise CapabilityError(f"this live model cannot read {other[0].mime_type} in a tool's result; send text")
        for result in results:
            if call := self._unanswered.pop(result.call_id, None):
                self._answers[call.id] = function_response(call, result, self._llm.profile)
        await self._send_answers()

    async def interrupt(self) -> None:
        # Any client content stops the model, and this adds nothing to the conversation.
        await self._socket.send({"clientContent": {"turnComplete": False}})

    async def receive(self) -> AsyncIterator[LiveEvent]:
        while True:
            while self._events:
                event = self._events.popleft()
                if isinstance(event, CallError):
                    raise self._socket.clean(event)
                yield event
            if not await self._receive_message():
                return

    async def _receive_message(self) -> bool:
        """Queue the next message's events, and say whether the session goes on.

        The message may echo the key, so it stays out of the frame that raises its error.
        """
        try:
            await self._send_answers()
            message = await self._socket.receive()
        except CallError as error:
            self._fail(error)
            return True
        if message is not None:
            self._take(message)
        elif self._under_way and not self._interrupted:
            self._fail(TruncatedStreamError("the live session closed in the middle of a turn"))
        else:
            return False
        return True

    async def _send_answers(self) -> None:
        if self._answers and not self._unanswered:
            answers, self._answers = self._answers, {}
            await self._socket.send({"toolResponse": {"functionResponses": list(answers.values())}})

    def _begin_turn(self) -> None:
        self._reply = GeminiReply(self._llm.model, self._llm.origin, streaming=True, profile=self._llm.profile)
        self._parts = PartReader(self._reply, _PARTS)
        self._under_way = self._interrupted = False

    def _fail(self, error: CallError) -> None:
        error = self._llm.profile.classify(error)
        error.partial = self._reply.partial()
        self._events.append(error)
        self._begin_turn()

    def _take(self, message: Json) -> None:
        try:
            self._read(message)
        except CallError as error:
            self._fail(error)
        except MISREAD:
            self._fail(drift("a message", "has an unexpected form", message))

    def _read(self, message: Json) -> None:
        if "error" in message:
            raise google_error(200, message) or drift("error", "is in no known shape", message)
        content = optional(message, "serverContent", dict) or {}
        # A session has no end to wait for, so each message is judged by itself.
        renames = Renames()
        renames.watch(message, _MESSAGE)
        if _SPEECH_KEYS.isdisjoint(content):
            renames.watch(content, _CONTENT)
        if not GROUNDING_KEYS.isdisjoint(content):
            self._reply.grounding().read(content, renames)
        renames.check(answered=True)
        counts = optional(message, "usageMetadata", dict)
        if counts and any(key.endswith("TokenCount") for key in counts):
            self._reply.counts = counts
        if cancellation := optional(message, "toolCallCancellation", dict):
            ids = tuple(required(cancellation, "ids", list, "toolCallCancellation"))
            self._cancelled.update(ids)
            for call_id in ids:
                self._unanswered.pop(call_id, None)
                self._answers.pop(call_id, None)
            self._events.append(Interrupted(ids))
        self._read_content(content)
        if (calls := optional(message, "toolCall", dict)) is not None:
            self._parts.end_steps()
            for call in required(calls, "functionCalls", list, "toolCall"):
                self._parts.call(call)
            self._end_turn("toolCall")
            return
        # Beside speech, an unknown flag is metadata. On its own, it may be a renamed `turnComplete`.
        known_flags = _FLAGS if _SPEECH_KEYS.isdisjoint(content) else None
        if optional(content, "turnComplete", bool, "serverContent", known_flags):
            self._complete_turn(content)

    def _complete_turn(self, content: Json) -> None:
        """End the turn, unless this `turnComplete` comes before the answer."""
        reason = optional(content, "turnCompleteReason", str, "serverContent")
        closes_calls = self._after_calls and not self._under_way
        closes_calls &= bool(self._unanswered) or self._llm.profile.live_calls == "closed_separately"
        goes_on = closes_calls or content.get("interactionStatus") == "IN_PROGRESS"
        if self._interrupted:
            self._end_turn("interrupted")
        elif goes_on and reason in (None, "TURN_COMPLETE_REASON_UNSPECIFIED"):
            self._after_calls = False
            if self._reply.counts:
                self._reply.begin_next_request()
        else:
            self._end_turn(reason or "turnComplete")

    def _read_content(self, content: Json) -> None:
        if heard := _transcript(content, "inputTranscription"):
            self._events.append(InputTranscript(heard))
        turn = optional(content, "modelTurn", dict, "serverContent") or {}
        for part in optional(turn, "parts", list, "serverContent.modelTurn", {"role", "parts"}) or ():
            self._under_way = True
            if (blob := part.get("inlineData")) and blob["mimeType"].startswith("audio/"):
                mime_type, data = read_blob(blob, f"{_PARTS}.inlineData")
                self._events.append(AudioDelta(data, mime_type))
            else:
                self._parts.read(part)
                self._show_text()
        if said := _transcript(content, "outputTranscription"):
            self._under_way = True
            self._reply.text(said)
            self._show_text()
        if optional(content, "interrupted", bool, "serverContent"):
            self._interrupted = True
            self._events.append(Interrupted())

    def _show_text(self) -> None:
        self._events.extend(delta for delta in self._reply.take_deltas() if not isinstance(delta, ToolCallDelta))

    def _end_turn(self, reason: str) -> None:
        self._after_calls = reason == "toolCall"
        self._parts.end_steps()
        self._reply.finish(reason, _ENDINGS.get(reason))
        self._llm.profile.check_ending(reason)
        if self._reply.counts or self._reply.usage is None:
            self._reply.read_counts()
        response = self._reply.build()
        self._unanswered.update({call.id: call for call in response.tool_calls})
        self._events.extend([*response.tool_calls, TurnComplete(response)])
        self._begin_turn()


def _transcript(content: Json, key: str) -> str | None:
    transcription = optional(content, key, dict, "serverContent") or {}
    return optional(transcription, "text", str, f"serverContent.{key}", _TRANSCRIPT_KEYS)
