"""Whether and when to try again."""

import math
import random

from modelbay._runtime import now
from modelbay._values import (
    CallError,
    EmptyResponseError,
    InvalidOutputError,
    InvalidToolCallError,
    RateLimitError,
)

DEFAULT_BACKOFF_SECONDS = 0.25
#: The vendor answered, and it is this one answer that cannot be used.
UNUSABLE_ANSWERS = (EmptyResponseError, InvalidOutputError, InvalidToolCallError)

_MAX_BACKOFF_SECONDS = 8.0


def retry_delay(error: CallError, tries: int, backoff: float = DEFAULT_BACKOFF_SECONDS) -> float:
    """Seconds to wait after so many `tries`. It doubles, with jitter; a vendor's longer hint wins."""
    doubled: float = min(backoff * 2 ** min(tries - 1, 32), _MAX_BACKOFF_SECONDS)
    # Jitter goes on top of a hint too, or all who were told to wait would come back together.
    return max(doubled * random.uniform(0.5, 1), (error.retry_after or 0) * random.uniform(1, 1.1))


class RetryBudget:
    """Retries are earned by calls and answers, so a vendor that fails everything gets about one request a call.

    It takes no lock. Between threads, a race can only add or lose one retry.
    """

    #: The retries that are at hand after a quiet time.
    RESERVE = 10.0
    EARNED_BY_CALL = 0.2
    EARNED_BY_ANSWER = 0.5
    _REFILL_PER_SECOND = 0.2
    #: What is saved above the reserve fades over about this time, or a good hour would pay for a storm of retries.
    _MEMORY_SECONDS = 5.0
    #: Time is counted in steps of at least this, so that most calls of a busy endpoint only add.
    _STEP_SECONDS = 0.05

    def __init__(self) -> None:
        self._balance = self.RESERVE
        self._updated_at = -math.inf

    def earn(self, retries: float, at: float) -> None:
        elapsed = at - self._updated_at
        if elapsed >= self._STEP_SECONDS:
            self._updated_at = at
            self._let_time_pass(elapsed)
        self._balance += retries

    def _let_time_pass(self, elapsed: float) -> None:
        surplus = self._balance - self.RESERVE
        if surplus > 0:
            surplus *= math.exp(-elapsed / self._MEMORY_SECONDS)
        else:
            surplus = min(surplus + elapsed * self._REFILL_PER_SECOND, 0.0)
        self._balance = self.RESERVE + surplus

    def spend(self, error: CallError) -> bool:
        """Pay for one retry after `error`, or say that the budget is spent."""
        at_the_vendors_pace = isinstance(error, RateLimitError) and error.retry_after
        if at_the_vendors_pace or isinstance(error, UNUSABLE_ANSWERS):
            return True
        self.earn(0, now())
        if self._balance < 1:
            return False
        self._balance -= 1
        return True
