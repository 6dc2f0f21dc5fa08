"""A live session that reserves before whatever may start a turn."""

from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from modelbay import BaseLlm, LiveEvent, LiveSession, Media, Message, ToolResult, TurnComplete, Usage

from ._books import Books
from ._costs import cost_of
from ._store import Account, to_units


class BudgetedSession(LiveSession):
    """Once the budget is spent, sending fails, and what has been paid for can still be received."""

    def __init__(self, books: Books, llm: BaseLlm, accounts: Callable[[], list[Account]], per_turn: int) -> None:
        self._books = books
        self._llm = llm
        self._accounts = accounts
        self._per_turn = per_turn
        #: The accounts of each turn that has been reserved for and has not ended.
        self._turns: deque[list[Account]] = deque()

    @asynccontextmanager
    async def around(self, opening: AbstractAsyncContextManager[LiveSession]) -> AsyncIterator[None]:
        """Open the real session. A turn that is unfinished when it closes is charged all that it reserved."""
        try:
            async with opening as self._session:
                self.input_audio_type = self._session.input_audio_type
                yield
        finally:
            while self._turns:
                self._settle(None)

    async def send_messages(self, messages: Sequence[Message], *, respond: bool = True) -> None:
        if respond:
            await self._reserve()
        await self._session.send_messages(messages, respond=respond)

    async def send_audio(self, data: bytes) -> None:
        if not self._turns:
            await self._reserve()
        await self._session.send_audio(data)

    async def end_audio(self) -> None:
        if not self._turns:
            await self._reserve()
        await self._session.end_audio()

    async def send_tool_results(self, *results: ToolResult) -> None:
        if not self._turns:
            await self._reserve()
        await self._session.send_tool_results(*results)

    async def send_frame(self, image: Media) -> None:
        await self._session.send_frame(image)

    async def interrupt(self) -> None:
        await self._session.interrupt()

    async def receive(self) -> AsyncIterator[LiveEvent]:
        async for event in self._session:
            if isinstance(event, TurnComplete):
                self._settle(event.response.usage)
            yield event

    async def _reserve(self) -> None:
        accounts = self._accounts()
        balances = await self._books.reserve(accounts, self._per_turn) if accounts else None
        if balances is not None:
            raise self._books.refusal(accounts, balances, self._per_turn)
        self._turns.append(accounts)

    def _settle(self, usage: Usage | None) -> None:
        cost = cost_of(self._llm, usage)
        accounts, reserved = (self._turns.popleft(), self._per_turn) if self._turns else (self._accounts(), 0)
        if accounts:
            self._books.settle(accounts, reserved, self._per_turn if cost is None else to_units(cost))
