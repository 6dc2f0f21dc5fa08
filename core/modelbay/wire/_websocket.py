"""A websocket that carries JSON, for live sessions."""

from collections.abc import Callable

import aiohttp

from modelbay._values import CallError, ConnectionFailedError, InvalidRequestError, Json, ProtocolError, encode

from ._aiohttp import NETWORK_ERRORS
from ._reader import parse_json

_REJECTED = (aiohttp.WSCloseCode.INVALID_TEXT, aiohttp.WSCloseCode.POLICY_VIOLATION)


class WebSocket:
    """Its errors are typed and redacted. Pass errors of your own through `clean` before raising them."""

    def __init__(self, socket: aiohttp.ClientWebSocketResponse, clean: Callable[[CallError], CallError]) -> None:
        self._socket = socket
        self.clean = clean

    async def send(self, document: Json) -> None:
        try:
            return await self._socket.send_frame(encode(document), aiohttp.WSMsgType.TEXT)
        except NETWORK_ERRORS:
            pass
        raise self.clean(ConnectionFailedError("the live session has closed"))

    async def receive(self) -> Json | None:
        """The next message, or `None` once either side has closed the socket normally."""
        message = await self._socket.receive()
        if message.type in (aiohttp.WSMsgType.TEXT, aiohttp.WSMsgType.BINARY):
            document = parse_json(message.data)
            if not isinstance(document, dict):
                raise ProtocolError("the server sent JSON that is no object")
            return document
        code = message.data if message.type is aiohttp.WSMsgType.CLOSE else self._socket.close_code
        if message.type is aiohttp.WSMsgType.CLOSING or code in (aiohttp.WSCloseCode.OK, 0):
            return None
        kind = InvalidRequestError if code in _REJECTED else ConnectionFailedError
        raise self.clean(
            kind(f"the live session closed with code {code}: {message.extra or 'no reason'}", code=str(code))
        )
