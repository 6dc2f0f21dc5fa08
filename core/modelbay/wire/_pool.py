"""One event loop's connections, on aiohttp's connector and parser.

`aiohttp.ClientSession` is left out. Its cookies, redirects and tracing hooks are not wanted here, and it takes a third
of a short call's CPU. The layer below it may change in a minor release, which is why aiohttp is pinned to one.
"""

import asyncio
import ssl
from collections.abc import Mapping
from functools import lru_cache, partial
from time import monotonic
from weakref import WeakSet

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http_writer import _serialize_headers
from yarl import URL

from ._transport import HttpRequest

CONNECT_SECONDS = 10
#: Corporate proxies add long headers, and many.
MAX_HEADER_BYTES = 128 << 10
MAX_HEADERS = 512

#: A connection that was dead in the pool fails within a round trip. After this long, the server had the request.
_STALE_SECONDS = 2.0
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS)

#: The head of a response, its body, and the connection that they came on.
Received = tuple[aiohttp.http.RawResponseMessage, aiohttp.StreamReader, Connection]


class _Target:
    """A URL, and the way to reach it."""

    def __init__(self, url: URL, tls: ssl.SSLContext | bool, proxy: URL | None) -> None:
        #: Tells the connector where to go, and has the headers that every request to there starts from.
        self.request = aiohttp.ClientRequest("GET", url, loop=asyncio.get_running_loop(), ssl=tls, proxy=proxy)
        # A proxy that is no tunnel needs the whole URL.
        self._path = str(url) if proxy and not self.request.is_ssl() else url.raw_path_qs
        self._written_for: tuple[str, Mapping[str, str]] | None = None
        self._head = b""

    def message(self, request: HttpRequest) -> bytes:
        """The bytes to send. Most requests have the same headers as the one before, so those are kept."""
        if self._written_for != (request.method, request.headers):
            headers = self.request.headers.copy()
            headers.update(request.headers)
            headers.popall("content-length", None)
            self._head = _serialize_headers(f"{request.method} {self._path} HTTP/1.1", headers).removesuffix(b"\r\n")
            self._written_for = request.method, dict(request.headers)
        if request.body is None and request.method == "GET":
            return self._head + b"\r\n"
        body = request.body or b""
        return b"".join((self._head, b"content-length: %d\r\n\r\n" % len(body), body))


class _Protocol(ResponseHandler):
    """aiohttp resumes its parser and socket for each HTTP chunk that is read, which is a tenth of a stream's CPU.

    Once it has paused, its parser may rely on that at any later time, so this skips it only until then.
    """

    _has_paused = False

    def pause_reading(self) -> None:
        self._has_paused = True
        super().pause_reading()

    def resume_reading(self, resume_parser: bool = True) -> None:
        if self._has_paused:
            super().resume_reading(resume_parser)


class Pool:
    """Connections are kept by host, TLS settings and proxy, so entries with different credentials share them."""

    def __init__(self) -> None:
        self._pooled = aiohttp.TCPConnector(limit=0)
        self._pooled._factory = partial(_Protocol, loop=asyncio.get_running_loop())  # type: ignore[assignment]
        self._unpooled = aiohttp.TCPConnector(limit=0, force_close=True)
        self._used: WeakSet[ResponseHandler] = WeakSet()
        self._target = lru_cache(maxsize=1024)(_Target)

    async def send(self, request: HttpRequest, tls: ssl.SSLContext | bool, proxy: URL | None) -> Received:
        """Send `request`, and wait for the head of the response. The caller must `release` the connection."""
        target = self._target(request.url, tls, proxy)
        connection = await self._pooled.connect(target.request, [], _TIMEOUT)
        assert connection.protocol is not None
        if connection.protocol not in self._used:
            self._used.add(connection.protocol)
            return await self._exchange(connection, target, request)
        sent_at = monotonic()
        try:
            return await self._exchange(connection, target, request)
        except (aiohttp.ClientConnectionError, OSError):
            if self._pooled.closed or monotonic() - sent_at > _STALE_SECONDS:
                raise
        # A NAT or load balancer has forgotten the idle connection, and probably the others in the pool too.
        return await self._exchange(await self._unpooled.connect(target.request, [], _TIMEOUT), target, request)

    async def close(self) -> None:
        self._target.cache_clear()
        await self._pooled.close()
        await self._unpooled.close()

    async def _exchange(self, connection: Connection, target: _Target, request: HttpRequest) -> Received:
        protocol = connection.protocol
        assert protocol is not None
        try:
            protocol.set_response_params(
                skip_payload=request.method == "HEAD",
                read_until_eof=True,
                max_line_size=MAX_HEADER_BYTES,
                max_field_size=MAX_HEADER_BYTES,
                max_headers=MAX_HEADERS,
            )
            socket = protocol.transport
            if socket is None or socket.is_closing():
                raise aiohttp.ClientConnectionResetError("the server has closed the connection")
            # Not drained, so that a refusal which comes before the end of a large body is read.
            socket.write(target.message(request))
            while True:
                head, body = await protocol.read()
                if head.code >= 200 or head.code == 101:
                    return head, body, connection
        except BaseException:
            release(connection, is_finished=False)
            raise


def release(connection: Connection, *, is_finished: bool) -> None:
    """Put a connection back in the pool if its exchange is finished in both directions, and close it if not."""
    socket = connection.transport
    try:
        if socket is None or socket.is_closing():
            connection.close()
        elif socket.get_write_buffer_size():
            socket.abort()  # closing would wait for a server that may never read the rest
            connection.close()
        elif is_finished:
            connection.release()
        else:
            connection.close()
    except RuntimeError:
        pass  # the loop has closed
