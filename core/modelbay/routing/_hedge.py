"""Racing a slow model against the next."""

import asyncio
from collections.abc import Iterable

from modelbay.llm import AllFailedError, BaseLlm, Call, CallError, Delta, LlmRequest, LlmResponse

from ._health import Member
from ._route import Route, check_number


class HedgeLlm(Route):
    """Starts the next member each time `after` seconds pass without an answer, and at once when one fails.

    The first valid answer wins, or for a stream the first output. The others' connections are closed.
    """

    def __init__(self, members: Iterable[BaseLlm], after: float, *, name: str | None = None) -> None:
        super().__init__(members, name)
        self.after = check_number("after", after)
        self._order = [Member(llm) for llm in self.members]

    async def run(self, request: LlmRequest, call: Call) -> LlmResponse:
        race = _Race(self._order, request, call)
        try:
            return await race.run(self.after)
        finally:
            await race.stop()


class _Race:
    """Each member that has started has a branch of the call, and a task."""

    def __init__(self, members: list[Member], request: LlmRequest, call: Call) -> None:
        self._waiting = members.copy()
        self._request = request
        self._call = call
        self._tasks: dict[Call, asyncio.Task[LlmResponse]] = {}
        self._winner: Call | None = None

    async def run(self, after: float) -> LlmResponse:
        errors: dict[Call, CallError] = {}
        while self._winner is None:
            if self._waiting:
                self._start(self._waiting.pop(0))
            running = {branch: task for branch, task in self._tasks.items() if branch not in errors}
            if not running:
                causes = [errors[branch] for branch in self._tasks]
                raise next((error for error in causes if not error.falls_back), None) or AllFailedError(causes)
            patience = after if self._waiting else None
            await asyncio.wait(running.values(), timeout=patience, return_when=asyncio.FIRST_COMPLETED)
            for branch, task in running.items():
                if self._winner is None and task.done():
                    if isinstance(error := task.exception(), CallError):
                        errors[branch] = error
                        if not self._call.may_fall_back(error):
                            self._waiting.clear()
                    else:
                        self._win(branch)  # an answer, or a bug that must not be hidden
        return await self._tasks[self._winner]

    def _start(self, member: Member) -> None:
        def show(deltas: list[Delta]) -> None:
            if self._winner is None:
                self._win(branch)
            if self._winner is branch:
                self._call.emit(deltas)

        branch = self._call.branch(show)
        branch.has_alternative = self._has_alternative
        self._tasks[branch] = asyncio.create_task(member.run(self._request, branch))

    def _has_alternative(self) -> bool:
        call = self._call
        return any(member.can_serve(self._request, call) for member in self._waiting) or call.has_alternative()

    def _win(self, winner: Call) -> None:
        self._winner = winner
        for branch, task in self._tasks.items():
            if branch is not winner:
                task.cancel()

    async def stop(self) -> None:
        """Leave no task behind, even if cancelled meanwhile, and record every attempt in the order of the members."""
        if self._winner is None:
            self._win(self._call)  # no branch, so all lose
        else:
            self._tasks[self._winner].cancel()
        cancelled = None
        while unfinished := [task for task in self._tasks.values() if not task.done()]:
            try:
                await asyncio.wait(unfinished)
            except asyncio.CancelledError as error:
                cancelled = error
        for branch, task in self._tasks.items():
            if not task.cancelled():
                task.exception()  # or asyncio would log a loser's error as never retrieved
            for attempt in branch.attempts:
                beaten = attempt.outcome == "ok" and branch is not self._winner
                self._call.attempts.append(attempt.replace(outcome="cancelled") if beaten else attempt)
        if cancelled:
            raise cancelled
