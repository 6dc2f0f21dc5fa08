"""Capturing what is sent and received, with the secrets removed."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from msgspec import Struct

from modelbay._values import UsageError
from modelbay.secrets import redact

from ._transport import HttpRequest, HttpResponse, Transport

MAX_TRACED_BYTES = 16 << 20
_CREDENTIAL_HEADER = re.compile(r"auth|api-?key|token$|secret|passw|credential|cookie|signature", re.IGNORECASE)


class NotSentError(UsageError):
    """A dry run ends the call where its first request would be sent."""


class TracedRequest(Struct, frozen=True):
    method: str
    url: str
    headers: dict[str, str]
    body: bytes


class TracedResponse(Struct):
    """`body` has what had arrived when the exchange ended, up to 16 MiB. For a stream, that is its events."""

    status: int
    headers: dict[str, str]
    body: bytes = b""


class Exchange(Struct):
    """One HTTP request of the entry `name`. `response` is `None` if none arrived."""

    name: str
    request: TracedRequest
    response: TracedResponse | None = None


class _Trace(NamedTuple):
    exchanges: list[Exchange]
    dry_run: bool


#: The traces that the running code is inside of, outermost first.
active_traces: ContextVar[tuple[_Trace, ...]] = ContextVar("modelbay_traces", default=())


@contextmanager
def trace(*, dry_run: bool = False) -> Iterator[list[Exchange]]:
    """Collect the HTTP exchanges of the calls that start inside the block, in this thread or task and its children.

    Args:
        dry_run: Send nothing. A call then raises `NotSentError` once its first request is in the list.

    Returns:
        A context manager that gives the list. An exchange is added as its request is sent.
    """
    exchanges: list[Exchange] = []
    token = active_traces.set((*active_traces.get(), _Trace(exchanges, dry_run)))
    try:
        yield exchanges
    finally:
        active_traces.reset(token)


class TracingTransport(Transport):
    def __init__(self, transport: Transport, name: str, secrets: Callable[[], Iterable[str]]) -> None:
        self._transport = transport
        self._name = name
        self._secrets = secrets

    async def send(self, request: HttpRequest) -> HttpResponse:
        secrets = list(self._secrets())
        traced = TracedRequest(
            request.method,
            redact(str(request.url), secrets),
            _without_credentials(request.headers, secrets),
            _redacted(request.body or b"", secrets),
        )
        exchange = Exchange(self._name, traced)
        traces = active_traces.get()
        for active in traces:
            active.exchanges.append(exchange)
        if any(active.dry_run for active in traces):
            raise NotSentError("this is a dry run, so the request was not sent")
        response = await self._transport.send(request)
        exchange.response = TracedResponse(response.status, _without_credentials(response.headers, secrets))
        return _TracingResponse(response, exchange.response, self._secrets)


class _TracingResponse(HttpResponse):
    def __init__(self, response: HttpResponse, traced: TracedResponse, secrets: Callable[[], Iterable[str]]) -> None:
        super().__init__(response.status, response.headers)
        self._response = response
        self._traced = traced
        self._secrets = secrets
        self._body = bytearray()

    async def read_chunk(self) -> bytes:
        chunk = await self._response.read_chunk()
        self._body += chunk[: MAX_TRACED_BYTES - len(self._body)]
        return chunk

    async def linger(self) -> None:
        await self._response.linger()

    def close(self) -> None:
        self._response.close()
        # Redacted whole, since a secret may lie across two chunks.
        self._traced.body = _redacted(bytes(self._body), list(self._secrets()))


def _without_credentials(headers: Mapping[str, str], secrets: list[str]) -> dict[str, str]:
    return {
        name.lower(): "***" if _CREDENTIAL_HEADER.search(name) else redact(value, secrets)
        for name, value in headers.items()
    }


def _redacted(body: bytes, secrets: list[str]) -> bytes:
    return redact(body.decode(errors="surrogateescape"), secrets).encode(errors="surrogateescape")
