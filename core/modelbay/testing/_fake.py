"""A model that says what a test tells it to."""

from __future__ import annotations

import asyncio
import copy
import re
import threading
from collections.abc import Callable
from typing import Any, ClassVar, Protocol, cast, runtime_checkable

from pydantic import BaseModel
from pydantic_core import to_json

from modelbay._calls import BaseLlm, Call
from modelbay._values import (
    CallError,
    Capabilities,
    Citation,
    Embeddings,
    EmbedRequest,
    FinishReason,
    LlmRequest,
    LlmResponse,
    Ranked,
    Ranking,
    Reasoning,
    Reply,
    RerankRequest,
    TokenLogprob,
    ToolCall,
    Usage,
    UsageError,
    VendorStep,
)

from ._vectors import word_vector

Piece = str | Reasoning | ToolCall | VendorStep | Citation | TokenLogprob | Exception
_DIMENSIONS = 256


class Answer:
    """One scripted turn. A stream gives one delta for each piece; an exception is raised when its turn comes.

    A `Citation` without a span supports the piece of text before it. A `TokenLogprob` is text with that probability;
    other text has the log probability 0.

    Args:
        pieces: Text, `Reasoning`, `ToolCall`, `VendorStep`, `Citation`, `TokenLogprob` or exception objects.
        finish_reason: How the turn ends.
        usage: By default, one token for each word of the messages and of the answer.
        delay: Seconds before the first piece.
        gap: Seconds after each piece.

    Raises:
        UsageError: A piece is of another type.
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
                raise UsageError(
                    f"an Answer holds text, Reasoning, ToolCall, VendorStep, Citation, TokenLogprob or "
                    f"exception objects, not {piece!r:.80}"
                )
        self.pieces = pieces
        self.finish_reason = FinishReason(finish_reason)
        self.usage = usage
        self.delay = delay
        self.gap = gap


@runtime_checkable
class _Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]


Turn = Piece | Answer | LlmResponse | BaseModel | _Dataclass | dict[str, Any] | list[Any]
Step = Turn | Callable[[LlmRequest], Turn]


class FakeLlm(BaseLlm):
    """Answers with the steps of its script in order, and with the last from then on.

    A step is text, a `ToolCall`, an exception, an `Answer`, a whole `LlmResponse`, a value to say as JSON (a pydantic
    model, dataclass or dict, or a list of those), or a function from the request to one of these. Timeouts,
    structured output and the check for empty answers work as they do for a real model.

    `embed`, `rerank` and `count_tokens` need no script: texts that share words are near, and a token is a word.
    They play the next step only if it is an exception.

    Args:
        script: The steps. Without any, generating raises `UsageError` until `play` gives some.
        model: The model's name in responses and in the meter.

    Attributes:
        requests: Every request to generate, with the catalog's settings applied.
        other_requests: Every request to embed, rerank or count.
    """

    def __init__(self, *script: Step, model: str = "fake") -> None:
        super().__init__(model)
        self.requests: list[LlmRequest] = []
        self.other_requests: list[EmbedRequest | RerankRequest | LlmRequest] = []
        self._script = list(script)
        self._lock = threading.Lock()

    def known_capabilities(self) -> Capabilities:
        return Capabilities(web_search=True, code_execution=True, citations=True, logprobs=True)

    def play(self, *script: Step) -> None:
        """Replace what is left of the script."""
        with self._lock:
            self._script[:] = script

    async def complete(self, request: LlmRequest, call: Call) -> LlmResponse:
        with self._lock:
            self.requests.append(request)
            if not self._script:
                raise UsageError(f"the fake {self.name!r} has no script; give it one, as in FakeLlm('Hello')")
            step = self._next_step()
        turn = step(request) if callable(step) else step
        if isinstance(turn, LlmResponse):
            return turn
        if _is_value(turn):
            turn = to_json(turn, by_alias=True, round_trip=True).decode()
        if isinstance(turn, str):
            turn = Answer(*re.findall(r"\s*\S+|\s+", turn))
        return await self._say(turn if isinstance(turn, Answer) else Answer(cast(Piece, turn)), request, call)

    async def embed_batch(self, request: EmbedRequest, call: Call) -> Embeddings:
        self._receive(request)
        vectors = [word_vector(text, request.dimensions or _DIMENSIONS) for text in request.texts]
        return Embeddings.of(vectors, Usage(_count_words(*request.texts), 0))

    async def rank_documents(self, request: RerankRequest, call: Call) -> Ranking:
        self._receive(request)
        query = word_vector(request.query, _DIMENSIONS)
        results = []
        for index, document in enumerate(request.documents):
            pairs = zip(query, word_vector(document, _DIMENSIONS), strict=True)
            results.append(Ranked(index, sum(a * b for a, b in pairs)))
        return Ranking(tuple(results), Usage(_count_words(request.query, *request.documents), 0))

    async def count_input_tokens(self, request: LlmRequest, call: Call) -> int:
        self._receive(request)
        return _input_tokens(request)

    def _next_step(self) -> Step:
        return self._script.pop(0) if len(self._script) > 1 else self._script[0]

    def _receive(self, request: EmbedRequest | RerankRequest | LlmRequest) -> None:
        with self._lock:
            self.other_requests.append(request)
            if self._script and isinstance(self._script[0], Exception):
                error = self._script[0]
                self._next_step()
                raise _fresh(error)

    async def _say(self, answer: Answer, request: LlmRequest, call: Call) -> LlmResponse:
        reply = self.new_reply(call)
        said: list[str] = []
        await asyncio.sleep(answer.delay)
        for piece in answer.pieces:
            _add(piece, reply, said)
            call.touch()
            call.emit(reply.take_deltas())
            await asyncio.sleep(answer.gap)
        if request.logprobs is None:
            reply.logprobs.clear()
        searches = sum(isinstance(piece, VendorStep) and piece.tool == "web_search" for piece in answer.pieces)
        output_tokens = _count_words("".join(said)) + len(reply.tool_calls)
        reply.usage = answer.usage or Usage(_input_tokens(request), output_tokens, searches=searches or None)
        reply.finish(answer.finish_reason.value, answer.finish_reason)
        return reply.build()


def _add(piece: Piece, reply: Reply, said: list[str]) -> None:
    """Add a piece to `reply`, and its text to `said`."""
    if isinstance(piece, Exception):
        raise _fresh(piece)
    if isinstance(piece, ToolCall):
        reply.tool_call(piece.id, piece.name, piece.arguments)
    elif isinstance(piece, Reasoning):
        reply.reasoning(piece.text)
    elif isinstance(piece, VendorStep):
        details: dict[str, Any] = {name: getattr(piece, name) for name in ("input", "output", "sources", "is_error")}
        reply.step(piece.tool, piece.state.data, **details)
    elif isinstance(piece, Citation):
        if piece.start is None and said:
            end = sum(map(len, said))
            piece = piece.replace(start=end - len(said[-1]), end=end)
        reply.citations.append(piece)
    else:
        token = TokenLogprob(piece, 0.0) if isinstance(piece, str) else piece
        reply.text(token.token)
        reply.logprobs.append(token)
        said.append(token.token)


def _fresh(error: Exception) -> Exception:
    # A failed call writes its history on the error, and a step may be played again.
    return copy.copy(error) if isinstance(error, CallError) else error


def _is_value(turn: object) -> bool:
    if isinstance(turn, list):  # a list of strings is more likely a script that was not unpacked
        return not any(isinstance(item, Piece) for item in turn)
    return isinstance(turn, BaseModel | _Dataclass | dict)


def _input_tokens(request: LlmRequest) -> int:
    return _count_words(*(message.text for message in request.messages))


def _count_words(*texts: str) -> int:
    return sum(len(text.split()) for text in texts)
