"""The base class of adapters that speak HTTP."""

import asyncio
import contextlib
import re
from abc import abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from functools import cached_property
from time import monotonic
from typing import Any, ClassVar, Generic, TypeVar

import aiohttp
from yarl import URL

from modelbay.llm import (
    AuthenticationError,
    BaseLlm,
    Call,
    CallError,
    InvalidRequestError,
    Json,
    LlmRequest,
    LlmResponse,
    ProtocolError,
    Reasoning,
    Settings,
    TruncatedStreamError,
    UsageError,
    encode,
    printable,
)
from modelbay.secrets import Secret, SecretError, redact, secrets_in

from ._bodies import with_fields
from ._history import fit_history
from ._options import HttpOptions, is_http_url
from ._reader import Reader, parse_json, read_error
from ._shapes import ResponseShape
from ._sse import Framing, SseParser
from ._transport import NETWORK_ERRORS, Transport, connection_error, proxy_from_environment, read_body
from ._websocket import WebSocket

OptionsT = TypeVar("OptionsT", bound=HttpOptions)
T = TypeVar("T")

MAX_STREAM_BYTES = 256 << 20
_MAX_ERROR_BYTES = 256 << 10
_MAX_MESSAGE_CHARS = 2000
#: How long a stream may take to end after its terminal event, before its connection is given up.
_LINGER_SECONDS = 0.05


class HttpLlm(BaseLlm, Generic[OptionsT]):
    """An adapter gives `shapes`, `url`, `body` and `auth_headers`. This class does the rest.

    That is: pooling, streaming, size limits, history from other endpoints, `extra` fields,
    drift errors, redaction, and one more try with fresh secrets after a refused credential.
    """

    #: The versions of the reply that this adapter reads, most likely first.
    shapes: Sequence[type[ResponseShape]]
    #: Splits a streamed body into events.
    framing: ClassVar[Callable[[], Framing]] = SseParser
    #: Tool-call ids that the vendor accepts. Others are rewritten.
    valid_call_id: re.Pattern[str] = re.compile(r"[A-Za-z0-9_-]{1,40}")
    #: Body fields that `extra` may not set, since they would leave the catalog or break the reply.
    reserved_fields: frozenset[str] = frozenset({"model", "stream"})
    #: Lists of the body that `extra` adds to, instead of replacing them.
    additive_fields: frozenset[str] = frozenset({"tools"})

    def __init__(self, model: str, options: OptionsT) -> None:
        super().__init__(model)
        self.options = options
        self._urls: dict[bool, URL] = {}

    @abstractmethod
    def url(self, streaming: bool) -> str:
        """The whole URL, already percent-encoded: put a model name in it through `path_segment`. It is cached."""

    @abstractmethod
    def body(self, request: LlmRequest, streaming: bool) -> Json:
        """The request in the vendor's form. Its messages have been through `fit_history`.

        Raise `CapabilityError` for what the protocol cannot carry, and change nothing in `request`.
        """

    def auth_headers(self) -> Mapping[str, str]:
        """Headers for every request, such as the key and the API version. Asked for again when a secret changes."""
        return {}

    def takes_back(self, reasoning: Reasoning) -> bool:
        """Whether the vendor accepts this reasoning, which is its own or has no origin. If not, it is left out."""
        return True

    async def authorize(self, method: str, url: str, headers: dict[str, str], body: bytes | None) -> dict[str, str]:
        """Override this for credentials that differ between requests. Return a new dict."""
        return headers

    async def renew_credentials(self, sent_at: float) -> None:
        """Called when a request sent at `sent_at` (monotonic) was refused. Extend this to drop a cached token."""
        for secret in self._secrets:
            with contextlib.suppress(SecretError):  # the vendor's refusal is the more useful error
                await asyncio.to_thread(secret.refresh, sent_at)
        self.__dict__.pop("_headers", None)

    def values_to_redact(self) -> Iterable[str]:
        """What must never appear in an error. Extend this with tokens that the adapter obtains."""
        for secret in self._secrets:
            yield from secret.values_to_redact()
        if is_http_url(proxy := self.proxy or "") and (password := URL(proxy).password):
            yield password

    @cached_property
    def origin(self) -> str:
        return f"{self.policy.provider or type(self).__name__}@{self._url(False).host_port_subcomponent}"

    @cached_property
    def proxy(self) -> str | None:
        """The proxy for this model's requests: from its options, or else from the environment."""
        return self.proxy_for(self.url(False))

    def proxy_for(self, url: str) -> str | None:
        """The same for another host, such as a token server."""
        proxy = self.options.proxy
        return proxy.reveal() if isinstance(proxy, Secret) else proxy or proxy_from_environment(URL(url))

    def extra_fields(self, settings: Settings) -> list[Json]:
        """The `extra` fields that are meant for this provider, and then those for this entry."""
        if not (extra := settings.extra):
            return []
        return [fields for scope in (self.policy.provider, self.policy.name) if (fields := extra.get(scope))]

    def with_extra(self, body: Json, settings: Settings) -> Json:
        """`body` with its `extra_fields`."""
        for fields in self.extra_fields(settings):
            # Some servers match field names whatever their case.
            reserved = {name.casefold() for name in self.reserved_fields}
            if refused := [key for key in fields if key.casefold() in reserved]:
                raise InvalidRequestError(
                    f"`extra` may not set {refused[0]!r}: the catalog picks the model, "
                    "and a call sends its own messages for one answer"
                )
            body = with_fields(body, fields, self.additive_fields)
        return body

    def rehearse(self, request: LlmRequest) -> None:
        super().rehearse(request)
        body: Json = {}
        with contextlib.suppress(InvalidRequestError):  # what a caller's own settings may yet put right
            body = self.body(request, False)
        self.with_extra(body, request)

    async def complete(self, request: LlmRequest, call: Call) -> LlmResponse:
        messages = fit_history(request.messages, self.origin, self.valid_call_id, call, self.takes_back)
        if messages is not request.messages:
            request = request.replace(messages=messages)
        streaming = call.streaming and self._can_stream
        body = encode(self.with_extra(self.body(request, streaming), request))
        read = self._read_stream if streaming else self._read_whole
        return await self._exchange("POST", self._url(streaming), body, read, call)

    async def fetch(self, method: str, url: str, body: Json | None = None) -> Any:
        """The JSON from another endpoint of the vendor, with this model's credentials and errors. For probes."""

        async def read(response: aiohttp.ClientResponse, call: Call) -> Any:
            return parse_json(await read_body(response, call))

        data = None if body is None else encode(body)
        return await self._exchange(method, URL(url, encoded=True), data, read, Call(self.name))

    @contextlib.asynccontextmanager
    async def websocket(self, url: str) -> AsyncIterator[WebSocket]:
        """A websocket with this model's credentials. `url` may start with `http` as well as `ws`."""
        address = URL(url, encoded=True)

        async def connect(headers: dict[str, str]) -> aiohttp.ClientWebSocketResponse:
            try:
                async with asyncio.timeout(self.policy.timeout.idle):
                    return await self._transport.websocket(address, headers)
            except aiohttp.WSServerHandshakeError as error:
                refusal = b"the server refused to open a live session"
                raise read_error(self._accepted, max(error.status, 400), refusal, error.headers or {}) from None

        async with await self._authorized("GET", address, None, connect) as socket:
            yield WebSocket(socket, self.clean)

    def clean(self, error: CallError) -> CallError:
        """Make an error safe to log: no secrets, no control characters, and no chained errors that hold either."""
        values = list(self.values_to_redact())
        error.code = error.code and printable(redact(error.code, values)[:100])
        error.__cause__ = error.__context__ = None
        return error.reworded(printable(redact(error.message, values)[:_MAX_MESSAGE_CHARS]))

    def _exchange(
        self,
        method: str,
        url: URL,
        body: bytes | None,
        read: Callable[[aiohttp.ClientResponse, Call], Awaitable[T]],
        call: Call,
    ) -> Awaitable[T]:
        async def send(headers: dict[str, str]) -> T:
            response = await self._transport.request(method, url, headers, body)
            try:
                call.touch()
                if response.status >= 300:
                    data = await read_body(response, call, keep=_MAX_ERROR_BYTES)
                    raise read_error(self._accepted, response.status, data, response.headers)
                return await read(response, call)
            finally:
                # A body that was read to its end has already gone back to the pool.
                response.close()

        return self._authorized(method, url, body, send, call)

    async def _authorized(
        self,
        method: str,
        url: URL,
        body: bytes | None,
        send: Callable[[dict[str, str]], Awaitable[T]],
        call: Call | None = None,
    ) -> T:
        refused: dict[str, str] | None = None
        failure: CallError | None = None
        closings = self.runtime.closings
        while True:
            sent_at, headers = monotonic(), None
            try:
                headers = await self.authorize(method, str(url), self._headers, body)
                if failure is not None and headers == refused:
                    break
                return await send(headers)
            except CallError as error:
                failure = self.clean(error)
            except NETWORK_ERRORS as error:
                failure = self.clean(connection_error(error, url))
            if self.runtime.closings != closings:
                raise UsageError("the registry was closed during this call")  # or it would be sent, and paid for, again
            if refused is not None or not isinstance(failure, AuthenticationError) or (call and call.shown):
                break
            refused = headers or {}
            await self.renew_credentials(sent_at)
        raise failure

    async def _read_whole(self, response: aiohttp.ClientResponse, call: Call) -> LlmResponse:
        body = await read_body(response, call)
        return Reader(self._accepted, call, self.new_reply, self.options).read(body)

    async def _read_stream(self, response: aiohttp.ClientResponse, call: Call) -> LlmResponse:
        reader = Reader(self._accepted, call, self.new_reply, self.options)
        framing = type(self).framing()
        content = response.content
        size = 0
        try:
            while not reader.shape.ended and (chunk := await content.readany()):
                call.touch()
                size += len(chunk)
                if size > MAX_STREAM_BYTES:
                    raise ProtocolError(f"the stream is over the limit of {MAX_STREAM_BYTES >> 20} MiB")
                if events := framing.feed(chunk):
                    reader.feed(events)
        except NETWORK_ERRORS:
            raise TruncatedStreamError("the connection broke before the stream's terminal event") from None
        if not reader.shape.ended:
            return reader.finish(framing.close())
        if not content.is_eof():
            with contextlib.suppress(*NETWORK_ERRORS):
                async with asyncio.timeout(_LINGER_SECONDS):
                    await content.wait_eof()
        return reader.finish([])

    def _url(self, streaming: bool) -> URL:
        if streaming not in self._urls:
            url = self.url(streaming)
            self._urls[streaming] = URL(url, encoded=url.isascii())
        return self._urls[streaming]

    @cached_property
    def _headers(self) -> dict[str, str]:
        stated = {name: v.reveal() if isinstance(v, Secret) else v for name, v in self.options.headers.items()}
        headers = {"content-type": "application/json", "user-agent": "modelbay", **self.auth_headers(), **stated}
        return {name.lower(): value for name, value in headers.items()}

    @cached_property
    def _secrets(self) -> tuple[Secret, ...]:
        return tuple(secrets_in(self.options))

    @cached_property
    def _transport(self) -> Transport:
        return Transport(self.runtime, self.options.ca_bundle, self.proxy)

    @cached_property
    def _accepted(self) -> tuple[type[ResponseShape], ...]:
        names = {shape.name for shape in self.shapes}
        return tuple(dict.fromkeys((*self.shapes, *(shape for shape in self.policy.shapes if shape.name in names))))

    @cached_property
    def _can_stream(self) -> bool:
        return self.shapes[0].feed is not ResponseShape.feed
