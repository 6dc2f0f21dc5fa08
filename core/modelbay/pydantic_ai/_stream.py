"""A stream of deltas as pydantic-ai's `StreamedResponse`."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing
from datetime import UTC, datetime

from pydantic_ai import messages as ai
from pydantic_ai.exceptions import UserError
from pydantic_ai.models import ModelRequestParameters, StreamedResponse

from modelbay._values import CallError, LlmResponse, ReasoningDelta, StreamEvent, TextDelta, ToolCallDelta

from ._errors import invalid_answer, raise_for_host
from ._responses import cite, response_of
from ._state import PROVIDER


class StreamClosedError(UserError):
    """The stream was read after it had been closed. pydantic-ai swallows this if it cancelled the stream itself."""


class CatalogStream(StreamedResponse):
    """The deltas are for display. Once the answer is whole, `get` gives its own parts, with their signatures."""

    def __init__(
        self, parameters: ModelRequestParameters, name: str, events: AsyncGenerator[StreamEvent, None]
    ) -> None:
        super().__init__(parameters)
        self._name = name
        self._timestamp = datetime.now(UTC)
        self._whole: ai.ModelResponse | None = None
        self._closed = False
        self._first: StreamEvent | None = None
        #: `None` means that the reader has ended.
        self._arrived: asyncio.Queue[StreamEvent | Exception | None] = asyncio.Queue()
        # `close_stream` may come while another task waits for an event, and a running generator cannot be closed.
        self._reader = asyncio.create_task(self._read(events))
        self._reader.add_done_callback(lambda _: self._arrived.put_nowait(None))

    async def start(self) -> None:
        """Wait for the first event, so that an early failure is raised where a fallback can take over."""
        self._first = await self._next(in_stream=False)

    async def close_stream(self) -> None:
        self._closed = True
        if self._reader.cancel():
            await asyncio.wait([self._reader])

    def get_stream_cancel_errors(self) -> tuple[type[BaseException], ...]:
        return (StreamClosedError,)

    def get(self) -> ai.ModelResponse:
        response = super().get()
        if self._whole is not None:
            response.parts = list(self._whole.parts)
        return response

    @property
    def model_name(self) -> str:
        return (self._whole and self._whole.model_name) or self._name

    @property
    def provider_name(self) -> str:
        return PROVIDER

    @property
    def provider_url(self) -> None:
        return None

    @property
    def timestamp(self) -> datetime:
        return self._timestamp

    async def _read(self, events: AsyncGenerator[StreamEvent, None]) -> None:
        try:
            async with aclosing(events):
                async for event in events:
                    self._arrived.put_nowait(event)
        except Exception as error:
            self._arrived.put_nowait(error)

    async def _next(self, *, in_stream: bool) -> StreamEvent | None:
        event = await self._arrived.get()
        if self._closed:
            return None
        if isinstance(event, CallError):
            return invalid_answer(event) or raise_for_host(event, self._name, in_stream=in_stream)
        if isinstance(event, Exception):
            raise event
        return event

    async def _get_event_iterator(self) -> AsyncIterator[ai.ModelResponseStreamEvent]:
        parts = self._parts_manager
        started_calls: set[str] = set()
        # A run of text or of reasoning is one part, numbered in order.
        run, last_kind = 0, None
        text_lengths: dict[int, int] = {}
        event = self._first
        while self._whole is None:
            if type(event) is not last_kind:
                run, last_kind = run + 1, type(event)
            if isinstance(event, TextDelta):
                text_lengths[run] = text_lengths.get(run, 0) + len(event.text)
                shown = parts.handle_text_delta(vendor_part_id=run, content=event.text)
            elif isinstance(event, ReasoningDelta):
                shown = parts.handle_thinking_delta(vendor_part_id=run, content=event.text)
            elif isinstance(event, ToolCallDelta):
                key = f"{event.index}:{event.id}"
                name = None if key in started_calls else event.name
                started_calls.add(key)
                shown = parts.handle_tool_call_delta_events(
                    vendor_part_id=key, tool_name=name, args=event.arguments, tool_call_id=event.id
                )
            elif event is None:
                raise StreamClosedError("the stream is closed; read it inside its `async with` block")
            else:
                shown = self._finish(event, text_lengths)
            for each in shown:
                yield each
            if self._whole is None:
                event = await self._next(in_stream=True)

    def _finish(self, response: LlmResponse, text_lengths: dict[int, int]) -> Iterator[ai.ModelResponseStreamEvent]:
        """Keep the whole answer, and show what has no deltas: citations, files and the vendor's own tools."""
        self._whole = whole = response_of(response)
        self._usage = whole.usage
        self.finish_reason = whole.finish_reason
        self.provider_details = whole.provider_details
        self.provider_response_id = whole.provider_response_id
        for run, citations in zip(text_lengths, cite(list(text_lengths.values()), response.citations), strict=True):
            if citations:
                yield from self._parts_manager.handle_text_delta(vendor_part_id=run, content="", citations=citations)
        for part in whole.parts:
            if isinstance(part, ai.FilePart | ai.NativeToolCallPart | ai.NativeToolReturnPart):
                yield self._parts_manager.handle_part(vendor_part_id=None, part=part)
