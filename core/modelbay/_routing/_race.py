"""One call's way through the members of a route: one after the other, and side by side when time runs short."""

import asyncio
import math
from collections.abc import Callable, Sequence

from modelbay._calls import Call, Member, Output, RateLimitedLog, Standing
from modelbay._runtime import now
from modelbay._values import AllFailedError, CallError, CapabilityError, Delta, RejectedError, Request, Result

from ._rescue import TIMER_SLACK, rescue_at, trial_ends_at

Pick = Callable[[Sequence[Member]], Member]

#: Members in these states are asked in the route's own order. That includes an unfit one, which refuses at once
#: without sending anything, so that the call's attempts show why it was passed over.
_IN_TURN = (Standing.READY, Standing.HALF_OPEN, Standing.UNFIT)


class _Turn:
    """One member's part in the race."""

    __slots__ = ("began", "call", "error", "is_trial", "member", "task")

    def __init__(self, member: Member, call: Call, *, is_trial: bool) -> None:
        self.member = member
        self.call = call
        self.is_trial = is_trial
        self.began = now()
        self.task: asyncio.Task[Result] | None = None
        self.error: CallError | None = None


class Race:
    """The first answer wins, or for a stream the first output."""

    def __init__(
        self,
        name: str,
        log: RateLimitedLog,
        members: Sequence[Member],
        request: Request,
        call: Call,
        hedge_after: float,
        pick: Pick | None,
    ) -> None:
        self._name = name
        self._log = log
        self._waiting = list(members)
        self._request = request
        self._call = call
        self._hedge_after = hedge_after
        self._pick = pick
        self._turns: list[_Turn] = []
        self._tasks: dict[asyncio.Task[Result], _Turn] = {}
        self._winner: _Turn | None = None
        #: An error after which no further member may start.
        self._final_error: CallError | None = None
        self._had_second_round = False
        self._woken: asyncio.Future[None] | None = None

    async def run(self) -> Result:
        try:
            while self._winner is None:
                if self._waiting or self._begin_second_round():
                    turn = self._next_turn()
                    if not self._tasks and not self._may_overlap(turn):
                        # Nothing will run beside it, so the cost of a task is saved.
                        try:
                            return await turn.member.run(self._request, turn.call)
                        except CallError as error:
                            self._note_failure(turn, error)
                            continue
                    self._start(turn)
                elif not self._running():
                    raise self._failure()
                await self._wait()
            assert self._winner.task is not None
            return await self._winner.task
        finally:
            if self._tasks:
                await self._stop()

    def _next_turn(self) -> _Turn:
        member, standing = self._choose()
        self._waiting.remove(member)
        call = self._call.derive(in_route=True, has_alternative=self._has_alternative)
        is_trial = standing not in (Standing.READY, Standing.UNFIT) and self._has_alternative()
        if self._turns:
            self._log_fallback(self._turns[-1], member)
        # A trial's output is held back, so that a stream which breaks again does not cost the caller the answer.
        turn = _Turn(member, call.held_back() if is_trial else call, is_trial=is_trial)
        self._turns.append(turn)
        return turn

    def _choose(self) -> tuple[Member, Standing]:
        standings: dict[Member, Standing] = {}
        for member in self._waiting:
            standings[member] = member.standing(self._request, self._call)
            if self._pick is None and standings[member] in _IN_TURN:
                return member, standings[member]
        candidates = [member for member, standing in standings.items() if standing in _IN_TURN]
        if not candidates:
            best = min(standings.values())
            candidates = [member for member, standing in standings.items() if standing is best]
        chosen = self._pick(candidates) if self._pick else candidates[0]
        return chosen, standings[chosen]

    def _has_alternative(self) -> bool:
        for member in self._waiting:
            if member.standing(self._request, self._call) is Standing.READY:
                return True
        return self._call.has_alternative()

    def _begin_second_round(self) -> bool:
        """Go back to the members that made way for others, since those have failed. An outer route does so later."""
        if self._had_second_round or self._final_error or self._running() or self._call.has_alternative():
            return False
        self._had_second_round = True
        deferred = self._call.history.deferred
        members = dict.fromkeys(turn.member for turn in self._turns)
        self._waiting = [member for member in members if not deferred.keys().isdisjoint(member.endpoints)]
        return bool(self._waiting)

    def _may_overlap(self, turn: _Turn) -> bool:
        return bool(self._waiting) and (turn.is_trial or min(self._hedge_after, self._call.deadline) < math.inf)

    def _next_start(self) -> float:
        """When the next member is due to start beside the latest one."""
        if not self._waiting:
            return math.inf
        turn = self._turns[-1]
        due = rescue_at(turn.member, turn.began, self._waiting, self._request, self._call)
        if turn.is_trial:
            due = min(due, trial_ends_at(turn.member, turn.began, self._request, self._call))
        return min(due, turn.began + self._hedge_after)

    def _start(self, turn: _Turn) -> None:
        def show(deltas: list[Delta]) -> None:
            if self._winner is None:
                self._win(turn)
            if self._winner is turn:
                self._call.emit(deltas)

        output = turn.call.output
        is_shown = output is not None and output.sink is not None
        turn.call = turn.call.derive(attempts=[], output=Output(show) if is_shown else output)
        turn.task = asyncio.create_task(self._run_and_wake(turn))
        self._tasks[turn.task] = turn

    async def _run_and_wake(self, turn: _Turn) -> Result:
        try:
            return await turn.member.run(self._request, turn.call)
        finally:
            self._wake()

    def _wake(self) -> None:
        if self._woken is not None and not self._woken.done():
            self._woken.set_result(None)

    async def _sleep_until(self, due: float) -> None:
        """Or until a member ends. `asyncio.wait` would do, at the cost of one more round of the loop for each call."""
        loop = asyncio.get_running_loop()
        self._woken = loop.create_future()
        timer = loop.call_at(due, self._wake) if due < math.inf else None
        try:
            await self._woken
        finally:
            if timer is not None:
                timer.cancel()

    def _running(self) -> list[asyncio.Task[Result]]:
        return [task for task, turn in self._tasks.items() if turn.error is None]

    async def _wait(self) -> None:
        """Until there is a winner, or it is time for the next member, or nothing runs any more."""
        while self._winner is None and (running := self._running()):
            if self._waiting and self._turns[-1].error is not None:
                return
            await self._sleep_until(self._next_start())
            done = [task for task in running if task.done()]
            for task in done:
                if self._winner is None:
                    self._note_end(task)
            # The time is worked out anew, since other calls may have shown meanwhile how long the members take.
            if not done and self._next_start() <= now() + TIMER_SLACK:
                return

    def _note_end(self, task: asyncio.Task[Result]) -> None:
        error = task.exception()
        if isinstance(error, CallError):
            self._note_failure(self._tasks[task], error)
        else:
            self._win(self._tasks[task])  # an answer, or a bug that must not be hidden

    def _note_failure(self, turn: _Turn, error: CallError) -> None:
        turn.error = error
        if not self._call.may_fall_back(error):
            self._final_error = self._final_error or error
            self._waiting.clear()

    def _failure(self) -> CallError:
        if self._final_error is not None:
            return self._final_error
        last_errors = {turn.member: turn.error for turn in self._turns if turn.error}
        failure = AllFailedError(last_errors.values())
        verdicts = [error for error in failure.errors if not isinstance(error, CapabilityError)]
        if verdicts and all(isinstance(error, RejectedError) for error in verdicts):
            return verdicts[0]
        return failure

    def _log_fallback(self, previous: _Turn, member: Member) -> None:
        if previous.error is None and self._hedge_after < math.inf:
            return  # a hedge doing what it is for
        if not isinstance(previous.error, CapabilityError):
            cause = "silence" if previous.error is None else type(previous.error).__name__
            self._log.warning(
                "%r falls back from %r to %r, after %s", self._name, previous.member.name, member.name, cause
            )

    def _win(self, winner: _Turn) -> None:
        self._winner = winner
        for task, turn in self._tasks.items():
            if turn is not winner:
                task.cancel()

    async def _stop(self) -> None:
        """Leave no task behind, even if cancelled meanwhile, and record the attempts in the order of their turns."""
        for task, turn in self._tasks.items():
            if self._winner is None or turn is self._winner:
                task.cancel()
        cancelled = None
        while unfinished := [task for task in self._tasks if not task.done()]:
            try:
                await asyncio.wait(unfinished)
            except asyncio.CancelledError as error:
                cancelled = error
        for task, turn in self._tasks.items():
            if not task.cancelled():
                task.exception()  # or asyncio would log a loser's error as never retrieved
            for attempt in turn.call.attempts:
                was_beaten = attempt.outcome == "ok" and turn is not self._winner
                self._call.attempts.append(attempt.replace(outcome="cancelled") if was_beaten else attempt)
        if cancelled:
            raise cancelled
