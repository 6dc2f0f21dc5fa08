"""What is known of one endpoint from its recent calls, and what each new outcome adds."""

import math
from itertools import islice
from typing import Literal

from modelbay._runtime import now
from modelbay._values import (
    AuthenticationError,
    CallError,
    CapabilityError,
    ContextLengthError,
    QuotaError,
    RateLimitError,
    RejectedError,
    Request,
    Value,
)

from ._breaker import CircuitBreaker
from ._call import Call
from ._latency import Latencies, UsualTimes, overdue_after
from ._limiter import OWN_LIMITS
from ._member import Standing
from ._retries import UNUSABLE_ANSWERS, RetryBudget

#: A stream that breaks after its first output loses the call, where other failures only delay it.
_WEIGHT_OF_A_CUT_STREAM = 3
#: At an endpoint that has never answered, a call that is cut short after this many seconds counts as silence.
_SILENCE_WITHOUT_HISTORY = 0.5
#: Calls without a timeout take minutes to fail. Routes turn to other members once this many of them hang.
_HANGING_CALLS = 5
#: A call hangs once it has waited this many times the usual time, and also the minimum below.
_HANG_FACTOR = 10
_MIN_HANG_SECONDS = 15.0
_HANG_SECONDS_WITHOUT_HISTORY = 120.0


class EndpointHealth(Value, frozen=True):
    """One line of `registry.health()`. It tells of this process alone.

    Attributes:
        name: The catalog entry.
        circuit: `half_open` means that the next call is a trial.
        in_flight: Calls that have been sent and have not ended.
        queued: Calls that wait under the entry's `limits`.
        failure_rate: The share of the last 20 calls that failed, from 0 to 1.
        last_failure: The class and status of the failure that keeps the circuit open.
    """

    name: str
    provider: str
    model: str
    circuit: Literal["closed", "open", "half_open"]
    in_flight: int
    queued: int
    failure_rate: float
    last_failure: str | None = None


class Health:
    """Shared by every route that reaches the endpoint. Each `attempt` is the call that the adapter is given."""

    def __init__(self, name: str) -> None:
        self.breaker = CircuitBreaker(name)
        self.retry_budget = RetryBudget()
        #: Whether the pause that the vendor asked for is for a spent quota.
        self.is_out_of_quota = False
        #: When each attempt that is under way began, and the breaker's number for it.
        self.in_flight: dict[Call, tuple[float, int]] = {}
        #: Those of them that began after the last answer, oldest first.
        self._unanswered: dict[Call, float] = {}
        self._answered_at = -math.inf
        self._latencies: dict[tuple[str, bool], Latencies] = {}

    def standing(self, cooldown: float) -> Standing:
        breaker = self.breaker
        if breaker.opened_at is None:
            return Standing.OPEN if self._hangs() else Standing.READY
        at = now()
        if at < breaker.throttled_until:
            return Standing.THROTTLED
        return Standing.HALF_OPEN if at >= breaker.tried_at + cooldown else Standing.OPEN

    def usual_times(self, request: Request, call: Call) -> UsualTimes | None:
        latencies = self._latencies.get((request.operation, call.streaming))
        if latencies is None:
            return None
        return latencies.usual()

    def begin(self, attempt: Call, at: float) -> None:
        """Note that an attempt is being sent."""
        numbers = attempt.history.numbers
        if self.breaker.opened_at is not None:
            numbers[self] = self.breaker.begin()
        elif self not in numbers:
            numbers[self] = self.breaker.begin()
            self.retry_budget.earn(RetryBudget.EARNED_BY_CALL, at)
        self.in_flight[attempt] = at, numbers[self]
        self._unanswered[attempt] = at

    def succeeded(self, request: Request, attempt: Call) -> None:
        began, number = self.in_flight.pop(attempt)
        self._answered_at = at = now()
        self._unanswered.clear()
        self.breaker.succeeded(number)
        self.retry_budget.earn(RetryBudget.EARNED_BY_ANSWER, at)
        kind = request.operation, attempt.streaming
        latencies = self._latencies.get(kind) or Latencies()
        latencies.add((attempt.first_output_at or at) - began, at - began)
        self._latencies[kind] = latencies

    def failed(self, request: Request, attempt: Call, error: BaseException, *, cut_short: bool) -> None:
        """Count the failure if it is the endpoint's.

        Args:
            cut_short: The attempt was cancelled, or ended by a timeout that is not the endpoint's own.
        """
        began, number = self.in_flight.pop(attempt)
        self._unanswered.pop(attempt, None)
        if cut_short:
            self.breaker.left_unanswered(number)
            if self._was_silent(request, attempt, began):
                self._count(attempt, number, "silence")
        elif isinstance(error, CallError) and _is_the_endpoints_fault(error):
            cause = type(error).__name__ + (f" (HTTP {error.status})" if error.status else "")
            self._count(attempt, number, cause)
            if isinstance(error, QuotaError) or (isinstance(error, RateLimitError) and error.retry_after):
                self.is_out_of_quota = isinstance(error, QuotaError)
                self.breaker.open(cause, error.retry_after or None)
        elif isinstance(error, UNUSABLE_ANSWERS):
            self.breaker.succeeded(number)

    def _count(self, attempt: Call, number: int, cause: str) -> None:
        self.breaker.failed(number, cause, 1 if attempt.first_output_at is None else _WEIGHT_OF_A_CUT_STREAM)

    def _was_silent(self, request: Request, attempt: Call, began: float) -> bool:
        # If other calls were answered meanwhile, it is this request that is slow.
        if attempt.first_output_at is not None or self._answered_at > began:
            return False
        usual = self.usual_times(request, attempt)
        if usual is None:
            return now() - began >= _SILENCE_WITHOUT_HISTORY
        return now() - began >= overdue_after(usual.first_output, attempt.deadline - began)

    def _hangs(self) -> bool:
        """Whether several calls have waited far too long. Without a timeout, none of them fails for minutes."""
        if len(self._unanswered) < _HANGING_CALLS:
            return False
        oldest = list(islice(self._unanswered.values(), _HANGING_CALLS))
        waited = now() - oldest[-1] if len(oldest) == _HANGING_CALLS else 0.0
        if waited < _MIN_HANG_SECONDS:
            return False
        if any(attempt.first_output_at is not None for attempt in list(self._unanswered)):
            self._unanswered.clear()
            return False
        usual = [latencies.usual().first_output for latencies in list(self._latencies.values())]
        return waited > (_HANG_FACTOR * max(usual) if usual else _HANG_SECONDS_WITHOUT_HISTORY)


def _is_the_endpoints_fault(error: CallError) -> bool:
    if isinstance(error, RejectedError):
        return isinstance(error, AuthenticationError)
    if isinstance(error, (CapabilityError, ContextLengthError, *UNUSABLE_ANSWERS)) or error.code == OWN_LIMITS:
        return False
    return error.falls_back
