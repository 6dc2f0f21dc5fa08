"""Trying again, inside one deadline."""

import asyncio
import random
from time import monotonic

from modelbay.llm import BaseLlm, Call, CallError, LlmRequest, LlmResponse

from ._route import Route, check_number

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
        self.retries = check_number("retries", retries)
        self.backoff = check_number("backoff", backoff)
        self.timeout = self.total_timeout if timeout is None else check_number("timeout", timeout)

    async def run(self, request: LlmRequest, call: Call) -> LlmResponse:
        if self in call.given_up:
            raise call.given_up[self]  # a second path to a model that has had its tries
        outer = call.deadline, call.time_allowed
        if (deadline := monotonic() + self.timeout) < call.deadline:
            call.deadline, call.time_allowed = deadline, self.timeout
        rounds = 0
        try:
            while True:
                try:
                    return await self.members[0].run(request, call)
                except CallError as error:
                    rounds += 1
                    if not await self._back_off(error, call, rounds):
                        call.given_up[self] = error
                        raise
        finally:
            call.deadline, call.time_allowed = outer

    async def _back_off(self, error: CallError, call: Call, rounds: int) -> bool:
        """Wait until the next try, or say that there is to be none."""
        tries = self._tries(call, rounds)
        if call.shown or not error.retryable or tries > self.retries:
            return False
        backoff = min(self.backoff * 2 ** min(tries - 1, 32), _MAX_BACKOFF_SECONDS) * random.uniform(0.5, 1)
        # Jitter goes on top of a hint too, or all who were told to wait would come back together.
        delay = max(backoff, (error.retry_after or 0) * random.uniform(1, 1.1))
        if monotonic() + delay >= call.deadline or (delay > _PATIENCE_SECONDS and call.has_alternative()):
            return False
        await asyncio.sleep(delay)
        if self._tries(call, rounds) > self.retries:
            return False  # a hedge has used the last try meanwhile
        for route, cause in list(call.given_up.items()):
            # A model inside gets another try only if its own error allows one by now.
            if route in self.descendants and cause.retryable and (cause.retry_after or 0) <= delay:
                del call.given_up[route]
        return True

    def _tries(self, call: Call, rounds: int) -> int:
        return max(rounds, *(call.tries.get(adapter, 0) for adapter in self.adapters))
