"""Racing a slow model against the next."""

import asyncio
from collections.abc import Iterable

from modelbay.llm import AllFailedError, BaseLlm, Call, CallError, Delta, LlmRequest, LlmResponse

from ._route import Route


class HedgeLlm(Route):
    """Starts the next member each time `after` seconds pass without an answer, and at once when one fails.

    The first valid answer wins, or for a stream the first output. The others' connections are closed.
    """

    def __init__(self, members: Iterable[BaseLlm], after: float, *, name: str | None = None) -> None:
        super().__init__(members, name)
        self.after = after

    async def run(self, request: LlmRequest, call: Call) -> LlmResponse:
        race = _Race(request, call)
        try:
            return await race.run(self.members, self.after)
        finally:
            await race.stop()


class _Race:
    def __init__(self, request: LlmRequest, call: Call) -> None:
        self._request = request
        self._call = call
        self._runners: dict[asyncio.Task[LlmResponse], Call] = {}
        self._winner: asyncio.Task[LlmResponse] | None = None

    async def run(self, members: Iterable[BaseLlm], after: float) -> LlmResponse:
        waiting = list(members)
        running: set[asyncio.Task[LlmResponse]] = set()
        errors: dict[asyncio.Task[LlmResponse], CallError] = {}
        while waiting or running:
            if waiting:
                running.add(self._start(waiting.pop(0)))
            done, running = await asyncio.wait(
                running, timeout=after if waiting else None, return_when=asyncio.FIRST_COMPLETED
            )
            for task in done if self._winner is None else ():
                error = task.exception()
                if not isinstance(error, CallError):
                    self._winner = task  # an answer, or a bug that must not be hidden
                    break
                errors[task] = error
                if not self._call.may_fall_back(error):
                    waiting.clear()
            if self._winner is not None:
                return await self._winner
        causes = [errors[task] for task in self._runners]
        raise next((error for error in causes if not error.falls_back), None) or AllFailedError(causes)

    def _start(self, member: BaseLlm) -> asyncio.Task[LlmResponse]:
        def show(deltas: list[Delta]) -> None:
            if self._winner is None:
                self._winner = task
                self._cancel_losers()
            if self._winner is task:
                self._call.emit(deltas)

        branch = self._call.branch(show)
        task = asyncio.create_task(member.run(self._request, branch))
        self._runners[task] = branch
        return task

    def _cancel_losers(self) -> None:
        for task in self._runners:
            if task is not self._winner:
                task.cancel()

    async def stop(self) -> None:
        """Leave no task behind, and record every attempt, in the order of the members."""
        try:
            if unfinished := [task for task in self._runners if task.cancel()]:
                await asyncio.wait(unfinished)
        finally:
            for task, branch in self._runners.items():
                task.add_done_callback(lambda task: task.cancelled() or task.exception())
                for attempt in branch.attempts:
                    beaten = attempt.outcome == "ok" and task is not self._winner
                    self._call.attempts.append(attempt.replace(outcome="cancelled") if beaten else attempt)
