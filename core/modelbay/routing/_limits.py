"""Holding calls back until an entry's limits have room."""

import asyncio
from time import monotonic, time

import msgspec

from modelbay.llm import (
    BaseLlm,
    Call,
    CallError,
    LlmRequest,
    LlmResponse,
    Media,
    RateLimitError,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
)

from ._gate import Gate
from ._health import OWN_LIMITS
from ._limit_store import Limits, LimitStore, LocalLimitStore, Settle
from ._route import Route

_CHARS_PER_TOKEN = 4
_TOKENS_PER_MEDIA = 1000
#: Calls that end return the tokens that they did not use, so the first in line looks again this often.
_RECHECK_SECONDS = 0.25


class Limiter:
    """One set of limits and its queue, which several models may share.

    Args:
        key: Names the counts in `store`.
    """

    def __init__(self, limits: Limits, store: LimitStore | None = None, key: str = "") -> None:
        self.limits = limits
        self._store = store or LocalLimitStore()
        self._key = key
        self._places = Gate(limits.concurrency) if limits.concurrency else None
        # Only the first in line asks the store, so that small requests cannot starve a large one.
        self._line = Gate(1) if limits.requests_per_minute or limits.tokens_per_minute else None

    async def enter(self, tokens: int, deadline: float) -> Settle | None:
        """Wait for room, which `leave` gives back."""
        try:
            async with asyncio.timeout(deadline - monotonic()):
                if self._places:
                    await self._places.enter()
                try:
                    return await self._take(self._line, tokens, deadline) if self._line else None
                except BaseException:
                    self.leave()
                    raise
        except TimeoutError:
            raise _no_room(None) from None

    def leave(self) -> None:
        if self._places:
            self._places.leave()

    async def _take(self, line: Gate, tokens: int, deadline: float) -> Settle:
        await line.enter()
        try:
            while not callable(granted := await self._store.take(self._key, self.limits, tokens)):
                if monotonic() + granted > deadline and not self.limits.tokens_per_minute:
                    raise _no_room(granted)
                await asyncio.sleep(min(granted, _RECHECK_SECONDS))
            return granted
        finally:
            line.leave()


def _no_room(wait: float | None) -> RateLimitError:
    error = RateLimitError("its `limits` leave no room before the call's deadline", code=OWN_LIMITS, retry_after=wait)
    error.retryable = False
    return error


class LimitedLlm(Route):
    """Makes callers wait their turn, within their deadline.

    A call counts as its estimated input plus `max_tokens` until its real usage is known.
    """

    def __init__(self, llm: BaseLlm, limits: Limits | Limiter) -> None:
        super().__init__([llm])
        self._limiter = limits if isinstance(limits, Limiter) else Limiter(limits)

    async def run(self, request: LlmRequest, call: Call) -> LlmResponse:
        member = self.members[0]
        if member.capabilities.lacking(request):
            return await member.run(request, call)  # refused at once, so it need not queue
        token_limit = self._limiter.limits.tokens_per_minute
        tokens = min(self._estimate(request), token_limit) if token_limit else 0
        started, earlier = time(), len(call.attempts)
        try:
            settle = await self._limiter.enter(tokens, min(call.deadline, monotonic() + member.policy.timeout.total))
        except CallError as error:
            error.source = self.name
            self.primary.record_attempt(call, started, error, sent=False)
            raise
        try:
            return await member.run(request, call)
        finally:
            self._limiter.leave()
            used = [a.usage.total_tokens for a in call.attempts[earlier:] if a.usage and a.usage.total_tokens]
            if settle and token_limit and used:
                await settle(sum(used))

    def _estimate(self, request: LlmRequest) -> int:
        chars = len(msgspec.json.encode(request.tools)) if request.tools else 0
        for message in request.messages:
            for part in message.parts:
                if isinstance(part, Text | Reasoning):
                    chars += len(part.text)
                elif isinstance(part, ToolResult):
                    chars += len(part.content) + len(part.media) * _TOKENS_PER_MEDIA * _CHARS_PER_TOKEN
                elif isinstance(part, ToolCall):
                    chars += len(str(part.arguments))
                elif isinstance(part, Media):
                    chars += _TOKENS_PER_MEDIA * _CHARS_PER_TOKEN
        defaults = self.primary.policy.settings
        return 1 + chars // _CHARS_PER_TOKEN + (request.max_tokens or (defaults and defaults.max_tokens) or 0)
