"""The state of one call, which travels from the caller through the routes to an adapter."""

from __future__ import annotations

import math
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING

from ._errors import CallError, UsageError
from ._response import Attempt, Delta

if TYPE_CHECKING:
    from ._base import BaseLlm
    from ._reply import Reply

Sink = Callable[[list[Delta]], object]


class Call:
    """One object serves plain and streamed calls, so routes and adapters are written once.

    Attributes:
        name: The name that the caller asked for.
        streaming: Whether the caller wants deltas.
        shown_at: When the caller first saw output. From then on, no other attempt may replace it.
        caller_deadline: When the caller's own `timeout` ends, on the `time.monotonic` clock.
        deadline: The same, or sooner while a route holds its tries to one `total` timeout.
        time_allowed: The seconds that such a route allows, for the error that names them.
        attempts: Every finished attempt.
        tries: How often each adapter has been called, shared by all branches.
        given_up: The retrying routes that have stopped trying, and why, shared by all branches.
        has_alternative: Says whether a route above has another healthy model to turn to.
        reply: What the current attempt has read so far.
        notes: Remarks for the current attempt's record.
    """

    __slots__ = (
        "_sink",
        "active_at",
        "attempts",
        "caller_deadline",
        "deadline",
        "given_up",
        "has_alternative",
        "name",
        "notes",
        "reply",
        "shown_at",
        "streaming",
        "time_allowed",
        "tries",
    )

    def __init__(self, name: str, sink: Sink | None = None, timeout: float | None = None) -> None:
        if timeout is not None and (not isinstance(timeout, int | float) or math.isnan(timeout)):
            raise UsageError(f"timeout is a number of seconds, not {timeout!r}")
        self.name = name
        self._sink = sink
        self.streaming = sink is not None
        self.shown_at: float | None = None
        self.active_at: float | None = None
        self.deadline = self.caller_deadline = math.inf if timeout is None else monotonic() + timeout
        self.time_allowed = math.inf
        self.attempts: list[Attempt] = []
        self.tries: dict[BaseLlm, int] = {}
        self.given_up: dict[BaseLlm, CallError] = {}
        self.has_alternative: Callable[[], bool] = bool
        self.reply: Reply | None = None
        self.notes: tuple[str, ...] = ()

    @property
    def shown(self) -> bool:
        return self.shown_at is not None

    def may_fall_back(self, error: CallError) -> bool:
        """Whether another model may take over after `error`."""
        return error.falls_back and self.shown_at is None and monotonic() < self.deadline

    def emit(self, deltas: list[Delta]) -> None:
        """Hand deltas to the caller. It never waits: the whole answer is kept for the response anyway."""
        if deltas and self._sink is not None:
            if self.shown_at is None:
                self.shown_at = monotonic()
            self._sink(deltas)

    def touch(self) -> None:
        """Say that something arrived, which restarts the idle timeout."""
        self.active_at = monotonic()

    def note(self, remark: str) -> None:
        if remark not in self.notes:
            self.notes += (remark,)

    def branch(self, sink: Sink) -> Call:
        """A call for a member that runs beside others. Its deltas go to `sink`, and it keeps its own `attempts`."""
        branch = Call(self.name, sink if self.streaming else None)
        branch.deadline, branch.caller_deadline = self.deadline, self.caller_deadline
        branch.time_allowed = self.time_allowed
        branch.tries, branch.given_up, branch.has_alternative = self.tries, self.given_up, self.has_alternative
        return branch
