"""Makes a real call, and keeps the exchange as a fixture."""

import copy
import datetime
import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any, Unpack, cast

from modelbay._calls import BaseLlm, Call
from modelbay._values import CallError, Json, LlmResponse, Prompt, RequestOptions, UsageError
from modelbay.secrets import redact
from modelbay.wire import HttpLlm, HttpRequest, HttpResponse, Transport, read_body

from ._documents import rewrite
from ._recording import AnyResult, Expected, Recording
from ._vendor import Canned

#: The response headers that an adapter reads. Others may hold cookies or the name of an account.
_KEPT_HEADER = re.compile(r"content-type|retry-after(-ms)?|x-should-retry|.*error-?type")


def record(
    llm: BaseLlm,
    prompt: Prompt | Callable[[BaseLlm], AnyResult],
    *,
    stream: bool = False,
    entry: Json | None = None,
    **options: Unpack[RequestOptions],
) -> Recording:
    """Call `llm` once, without retries or fallbacks, and return the exchange with no secret in it.

    The expectation is what the adapter made of the reply, be it an answer or an error: review it before you commit it.

    Args:
        llm: A model behind HTTP. Of a route, the first member is called.
        prompt: As for `generate`. For another operation, a function such as `lambda llm: llm.embed(["Hi"])`.
        stream: Make a streamed call.
        entry: Catalog keys that a replay will need, such as `{"opts": {"api": "chat"}}`.
        options: As for `generate`.

    Raises:
        CallError: No response arrived, so there is nothing to record.
        UsageError: The model is not behind HTTP, or its reply has a secret that cannot be removed.
    """
    if not isinstance(llm.primary, HttpLlm):
        raise UsageError(f"only an HttpLlm can be recorded, and {llm.name!r} is a {type(llm.primary).__name__}")
    adapter = copy.copy(llm.primary).configure(llm.primary.policy)
    adapter.transport = tap = _Tap(adapter.transport)
    result: AnyResult | CallError
    try:
        if callable(prompt):
            result = prompt(adapter)
        elif stream:
            result = cast(LlmResponse, list(adapter.stream(prompt, **options))[-1])
        else:
            result = adapter.generate(prompt, **options)
    except CallError as error:
        if tap.response is None:
            raise
        result = error
    if tap.response is None:
        raise UsageError(f"{llm.name!r} sent nothing through its `transport`, so there is nothing to record")
    scrub = partial(_scrubbed, secrets=list(adapter.values_to_redact()))
    policy = adapter.policy
    needs: Json = {"target": adapter.model}
    if isinstance(result, LlmResponse) and not (result.usage and result.usage.total_tokens is not None):
        needs["require_usage"] = False
    if policy.profile:
        needs["profile"] = dict(policy.profile)
    if policy.allow_empty:
        needs["allow_empty"] = True
    recording = Recording.of(
        tap.response,
        Expected.of(result),
        source=f"recorded from {policy.provider or type(adapter).__name__} on {datetime.date.today()}",
        entry=needs | (entry or {}),
        stream=stream,
        request=json.loads(tap.sent or b"null"),
    )
    if recording.body_base64:
        recording = recording.replace(body_base64=_scrubbed_frames(recording.body_base64, scrub))
    return Recording.from_json(json.dumps(scrub(json.loads(recording.to_json()))))


class _Tap(Transport):
    """Reads each response to its end and keeps it, with only the headers that a replay will have."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self.sent: bytes | None = None
        self.response: Canned | None = None

    async def send(self, request: HttpRequest) -> HttpResponse:
        self.response = None
        real = await self._transport.send(request)
        try:
            body = await read_body(real, Call("recording"))
        finally:
            real.close()
        kept = {name.lower(): value for name, value in real.headers.items() if _KEPT_HEADER.fullmatch(name.lower())}
        self.sent, self.response = request.body, Canned([body], real.status, kept)
        return _Replayed(real.status, kept, body)


class _Replayed(HttpResponse):
    def __init__(self, status: int, headers: dict[str, str], body: bytes) -> None:
        super().__init__(status, headers)
        self._unread = body

    async def read_chunk(self) -> bytes:
        chunk, self._unread = self._unread, b""
        return chunk


def _scrubbed(node: Any, secrets: list[str]) -> Any:
    if isinstance(node, dict):
        return {redact(key, secrets): _scrubbed(value, secrets) for key, value in node.items()}
    if isinstance(node, list):
        return [_scrubbed(item, secrets) for item in node]
    return redact(node, secrets) if isinstance(node, str) else node


def _scrubbed_frames(body: bytes, scrub: partial[Any]) -> bytes:
    def is_clean(data: bytes) -> bool:
        text = data.decode(errors="replace")
        return bool(scrub(text) == text)

    if not is_clean(body):
        body = rewrite(body, scrub)
    if not is_clean(body):
        raise UsageError("the response holds a secret in binary data, from which it cannot be removed")
    return body
