"""The state of one call, which travels from the caller through the routes to an adapter."""

from __future__ import annotations

import math
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING

from ._response import Attempt, Delta

if TYPE_CHECKING:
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
        attempts: Every finished attempt, shared by all branches.
        reply: What the current attempt has read so far.
        notes: Remarks for the current attempt's record.
    """

    __slots__ = (
        "_sink",
        "active_at",
        "attempts",
        "caller_deadline",
        "deadline",
        "name",
        "notes",
        "reply",
        "shown_at",
        "streaming",
    )

    def __init__(self, name: str, sink: Sink | None = None, timeout: float | None = None) -> None:
        self.name = name
        self._sink = sink
        self.streaming = sink is not None
        self.shown_at: float | None = None
        self.active_at: float | None = None
        self.deadline = self.caller_deadline = math.inf if timeout is None else monotonic() + timeout
        self.attempts: list[Attempt] = []
        self.reply: Reply | None = None
        self.notes: tuple[str, ...] = ()

    @property
    def shown(self) -> bool:
        return self.shown_at is not None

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
        """A call for an attempt that runs beside others, with its deltas going to `sink`."""
        branch = Call(self.name, sink if self.streaming else None)
        branch.deadline, branch.caller_deadline, branch.attempts = self.deadline, self.caller_deadline, self.attempts
        return branch
