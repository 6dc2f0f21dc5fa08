"""Makes a real call, and keeps the exchange as a fixture."""

import copy
import datetime
import json
import re
from collections.abc import Mapping
from functools import partial
from typing import Any, Unpack

import aiohttp
from yarl import URL

from modelbay.llm import BaseLlm, CallError, Json, LlmResponse, Prompt, RequestOptions, UsageError
from modelbay.secrets import redact
from modelbay.wire import HttpLlm

from ._documents import rewrite
from ._recording import Expected, Recording
from ._vendor import Canned, LoopbackVendor

#: The response headers that an adapter reads. Others may hold cookies or the name of an account.
_KEPT_HEADER = re.compile(r"content-type|retry-after(-ms)?|x-should-retry|.*error-?type")


def record(
    llm: BaseLlm, prompt: Prompt, *, stream: bool = False, entry: Json | None = None, **options: Unpack[RequestOptions]
) -> Recording:
    """Call `llm` once, without retries or fallbacks, and return the exchange with no secret in it.

    The expectation is what the adapter made of the reply, be it an answer or an error: review it before you commit it.

    Args:
        entry: Catalog keys that a replay will need, such as `{"opts": {"api": "chat"}}`.

    Raises:
        CallError: No response arrived, so there is nothing to record.
    """
    if not isinstance(llm.primary, HttpLlm):
        raise UsageError(f"only an HttpLlm can be recorded, and {llm.name!r} is a {type(llm.primary).__name__}")
    adapter = copy.copy(llm.primary)
    result: Any
    with LoopbackVendor() as vendor:
        tap = vars(adapter)["_transport"] = _Tap(adapter, vendor)
        try:
            result = list(adapter.stream(prompt, **options))[-1] if stream else adapter.generate(prompt, **options)
        except CallError as error:
            if tap.response is None:
                raise
            result = error
    assert tap.response is not None
    assert isinstance(result, LlmResponse | CallError)
    scrub = partial(_scrubbed, secrets=list(adapter.values_to_redact()))
    policy = adapter.policy
    needs: Json = {"target": adapter.model}
    if isinstance(result, LlmResponse) and not (result.usage and result.usage.total_tokens is not None):
        needs["require_usage"] = False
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


class _Tap:
    """Stands in for a model's transport. It reads each response to its end, then has the adapter read it on loopback.

    Unlike a proxy, it leaves the real URL alone, which a signature may cover.
    """

    def __init__(self, adapter: HttpLlm[Any], vendor: LoopbackVendor) -> None:
        self._transport = adapter._transport
        self._runtime = adapter.runtime
        self._vendor = vendor
        self.sent: bytes | None = None
        self.response: Canned | None = None

    async def request(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None
    ) -> aiohttp.ClientResponse:
        self.response = None
        async with await self._transport.request(method, url, headers, body) as real:
            kept = {name.lower(): value for name, value in real.headers.items() if _KEPT_HEADER.fullmatch(name.lower())}
            self.sent, self.response = body, Canned([await real.read()], real.status, kept)
        self._vendor.play(self.response)
        session = await self._runtime.resource("recorder", aiohttp.ClientSession)
        return await session.get(self._vendor.url)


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
