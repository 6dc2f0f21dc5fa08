"""A live session, as ADK's connection."""

from __future__ import annotations

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from itertools import pairwise
from typing import Any

from google.adk.models.base_llm_connection import BaseLlmConnection, RealtimeInput
from google.adk.models.llm_request import LlmRequest as AdkRequest
from google.adk.models.llm_response import LlmResponse as AdkResponse
from google.adk.utils.content_utils import filter_audio_parts
from google.genai import types

from modelbay._calls import BaseLlm
from modelbay._values import InvalidRequestError, LiveConfig, LiveSession, Media, Message, ToolResult

from ._contents import instruction_of, messages_of
from ._fields import allow_only, untranslatable
from ._google import extra_for
from ._live_events import Turn
from ._requests import SETTINGS, built_in_tools_of, check, hides_thoughts, settings_of, tools_of

_CONFIG = frozenset(
    {
        *SETTINGS,
        *("thinking_config", "response_modalities", "speech_config", "realtime_input_config"),
        *("input_audio_transcription", "output_audio_transcription"),
        "history_config",  # ADK's own notice that `send_history` will follow
    }
)


@asynccontextmanager
async def connect(llm: BaseLlm, request: AdkRequest) -> AsyncIterator[BaseLlmConnection]:
    config = _config_of(request, llm)
    turn = Turn(spoken=config.modality == "audio", hide_thoughts=hides_thoughts(request.config))
    async with llm.connect(config) as session:
        connection = _Connection(session, turn)
        reading = asyncio.create_task(connection.read())
        try:
            yield connection
        finally:
            reading.cancel()
            await asyncio.wait([reading])


def _config_of(request: AdkRequest, llm: BaseLlm) -> LiveConfig:
    check(request)
    live = request.live_connect_config
    allow_only(live, _CONFIG, "live_connect_config")
    if request.config.tool_config is not None or request.config.response_logprobs:
        raise untranslatable("`config.tool_config` or `response_logprobs`, in a live session,")
    for transcription in filter(None, (live.input_audio_transcription, live.output_audio_transcription)):
        allow_only(transcription, set(), "AudioTranscriptionConfig")
    modalities = live.response_modalities or [types.Modality.AUDIO]
    if modalities not in ([types.Modality.AUDIO], [types.Modality.TEXT]):
        raise untranslatable("`response_modalities` other than one of AUDIO and TEXT")
    return LiveConfig(
        system=instruction_of(request.config.system_instruction) or None,
        tools=tuple(tools_of(request.config)),
        modality="audio" if types.Modality.AUDIO in modalities else "text",
        voice=_leaf(live, "speech_config", "voice_config", "prebuilt_voice_config", "voice_name"),
        transcribe_input=live.input_audio_transcription is not None,
        detect_turns=not _leaf(live, "realtime_input_config", "automatic_activity_detection", "disabled"),
        extra=extra_for(llm, request.config, built_in_tools_of(request.config), live=True),
        **settings_of(request.config, llm) | settings_of(live, llm),
    )


def _leaf(config: types.LiveConnectConfig, *path: str) -> Any:
    """The value at the end of `path`, which must be all that is set along it."""
    value = getattr(config, path[0])
    for parent, name in pairwise(path):
        if value is None:
            break
        allow_only(value, {name}, parent)
        value = getattr(value, name)
    return value


class _Connection(BaseLlmConnection):
    """ADK closes a connection from its sending task, and expects `receive` to end: hence a queue between them."""

    def __init__(self, session: LiveSession, turn: Turn) -> None:
        self._session = session
        self._turn = turn
        self._arrivals: asyncio.Queue[AdkResponse | Exception | None] = asyncio.Queue()
        self._ended = False

    async def read(self) -> None:
        try:
            async for event in self._session:
                for response in self._turn.translate(event):
                    self._arrivals.put_nowait(response)
        except Exception as error:
            self._arrivals.put_nowait(error)
        await self.close()

    async def receive(self) -> AsyncGenerator[AdkResponse, None]:
        while not self._ended:
            arrival = await self._arrivals.get()
            self._ended = not isinstance(arrival, AdkResponse)
            if isinstance(arrival, Exception):
                raise arrival
            if arrival is not None:
                yield arrival

    async def close(self) -> None:
        for response in self._turn.flush():
            self._arrivals.put_nowait(response)
        self._arrivals.put_nowait(None)

    async def send_history(self, history: list[types.Content]) -> None:
        # Earlier speech is in the history as its transcript too.
        messages = messages_of(filter(None, map(filter_audio_parts, history)))
        if messages:
            await self._session.send_messages(messages, respond=messages[-1].role != "assistant")

    async def send_content(self, content: types.Content) -> None:
        await self._send_content(content)

    async def _send_content(self, content: types.Content, *, partial: bool = False) -> None:
        """ADK calls this private method itself, to send a `partial` turn."""
        with self._failing_loudly():
            for message in messages_of([content]):
                results = [part for part in message.parts if isinstance(part, ToolResult)]
                if results:
                    await self._session.send_tool_results(*results)
                else:
                    await self._session.send_messages([message], respond=not partial)

    async def send_realtime(self, blob: RealtimeInput) -> None:
        with self._failing_loudly():
            if isinstance(blob, types.Blob):
                await self._send_blob(Media(blob.mime_type or "", blob.data))
            elif isinstance(blob, types.ActivityStart):
                if self._turn.answering:
                    await self._session.interrupt()
            else:
                allow_only(blob, {"audio_stream_end"}, "LiveClientRealtimeInput")
                await self._session.end_audio()

    async def send_context_update(self, **_: object) -> None:
        # ADK logs a warning for this error, and applies the change from the next session.
        raise NotImplementedError("a live session keeps the instruction and tools that it was opened with")

    async def _send_blob(self, media: Media) -> None:
        wanted = self._session.input_audio_type
        if media.kind == "image":
            await self._session.send_frame(media)
        elif media.kind != "audio":
            await self._session.send_messages([Message.user(media)], respond=False)
        elif media.mime_type == wanted or _audio_format(media.mime_type) == _audio_format(wanted):
            await self._session.send_audio(media.data or b"")
        else:
            raise InvalidRequestError(f"this model takes {wanted}, not {media.mime_type[:80]!r}; resample the audio")

    @contextmanager
    def _failing_loudly(self) -> Iterator[None]:
        """ADK looks at its sending task only once `receive` has ended, so a failure there would hang the run."""
        try:
            yield
        except Exception as error:
            self._arrivals.put_nowait(error)
            raise


def _audio_format(mime_type: str) -> str:
    """Without a rate, ADK's clients mean 16 kHz."""
    mime_type = re.sub(r"\s", "", mime_type.lower())
    return "audio/pcm;rate=16000" if mime_type == "audio/pcm" else mime_type
