"""`ask --trace` and `ask --dry-run`: HTTP exchanges, for people to read."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from modelbay._calls import Adapter, Call
from modelbay._routing import Wrapper
from modelbay._values import Attempt, Request, Result, UsageError
from modelbay.wire import Exchange, HttpLlm, NotSentError, trace

from ._output import harmless, note, show


@contextmanager
def traced() -> Iterator[None]:
    """Print the exchanges of the block to standard error, also if it fails."""
    with trace() as exchanges:
        try:
            yield
        finally:
            for exchange in exchanges:
                sys.stderr.write(harmless(_described(exchange, was_sent=True)) + "\n")
            if not exchanges:
                note("this call made no HTTP request.")


@contextmanager
def not_sent() -> Iterator[None]:
    """Print the request that the block would send, to a model that is wrapped in `OnlyHttp`."""
    with trace(dry_run=True) as exchanges, suppress(NotSentError):
        yield
    for exchange in exchanges:
        show(_described(exchange, was_sent=False))
    if not exchanges:
        note("nothing would be sent: a wrapper, such as the cache, has answered.")


class OnlyHttp(Wrapper):
    """Refuses to call a model that is not behind HTTP. A dry run stops only HTTP requests, so that one would run."""

    async def run(self, request: Request, call: Call) -> Result:
        return await self.inner.run(request, call.derive(before_attempt=_refuse_other_models))


async def _refuse_other_models(
    adapter: Adapter, request: Request
) -> tuple[Request, Callable[[Sequence[Attempt]], None]]:
    if not isinstance(adapter, HttpLlm):
        raise UsageError(f"{adapter.name} is not called over HTTP, so a dry run has no request to show")
    return request, lambda attempts: None


def _described(exchange: Exchange, *, was_sent: bool) -> str:
    request, response = exchange.request, exchange.response
    text = f"# {exchange.name}\n" + _message(">", f"{request.method} {request.url}", request.headers, request.body)
    if response is not None:
        return f"{text}\n{_message('<', str(response.status), response.headers, response.body)}"
    return f"{text}\n< no response" if was_sent else text


def _message(mark: str, start: str, headers: Mapping[str, str], body: bytes) -> str:
    head = [f"{mark} {line}" for line in (start, *(f"{name}: {value}" for name, value in headers.items()))]
    text = body.decode(errors="backslashreplace")
    with suppress(ValueError, RecursionError):
        text = json.dumps(json.loads(text), indent=2, ensure_ascii=False)
    return "\n".join([*head, text.rstrip()])
