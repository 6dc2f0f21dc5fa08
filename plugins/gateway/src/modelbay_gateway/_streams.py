"""Passing a model's stream on to a client."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from aiohttp import web

from modelbay import Delta, LlmResponse, StreamEvent

from ._errors import ApiError
from ._generation import Generation

_HEADERS = {"content-type": "text/event-stream", "cache-control": "no-store", "x-accel-buffering": "no"}


class _Inbox:
    """Reads a stream in a task of its own, so that deltas which arrive together go out in one write."""

    def __init__(self, events: AsyncGenerator[StreamEvent, None]) -> None:
        self._deltas: list[Delta] = []
        self._has_news = asyncio.Event()
        self.ending: LlmResponse | Exception | None = None
        self.task = asyncio.create_task(self._read(events))

    async def _read(self, events: AsyncGenerator[StreamEvent, None]) -> None:
        try:
            async with aclosing(events):
                async for event in events:
                    if isinstance(event, LlmResponse):
                        self.ending = event
                    else:
                        self._deltas.append(event)
                    self._has_news.set()
        except Exception as error:
            self.ending = error
            self._has_news.set()

    async def take(self) -> list[Delta]:
        """Wait for deltas, or for the `ending`."""
        await self._has_news.wait()
        self._has_news.clear()
        deltas, self._deltas = self._deltas, []
        return deltas


async def relay(
    request: web.BaseRequest,
    generation: Generation,
    events: AsyncGenerator[StreamEvent, None],
    explain: Callable[[Exception], ApiError],
    client_timeout: float,
) -> web.StreamResponse:
    """The head is sent with the first output, so that a call which fails before that gets its own status."""
    inbox = _Inbox(events)
    reply = web.StreamResponse(headers=_HEADERS)
    try:
        while True:
            data = generation.events(await inbox.take())
            ending = inbox.ending
            if isinstance(ending, Exception):
                if not (data or reply.prepared):
                    raise explain(ending)
                data += generation.error_events(explain(ending))
            elif ending is not None:
                data += generation.last_events(ending)
            if data and not await send(request, reply, data, client_timeout, is_last=ending is not None):
                return reply
            if ending is not None:
                return reply
    finally:
        inbox.task.cancel()


async def send(
    request: web.BaseRequest, reply: web.StreamResponse, data: bytes, seconds: float, *, is_last: bool
) -> bool:
    """Write `data`. Returns false if the client has left, or has been dropped for not reading."""
    try:
        await reply.prepare(request)
        async with asyncio.timeout(seconds):
            await (reply.write_eof(data) if is_last else reply.write(data))
    except (TimeoutError, ConnectionError):
        if request.transport is not None:
            request.transport.abort()
        return False
    return True
