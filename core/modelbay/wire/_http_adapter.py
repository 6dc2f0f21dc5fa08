"""What any operation over HTTP needs: a host, credentials, a transport and the vendor's errors."""

import asyncio
import contextlib
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from functools import cached_property
from time import monotonic
from typing import Any, Generic, TypeVar

import aiohttp
from yarl import URL

from modelbay._calls import BaseLlm, Call, clean_unexpected
from modelbay._values import AuthenticationError, CallError, Json, encode
from modelbay.secrets import Secret, secrets_in

from ._aiohttp import NETWORK_ERRORS, AiohttpTransport, connection_error
from ._auth import Auth
from ._network import proxy_from_environment
from ._options import HttpOptions, is_http_url
from ._reader import parse_json, read_error
from ._receipts import note_receipt
from ._shapes import ResponseShape
from ._trace import TracingTransport, active_traces
from ._transport import HttpRequest, HttpResponse, Transport, read_body
from ._websocket import WebSocket

OptionsT = TypeVar("OptionsT", bound=HttpOptions)
T = TypeVar("T")

_MAX_ERROR_BYTES = 256 << 10


class HttpAdapter(BaseLlm, ABC, Generic[OptionsT]):
    """Sends authorised requests, and tries once more with fresh secrets after a refused credential.

    Attributes:
        auth: The credentials. A simple adapter overrides `auth_headers` instead.
    """

    #: The versions of the reply that this adapter reads, most likely first.
    shapes: Sequence[type[ResponseShape]]

    def __init__(self, model: str, options: OptionsT, auth: Auth | None = None) -> None:
        super().__init__(model)
        self.options = options
        self.auth = auth or Auth()
        self._headers: dict[str, str] | None = None

    @abstractmethod
    def url(self, streaming: bool) -> str:
        """The whole URL, already percent-encoded: put a model name in it through `path_segment`. It is cached."""

    def auth_headers(self) -> Mapping[str, str]:
        """Headers for every request, such as the key and the API version. Asked for again when a secret changes."""
        return self.auth.headers()

    async def authorize(self, method: str, url: str, headers: dict[str, str], body: bytes | None) -> dict[str, str]:
        """Override this for credentials that differ between requests. Return a new dict."""
        return await self.auth.sign(method, url, headers, body)

    async def renew_credentials(self, sent_at: float) -> None:
        """Called when a request sent at `sent_at` (monotonic) was refused. Extend this to drop a cached token."""
        for secret in self._secrets:
            await secret.reread(sent_at)
        self._headers = None
        self.auth.refused(sent_at)

    def values_to_redact(self) -> Iterable[str]:
        for secret in self._secrets:
            yield from secret.values_to_redact()
        yield from self.auth.values_to_redact()
        proxy = self.proxy
        if proxy and is_http_url(proxy) and (password := URL(proxy).password):
            yield password

    @cached_property
    def origin(self) -> str:
        return f"{self.policy.provider or type(self).__name__}@{URL(self.url(False)).host_port_subcomponent}"

    @cached_property
    def proxy(self) -> str | None:
        """The proxy for this model's requests: from its options, or else from the environment."""
        return self.proxy_for(self.url(False))

    def proxy_for(self, url: str) -> str | None:
        """The same for another host, such as a token server."""
        proxy = self.options.proxy
        return proxy.reveal() if isinstance(proxy, Secret) else proxy or proxy_from_environment(URL(url))

    @cached_property
    def transport(self) -> Transport:
        """What sends this model's requests. Assign another to wrap or replace it."""
        return self._aiohttp

    @cached_property
    def accepted_shapes(self) -> tuple[type[ResponseShape], ...]:
        """Its own `shapes`, and then the versions of them that permitted plugins add."""
        names = {shape.name for shape in self.shapes}
        return tuple(dict.fromkeys((*self.shapes, *(shape for shape in self.policy.shapes if shape.name in names))))

    async def fetch(
        self, method: str, url: str, body: Json | None = None, *, call: Call | None = None, kind: Any = None
    ) -> Any:
        """The JSON from another endpoint of the vendor, with this model's credentials and errors.

        Args:
            kind: A type for msgspec to decode it as, which spares a large reply one copy.
        """

        async def read(response: HttpResponse, call: Call) -> Any:
            return parse_json(await read_body(response, call), kind)

        data = None if body is None else encode(body)
        return await self.exchange(method, URL(url, encoded=True), data, read, call or Call(self.name))

    def exchange(
        self,
        method: str,
        url: URL,
        body: bytes | None,
        read: Callable[[HttpResponse, Call], Awaitable[T]],
        call: Call,
        headers: Mapping[str, str] | None = None,
    ) -> Awaitable[T]:
        """Send one request, with `headers` on top of the usual ones, and have `read` read a response that is no error.

        Raises:
            CallError: The vendor's error, classified by the accepted shapes and free of secrets.
        """

        async def send(signed_headers: dict[str, str]) -> T:
            transport = self.transport
            if active_traces.get():
                transport = TracingTransport(transport, self.name, self.values_to_redact)
            response = await transport.send(HttpRequest(method, url, signed_headers, body))
            try:
                call.touch()
                note_receipt(response, call)
                if response.status >= 300:
                    data = await read_body(response, call, keep=_MAX_ERROR_BYTES)
                    raise read_error(self.accepted_shapes, response.status, data, response.headers)
                return await read(response, call)
            finally:
                response.close()

        return self._send_authorized(method, url, body, send, call, headers)

    @contextlib.asynccontextmanager
    async def websocket(self, url: str) -> AsyncIterator[WebSocket]:
        """A websocket with this model's credentials. `url` may start with `http` as well as `ws`."""
        address = URL(url, encoded=True)

        async def connect(headers: dict[str, str]) -> aiohttp.ClientWebSocketResponse:
            try:
                async with asyncio.timeout(self.policy.timeout.idle):
                    return await self._aiohttp.websocket(address, headers)
            except aiohttp.WSServerHandshakeError as error:
                refusal = b"the server refused to open a live session"
                raise read_error(self.accepted_shapes, max(error.status, 400), refusal, error.headers or {}) from None

        async with await self._send_authorized("GET", address, None, connect, Call(self.name), None) as socket:
            yield WebSocket(socket, self.clean)

    async def _send_authorized(
        self,
        method: str,
        url: URL,
        body: bytes | None,
        send: Callable[[dict[str, str]], Awaitable[T]],
        call: Call,
        more_headers: Mapping[str, str] | None,
    ) -> T:
        """Call `send` with signed headers. If they are refused and renewing changes them, call it once more."""
        refused: dict[str, str] | None = None
        failure: CallError | None = None
        while True:
            sent_at, headers = monotonic(), None
            try:
                headers = self._headers or self._write_headers()
                if more_headers:
                    headers = {**headers, **more_headers}
                if type(self).authorize is not HttpAdapter.authorize or type(self.auth).sign is not Auth.sign:
                    headers = await self.authorize(method, str(url), headers, body)
                if failure is not None and headers == refused:
                    break
                return await send(headers)
            except CallError as error:
                failure = self.clean(self.profile.classify(error))
            except NETWORK_ERRORS as error:
                failure = self.clean(connection_error(error, url))
            except BaseException as error:
                headers = refused = None  # this frame is in the error's traceback
                clean_unexpected(error, list(self.values_to_redact()))
                raise
            if refused is not None or not isinstance(failure, AuthenticationError) or call.shown:
                break
            refused = headers or {}
            await self.renew_credentials(sent_at)
        del headers, refused
        if isinstance(failure, AuthenticationError):
            failure.reworded(
                ". ".join([failure.message, *filter(None, (secret.reread_failure for secret in self._secrets))])
            )
        raise failure

    def _write_headers(self) -> dict[str, str]:
        stated = {name: v.reveal() if isinstance(v, Secret) else v for name, v in self.options.headers.items()}
        headers = {"content-type": "application/json", "user-agent": "modelbay", **self.auth_headers(), **stated}
        self._headers = {name.lower(): value for name, value in headers.items()}
        return self._headers

    @cached_property
    def _secrets(self) -> tuple[Secret, ...]:
        return tuple(secrets_in(self.options))

    @cached_property
    def _aiohttp(self) -> AiohttpTransport:
        return AiohttpTransport(self.runtime, self.options.tls_context(), self.proxy)
