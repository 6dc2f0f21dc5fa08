"""Holding calls back until an entry's limits have room, and refusing those that could no longer finish."""

import asyncio
import math
import sys
from collections.abc import Sequence

from modelbay._runtime import PerProcess, now
from modelbay._values import Attempt, RateLimitError, Request, UsageError

from ._call import Call, no_alternative
from ._gate import Gate
from ._latency import RecentSeconds
from ._limit_store import Limits, LimitStore, LocalLimitStore, Settle

#: The code of the error for a call that the entry's own limits held back.
OWN_LIMITS = "limits"
MAX_QUEUED = 100_000

#: Calls that end return the tokens that they did not use, so the head of the queue looks again this often.
_RECHECK_SECONDS = 0.25
#: The share of a timeout that a queued call leaves to the next member. It is a little more than a route keeps for a
#: silent member, so that a call leaves the queue before it would be sent twice.
_SHARE_FOR_THE_NEXT_MEMBER = 0.4


class Permit:
    """One call's room under a `Limiter`."""

    __slots__ = ("_granted_at", "_input_tokens", "_reserved_tokens", "_service_time", "_settle", "_slots")

    def __init__(
        self, slots: Gate, service_time: RecentSeconds, settle: Settle | None, input_tokens: int, reserved_tokens: int
    ) -> None:
        self._slots = slots
        self._service_time = service_time
        self._settle = settle
        self._input_tokens = input_tokens
        self._reserved_tokens = reserved_tokens
        self._granted_at = now()

    def release(self, attempts: Sequence[Attempt]) -> None:
        """Free the slot, and count what the `attempts` that were made under this permit used."""
        self._slots.leave()
        if self._settle and self._reserved_tokens:
            self._settle(sum(map(self._tokens_used, attempts)))
        seconds = now() - self._granted_at
        if any(attempt.outcome == "ok" for attempt in attempts):
            self._service_time.add(seconds)
        elif any(map(_was_cut_short, attempts)) and seconds > self._service_time.percentile(0.5):
            self._service_time.add(seconds)  # it would have taken at least this long

    def _tokens_used(self, attempt: Attempt) -> int:
        if attempt.outcome == "skipped":
            return 0
        reported = attempt.usage.total_tokens if attempt.usage else None
        if attempt.estimated_output_tokens is not None:
            return max(reported or self._reserved_tokens, self._input_tokens + attempt.estimated_output_tokens)
        if reported is not None:
            return reported
        generated_nothing = attempt.outcome == "failed" and not _was_cut_short(attempt)
        return self._input_tokens if generated_nothing else self._reserved_tokens


def _was_cut_short(attempt: Attempt) -> bool:
    return attempt.outcome == "cancelled" or attempt.error_type == "CallTimeoutError"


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
        self._slots = PerProcess(lambda: Gate(self.limits.concurrency or sys.maxsize))
        # Once calls wait for the window, only the first asks the store, so that small ones cannot starve a large one.
        self._head_of_queue = PerProcess(lambda: Gate(1))
        #: When that call expects room.
        self._room_at = -math.inf
        self._service_time = RecentSeconds()

    def update(self, limits: Limits, store: LimitStore) -> None:
        """Apply a new catalog's limits to the calls that are under way or queued."""
        self.limits = limits
        self._store = store
        self._slots.get().resize(limits.concurrency or sys.maxsize)

    @property
    def queued(self) -> int:
        """How many calls wait in this process."""
        head = self._head_of_queue.get()
        return self._slots.get().queued + head.queued + int(head.is_full)

    async def acquire(self, request: Request, call: Call, patience: float) -> Permit:
        """Wait for room.

        Args:
            patience: The longest wait while a route has another member to turn to.

        Raises:
            RateLimitError: There will be no room in time for the call to finish.
        """
        limits = self.limits
        input_tokens = reserved_tokens = 0
        if limits.tokens_per_minute:
            input_tokens, output_tokens = request.estimated_usage()
            reserved_tokens = min(input_tokens + output_tokens, limits.tokens_per_minute)
            input_tokens = min(input_tokens, reserved_tokens)
        slots = self._slots.get()
        patient_until = now() + patience
        if not slots.try_enter():
            await self._wait_for_slot(slots, call, self._give_up_at(call, patient_until))
        settle = None
        if limits.requests_per_minute or limits.tokens_per_minute:
            try:
                settle = await self._count_in_window(reserved_tokens, call, patient_until)
            except BaseException:
                slots.leave()
                raise
        return Permit(slots, self._service_time, settle, input_tokens, reserved_tokens)

    async def count_further_request(self, call: Call) -> None:
        """Wait for room for one more request under a permit that is held. Its tokens are counted with the permit's."""
        if self.limits.requests_per_minute or self.limits.tokens_per_minute:
            await self._count_in_window(0, call.derive(has_alternative=no_alternative), math.inf)

    def _give_up_at(self, call: Call, patient_until: float) -> float:
        """The last moment at which a call that has had to queue is still worth sending."""
        typical = self._service_time.percentile(0.5)
        last_start = call.deadline - typical * 1.2
        if not call.has_alternative():
            return last_start
        if call.deadline < math.inf:
            last_start -= call.time_allowed * _SHARE_FOR_THE_NEXT_MEMBER
        return min(last_start, patient_until)

    async def _wait_for_slot(self, slots: Gate, call: Call, give_up_at: float) -> None:
        rounds_ahead = slots.queued // (self.limits.concurrency or 1)
        expected_wait = rounds_ahead * self._service_time.percentile(0.5)
        if slots.queued >= MAX_QUEUED or now() + expected_wait >= give_up_at:
            raise self._no_room(expected_wait)
        try:
            async with _until(give_up_at):
                await slots.enter()
        except TimeoutError:
            raise self._no_room(expected_wait) from None
        # More is known of the service time than when the call arrived, and its loop may have woken it late.
        if now() > self._give_up_at(call, math.inf):
            slots.leave()
            raise self._no_room(expected_wait)

    async def _count_in_window(self, tokens: int, call: Call, patient_until: float) -> Settle:
        head = self._head_of_queue.get()
        try:
            async with _until(call.deadline) as limit:
                if not head.is_full:
                    granted = await self._store.take(self._key, self.limits, tokens)
                    if callable(granted):
                        return granted
                    self._room_at = now() + granted
                give_up_at = self._give_up_at(call, patient_until)
                self._refuse_if_hopeless(call, give_up_at)
                limit.reschedule(None if give_up_at == math.inf else give_up_at)
                await head.enter()
                try:
                    return await self._wait_at_head(tokens, call, give_up_at)
                finally:
                    head.leave()
        except TimeoutError:
            raise self._no_room(self._room_at - now()) from None

    async def _wait_at_head(self, tokens: int, call: Call, give_up_at: float) -> Settle:
        while True:
            granted = await self._store.take(self._key, self.limits, tokens)
            if callable(granted):
                self._room_at = -math.inf
                return granted
            self._room_at = now() + granted
            self._refuse_if_hopeless(call, give_up_at)
            await asyncio.sleep(min(granted, _RECHECK_SECONDS))

    def _refuse_if_hopeless(self, call: Call, give_up_at: float) -> None:
        # Tokens may come back early, which is worth waiting for only if no other model could use the time.
        may_come_early = self.limits.tokens_per_minute and not call.has_alternative()
        if self.queued >= MAX_QUEUED or (self._room_at > give_up_at and not may_come_early):
            raise self._no_room(self._room_at - now())

    def _no_room(self, wait: float) -> RateLimitError:
        whose = f" of {self._key!r}" if self._key else ""
        message = f"the `limits`{whose} leave no room before the call's deadline"
        if self.queued >= MAX_QUEUED:
            message = f"{MAX_QUEUED:,} calls already wait under the `limits`{whose}; start fewer at once"
        error = RateLimitError(message, code=OWN_LIMITS, retry_after=wait if wait > 0 else None)
        error.retryable = False
        return error


def _until(deadline: float) -> asyncio.Timeout:
    return asyncio.timeout_at(None if deadline == math.inf else deadline)
