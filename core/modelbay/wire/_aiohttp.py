"""The default transport: pooled HTTP on aiohttp, with its risky defaults turned off."""

import asyncio
import contextlib
import os
import ssl
from collections.abc import Mapping

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from modelbay._runtime import Runtime
from modelbay._values import CallError, ConnectionFailedError, ProtocolError

from ._options import PROXY_FORM, is_http_url
from ._pool import CONNECT_SECONDS, MAX_HEADER_BYTES, MAX_HEADERS, Pool, release
from ._transport import MAX_BODY_BYTES, HttpRequest, HttpResponse, Transport

#: What a broken connection raises.
NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)

#: Some servers never answer a websocket's CLOSE.
_CLOSING = aiohttp.ClientWSTimeout(ws_close=1.0)
_NEVER_CONNECTED = (aiohttp.ClientConnectorError, aiohttp.ClientHttpProxyError, aiohttp.InvalidURL)
#: OpenSSL's codes for a certificate whose authority is unknown.
_UNKNOWN_AUTHORITY = (2, 18, 19, 20, 21)
#: How long a stream may take to end after its terminal event, before its connection is given up.
_LINGER_SECONDS = 0.05


def _websocket_session() -> aiohttp.ClientSession:
    # No cookies, so that entries with different credentials can share it.
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        middlewares=(_refuse_redirects,),
        max_line_size=MAX_HEADER_BYTES,
        max_field_size=MAX_HEADER_BYTES,
        max_headers=MAX_HEADERS,
    )


async def _refuse_redirects(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    response = await send(request)
    if response.status // 100 == 3:
        response.close()
        raise ProtocolError(f"HTTP {response.status}: a redirect, which is never followed; correct `base_url`")
    return response


class AiohttpTransport(Transport):
    """Sends requests for one model. The pools belong to the runtime."""

    def __init__(self, runtime: Runtime, tls: ssl.SSLContext | None, proxy: str | None) -> None:
        if proxy and not is_http_url(proxy):
            error = ConnectionFailedError(f"the environment's proxy is not {PROXY_FORM}; correct it")
            error.retryable = error.connected = False
            raise error
        self._runtime = runtime
        self._tls: ssl.SSLContext | bool = tls or True
        self._proxy = URL(proxy) if proxy else None

    async def send(self, request: HttpRequest) -> HttpResponse:
        pool = await self._runtime.resource("http", Pool)
        try:
            return _Response(request.url, *await pool.send(request, self._tls, self._proxy))
        except NETWORK_ERRORS as error:
            raise connection_error(error, request.url) from None

    async def websocket(self, url: URL, headers: Mapping[str, str]) -> aiohttp.ClientWebSocketResponse:
        session = await self._runtime.resource("websocket", _websocket_session)
        return await session.ws_connect(
            url, headers=headers, max_msg_size=MAX_BODY_BYTES, ssl=self._tls, proxy=self._proxy, timeout=_CLOSING
        )


class _Response(HttpResponse):
    __slots__ = ("_body", "_connection", "_url")

    def __init__(
        self, url: URL, head: aiohttp.http.RawResponseMessage, body: aiohttp.StreamReader, connection: Connection
    ) -> None:
        super().__init__(head.code, head.headers)
        self._url = url
        self._body = body
        self._connection = connection

    async def read_chunk(self) -> bytes:
        try:
            return b"" if self._body.at_eof() else await self._body.readany()
        except NETWORK_ERRORS as error:
            raise connection_error(error, self._url) from None

    async def linger(self) -> None:
        if not self._body.is_eof():
            with contextlib.suppress(*NETWORK_ERRORS):
                async with asyncio.timeout(_LINGER_SECONDS):
                    await self._body.wait_eof()

    def close(self) -> None:
        release(self._connection, is_finished=self._body.is_eof())


def connection_error(error: BaseException, url: URL) -> CallError:
    # aiohttp's own text for a response error has the URL in it, and a proxy's URL may have a password.
    detail = f"{error.status} {error.message}" if isinstance(error, aiohttp.ClientResponseError) else str(error)
    timed_out = isinstance(error, TimeoutError) and not error.errno  # ours, which covers only connecting
    if type(error) is aiohttp.ClientConnectorError and error.errno:
        detail = f"{os.strerror(error.errno)}; check that the server is running there"
    elif timed_out:
        detail = "the server did not accept it in time"
    elif isinstance(error, aiohttp.InvalidURL):
        detail = "the URL of the server or the proxy is not valid"
    failure = ConnectionFailedError(f"the connection to {url.origin()} failed: {detail or type(error).__name__}")
    failure.connected = not (timed_out or isinstance(error, _NEVER_CONNECTED))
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
