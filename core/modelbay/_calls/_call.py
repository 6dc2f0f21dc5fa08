"""The context of one call, which travels from the caller through the routes to an adapter."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from modelbay._runtime import OpenCalls, closed_error, now
from modelbay._values import Attempt, CallError, Delta, Reply, Usage, UsageError

from ._tags import Tags, checked_tags

DEFAULT_COOLDOWN_SECONDS = 10.0

AfterAttempt = Callable[[Sequence[Attempt]], None]
BeforeAttempt = Callable[[Any, Any], Awaitable[tuple[Any, AfterAttempt]]]


class Output(Struct, eq=False):
    """Where a stream's deltas go.

    Attributes:
        sink: Takes the deltas. With `None` they are held back, and the caller gets the answer once it is whole.
        shown_at: When the sink was first given any. From then on, no other attempt may replace them.
    """

    sink: Callable[[list[Delta]], object] | None
    shown_at: float | None = None


class History(Struct, eq=False):
    """What has happened in a call so far. All its branches share this, and the keys are endpoints.

    Attributes:
        tries: How often each has been asked.
        given_up: Those that are not to be asked again, and why.
        deferred: Those that made way for another member, and when each may be asked again if that one fails.
        told_to_wait: Those that have refused the call unsent, for a vendor's hint.
        numbers: The call's number at each circuit breaker. Retries keep it, and so count as one failure.
        rejections: The 4xx of each model that has refused the request, which its replicas would only repeat.
        open_calls: The calls that closing the registry would end together with this one.
    """

    tries: dict[Hashable, int] = {}
    given_up: dict[Hashable, CallError] = {}
    deferred: dict[Hashable, float] = {}
    told_to_wait: set[Hashable] = set()
    numbers: dict[Hashable, int] = {}
    rejections: dict[Hashable, CallError] = {}
    open_calls: OpenCalls | None = None

    def check_open(self) -> None:
        """Raise `UsageError` if the registry has been closed since the call began."""
        if self.open_calls is not None and self.open_calls.ended:
            raise closed_error() from None


def no_alternative() -> bool:
    return False


class Call(Struct, eq=False):
    """One class serves plain and streamed calls, so routes and adapters are written once.

    A route changes none of its fields. It gives a member a copy from `derive`, `within` or `held_back`.

    Attributes:
        name: The name that the caller asked for.
        tags: The caller's own labels. No adapter may send them.
        owner: Who pays for the call in place of the entries' own `owner`, if a wrapper says so, as the gateway does.
        deadline: When this part of the call must end, on the event loop's clock.
        caller_deadline: When the caller's own `timeout` ends.
        time_allowed: The length of the timeout that `deadline` is the end of.
        attempts: Every finished attempt.
        in_route: Whether a route with several members has passed the call on.
        has_alternative: Says whether such a route has another healthy member to turn to.
        cooldown: Seconds between trial calls to an endpoint whose circuit is open.
        before_attempt: A wrapper sets this on a derived call. It is awaited before each try at an endpoint, with the
            adapter and the request, and may raise a `CallError`. It returns the request to send, and a function that
            is given the records of that try when it ends.
        reply: What this attempt has read so far.
        usage: What this attempt has used, for an operation that has no `reply`.
        request_id: The vendor's id of this attempt's request. An adapter sets it if the id is in no header.
        notes: Remarks for this attempt's record.
        started: When this attempt's latest request was sent, in seconds since the epoch.
        active_at: When this attempt last received anything.
        first_output_at: When this attempt produced its first delta.
    """

    name: str
    output: Output | None = None
    tags: dict[str, str] = {}
    owner: str | None = None
    deadline: float = math.inf
    caller_deadline: float = math.inf
    time_allowed: float = math.inf
    attempts: list[Attempt] = []
    history: History = field(default_factory=History)
    in_route: bool = False
    has_alternative: Callable[[], bool] = no_alternative
    cooldown: float = DEFAULT_COOLDOWN_SECONDS
    before_attempt: BeforeAttempt | None = None
    reply: Reply | None = None
    notes: tuple[str, ...] = ()
    active_at: float | None = None
    first_output_at: float | None = None
    started: float = 0.0
    usage: Usage | None = None
    request_id: str | None = None
    status: int | None = None
    rate_limits: dict[str, str] | None = None
    #: The endpoint's part in `next_request`, and the usage that it has recorded for the earlier requests.
    on_next_request: Callable[[Call, Usage | None], Awaitable[None]] | None = None
    recorded_usage: Usage | None = None

    @classmethod
    def begin(cls, name: str, timeout: float | None, tags: Tags | None, output: Output | None = None) -> Call:
        """A caller's new call, whose `timeout` starts now."""
        call = cls(name, output)
        if tags is not None:
            call.tags = checked_tags(tags)
        if timeout is not None:
            if not isinstance(timeout, int | float) or math.isnan(timeout):
                raise UsageError(f"timeout is a number of seconds, not {timeout!r}")
            call.deadline = call.caller_deadline = now() + timeout
            call.time_allowed = timeout
        return call

    def __repr__(self) -> str:
        return f"<Call {self.name!r}>"

    # For adapters

    @property
    def streaming(self) -> bool:
        """Whether the caller wants deltas."""
        return self.output is not None

    def emit(self, deltas: list[Delta]) -> None:
        """Hand deltas to the caller. It never waits: the whole answer is kept for the response anyway."""
        output = self.output
        if not deltas or output is None:
            return
        if self.first_output_at is None:
            self.first_output_at = now()
        if output.sink is not None:
            if output.shown_at is None:
                output.shown_at = self.first_output_at
            output.sink(deltas)

    def touch(self) -> None:
        """Say that something arrived, which restarts the idle timeout."""
        self.active_at = now()

    def hold_output(self) -> None:
        """Show none of this attempt's deltas, as when its text must be rewritten. The caller gets the answer whole."""
        if self.streaming:
            self.output = Output(None)

    async def next_request(self, usage: Usage | None) -> None:
        """Await this before a further request for the same answer, so that limits and the meter count each one.

        Args:
            usage: Of all the requests so far. The final response's usage is of all of them too.
        """
        self.active_at = None
        if self.on_next_request is not None:
            await self.on_next_request(self, usage)
        # A plain call is silent again while the model works, which is not idling.
        self.active_at = now() if self.streaming else None

    def note(self, remark: str) -> None:
        """Add a remark to this attempt's record."""
        if remark not in self.notes:
            self.notes += (remark,)

    # For routes

    @property
    def shown(self) -> bool:
        """Whether the caller has seen output."""
        return self.output is not None and self.output.shown_at is not None

    def may_fall_back(self, error: CallError) -> bool:
        """Whether another model may take over after `error`."""
        return error.falls_back and not self.shown and now() < self.deadline

    def derive(self, **changes: Any) -> Call:
        """A copy for a member, with some fields changed."""
        return replace(self, **changes)

    def within(self, seconds: float) -> Call:
        """A call that ends `seconds` from now, unless this one ends sooner."""
        deadline = now() + seconds
        return self.derive(deadline=deadline, time_allowed=seconds) if deadline < self.deadline else self

    def held_back(self) -> Call:
        """A call whose deltas nobody sees, so that its answer can be checked, changed or dropped."""
        return self.derive(output=Output(None)) if self.streaming else self
