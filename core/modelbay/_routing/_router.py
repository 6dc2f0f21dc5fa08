"""The application's own choice of model."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from modelbay._calls import BaseLlm, Call
from modelbay._runtime import now
from modelbay._values import CallTimeoutError, Request, Result, UnknownModelError, UsageError

from ._route import Route

Chooser = Callable[[Any], str | Awaitable[str]]


class RouterLlm(Route):
    """Sends each request to the member whose name `choose` returns.

    Args:
        members: Models, known by their own names or by the keys of a mapping.
        choose: A function or coroutine function. It runs on an event loop, so it must not block.
    """

    def __init__(
        self, members: Mapping[str, BaseLlm] | Iterable[BaseLlm], choose: Chooser, *, name: str | None = None
    ) -> None:
        super().__init__(members.values() if isinstance(members, Mapping) else members, name)
        names = members if isinstance(members, Mapping) else [member.name for member in self.members]
        self._by_name = dict(zip(names, self.members, strict=True))
        if len(self._by_name) < len(self.members):
            raise UsageError("two members have the same name; pass a mapping that gives each its own")
        if not callable(choose):
            raise UsageError("`choose` is a function from a request to a member's name")
        self._choose = choose

    async def run(self, request: Request, call: Call) -> Result:
        choice = self._choose(request)
        if isinstance(choice, Awaitable):
            choice = await self._in_time(choice, call)
        if not isinstance(choice, str) or choice not in self._by_name:
            raise UnknownModelError(str(choice), f"The router {self.name!r} may choose: {', '.join(self._by_name)}.")
        return await self._by_name[choice].run(request, call)

    async def _in_time(self, choice: Awaitable[str], call: Call) -> str:
        deadline = min(call.deadline, now() + self.total_timeout)
        try:
            async with asyncio.timeout_at(deadline) as limit:
                return await choice
        except TimeoutError:
            if not limit.expired():
                raise  # the function's own
        error = CallTimeoutError(
            "the time ran out before a member was chosen",
            phase="caller" if deadline == call.caller_deadline else "total",
        )
        error.source = self.name
        raise error
