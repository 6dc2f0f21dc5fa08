"""The time limits of one attempt, on a single timer."""

from types import TracebackType

from modelbay._runtime import Interruptible
from modelbay._values import CallTimeoutError, TimeoutPhase

from ._call import Call
from ._policy import Timeouts


class Watchdog(Interruptible):
    """Cancels the block that it guards when a limit passes, and raises `CallTimeoutError` in its place.

    Packets only move a timestamp; the timer looks at it when it fires.
    """

    __slots__ = ("_attempt", "_limits", "_started", "_timer")

    def __init__(self, attempt: Call, limits: Timeouts, started: float) -> None:
        super().__init__()
        self._attempt = attempt
        self._limits = limits
        self._started = started
        self._timer = self.loop.call_at(self._next_limit(started)[0], self._check)

    def _next_limit(self, at: float) -> tuple[float, TimeoutPhase]:
        attempt, limits = self._attempt, self._limits
        due = attempt.deadline
        phase: TimeoutPhase = "caller" if due == attempt.caller_deadline else "total"
        awaits_output = attempt.streaming and attempt.first_output_at is None
        if limits.first_output and awaits_output and self._started + limits.first_output < due:
            due, phase = self._started + limits.first_output, "first_output"
        # A plain call is silent while the model works, so its idle time starts with the reply.
        idle_due = (at if attempt.active_at is None else attempt.active_at) + limits.idle
        return (idle_due, "idle") if idle_due < due else (due, phase)

    def _check(self) -> None:
        at = self.loop.time()
        due, phase = self._next_limit(at)
        if due > at:
            self._timer = self.loop.call_at(due, self._check)
        elif phase == "caller":
            self.interrupt(callers_timeout())
        else:
            limit = self._attempt.time_allowed if phase == "total" else getattr(self._limits, phase)
            self.interrupt(CallTimeoutError(f"the {phase} timeout of {limit:g} s passed", phase=phase))

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self._timer.cancel()
        super().__exit__(kind, error, _)


def callers_timeout() -> CallTimeoutError:
    return CallTimeoutError("the caller's timeout passed", phase="caller")
