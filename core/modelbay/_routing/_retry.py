"""Trying a whole route again."""

import asyncio
import math

from modelbay._calls import DEFAULT_BACKOFF_SECONDS, PATIENCE_SECONDS, BaseLlm, Call, RetryBudget, retry_delay
from modelbay._runtime import now
from modelbay._values import CallError, Request, Result

from ._route import Wrapper, check_number


class RetryLlm(Wrapper):
    """Retries transient errors until the caller has seen output, within a retry budget of its own.

    Tries are counted for each endpoint over the whole call, so nesting never multiplies them.

    Args:
        retries: How many tries may follow the first.
        backoff: Seconds before the first retry. It doubles, with jitter; a vendor's longer hint wins.
        timeout: Seconds for all tries together.
    """

    def __init__(
        self, llm: BaseLlm, retries: int = 2, *, backoff: float = DEFAULT_BACKOFF_SECONDS, timeout: float | None = None
    ) -> None:
        super().__init__(llm)
        self.retries = check_number("retries", retries)
        self.backoff = check_number("backoff", backoff)
        self.timeout = math.inf if timeout is None else check_number("timeout", timeout)
        self._budget = RetryBudget()

    async def run(self, request: Request, call: Call) -> Result:
        call = call.within(self.timeout)
        failures = 0
        while True:
            try:
                result = await self.inner.run(request, call)
            except CallError as error:
                failures += 1
                if not await self._back_off(error, call, failures):
                    raise
            else:
                self._budget.earn(RetryBudget.EARNED_BY_CALL + RetryBudget.EARNED_BY_ANSWER, now())
                return result

    async def _back_off(self, error: CallError, call: Call, failures: int) -> bool:
        """Wait until the next try, or say that there is to be none."""
        tries = self._tries(call, failures)
        if call.shown or not error.retryable or tries > self.retries:
            return False
        delay = retry_delay(error, tries, self.backoff)
        if now() + delay >= call.deadline or (delay > PATIENCE_SECONDS and call.has_alternative()):
            return False
        if not self._budget.spend(error):
            return False
        await asyncio.sleep(delay)
        if self._tries(call, failures) > self.retries:
            return False  # a hedge has used the last try meanwhile
        given_up = call.history.given_up
        for endpoint in self.endpoints:
            # An endpoint gets another try only if its own error allows one by now.
            cause = given_up.get(endpoint)
            if cause is not None and cause.retryable and (cause.retry_after or 0) <= delay:
                del given_up[endpoint]
        return True

    def _tries(self, call: Call, failures: int) -> int:
        return max(failures, *(call.history.tries.get(endpoint, 0) for endpoint in self.endpoints))
