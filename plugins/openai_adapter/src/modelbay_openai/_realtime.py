"""Live sessions on the Realtime API."""

import asyncio
import logging
import re
from base64 import b64decode
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from time import monotonic

from modelbay import (
    AudioDelta,
    Call,
    CallError,
    CallTimeoutError,
    CapabilityError,
    ConnectionFailedError,
    InputTranscript,
    Interrupted,
    InvalidRequestError,
    LiveConfig,
    LiveEvent,
    LiveSession,
    Media,
    Message,
    Reply,
    Text,
    TextDelta,
    ToolCall,
    ToolResult,
    TruncatedStreamError,
    TurnComplete,
)
from modelbay.wire import MISREAD, Json, WebSocket, drift, fit_history, optional, required, translate_settings

from ._errors import failure
from ._llm import FamilyLlm, result_text
from ._responses import function_call
from ._usage import REALTIME_USAGE, read_usage

log = logging.getLogger("modelbay")

_SETTING_NAMES = {
    "max_tokens": "max_output_tokens",
    "parallel_tool_calls": "parallel_tool_calls",
    "reasoning_effort": None,
}
_CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,32}")
_PCM = {"type": "audio/pcm", "rate": 24000}
# The names without `output_` are the beta's, which some servers still send.
_TEXT_EVENTS = (
    "response.output_text.delta",
    "response.output_audio_transcript.delta",
    "response.text.delta",
    "response.audio_transcript.delta",
)
_AUDIO_EVENTS = ("response.output_audio.delta", "response.audio.delta")
#: A byte of silence in the telephone formats. In PCM it is zero.
_SILENCE = {"audio/pcmu": b"\xff", "audio/pcma": b"\xd5"}
_TRANSCRIPTION = "conversation.item.input_audio_transcription."


@asynccontextmanager
async def open_session(
    llm: FamilyLlm, url: str, config: LiveConfig, transcription_model: str
) -> AsyncIterator[LiveSession]:
    settings = llm.with_extra(_session_settings(llm, config, transcription_model), config)
    try:
        audio_types = [_audio_type(settings["audio"][side]["format"]) for side in ("input", "output")]
    except MISREAD:
        raise InvalidRequestError("an audio format in `extra` is an object such as {'type': 'audio/pcmu'}") from None
    async with llm.websocket(url) as socket:
        try:
            async with asyncio.timeout(llm.policy.timeout.idle):
                await _expect(llm, socket, "session.created")
                await socket.send({"type": "session.update", "session": settings})
                await _expect(llm, socket, "session.updated")
        except TimeoutError:
            raise CallTimeoutError("the server did not confirm the live session in time", phase="idle") from None
        detects_turns = settings["audio"]["input"].get("turn_detection", True) is not None
        yield RealtimeSession(llm, socket, audio_types, detects_turns)


def _session_settings(llm: FamilyLlm, config: LiveConfig, transcription_model: str) -> Json:
    heard: Json = {"format": _PCM}
    if not config.detect_turns:
        heard["turn_detection"] = None
    if config.transcribe_input:
        heard["transcription"] = {"model": transcription_model}
    settings: Json = {
        "type": "realtime",
        "output_modalities": [config.modality],
        "audio": {"input": heard, "output": {"format": _PCM} | ({"voice": config.voice} if config.voice else {})},
        **translate_settings(config, _SETTING_NAMES),
    }
    if config.system:
        settings["instructions"] = config.system
    if config.reasoning_effort:
        settings["reasoning"] = {"effort": config.reasoning_effort}
    if any(tool.strict for tool in config.tools):
        raise CapabilityError("the Realtime API has no strict tools; unset `strict`")
    if config.tools:
        functions = llm.functions([tool.replace(strict=None) for tool in config.tools])
        settings["tools"] = [{"type": "function", **function} for function in functions]
    return settings


async def _expect(llm: FamilyLlm, socket: WebSocket, kind: str) -> None:
    while (event := await socket.receive()) is not None:
        if event.get("type") == kind:
            return
        if event.get("type") == "error":
            raise socket.clean(llm.profile.classify(failure(event.pop("error", None), "the live session was refused")))
    raise ConnectionFailedError("the server closed the live session before it began")


class _Speech:
    """The model's latest spoken item. It is taken to be played as it arrives, at its natural speed."""

    def __init__(self, item_id: object, content_index: object) -> None:
        self.item_id = item_id
        self.content_index = content_index
        self.began = monotonic()
        self.seconds = 0.0


class RealtimeSession(LiveSession):
    """The vendor runs one response at a time, so a request for another waits here until its turn."""

    def __init__(self, llm: FamilyLlm, socket: WebSocket, audio_types: list[str], detects_turns: bool) -> None:
        self._llm = llm
        self._socket = socket
        self.input_audio_type, self._output_type = audio_types
        self._detects_turns = detects_turns
        # Kept here, so that a caller who stops iterating and starts again misses none.
        self._events: deque[LiveEvent] = deque()
        #: The text so far of the response under way, or `None` between responses.
        self._said: list[str] | None = None
        self._speech: _Speech | None = None
        self._unanswered: set[str] = set()
        self._transcribed: set[object] = set()
        #: A response was requested, and the server has not yet begun it.
        self._asked = False
        #: Another response is to be requested once the current one ends.
        self._wants_response = False

    async def send_messages(self, messages: Sequence[Message], *, respond: bool = True) -> None:
        if any(message.tool_calls for message in messages):
            messages = fit_history(messages, self._llm.origin, _CALL_ID, Call(self._llm.name))
        for item in [item for message in messages for item in _items(message)]:
            if item["type"] == "function_call_output":
                self._unanswered.discard(item["call_id"])
            await self._socket.send({"type": "conversation.item.create", "item": item})
        if respond:
            await self._respond()

    async def send_audio(self, data: bytes) -> None:
        await self._socket.send({"type": "input_audio_buffer.append", "audio": data})

    async def end_audio(self) -> None:
        if self._detects_turns:
            # The vendor ends a turn only on hearing silence, and refuses a commit once it has.
            mime_type = self.input_audio_type
            await self.send_audio(_SILENCE.get(mime_type, b"\0") * _bytes_per_second(mime_type))
        else:
            await self._socket.send({"type": "input_audio_buffer.commit"})
            await self._respond()

    async def send_tool_results(self, *results: ToolResult) -> None:
        await self.send_messages([Message.tool(*results)], respond=False)
        if results and not self._unanswered:
            await self._respond()

    async def interrupt(self) -> None:
        self._wants_response = False
        if self._asked or self._said is not None:
            await self._socket.send({"type": "response.cancel"})
        await self._stop_speech()

    async def receive(self) -> AsyncIterator[LiveEvent]:
        while True:
            while self._events:
                yield self._events.popleft()
            event = await self._socket.receive()
            if event is None:
                break
            try:
                await self._handle(event)
            except CallError as error:
                problem = self._llm.profile.classify(error)
            except MISREAD:
                problem = drift("a live event", "has an unexpected form", event)
            else:
                continue
            del event  # it may echo the key, and this frame is in the error's traceback
            problem = self._socket.clean(problem)
            raise problem
        if self._said is not None:
            reply, self._said = self._reply("".join(self._said)), None
            raise TruncatedStreamError("the live session closed in the middle of a turn", partial=reply.partial())

    async def _respond(self) -> None:
        self._wants_response = self._asked or self._said is not None
        if not self._wants_response:
            self._asked = True
            await self._socket.send({"type": "response.create"})

    async def _stop_speech(self) -> bool:
        """Make the vendor forget what the user did not get to hear, and say whether there was any."""
        speech, self._speech = self._speech, None
        if speech is None:
            return False
        heard = monotonic() - speech.began
        if heard >= speech.seconds:
            return False
        place = {"item_id": speech.item_id, "content_index": speech.content_index, "audio_end_ms": int(heard * 1000)}
        await self._socket.send({"type": "conversation.item.truncate", **place})
        return True

    async def _handle(self, event: Json) -> None:
        kind = required(event, "type", str)
        if kind in _AUDIO_EVENTS:
            self._hear(event, b64decode(required(event, "delta", str, kind)))
        elif kind in _TEXT_EVENTS:
            self._said = self._said or []
            self._said.append(required(event, "delta", str, kind))
            self._events.append(TextDelta(self._said[-1]))
        elif kind == "response.created":
            self._said, self._asked = [], False
        elif kind == "response.done":
            said, self._said, self._asked = "".join(self._said or ()), None, False
            try:
                self._end_turn(event, said)
            finally:
                if self._wants_response and not self._unanswered:
                    await self._respond()
        elif kind == "input_audio_buffer.speech_started":
            if await self._stop_speech() or self._said is not None:
                self._events.append(Interrupted())
        elif kind.startswith(_TRANSCRIPTION):
            self._transcript(kind.removeprefix(_TRANSCRIPTION), event)
        elif kind == "error":
            self._refused(failure(event.get("error"), "the live session failed"))

    def _refused(self, error: CallError) -> None:
        """Raise `error`, unless it only says that a response began or ended while our request was on its way."""
        if error.code == "response_cancel_not_active":
            return
        self._asked = False
        if error.code != "conversation_already_has_active_response":
            raise error
        self._wants_response = True

    def _hear(self, event: Json, data: bytes) -> None:
        if self._speech is None or self._speech.item_id != event.get("item_id"):
            self._speech = _Speech(event.get("item_id"), event.get("content_index", 0))
        self._speech.seconds += len(data) / _bytes_per_second(self._output_type)
        self._events.append(AudioDelta(data, self._output_type))

    def _transcript(self, stage: str, event: Json) -> None:
        item_id = event.get("item_id")
        if stage == "delta":
            self._transcribed.add(item_id)
            self._events.append(InputTranscript(required(event, "delta", str)))
        elif stage == "completed":
            if item_id not in self._transcribed:
                self._events.append(InputTranscript(required(event, "transcript", str)))
            self._transcribed.discard(item_id)
        elif stage == "failed":
            # The model hears the audio itself, so the turn goes on.
            error = self._socket.clean(failure(event.get("error"), "no reason"))
            log.warning("%s could not transcribe the user's speech: %s", self._llm.name, error)

    def _end_turn(self, event: Json, said: str) -> None:
        response = required(event, "response", dict, "response.done")
        status = required(response, "status", str, "response")
        details = response["status_details"] if type(response.get("status_details")) is dict else {}
        output = [] if status == "failed" else required(response, "output", list, "response")
        text = "".join([_item_text(item) for item in output]) or said
        reply = self._reply(text)
        if usage := optional(response, "usage", dict, "response") or optional(event, "usage", dict):
            reply.usage = read_usage(usage, REALTIME_USAGE)
        raw = f"{status}:{details['reason']}" if details.get("reason") else status
        reply.finish(raw, self._llm.profile.finish_reasons.get(status) if status != "incomplete" else None)
        reply.require_usage = status == "completed" and self._llm.policy.require_usage
        try:
            if status == "failed":
                raise failure(details.get("error"), "the response failed")
            for item in output:
                if item["type"] == "function_call":
                    reply.tool_call(*[required(item, key, str, "output[]") for key in ("call_id", "name", "arguments")])
            answer = reply.build()
        except CallError as error:
            error.partial = reply.partial()
            raise
        if text.startswith(said) and text != said:
            self._events.append(TextDelta(text[len(said) :]))
        self._unanswered = {call.id for call in answer.tool_calls}
        self._events += [*answer.tool_calls, TurnComplete(answer)]

    def _reply(self, text: str) -> Reply:
        reply = Reply(self._llm.model, self._llm.origin, profile=self._llm.profile)
        reply.text(text)
        return reply


def _item_text(item: Json) -> str:
    if required(item, "type", str, "output[]") != "message":
        return ""
    return "".join(
        optional(part, "transcript", str, "content[]", {"type", "audio"}) or ""
        if required(part, "type", str, "content[]").endswith("audio")
        else required(part, "text", str, "content[]")
        for part in required(item, "content", list, "output[]")
    )


def _items(message: Message) -> list[Json]:
    items: list[Json] = []
    content: list[Json] = []
    for part in message.parts:
        if isinstance(part, Text):
            content.append({"type": "output_text" if message.role == "assistant" else "input_text", "text": part.text})
        elif isinstance(part, Media):
            content.append(_media(part, message.role))
        elif isinstance(part, ToolCall):
            items.append(function_call(part))
        elif isinstance(part, ToolResult):
            items.append({"type": "function_call_output", "call_id": part.call_id, "output": result_text(part)})
            content += [_media(media, "user") for media in part.media]
    if not content:
        return items
    if message.role == "tool":
        return [*items, {"type": "message", "role": "user", "content": content}]
    return [{"type": "message", "role": message.role, "content": content}, *items]


def _media(media: Media, role: str) -> Json:
    if role == "user" and media.data is not None:
        if media.kind == "image":
            return {"type": "input_image", "image_url": media.as_url()}
        if media.mime_type.startswith("audio/pcm"):
            return {"type": "input_audio", "audio": media.data}
    raise CapabilityError("a Realtime session takes only the user's images and raw audio, as bytes")


def _audio_type(audio_format: Json) -> str:
    """The format's MIME type. For a telephone format, this removes the default `rate`, which it must not have."""
    kind: str = audio_format["type"]
    if kind == _PCM["type"]:
        return f"{kind};rate={int(audio_format['rate'])}"
    del audio_format["rate"]
    return kind


def _bytes_per_second(mime_type: str) -> int:
    """PCM has two bytes a sample, and G.711 is 8,000 samples of one."""
    rate = mime_type.partition(";rate=")[2]
    return 2 * int(rate) if rate else 8000
