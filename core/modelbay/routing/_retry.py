"""Trying again, inside one deadline."""

import asyncio
import random
from time import monotonic

from modelbay.llm import BaseLlm, Call, CallError, LlmRequest, LlmResponse

from ._route import Route

_MAX_BACKOFF_SECONDS = 8.0
#: The longest wait that is worth sitting through when another model could answer now.
_PATIENCE_SECONDS = 1.0


class RetryLlm(Route):
    """Retries transient errors until the caller has seen output.

    Tries are counted for each adapter over the whole call, so nesting never multiplies them.

    Args:
        retries: How many tries may follow the first.
        backoff: Seconds before the first retry. It doubles, with jitter; a vendor's longer hint wins.
        timeout: Seconds for all tries together. By default, the model's `total` timeout.
    """

    def __init__(self, llm: BaseLlm, retries: int = 2, *, backoff: float = 0.25, timeout: float | None = None) -> None:
        super().__init__([llm])
        self.retries = retries
        self.backoff = backoff
        self.timeout = timeout or sum(adapter.policy.timeout.total for adapter in self.adapters)

    async def run(self, request: LlmRequest, call: Call) -> LlmResponse:
        if self in call.given_up:
            raise call.given_up[self]  # a second path to a model that has had its tries
        outer_deadline = call.deadline
        call.deadline = min(outer_deadline, monotonic() + self.timeout)
        rounds = 0
        try:
            while True:
                try:
                    return await self.members[0].run(request, call)
                except CallError as error:
                    rounds += 1
                    delay = self._delay(error, call, rounds)
                    if delay is None:
                        call.given_up[self] = error
                        raise
                await asyncio.sleep(delay)
                for inner in [route for route in call.given_up if self._contains(route)]:
                    del call.given_up[inner]
        finally:
            call.deadline = outer_deadline

    def _delay(self, error: CallError, call: Call, rounds: int) -> float | None:
        """Seconds until the next try, or `None` if there is to be none."""
        tries = max(rounds, *(call.tries.get(adapter, 0) for adapter in self.adapters))
        if call.shown or not error.retryable or tries > self.retries:
            return None
        backoff = min(self.backoff * 2 ** min(tries - 1, 32), _MAX_BACKOFF_SECONDS) * random.uniform(0.5, 1)
        # Jitter goes on top of a hint too, or all who were told to wait would come back together.
        delay = max(backoff, (error.retry_after or 0) * random.uniform(1, 1.1))
        if monotonic() + delay >= call.deadline or (delay > _PATIENCE_SECONDS and call.has_alternative()):
            return None
        return delay

    def _contains(self, route: BaseLlm) -> bool:
        return route.primary in self.adapters
