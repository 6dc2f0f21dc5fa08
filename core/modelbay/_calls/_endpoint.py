"""Runs an adapter's attempts: defaults, circuit breaker, limits, timeouts, retries, redaction and records."""

import asyncio
import copy
import math
from collections.abc import Hashable
from time import time
from typing import Literal

from modelbay._runtime import PerProcess, now
from modelbay._values import (
    CallError,
    CallTimeoutError,
    Capabilities,
    CapabilityError,
    InvalidRequestError,
    QuotaError,
    RateLimitError,
    Request,
    Result,
    ServerError,
    Usage,
)

from ._adapter import Adapter
from ._attempts import record_answer, record_failure, record_part
from ._call import DEFAULT_COOLDOWN_SECONDS, Call
from ._health import EndpointHealth, Health
from ._latency import UsualTimes
from ._limiter import Limiter, Permit
from ._member import Member, Standing
from ._operations import OPERATIONS
from ._redaction import clean_unexpected
from ._retries import retry_delay
from ._watchdog import Watchdog, callers_timeout

#: The longest back-off that is worth sitting through when another model could answer now.
PATIENCE_SECONDS = 1.0

_CIRCUIT_STATES: dict[Standing, Literal["closed", "half_open"]] = {
    Standing.READY: "closed",
    Standing.HALF_OPEN: "half_open",
}


class Endpoint(Member):
    """One for each provider entry. Every route that reaches the entry shares it.

    Args:
        retries: How many tries may follow the first.
        health: What is known of it from an earlier catalog.
    """

    def __init__(
        self,
        adapter: Adapter,
        *,
        retries: int = 0,
        limiter: Limiter | None = None,
        health: PerProcess[Health] | None = None,
    ) -> None:
        self.adapter = adapter
        self.policy = policy = adapter.policy
        self._retries = retries
        self._limiter = limiter
        self._health = health or PerProcess(lambda: Health(policy.name or adapter.model))
        self._absent = frozenset(adapter.capabilities.absent())
        self._warms_up = type(adapter).warm_up is not Adapter.warm_up
        #: Replicas have the same provider, model and account, and would refuse the same requests.
        self._replica_key: Hashable = (policy.provider, adapter.model, policy.secrets) if policy.provider else object()

    @property
    def name(self) -> str:
        return self.adapter.name

    @property
    def capabilities(self) -> Capabilities:
        return self.adapter.capabilities

    @property
    def endpoints(self) -> tuple["Endpoint", ...]:
        return (self,)

    @property
    def adapters(self) -> tuple[Adapter, ...]:
        return (self.adapter,)

    def __repr__(self) -> str:
        return f"<Endpoint {self.name!r}>"

    def standing(self, request: Request, call: Call) -> Standing:
        history = call.history
        if self in history.given_up or self._replica_key in history.rejections or self._lacks(request):
            return Standing.UNFIT
        standing = self._health.get().standing(call.cooldown)
        return max(standing, Standing.OPEN) if self in history.deferred else standing

    def _lacks(self, request: Request) -> bool:
        if not self._absent.isdisjoint(request.needs()):
            return True
        return OPERATIONS[request.operation].obstacle(self.adapter, request) is not None

    def usual_times(self, request: Request, call: Call) -> UsualTimes | None:
        return self._health.get().usual_times(request, call)

    def unanswered_trials(self) -> int:
        return self._health.get().breaker.unanswered_trials

    def health(self) -> EndpointHealth:
        health = self._health.get()
        circuit = _CIRCUIT_STATES.get(health.standing(DEFAULT_COOLDOWN_SECONDS))
        return EndpointHealth(
            name=self.name,
            provider=self.policy.provider,
            model=self.adapter.model,
            circuit=circuit or "open",
            in_flight=len(health.in_flight),
            queued=self._limiter.queued if self._limiter else 0,
            failure_rate=health.breaker.failure_rate(),
            last_failure=None if circuit == "closed" else _cause(health),
        )

    async def run(self, request: Request, call: Call) -> Result:
        history = call.history
        if self in history.given_up:
            raise history.given_up[self]  # a second path to an endpoint that has had its tries
        operation = OPERATIONS[request.operation]
        request = prepared = operation.prepare(self.adapter, request)
        if self in history.deferred:
            await asyncio.sleep(min(history.deferred.pop(self), call.deadline) - now())
        health = self._health.get()
        time_left = self.policy.timeout.total
        failures = 0
        while True:
            began = after_attempt = None
            earlier = len(call.attempts)
            try:
                try:
                    if call.before_attempt is not None:
                        request, after_attempt = await call.before_attempt(self.adapter, request)
                    permit = await self._admit(request, call, health)
                    began = now()
                    return await self._attempt(request, call, health, began, time_left, permit)
                finally:
                    if after_attempt is not None:
                        after_attempt(call.attempts[earlier:])
            except CallError as error:
                history.check_open()
                failures += 1
                # Time in the queue is not taken from the entry's timeout.
                time_left -= 0 if began is None else now() - began
                delay = self._plan_retry(error, call, health, failures, time_left)
                if delay is None:
                    raise
                await asyncio.sleep(delay)
                time_left -= delay
                if history.tries.get(self, 0) > self._retries:
                    raise  # a hedge has used the last try meanwhile
                request = operation.for_retry(prepared, error)

    async def _admit(self, request: Request, call: Call, health: Health) -> Permit | None:
        """Wait until the request may be sent. A refusal is recorded as a skipped attempt."""
        permit = None
        try:
            if self._lacks(request):
                self.adapter.check_capabilities(request)
                raise CapabilityError(str(OPERATIONS[request.operation].obstacle(self.adapter, request)))
            if call.in_route:
                self._check_standing(call, health, queued=False)
            if self._warms_up:
                await self._warm_up(call)
            if self._limiter is not None:
                permit = await self._queue(self._limiter, request, call)
                if call.in_route:
                    self._check_standing(call, health, queued=True)
            call.history.check_open()
        except BaseException as error:
            if permit is not None:
                permit.release([])
            if isinstance(error, CallError):
                record_failure(self.adapter, call, time(), self.adapter.clean(error), sent=False)
            raise
        return permit

    def _check_standing(self, call: Call, health: Health, *, queued: bool) -> None:
        """Raise if a replica has rejected the request, the vendor has asked for a pause, or the circuit is open."""
        rejection = call.history.rejections.get(self._replica_key)
        if rejection is not None and not queued:
            repeated = copy.copy(rejection).reworded(f"{rejection.source} has refused this request for the same model")
            repeated.source = ""
            raise repeated
        standing = health.standing(call.cooldown)
        # Only once, since other calls' 429s can renew the hint for ever while most requests are answered.
        if standing is Standing.THROTTLED and self not in call.history.told_to_wait:
            call.history.told_to_wait.add(self)
            pause = health.breaker.throttled_until - now()
            kind = QuotaError if health.is_out_of_quota else RateLimitError
            raise kind(f"the vendor asked to wait {pause:.1f} s more, with {_cause(health)}", retry_after=pause)
        if standing in (Standing.OPEN, Standing.THROTTLED) and call.has_alternative():
            call.history.deferred[self] = now()
            raise ServerError(f"its circuit is open, after {_cause(health)}")

    async def _warm_up(self, call: Call) -> None:
        try:
            async with asyncio.timeout_at(None if call.caller_deadline == math.inf else call.caller_deadline) as limit:
                await self.adapter.warm_up()
        except TimeoutError:
            if limit.expired():
                raise callers_timeout() from None
            raise

    async def _queue(self, limiter: Limiter, request: Request, call: Call) -> Permit:
        try:
            return await limiter.acquire(request, call, self.policy.timeout.total)
        except CallError:
            if call.has_alternative():
                call.history.deferred[self] = now()
            raise

    async def _attempt(
        self, request: Request, call: Call, health: Health, began: float, time_left: float, permit: Permit | None
    ) -> Result:
        adapter, timeouts, history = self.adapter, self.policy.timeout, call.history
        attempt = call.derive(
            first_output_at=None, active_at=began if call.streaming else None, on_next_request=self._next_request
        )
        has_own_deadline = began + time_left < call.deadline
        if has_own_deadline:
            attempt.deadline, attempt.time_allowed = began + time_left, timeouts.total
        history.tries[self] = history.tries.get(self, 0) + 1
        health.begin(attempt, began)
        attempt.started = time()
        earlier = len(call.attempts)
        try:
            with Watchdog(attempt, timeouts, began):
                result = await OPERATIONS[request.operation].attempt(adapter, request, attempt)
        except BaseException as error:
            if isinstance(error, CallError):
                adapter.clean(error).source = ""
            else:
                clean_unexpected(error, list(adapter.values_to_redact()))
            record_failure(adapter, attempt, attempt.started, error)
            ran_out = isinstance(error, CallTimeoutError) and error.phase in ("caller", "total")
            cut_short = isinstance(error, asyncio.CancelledError) or (ran_out and not has_own_deadline)
            health.failed(request, attempt, error, cut_short=cut_short)
            if isinstance(error, InvalidRequestError) and error.falls_back:
                history.rejections[self._replica_key] = error
            raise
        else:
            record_answer(adapter, attempt, attempt.started, result)
            health.succeeded(request, attempt)
            return result
        finally:
            if permit is not None:
                permit.release(call.attempts[earlier:])

    async def _next_request(self, attempt: Call, usage_so_far: Usage | None) -> None:
        record_part(self.adapter, attempt, attempt.started, usage_so_far)
        attempt.started = time()
        if self._limiter is not None:
            await self._limiter.count_further_request(attempt)

    def _plan_retry(
        self, error: CallError, call: Call, health: Health, failures: int, time_left: float
    ) -> float | None:
        """The seconds until the next try. With `None`, the history says whether the call may come back later."""
        history = call.history
        if self in history.deferred:
            return None
        tries = max(failures, history.tries.get(self, 0))
        if error.retryable and tries <= self._retries and not call.shown:
            delay = retry_delay(error, tries)
            if delay < min(time_left, call.deadline - now()):
                was_silent = isinstance(error, CallTimeoutError) and error.phase != "vendor"
                is_open = health.breaker.opened_at is not None and not error.retry_after
                if (delay > PATIENCE_SECONDS or was_silent or is_open) and call.has_alternative():
                    history.deferred[self] = now() + delay
                    return None
                if health.retry_budget.spend(error):
                    return delay
        history.given_up[self] = error
        return None


def _cause(health: Health) -> str:
    return "silence" if health.breaker.opened_at is None else health.breaker.cause
