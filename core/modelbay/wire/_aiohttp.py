"""The default transport: pooled HTTP on aiohttp, with its risky defaults turned off."""

import asyncio
import contextlib
import io
import os
import ssl
from collections.abc import Awaitable, Mapping
from contextvars import ContextVar
from time import monotonic
from typing import Any
from weakref import WeakSet

import aiohttp
from yarl import URL

from modelbay._runtime import Runtime
from modelbay._values import CallError, ConnectionFailedError, ProtocolError

from ._options import PROXY_FORM, is_http_url
from ._transport import MAX_BODY_BYTES, HttpRequest, HttpResponse, Transport

CONNECT_SECONDS = 10
#: What a broken connection raises.
NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)

_LARGE_BODY = 1 << 20
#: Corporate proxies add long headers, and many.
_MAX_HEADER_BYTES = 128 << 10
_MAX_HEADERS = 512
#: OpenSSL's codes for a certificate whose authority is unknown.
_UNKNOWN_AUTHORITY = (2, 18, 19, 20, 21)
#: How long a stream may take to end after its terminal event, before its connection is given up.
_LINGER_SECONDS = 0.05
#: A connection that was dead in the pool fails within a round trip. After this long, the server had the request.
_STALE_SECONDS = 2.0

#: Whether this task's latest request went out on a connection from the pool.
_was_pooled: ContextVar[bool] = ContextVar("modelbay_was_pooled", default=False)


class _PoolingConnector(aiohttp.TCPConnector):
    def __init__(self) -> None:
        super().__init__(limit=0)
        self._used: WeakSet[Any] = WeakSet()

    async def connect(self, *arguments: Any, **keywords: Any) -> aiohttp.connector.Connection:
        _was_pooled.set(False)
        connection = await super().connect(*arguments, **keywords)
        if connection.protocol in self._used:
            _was_pooled.set(True)
        else:
            self._used.add(connection.protocol)
        return connection


def _new_session(connector: aiohttp.TCPConnector, *middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
    # No cookies, so that entries with different credentials can share connections.
    return aiohttp.ClientSession(
        connector=connector,
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        middlewares=middlewares,
        max_line_size=_MAX_HEADER_BYTES,
        max_field_size=_MAX_HEADER_BYTES,
        max_headers=_MAX_HEADERS,
    )


def _pooled_session() -> aiohttp.ClientSession:
    return _new_session(_PoolingConnector())


def _unpooled_session() -> aiohttp.ClientSession:
    return _new_session(aiohttp.TCPConnector(limit=0, force_close=True))


def _websocket_session() -> aiohttp.ClientSession:
    return _new_session(aiohttp.TCPConnector(limit=0), _refuse_redirects)


async def _refuse_redirects(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    response = await send(request)
    if response.status // 100 == 3:
        response.close()
        raise ProtocolError(f"HTTP {response.status}: a redirect, which is never followed; correct `base_url`")
    return response


class AiohttpTransport(Transport):
    """Sends requests for one model. The pools belong to the runtime, and are keyed by host, TLS and proxy."""

    def __init__(self, runtime: Runtime, tls: ssl.SSLContext | None, proxy: str | None) -> None:
        if proxy and not is_http_url(proxy):
            error = ConnectionFailedError(f"the environment's proxy is not {PROXY_FORM}; correct it")
            error.retryable = False
            raise error
        self._runtime = runtime
        self._tls: ssl.SSLContext | bool = tls or True
        self._proxy = proxy

    async def send(self, request: HttpRequest) -> HttpResponse:
        sent_at = monotonic()
        try:
            try:
                response = await self._request(await self._runtime.resource("http", _pooled_session), request)
            except (aiohttp.ClientConnectionError, OSError):
                if not (_was_pooled.get() and monotonic() - sent_at < _STALE_SECONDS):
                    raise
                # A NAT or load balancer has forgotten the idle connection, and probably the others in the pool too.
                response = await self._request(await self._runtime.resource("unpooled", _unpooled_session), request)
        except NETWORK_ERRORS as error:
            raise connection_error(error, request.url) from None
        return _Response(response)

    def _request(self, session: aiohttp.ClientSession, request: HttpRequest) -> Awaitable[aiohttp.ClientResponse]:
        body = request.body
        data: io.BytesIO | aiohttp.BytesPayload | None = None
        if body is not None:
            data = io.BytesIO(body) if len(body) > _LARGE_BODY else aiohttp.BytesPayload(body)
        return session.request(
            request.method,
            request.url,
            data=data,
            headers=request.headers,
            allow_redirects=False,
            ssl=self._tls,
            proxy=self._proxy,
        )

    async def websocket(self, url: URL, headers: Mapping[str, str]) -> aiohttp.ClientWebSocketResponse:
        session = await self._runtime.resource("websocket", _websocket_session)
        return await session.ws_connect(
            url, headers=headers, max_msg_size=MAX_BODY_BYTES, ssl=self._tls, proxy=self._proxy
        )


class _Response(HttpResponse):
    __slots__ = ("_response",)

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        super().__init__(response.status, response.headers)
        self._response = response

    async def read_chunk(self) -> bytes:
        content = self._response.content
        try:
            return b"" if content.at_eof() else await content.readany()
        except NETWORK_ERRORS as error:
            raise connection_error(error, self._response.url) from None

    async def linger(self) -> None:
        content = self._response.content
        if not content.is_eof():
            with contextlib.suppress(*NETWORK_ERRORS):
                async with asyncio.timeout(_LINGER_SECONDS):
                    await content.wait_eof()

    def close(self) -> None:
        self._response.close()


def connection_error(error: BaseException, url: URL) -> CallError:
    # aiohttp's own text for a response error has the URL in it, and a proxy's URL may have a password.
    detail = f"{error.status} {error.message}" if isinstance(error, aiohttp.ClientResponseError) else str(error)
    if type(error) is aiohttp.ClientConnectorError and error.errno:
        detail = f"{os.strerror(error.errno)}; check that the server is running there"
    elif isinstance(error, aiohttp.InvalidURL):
        detail = "the URL of the server or the proxy is not valid"
    failure = ConnectionFailedError(f"the connection to {url.origin()} failed: {detail or type(error).__name__}")
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        failure.retryable = False
        failure.reworded(f"{failure.message}. {_certificate_advice(error.certificate_error)}")
    elif "CERTIFICATE_REQUIRED" in detail:
        failure.retryable = False
        failure.reworded(f"{failure.message}. The server wants a `client_certificate`")
    return failure


def _certificate_advice(error: Exception) -> str:
    if getattr(error, "verify_code", None) in _UNKNOWN_AUTHORITY:
        return "For a private authority, set `ca_bundle`"
    cause = getattr(error, "verify_message", "it is not valid")
    return f"The certificate itself is at fault ({cause}), so its issuer must replace it; `ca_bundle` does not help"
