"""A model that says what a test tells it to."""

from __future__ import annotations

import asyncio
import copy
import re
import threading
from collections.abc import Callable

from modelbay._calls import BaseLlm, Call
from modelbay._values import CallError, FinishReason, LlmRequest, LlmResponse, Reasoning, ToolCall, Usage, UsageError

Piece = str | Reasoning | ToolCall | Exception


class Answer:
    """One scripted turn. A stream gives one delta for each piece; an exception is raised when its turn comes.

    Args:
        usage: By default, one token for each word of the messages and of the answer.
        delay: Seconds before the first piece.
        gap: Seconds after each piece.
    """

    def __init__(
        self,
        *pieces: Piece,
        finish_reason: FinishReason | str = FinishReason.STOP,
        usage: Usage | None = None,
        delay: float = 0,
        gap: float = 0,
    ) -> None:
        for piece in pieces:
            if not isinstance(piece, Piece):
                raise UsageError(f"an Answer holds text, Reasoning, ToolCall or exception objects, not {piece!r:.80}")
        self.pieces = pieces
        self.finish_reason = FinishReason(finish_reason)
        self.usage = usage
        self.delay = delay
        self.gap = gap


Turn = Piece | Answer | LlmResponse
Step = Turn | Callable[[LlmRequest], Turn]


class FakeLlm(BaseLlm):
    """Answers with the steps of its script in order, and with the last from then on.

    A step is text, a `ToolCall`, an exception, an `Answer`, a whole `LlmResponse`, or a function from the request
    to one of these. Timeouts, structured output and the check for empty answers work as they do for a real model.

    Attributes:
        requests: Every request that it was given, with the catalog's settings applied.
    """

    def __init__(self, *script: Step, model: str = "fake") -> None:
        super().__init__(model)
        self.requests: list[LlmRequest] = []
        self._script = list(script)
        self._lock = threading.Lock()

    def play(self, *script: Step) -> None:
        """Replace what is left of the script."""
        with self._lock:
            self._script[:] = script

    async def complete(self, request: LlmRequest, call: Call) -> LlmResponse:
        with self._lock:
            self.requests.append(request)
            if not self._script:
                raise UsageError(f"the fake {self.name!r} has no script; give it one, as in FakeLlm('Hello')")
            step = self._script.pop(0) if len(self._script) > 1 else self._script[0]
        turn = step(request) if callable(step) else step
        if isinstance(turn, LlmResponse):
            return turn
        if isinstance(turn, str):
            turn = Answer(*re.findall(r"\s*\S+|\s+", turn))
        return await self._say(turn if isinstance(turn, Answer) else Answer(turn), request, call)

    async def _say(self, answer: Answer, request: LlmRequest, call: Call) -> LlmResponse:
        reply = self.new_reply(call)
        await asyncio.sleep(answer.delay)
        for piece in answer.pieces:
            if isinstance(piece, Exception):
                # A failed call writes its history on the error, and a step may be played again.
                raise copy.copy(piece) if isinstance(piece, CallError) else piece
            if isinstance(piece, ToolCall):
                reply.tool_call(piece.id, piece.name, piece.arguments)
            elif isinstance(piece, Reasoning):
                reply.reasoning(piece.text)
            else:
                reply.text(piece)
            call.touch()
            call.emit(reply.take_deltas())
            await asyncio.sleep(answer.gap)
        asked = " ".join(message.text for message in request.messages)
        said = "".join(piece for piece in answer.pieces if isinstance(piece, str))
        reply.usage = answer.usage or Usage(len(asked.split()), len(said.split()) + len(reply.tool_calls))
        reply.finish(answer.finish_reason.value, answer.finish_reason)
        return reply.build()
