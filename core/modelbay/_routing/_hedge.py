"""Racing a slow model against the next."""

from collections.abc import Iterable

from modelbay._calls import BaseLlm, Call
from modelbay._values import Request, Result

from ._route import Route, check_number


class HedgeLlm(Route):
    """Starts the next member each time `after` seconds pass without an answer, and at once when one fails.

    The first valid answer wins, or for a stream the first output. The others' connections are closed.
    """

    def __init__(self, members: Iterable[BaseLlm], after: float, *, name: str | None = None) -> None:
        super().__init__(members, name)
        self.after = check_number("after", after)

    async def run(self, request: Request, call: Call) -> Result:
        return await self.first_to_answer(self.members, request, call, hedge_after=self.after)
