"""The wrapper: which requests are the same, and which answers are worth keeping."""

import hashlib
import json
import time
from typing import Any

from modelbay import (
    Call,
    CallError,
    FinishReason,
    InvalidRequestError,
    LlmRequest,
    LlmResponse,
    OutputSchema,
    Request,
    Route,
    Usage,
    Wrapper,
)
from modelbay.wire import encode, in_thread

from ._options import EntryOptions
from ._store import Kept, Store

_WHOLE = (FinishReason.STOP, FinishReason.TOOL_CALLS)


class Cache(Wrapper):
    """Answers from the store where it can, and otherwise calls `llm` and stores its answer."""

    def __init__(self, llm: Route, store: Store, options: EntryOptions) -> None:
        super().__init__(llm)
        store.open()
        self._store = store
        self._options = options
        self._fingerprint = llm.policy.fingerprint
        self._adapters = {adapter.name: adapter for adapter in llm.adapters}

    async def run(self, request: Request, call: Call) -> Any:
        if not isinstance(request, LlmRequest):
            return await self.inner.run(request, call)
        key = self._key(request, call)
        response = await self._recall(key, request)
        if response is None:
            earlier = len(call.attempts)
            response = await self.inner.run(request, call)
            answered = [attempt.name for attempt in call.attempts[earlier:] if attempt.outcome == "ok"]
            own = [name for name in answered if name in self._adapters]
            # An answer from another cache has no attempt, and keeping it again would lengthen its life.
            if own and response.finish_reason in _WHOLE:
                await self._keep(key, response, own[-1])
        return response

    def _key(self, request: LlmRequest, call: Call) -> bytes:
        # With the name that the caller asked for, tenants stay apart even where their aliases lead to one entry.
        tags = {name: value for name, value in call.tags.items() if name not in self._options.ignore_tags}
        scope = json.dumps([self._fingerprint, call.name, call.owner, tags], sort_keys=True)
        return hashlib.sha256(scope.encode() + encode(request)).digest()

    async def _recall(self, key: bytes, request: LlmRequest) -> LlmResponse | None:
        kept = await self._store.get(key)
        # The present `ttl` counts too, so that shortening it takes effect at once.
        if kept is None or not kept.made <= time.time() < min(kept.expires, kept.made + self._options.ttl):
            return None
        try:
            response = LlmResponse.from_json(kept.response)
            if request.output is not None and response.finish_reason is FinishReason.STOP:
                return await self._with_value(response, request.output, kept.entry)
        except CallError:
            return None  # another release wrote it, or the type's validators no longer accept it
        return response

    async def _with_value(self, response: LlmResponse, output: OutputSchema, entry: str) -> LlmResponse:
        """The adapter that asked for the output reads it, since it may have rewritten the schema."""
        adapter = self._adapters.get(entry)

        def parse() -> Any:
            return adapter.parse_output(response, output) if adapter else output.parse(response.text)

        return response.with_value(await in_thread(parse) if output.may_be_slow(response.text) else parse())

    async def _keep(self, key: bytes, response: LlmResponse, entry: str) -> None:
        try:
            saved = response.replace(usage=Usage(0, 0), attempts=(), parsed=None).to_json().encode()
        except InvalidRequestError:
            return  # it cannot be written as JSON, which is no reason to withhold it
        now = time.time()
        await self._store.put(key, Kept(saved, entry if response.parsed else "", now, now + self._options.ttl))
