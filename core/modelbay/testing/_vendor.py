"""A vendor on loopback that says what a test tells it to."""

from __future__ import annotations

import asyncio
import json
import socket
import ssl
import struct
import threading
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from time import monotonic
from typing import Any, Literal, Self

from aiohttp import web

from modelbay._runtime import Runtime


@dataclass(frozen=True)
class Received:
    """A request as the vendor saw it. `path` is as sent, query included; header names are in lower case."""

    method: str
    path: str
    headers: Mapping[str, str]
    body: bytes
    at: float

    @property
    def json(self) -> Any:
        """The body, parsed."""
        return json.loads(self.body)


@dataclass(frozen=True)
class Canned:
    """A response for `LoopbackVendor` to send.

    Attributes:
        chunks: The body, one write each. It may be endless.
        delay: Seconds before anything is sent.
        gap: Seconds after each chunk.
        end: After the chunks, `finish` the body, `cut` the connection, `reset` it, or `stall` with it open.
            Without chunks, the last three happen before the status line.
    """

    chunks: Iterable[bytes] = ()
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    delay: float = 0
    gap: float = 0
    end: Literal["finish", "cut", "reset", "stall"] = "finish"

    @classmethod
    def json(cls, document: object, status: int = 200, headers: Mapping[str, str] | None = None, **how: Any) -> Self:
        """`document` as one JSON body. Here and in the other constructors, `how` is `delay`, `gap` and `end`."""
        headers = {"content-type": "application/json", **(headers or {})}
        return cls([json.dumps(document).encode()], status, headers, **how)

    @classmethod
    def events(cls, events: Iterable[object], **how: Any) -> Self:
        """Server-sent events. Each is a JSON value, a string of data such as "[DONE]", or a (name, value) pair."""
        return cls([_event(event) for event in events], 200, {"content-type": "text/event-stream"}, **how)

    @classmethod
    def lines(cls, documents: Iterable[object], **how: Any) -> Self:
        """A stream in JSON Lines."""
        chunks = [f"{json.dumps(document, ensure_ascii=False)}\n".encode() for document in documents]
        return cls(chunks, 200, {"content-type": "application/x-ndjson"}, **how)

    def but(self, **changes: Any) -> Self:
        """A copy with other values for some attributes."""
        return replace(self, **changes)


def _event(event: object) -> bytes:
    if isinstance(event, tuple):
        return f"event: {event[0]}\n".encode() + _event(event[1])
    return f"data: {event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)}\n\n".encode()


Script = Canned | Callable[[Received], Canned]


class LoopbackVendor:
    """A real HTTP server on 127.0.0.1, in a thread of its own. Use it as a context manager.

    Args:
        script: As for `play`. Without one, it answers 501.
        tls: Serve HTTPS with this context.

    Attributes:
        url: Its origin, such as `http://127.0.0.1:41234`.
        requests: Everything that it has received.
        hung_up: The requests whose client left before the response was complete.
        websocket: Set this to a coroutine function to accept websockets.
    """

    def __init__(self, *script: Script, tls: ssl.SSLContext | None = None) -> None:
        self.requests: list[Received] = []
        self.hung_up: list[Received] = []
        self.websocket: Callable[[web.WebSocketResponse], Awaitable[None]] | None = None
        self._script = list(script)
        self._lock = threading.Lock()
        self._runtime = Runtime()
        self._runtime.run(self._start(tls))

    def play(self, *script: Script) -> None:
        """Answer with these in order, and with the last from then on. A function chooses by the request."""
        with self._lock:
            self._script = list(script)

    @property
    def open_connections(self) -> int:
        """How many clients are connected now."""
        return sum(handler.transport is not None for handler in self._server.connections)

    def close(self) -> None:
        """Drop every connection, and stop."""
        self._runtime.run(self._stop())
        self._runtime.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def _start(self, tls: ssl.SSLContext | None) -> None:
        self._server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        loop = asyncio.get_running_loop()
        self._listener = await loop.create_server(self._server, "127.0.0.1", 0, ssl=tls, backlog=2048)
        # A task keeps the loop running between the calls of its runtime.
        self._serving = asyncio.create_task(asyncio.Event().wait())
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"

    async def _stop(self) -> None:
        # asyncio leaks a connection if its listener closes in the round after accepting it. A timer wakes this task
        # after that round's accepts are set up, and before the next ones.
        await asyncio.sleep(0.001)
        self._listener.close()
        await asyncio.sleep(0)  # the last of them reach the server
        for handler in self._server.connections:
            if handler.transport is not None:
                handler.transport.abort()
        await self._server.shutdown(1)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        headers = {name.lower(): value for name, value in request.headers.items()}
        received = Received(request.method, request.raw_path, headers, await request.content.read(), monotonic())
        self.requests.append(received)
        if self.websocket and headers.get("upgrade", "").lower() == "websocket":
            websocket = web.WebSocketResponse()
            await websocket.prepare(request)
            await self.websocket(websocket)
            return websocket
        with self._lock:
            step = self._script.pop(0) if len(self._script) > 1 else next(iter(self._script), _UNSCRIPTED)
        try:
            return await _send(step if isinstance(step, Canned) else step(received), request)
        except (asyncio.CancelledError, ConnectionError):
            self.hung_up.append(received)
            raise asyncio.CancelledError from None


_UNSCRIPTED = Canned.json({"error": {"message": "the loopback vendor has no script; call play()"}}, 501)


async def _send(canned: Canned, request: web.BaseRequest) -> web.StreamResponse:
    await asyncio.sleep(canned.delay)
    response = web.StreamResponse(status=canned.status, headers=canned.headers)
    for chunk in canned.chunks:
        await response.prepare(request)
        await response.write(chunk)
        await asyncio.sleep(canned.gap)
    if canned.end == "stall":
        await asyncio.Event().wait()
    elif canned.end != "finish" and request.transport is not None:
        if canned.end == "reset":
            no_linger = struct.pack("ii", 1, 0)
            request.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_linger)
        request.transport.close()
    return response
