"""The base class of adapters that wrap a blocking SDK."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Iterable

from modelbay._calls import BaseLlm, Call
from modelbay._runtime import in_thread
from modelbay._values import Delta, LlmRequest, LlmResponse, Reply


class BlockingLlm(BaseLlm, ABC):
    """An adapter gives `answer`. It runs in a thread of its own, so that timeouts and other calls go on."""

    @abstractmethod
    def answer(self, request: LlmRequest, reply: Reply) -> Iterable[None] | None:
        """Make one attempt with the SDK, and fill in `reply`. Raise a `CallError` for each error of the SDK's.

        To stream, write it as a generator that yields after each piece. The caller then sees the piece, and the
        generator is closed if the caller has left. A thread cannot be interrupted, so give the SDK a timeout too.
        """

    async def complete(self, request: LlmRequest, call: Call) -> LlmResponse:
        reply = self.new_reply(call)
        loop = asyncio.get_running_loop()
        abandoned = False

        def show(deltas: list[Delta]) -> None:
            if not abandoned:  # or a later attempt's stream would get this one's words
                call.touch()
                call.emit(deltas)

        def work() -> None:
            for _ in self.answer(request, reply) or ():
                if abandoned:
                    return
                loop.call_soon_threadsafe(show, reply.take_deltas())

        try:
            await in_thread(work)
        finally:
            abandoned = True
        response = reply.build()
        call.emit(reply.take_deltas())
        return response
