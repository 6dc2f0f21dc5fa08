"""Holding calls back until an entry's limits have room."""

import asyncio
from collections.abc import Callable
from time import monotonic, time

import msgspec

from modelbay.llm import (
    BaseLlm,
    Call,
    CallError,
    CallTimeoutError,
    LlmRequest,
    LlmResponse,
    Media,
    RateLimitError,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    UsageError,
)

from ._gate import Gate
from ._health import OWN_LIMITS
from ._limit_store import Limits, LimitStore, LocalLimitStore, Settle
from ._per_process import PerProcess
from ._route import Route

_CHARS_PER_TOKEN = 4
_CHARS_PER_MEDIA = 1000 * _CHARS_PER_TOKEN
#: Calls that end return the tokens that they did not use, so the first in line looks again this often.
_RECHECK_SECONDS = 0.25


class Limiter:
    """One set of limits and its queue, which several models may share.

    Args:
        key: Names the counts in `store`.
    """

    def __init__(self, limits: Limits, store: LimitStore | None = None, key: str = "") -> None:
        if not isinstance(limits, Limits):
            raise UsageError("limits are given as Limits, such as Limits(concurrency=8)")
        self.limits = limits
        self._store = store or LocalLimitStore()
        self._key = key
        self._places = PerProcess(lambda: Gate(limits.concurrency or 0))
        # Once there is a line, only its first asks the store, so that small requests cannot starve a large one.
        self._line = PerProcess(lambda: Gate(1))
        #: When the first in line expects room.
        self._room_at = 0.0

    async def enter(self, tokens: int, deadline: float, has_alternative: Callable[[], bool]) -> Settle | None:
        """Wait for room, which `leave` gives back."""
        limits = self.limits
        try:
            async with asyncio.timeout(deadline - monotonic()):
                if limits.concurrency:
                    await self._places.get().enter()
                try:
                    if limits.requests_per_minute or limits.tokens_per_minute:
                        return await self._take(tokens, deadline, has_alternative)
                    return None
                except BaseException:
                    self.leave()
                    raise
        except TimeoutError:
            raise self._no_room() from None

    def leave(self) -> None:
        if self.limits.concurrency:
            self._places.get().leave()

    async def _take(self, tokens: int, deadline: float, has_alternative: Callable[[], bool]) -> Settle:
        def give_up_if_hopeless() -> None:
            # Tokens may come back early, which is worth waiting for only if no other model could use the time.
            if self._room_at > deadline and (not self.limits.tokens_per_minute or has_alternative()):
                raise self._no_room()

        line = self._line.get()
        if line.is_full:
            give_up_if_hopeless()
        elif callable(granted := await self._store.take(self._key, self.limits, tokens)):
            return granted
        await line.enter()
        try:
            while not callable(granted := await self._store.take(self._key, self.limits, tokens)):
                self._room_at = monotonic() + granted
                give_up_if_hopeless()
                await asyncio.sleep(min(granted, _RECHECK_SECONDS))
            self._room_at = 0.0
            return granted
        finally:
            line.leave()

    def _no_room(self) -> RateLimitError:
        wait = self._room_at - monotonic()
        whose = f" of {self._key!r}" if self._key else ""
        message = f"the `limits`{whose} leave no room before the call's deadline"
        error = RateLimitError(message, code=OWN_LIMITS, retry_after=wait if wait > 0 else None)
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
        member, limiter = self.members[0], self._limiter
        if member.capabilities.lacking(request):
            return await member.run(request, call)  # refused at once, so it need not queue
        prompt = tokens = 0
        if token_limit := limiter.limits.tokens_per_minute:
            prompt = min(_prompt_tokens(request), token_limit)
            tokens = min(prompt + self._max_tokens(request), token_limit)
        started, earlier = time(), len(call.attempts)
        deadline = min(call.deadline, monotonic() + self.total_timeout)
        try:
            settle = await limiter.enter(tokens, deadline, call.has_alternative)
        except CallError as error:
            error.source = self.name
            self.primary.record_attempt(call, started, error, sent=False)
            raise
        try:
            return await member.run(request, call)
        except CallError as error:
            if error.partial is None and not isinstance(error, CallTimeoutError):
                tokens = prompt  # nothing was generated
            raise
        finally:
            limiter.leave()
            if settle and token_limit:
                settle(sum(a.usage.total_tokens or 0 for a in call.attempts[earlier:] if a.usage) or tokens)

    def _max_tokens(self, request: LlmRequest) -> int:
        defaults = self.primary.policy.settings
        return request.max_tokens or (defaults and defaults.max_tokens) or 0


def _prompt_tokens(request: LlmRequest) -> int:
    chars = len(msgspec.json.encode(request.tools)) if request.tools else 0
    for message in request.messages:
        for part in message.parts:
            if isinstance(part, Text | Reasoning):
                chars += len(part.text)
            elif isinstance(part, ToolResult):
                chars += len(part.content) + len(part.media) * _CHARS_PER_MEDIA
            elif isinstance(part, ToolCall):
                chars += len(str(part.arguments))
            elif isinstance(part, Media):
                chars += _CHARS_PER_MEDIA
    return 1 + chars // _CHARS_PER_TOKEN
