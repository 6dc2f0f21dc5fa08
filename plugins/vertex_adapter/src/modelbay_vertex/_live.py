"""Gemini Live: text, audio and tool calls over one websocket."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Sequence, Set
from contextlib import asynccontextmanager
from typing import Any

from modelbay import (
    AudioDelta,
    Call,
    CallError,
    CallTimeoutError,
    ConnectionFailedError,
    FinishReason,
    InputTranscript,
    Interrupted,
    InvalidRequestError,
    LiveConfig,
    LiveEvent,
    LiveSession,
    Message,
    Reply,
    ToolCall,
    ToolCallDelta,
    ToolResult,
    TruncatedStreamError,
    TurnComplete,
)
from modelbay.wire import MISREAD, Json, WebSocket, drift, fit_history, optional, required

from ._errors import check_ending, google_error
from ._llm import GenerateContentLlm
from ._parts import PartReader, read_blob
from ._request import conversation, function_response, generation_config, tool_list
from ._shape import CONTENT_KEYS
from ._usage import read_usage

_ENDINGS = {
    "turnComplete": FinishReason.STOP,
    "TURN_COMPLETE_REASON_UNSPECIFIED": FinishReason.STOP,
    "toolCall": FinishReason.TOOL_CALLS,
    **dict.fromkeys(
        [
            "interrupted",
            "NEED_MORE_INPUT",
            "RESPONSE_REJECTED",
            "MAX_REGENERATION_REACHED",
            "INPUT_OTHER",
            "GENERATED_OTHER",
        ],
        FinishReason.OTHER,
    ),
    **dict.fromkeys(
        [
            "BLOCKLIST",
            "PROHIBITED_INPUT_CONTENT",
            "IMAGE_PROHIBITED_INPUT_CONTENT",
            "INPUT_TEXT_CONTAIN_PROMINENT_PERSON_PROHIBITED",
            "INPUT_IMAGE_CELEBRITY",
            "INPUT_IMAGE_PHOTO_REALISTIC_CHILD_PROHIBITED",
            "INPUT_TEXT_NCII_PROHIBITED",
            "INPUT_IP_PROHIBITED",
            "UNSAFE_PROMPT_FOR_IMAGE_GENERATION",
            "GENERATED_IMAGE_SAFETY",
            "GENERATED_CONTENT_SAFETY",
            "GENERATED_AUDIO_SAFETY",
            "GENERATED_VIDEO_SAFETY",
            "GENERATED_CONTENT_PROHIBITED",
            "GENERATED_CONTENT_BLOCKLIST",
            "GENERATED_IMAGE_PROHIBITED",
            "GENERATED_IMAGE_CELEBRITY",
            "GENERATED_IMAGE_PROMINENT_PEOPLE_DETECTED_BY_REWRITER",
            "GENERATED_IMAGE_IDENTIFIABLE_PEOPLE",
            "GENERATED_IMAGE_MINORS",
            "OUTPUT_IMAGE_IP_PROHIBITED",
        ],
        FinishReason.SAFETY,
    ),
}
_MESSAGE_KEYS = frozenset({"serverContent", "toolCall"})
_SPEECH_KEYS = frozenset({"modelTurn", "outputTranscription", "inputTranscription", "interimInputTranscription"})
_FLAGS = frozenset({"turnComplete", "interrupted", "generationComplete", "waitingForInput"})
_TRANSCRIPT_KEYS = frozenset({"text", "languageCode", "speakerLabel", "startOffset", "endOffset"})
_PARTS = "serverContent.modelTurn.parts[]"


@asynccontextmanager
async def open_session(llm: GenerateContentLlm[Any], config: LiveConfig) -> AsyncIterator[LiveSession]:
    setup = _setup(llm, config)
    async with llm.websocket(llm.live_url) as socket:
        await socket.send({"setup": setup})
        try:
            async with asyncio.timeout(llm.policy.timeout.idle):
                greeting = await socket.receive()
        except TimeoutError:
            raise CallTimeoutError("the server did not confirm the live session in time", phase="idle") from None
        if greeting is None:
            raise ConnectionFailedError("the server closed the live session before confirming it")
        if "setupComplete" not in greeting:
            raise socket.clean(google_error(200, greeting) or drift("setupComplete", "is missing", greeting))
        yield GeminiSession(llm, socket, detect_turns=config.detect_turns)


def _setup(llm: GenerateContentLlm[Any], config: LiveConfig) -> Json:
    generation = generation_config(config, llm.thinking(config))
    generation["responseModalities"] = [config.modality.upper()]
    setup: Json = {"model": llm.resource, "generationConfig": generation}
    if config.voice:
        generation["speechConfig"] = {"voiceConfig": {"prebuiltVoiceConfig": {"voiceName": config.voice}}}
    if config.system:
        setup["systemInstruction"] = {"parts": [{"text": config.system}]}
    if config.tools:
        setup["tools"] = tool_list(config.tools, config)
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
        self._begin_turn()

    async def send_messages(self, messages: Sequence[Message], *, respond: bool = True) -> None:
        llm = self._llm
        system, turns = conversation(fit_history(messages, llm.origin, llm.valid_call_id, Call(llm.name)), llm.traits)
        if system:
            raise InvalidRequestError("a Gemini session takes system text only as it opens: connect(system=...)")
        await self._socket.send({"clientContent": {"turns": turns, "turnComplete": respond}})

    async def send_audio(self, data: bytes) -> None:
        if not (self._detect_turns or self._speaking):
            self._speaking = True
            await self._socket.send({"realtimeInput": {"activityStart": {}}})
        await self._socket.send({"realtimeInput": {"audio": {"mimeType": self.input_audio_type, "data": data}}})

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
        for result in results:
            if call := self._unanswered.pop(result.call_id, None):
                self._answers[call.id] = function_response(call, result)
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
            try:
                await self._send_answers()
                message = await self._socket.receive()
            except CallError as error:
                self._fail(error)
                continue
            if message is not None:
                self._take(message)
            elif self._under_way and not self._interrupted:
                self._fail(TruncatedStreamError("the live session closed in the middle of a turn"))
            else:
                return

    async def _send_answers(self) -> None:
        if self._answers and not self._unanswered:
            answers, self._answers = self._answers, {}
            await self._socket.send({"toolResponse": {"functionResponses": list(answers.values())}})

    def _begin_turn(self) -> None:
        self._reply = Reply(self._llm.model, self._llm.origin, streaming=True)
        self._parts = PartReader(self._reply, _PARTS)
        self._under_way = self._interrupted = False

    def _fail(self, error: CallError) -> None:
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
        _check_not_moved(message, _MESSAGE_KEYS, {*_SPEECH_KEYS, *_FLAGS, "functionCalls"}, "a message")
        if counts := optional(message, "usageMetadata", dict):
            self._reply.usage = read_usage(counts)[0] or self._reply.usage
        if cancellation := optional(message, "toolCallCancellation", dict):
            ids = tuple(required(cancellation, "ids", list, "toolCallCancellation"))
            self._cancelled.update(ids)
            for call_id in ids:
                self._unanswered.pop(call_id, None)
                self._answers.pop(call_id, None)
            self._events.append(Interrupted(ids))
        content = optional(message, "serverContent", dict) or {}
        self._read_content(content)
        if (calls := optional(message, "toolCall", dict)) is not None:
            for call in required(calls, "functionCalls", list, "toolCall"):
                self._parts.call(call)
            self._end_turn("toolCall")
        elif optional(
            content, "turnComplete", bool, "serverContent", None if content.keys() & _SPEECH_KEYS else _FLAGS
        ):
            reason = optional(content, "turnCompleteReason", str, "serverContent")
            self._end_turn("interrupted" if self._interrupted else reason or "turnComplete")

    def _read_content(self, content: Json) -> None:
        _check_not_moved(content, _SPEECH_KEYS, {"parts", "text"}, "serverContent")
        if heard := _transcript(content, "inputTranscription"):
            self._events.append(InputTranscript(heard))
        turn = optional(content, "modelTurn", dict, "serverContent") or {}
        for part in optional(turn, "parts", list, "serverContent.modelTurn", CONTENT_KEYS) or ():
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
        self._reply.finish(reason, _ENDINGS.get(reason))
        check_ending(reason, None)
        response = self._reply.build()
        self._unanswered.update({call.id: call for call in response.tool_calls})
        self._events.extend([*response.tool_calls, TurnComplete(response)])
        self._begin_turn()


def _transcript(content: Json, key: str) -> str | None:
    transcription = optional(content, key, dict, "serverContent") or {}
    return optional(transcription, "text", str, f"serverContent.{key}", _TRANSCRIPT_KEYS)


def _check_not_moved(node: Json, answer_keys: Set[str], inner_keys: Set[str], path: str) -> None:
    """New kinds of notice are common in a session, so one is drift only if it holds what an answer would."""
    if answer_keys.isdisjoint(node):
        for key, held in node.items():
            if type(held) is dict and not inner_keys.isdisjoint(held):
                raise drift(path, f"has its answer under the unknown key {key[:40]!r}", node)
