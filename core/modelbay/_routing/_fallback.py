"""The next model when one fails."""

from collections.abc import Iterable

from modelbay._calls import BaseLlm, Call
from modelbay._values import Request, Result

from ._route import Route


class FallbackLlm(Route):
    """Tries members in order, until one answers or the caller has seen output. Those with an open circuit come last."""

    def __init__(self, members: Iterable[BaseLlm], *, name: str | None = None) -> None:
        super().__init__(members, name)

    async def run(self, request: Request, call: Call) -> Result:
        return await self.first_to_answer(self.members, request, call)
