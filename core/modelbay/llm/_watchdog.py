"""The time limits of one attempt, on a single timer."""

import asyncio
from time import monotonic
from types import TracebackType

from ._call import Call
from ._errors import CallTimeoutError, TimeoutPhase
from ._policy import Timeouts


class Watchdog:
    """Cancels the block that it guards when a limit passes, and raises `CallTimeoutError` in its place.

    Packets only move a timestamp; the timer looks at it when it fires.
    """

    __slots__ = ("_call", "_cancelling", "_expired", "_limits", "_started", "_task", "_timer")

    def __init__(self, call: Call, limits: Timeouts) -> None:
        self._call = call
        self._limits = limits
        self._expired: TimeoutPhase | None = None

    def __enter__(self) -> None:
        task = asyncio.current_task()
        assert task is not None
        self._task = task
        self._cancelling = task.cancelling()
        self._started = now = monotonic()
        self._call.active_at = now if self._call.streaming else None
        self._timer = task.get_loop().call_later(self._next_limit(now)[0] - now, self._check)

    def _next_limit(self, now: float) -> tuple[float, TimeoutPhase]:
        call, limits = self._call, self._limits
        due = min(call.deadline, self._started + limits.total)
        phase: TimeoutPhase = "caller" if due == call.caller_deadline else "total"
        if limits.first_output and call.streaming and not call.shown and self._started + limits.first_output < due:
            due, phase = self._started + limits.first_output, "first_output"
        # A plain call is silent while the model works, so its idle time starts with the reply.
        idle_due = (call.active_at or now) + limits.idle
        return (idle_due, "idle") if idle_due < due else (due, phase)

    def _check(self) -> None:
        now = monotonic()
        due, phase = self._next_limit(now)
        if due > now:
            self._timer = self._task.get_loop().call_later(due - now, self._check)
        else:
            self._expired = phase
            self._task.cancel()

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self._timer.cancel()
        phase = self._expired
        if phase and self._task.uncancel() <= self._cancelling and kind is asyncio.CancelledError:
            if phase == "caller":
                raise CallTimeoutError("the caller's timeout passed", phase=phase) from None
            limit = (
                min(self._limits.total, self._call.time_allowed) if phase == "total" else getattr(self._limits, phase)
            )
            raise CallTimeoutError(f"the {phase} timeout of {limit:g} s passed", phase=phase) from None
