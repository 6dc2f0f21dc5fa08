"""Limits on a whole route, or on a model in code."""

from time import time

from modelbay._calls import BaseLlm, Call, Limiter, Limits, record_failure
from modelbay._runtime import now
from modelbay._values import CallError, LlmRequest, Request, Result

from ._route import Wrapper


class LimitedLlm(Wrapper):
    """Makes callers wait their turn, and refuses those that could no longer finish before their deadline.

    A call counts as its estimated input plus `max_tokens` until its real usage is known.
    """

    def __init__(self, llm: BaseLlm, limits: Limits | Limiter) -> None:
        super().__init__(llm)
        self._limiter = limits if isinstance(limits, Limiter) else Limiter(limits)

    async def run(self, request: Request, call: Call) -> Result:
        if self.capabilities.lacking(request):
            return await self.inner.run(request, call)  # refused at once, so it need not queue
        try:
            permit = await self._limiter.acquire(self._with_defaults(request), call, self.total_timeout)
        except CallError as error:
            error.source = self.name
            record_failure(self.primary, call, time(), error, sent=False)
            if call.has_alternative():
                for endpoint in self.endpoints:
                    call.history.deferred.setdefault(endpoint, now())
            raise
        earlier = len(call.attempts)
        try:
            return await self.inner.run(request, call)
        finally:
            permit.release(call.attempts[earlier:])

    def _with_defaults(self, request: Request) -> Request:
        """So that the estimate includes an entry's own `max_tokens`."""
        if not (self._limiter.limits.tokens_per_minute and isinstance(request, LlmRequest)):
            return request
        defaults = self.primary.policy.settings
        return request.with_defaults(defaults) if defaults else request
