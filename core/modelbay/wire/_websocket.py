"""A websocket that carries JSON, for live sessions."""

import asyncio
import copy
from collections import deque
from collections.abc import Callable

import aiohttp

from modelbay._values import CallError, ConnectionFailedError, InvalidRequestError, Json, ProtocolError, encode

from ._aiohttp import NETWORK_ERRORS
from ._reader import parse_json

_REJECTED = (aiohttp.WSCloseCode.INVALID_TEXT, aiohttp.WSCloseCode.POLICY_VIOLATION)
_DATA = (aiohttp.WSMsgType.TEXT, aiohttp.WSMsgType.BINARY)
#: With so much unread, the socket is left alone until the caller has caught up.
_MAX_UNREAD_BYTES = 32 << 20
_BYTES_PER_MESSAGE = 64


class WebSocket:
    """Its errors are typed and redacted. Pass errors of your own through `clean` before raising them.

    A task reads ahead, since aiohttp answers the server's pings only while it reads, and a caller may pause for long.
    """

    def __init__(self, socket: aiohttp.ClientWebSocketResponse, clean: Callable[[CallError], CallError]) -> None:
        self._socket = socket
        self.clean = clean
        self._unread: deque[bytes | str] = deque()
        self._unread_bytes = 0
        self._changed = asyncio.Event()
        self._closed = False
        self._failure: CallError | None = None
        self._reader = asyncio.create_task(self._read_ahead())

    async def send(self, document: Json) -> None:
        """Send one message. Raises `ConnectionFailedError` if the socket has closed."""
        try:
            return await self._socket.send_frame(encode(document), aiohttp.WSMsgType.TEXT)
        except NETWORK_ERRORS:
            pass
        raise self.clean(ConnectionFailedError("the live session has closed"))

    async def receive(self) -> Json | None:
        """The next message, or `None` once either side has closed the socket normally.

        Raises:
            CallError: The socket closed in any other way, or the message is no JSON object.
        """
        while not (self._unread or self._closed):
            if self._reader.done():
                self._reader.result()
                self._reader = asyncio.create_task(self._read_ahead())
            self._changed.clear()
            await self._changed.wait()
        if not self._unread:
            if self._failure is None:
                return None
            raise copy.copy(self._failure)
        try:
            return self._take()
        except CallError as error:
            failure = error
        raise self.clean(failure)  # without the frames that hold the message, which may echo a secret

    def _take(self) -> Json:
        data = self._unread.popleft()
        self._unread_bytes -= len(data) + _BYTES_PER_MESSAGE
        document = parse_json(data)
        if not isinstance(document, dict):
            raise ProtocolError("the server sent JSON that is no object")
        return document

    async def _read_ahead(self) -> None:
        """Ends when the socket closes, or when too much is unread."""
        try:
            while self._unread_bytes < _MAX_UNREAD_BYTES:
                message = await self._socket.receive()
                if message.type not in _DATA:
                    self._closed, self._failure = True, self._closing_error(message)
                    return
                self._unread.append(message.data)
                self._unread_bytes += len(message.data) + _BYTES_PER_MESSAGE
                self._changed.set()
        finally:
            self._changed.set()

    def _closing_error(self, message: aiohttp.WSMessage) -> CallError | None:
        code = message.data if message.type is aiohttp.WSMsgType.CLOSE else self._socket.close_code
        if message.type is aiohttp.WSMsgType.CLOSING or code in (aiohttp.WSCloseCode.OK, 0):
            return None
        kind = InvalidRequestError if code in _REJECTED else ConnectionFailedError
        return self.clean(
            kind(f"the live session closed with code {code}: {message.extra or 'no reason'}", code=str(code))
        )
