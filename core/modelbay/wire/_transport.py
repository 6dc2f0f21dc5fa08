"""Pooled HTTP on aiohttp, with its risky defaults turned off."""

import io
import os
import ssl
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import aiohttp
from yarl import URL

from modelbay.llm import Call, CallError, ConnectionFailedError, ProtocolError, Runtime

from ._options import PROXY_FORM, is_http_url

MAX_BODY_BYTES = 64 << 20
CONNECT_SECONDS = 10
#: What a broken connection raises.
NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)

_LARGE_BODY = 1 << 20
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def tls_context(ca_bundle: Path) -> ssl.SSLContext:
    return _load_authorities(ca_bundle, ca_bundle.stat().st_mtime_ns)


@lru_cache(maxsize=32)
def _load_authorities(ca_bundle: Path, modified: int) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=ca_bundle)


def proxy_from_environment(url: URL) -> str | None:
    """What `HTTPS_PROXY` and its kin say. aiohttp's own support would also read `.netrc`, on every request."""
    names = (f"{url.scheme}_proxy", "all_proxy")
    proxy = next(filter(None, (os.environ.get(name) or os.environ.get(name.upper()) for name in names)), None)
    if proxy is None or url.host in _LOOPBACK:
        return None
    from urllib.request import proxy_bypass

    if proxy_bypass(url.host_port_subcomponent or ""):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _new_session(*middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
    # No cookies, so that entries with different credentials can share connections.
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        middlewares=middlewares,
    )


async def _refuse_redirects(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    response = await send(request)
    if response.status // 100 == 3:
        response.close()
        raise ProtocolError(f"HTTP {response.status}: a redirect, which is never followed; correct `base_url`")
    return response


class Transport:
    """Sends requests for one model. The pools belong to the runtime, and are keyed by host, TLS and proxy."""

    def __init__(self, runtime: Runtime, ca_bundle: Path | None, proxy: str | None) -> None:
        if proxy and not is_http_url(proxy):
            error = ConnectionFailedError(f"the environment's proxy is not {PROXY_FORM}; correct it")
            error.retryable = False
            raise error
        self._runtime = runtime
        self._tls: ssl.SSLContext | bool = tls_context(ca_bundle) if ca_bundle else True
        self._proxy = proxy

    async def request(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None
    ) -> aiohttp.ClientResponse:
        session = await self._runtime.resource("http", _new_session)
        data = io.BytesIO(body) if body and len(body) > _LARGE_BODY else body
        return await session.request(
            method, url, data=data, headers=headers, allow_redirects=False, ssl=self._tls, proxy=self._proxy
        )

    async def websocket(self, url: URL, headers: Mapping[str, str]) -> aiohttp.ClientWebSocketResponse:
        session = await self._runtime.resource("websocket", lambda: _new_session(_refuse_redirects))
        return await session.ws_connect(
            url, headers=headers, max_msg_size=MAX_BODY_BYTES, ssl=self._tls, proxy=self._proxy
        )


async def read_body(response: aiohttp.ClientResponse, call: Call | None, *, keep: int | None = None) -> bytes:
    """The whole body, or with `keep` about that many bytes of its start."""
    content = response.content
    chunks = []
    size = 0
    while not content.at_eof():
        chunks.append(await content.readany())
        size += len(chunks[-1])
        if keep and size > keep:
            break
        if size > MAX_BODY_BYTES:
            raise ProtocolError(f"the reply is over the limit of {MAX_BODY_BYTES >> 20} MiB")
        if call is not None:
            call.touch()
    return b"".join(chunks)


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
        failure.reworded(f"{failure.message}. For a private authority, set `ca_bundle`")
    return failure
