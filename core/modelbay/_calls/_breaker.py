"""The circuit breaker of one endpoint."""

import itertools
import math
from collections import deque

from modelbay._runtime import now

from ._log import RateLimitedLog

#: The circuit opens when this many calls in a row fail,
_RUN = 5
#: or when the weights of the failures among `_WINDOW` calls in a row add up to `_WEIGHT_TO_OPEN`.
_WINDOW = 20
_WEIGHT_TO_OPEN = 10
_MAX_HINT_SECONDS = 3600.0


class CircuitBreaker:
    """Counts calls and not seconds, so that it works for a quiet service as for a busy one.

    Calls are numbered as they begin. In the order in which they end, a burst's few quick errors would all come before
    its many slow answers, and look like an outage.

    It takes no lock. Between threads, a race can only add or lose one trial call.

    Attributes:
        opened_at: When the circuit opened, or `None` while it is closed.
        tried_at: When it opened or last let a trial call through.
        unanswered_trials: How many trial calls in a row were overtaken or left before they ended.
        throttled_until: When the pause that the vendor asked for ends.
        cause: The class and status of the last failure. Not its message, which may quote a prompt.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._log = RateLimitedLog()
        self._numbers = itertools.count(1)
        self._latest = 0
        #: Calls up to this number began before the circuit last opened or closed, and say nothing of the time since.
        self._outdated = 0
        #: The number and weight of recent calls that failed.
        self._failures: deque[tuple[int, int]] = deque(maxlen=2 * _WINDOW)
        self._counted_from = 0
        self.opened_at: float | None = None
        self.tried_at = -math.inf
        self.unanswered_trials = 0
        self.throttled_until = -math.inf
        self.cause = ""

    def begin(self) -> int:
        """Number a call that is about to be sent."""
        self._latest = number = next(self._numbers)
        if self.opened_at is not None:
            self.tried_at = now()
        return number

    def succeeded(self, number: int) -> None:
        if self.opened_at is not None and number > self._outdated:
            self.opened_at = None
            self.throttled_until = -math.inf
            self.unanswered_trials = 0
            self._failures.clear()
            self._outdated = self._latest
            self._counted_from = number - 1
            self._log.warning("the circuit of %r is closed again", self._name)

    def failed(self, number: int, cause: str, weight: int = 1) -> None:
        if self.opened_at is None and number <= self._outdated:
            return
        self.cause = cause
        if any(number == counted for counted, _ in list(self._failures)):
            return
        self._failures.append((number, weight))
        if self.opened_at is None and self._has_failed_too_often():
            self.open(cause)

    def left_unanswered(self, number: int) -> None:
        if self.opened_at is not None and number > self._outdated:
            self.unanswered_trials += 1

    def open(self, cause: str, hint: float | None = None) -> None:
        """Open the circuit at once. With the vendor's `hint`, a trial call is due when that has passed."""
        at = now()
        self.cause = cause
        self._outdated = self._latest
        if hint is None:
            self.tried_at = at
        else:
            self.tried_at = -math.inf
            self.throttled_until = max(self.throttled_until, at + min(hint, _MAX_HINT_SECONDS))
        if self.opened_at is None:
            self.opened_at = at
            self._log.warning("the circuit of %r is open, after %s", self._name, cause)

    def failure_rate(self) -> float:
        """The share of the latest calls that failed."""
        calls = min(self._latest - self._counted_from, _WINDOW)
        failed = sum(number > self._latest - calls for number, _ in list(self._failures))
        return failed / calls if calls else 0.0

    def _has_failed_too_often(self) -> bool:
        failures = sorted(self._failures)
        for index, (first, _) in enumerate(failures):
            later = failures[index:]
            if sum(number < first + _RUN for number, _ in later) >= _RUN:
                return True
            if sum(weight for number, weight in later if number < first + _WINDOW) >= _WEIGHT_TO_OPEN:
                return True
        return False
