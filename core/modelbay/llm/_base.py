"""The one interface that callers use, adapters implement and routes wrap."""

from __future__ import annotations

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import cached_property
from queue import SimpleQueue
from time import monotonic, time
from typing import Any, Literal, Self, Unpack

from ._call import Call
from ._capabilities import Capabilities
from ._errors import CallError, CapabilityError, EmptyResponseError
from ._live import LiveConfig, LiveSession
from ._messages import Media, Reasoning, Text, ToolCall
from ._observer import CallRecord, Observer, log, publish
from ._output import OutputSchema
from ._policy import Policy
from ._reply import Reply, check_usage
from ._request import LlmRequest, Prompt, RequestOptions, Settings, as_request, unknown_option
from ._response import Attempt, Delta, FinishReason, LlmResponse, StreamEvent, Usage
from ._runtime import Runtime, result_of
from ._watchdog import Watchdog

_Batch = list[Delta] | asyncio.Task[LlmResponse]


class BaseLlm(ABC):
    """A model. One instance serves any number of calls, threads and event loops at once.

    An adapter implements `complete`. A route overrides `run`, and calls `run` on its members.

    Attributes:
        model: The real model name, never an alias.
        policy: What the catalog says about this model.
    """

    def __init__(self, model: str) -> None:
        self.model = model
        self.policy = Policy()
        self.observers: tuple[Observer, ...] = ()

    def configure(self, policy: Policy, *, runtime: Runtime | None = None, observers: Iterable[Observer] = ()) -> Self:
        """Apply a catalog entry. The registry calls this once, straight after the build."""
        self.policy = policy
        self.observers = tuple(dict.fromkeys((*self.observers, *observers)))
        self.__dict__.pop("capabilities", None)
        if runtime is not None:
            self.runtime = runtime
        return self

    @property
    def name(self) -> str:
        """The catalog's name for this model, or else the real one."""
        return self.policy.name or self.model

    @cached_property
    def runtime(self) -> Runtime:
        return Runtime()

    @cached_property
    def capabilities(self) -> Capabilities:
        """What the adapter knows of this model, corrected by the catalog."""
        return self.known_capabilities().overridden_by(self.policy.capabilities or Capabilities())

    def __repr__(self) -> str:
        return f"<{type(self).__name__} name={self.name!r} model={self.model!r}>"

    # For callers

    def generate(
        self, prompt: Prompt, *, timeout: float | None = None, **options: Unpack[RequestOptions]
    ) -> LlmResponse:
        """Answer `prompt`: a string, messages, or an `LlmRequest`.

        Args:
            timeout: Seconds for the whole call, with every retry and fallback.
            options: Fields of `LlmRequest`, and `system` for a leading system message.
        """
        return self.runtime.run(self._serve(as_request(prompt, options), Call(self.name, None, timeout)))

    async def agenerate(
        self, prompt: Prompt, *, timeout: float | None = None, **options: Unpack[RequestOptions]
    ) -> LlmResponse:
        """`generate`, for async code."""
        return await self._serve(as_request(prompt, options), Call(self.name, None, timeout))

    def stream(
        self, prompt: Prompt, *, timeout: float | None = None, **options: Unpack[RequestOptions]
    ) -> Generator[StreamEvent, None, None]:
        """Deltas as they arrive, then the whole `LlmResponse`. Leaving early closes the connection."""
        # The request is made now: a generator would read the caller's list only when it is first iterated.
        return self._stream(as_request(prompt, options), timeout)

    def _stream(self, request: LlmRequest, timeout: float | None) -> Generator[StreamEvent, None, None]:
        batches: SimpleQueue[_Batch] = SimpleQueue()
        work = self._serve(request, Call(self.name, batches.put, timeout))
        cancel = self.runtime.submit(work, lambda task: batches.put(_retrieved(task)))
        try:
            while isinstance(batch := batches.get(), list):
                yield from batch
        except BaseException:
            cancel()
            raise
        yield result_of(batch)

    def astream(
        self, prompt: Prompt, *, timeout: float | None = None, **options: Unpack[RequestOptions]
    ) -> AsyncGenerator[StreamEvent, None]:
        """`stream`, for async code."""
        return self._astream(as_request(prompt, options), timeout)

    async def _astream(self, request: LlmRequest, timeout: float | None) -> AsyncGenerator[StreamEvent, None]:
        batches: asyncio.Queue[_Batch] = asyncio.Queue()
        # In a task of its own, so that timeouts cancel the call and never the code that reads it.
        task = asyncio.create_task(self._serve(request, Call(self.name, batches.put_nowait, timeout)))
        task.add_done_callback(lambda task: batches.put_nowait(_retrieved(task)))
        try:
            while isinstance(batch := await batches.get(), list):
                for delta in batch:
                    yield delta
        finally:
            if task.cancel():
                await asyncio.wait([task])
        yield task.result()

    @asynccontextmanager
    async def connect(self, config: LiveConfig | None = None, **options: Any) -> AsyncIterator[LiveSession]:
        """Open a live session. The keywords are the fields of `LiveConfig`."""
        if not options.keys() <= (known := set(LiveConfig.__struct_fields__)):
            raise unknown_option(options, known)
        target = self.primary
        if target.capabilities.live is False:
            raise target.no_live_sessions()
        started = time()

        def on_turn(result: LlmResponse | CallError) -> None:
            nonlocal started
            call = Call(self.name)
            target.record_attempt(call, started, result)
            self._publish(call, "live", started, result)
            started = time()

        config = (config or LiveConfig()).replace(**options).with_defaults(target.policy.settings or Settings())
        async with target.open_live(config) as session:
            session.on_turn = on_turn
            yield session

    # For adapters

    @abstractmethod
    async def complete(self, request: LlmRequest, call: Call) -> LlmResponse:
        """Make one attempt. While `call.streaming`, pass deltas to `call.emit`, or the answer is sent whole."""

    def known_capabilities(self) -> Capabilities:
        """What is known of `self.model`. Say `False` only where that is certain."""
        return Capabilities()

    def rehearse(self, request: LlmRequest) -> None:
        """Raise what a call with `request` is sure to raise, and send nothing. Boot tries an entry's `settings` so."""
        if lacking := self.capabilities.lacking(request):
            raise _lacks(lacking)

    @property
    def origin(self) -> str:
        """Names the endpoint whose signatures this model accepts."""
        return self.policy.provider or type(self).__name__

    def new_reply(self, call: Call) -> Reply:
        """A `Reply` to collect this attempt's answer in. If the attempt fails, it becomes the error's `partial`."""
        call.reply = Reply(self.model, self.origin, streaming=call.streaming, require_usage=self.policy.require_usage)
        return call.reply

    def parse_output(self, response: LlmResponse, output: OutputSchema) -> Any:
        """Validate structured output. Override this to first undo a rewrite of the schema."""
        return output.parse(response.text)

    def open_live(self, config: LiveConfig) -> AbstractAsyncContextManager[LiveSession]:
        raise self.no_live_sessions()

    def no_live_sessions(self) -> CapabilityError:
        return CapabilityError(f"{self.name} ({self.model}) has no live sessions; use `stream`, or a live model")

    async def probe(self) -> str | None:
        """Check, for free, that the model can be called: say how that is known, or raise a `CallError`.

        `None` means that there is no such check.
        """
        return None

    def close(self) -> None:
        """Release what the model holds besides its runtime's resources. The registry calls this."""
        return

    # For routes

    @property
    def primary(self) -> BaseLlm:
        """The adapter that a live session goes to."""
        return self

    async def run(self, request: LlmRequest, call: Call) -> LlmResponse:
        """One attempt under this model's policy, recorded in `call.attempts`."""
        policy = self.policy
        started = time()
        call.reply, call.notes = None, ()
        response = None
        try:
            if policy.settings is not None:
                request = request.with_defaults(policy.settings)
            if lacking := self.capabilities.lacking(request):
                raise _lacks(lacking)
            call.tries[self] = call.tries.get(self, 0) + 1
            with Watchdog(call, policy.timeout):
                response = await self.complete(request, call)
            if not response.model:
                response = response.replace(model=self.model)
            self._check(request, response)
        except BaseException as error:
            partial = response or (call.reply.partial() if call.reply else None)
            if isinstance(error, CallError):
                error.source = self.model if self.name == self.model else f"{self.name} ({self.model})"
                error.partial = error.partial or partial
                if call.reply and call.reply.finish_reason is FinishReason.SAFETY:
                    error.retryable = error.falls_back = False  # a blocked prompt goes nowhere else
            self.record_attempt(call, started, error, partial.usage if partial else None)
            raise
        self.record_attempt(call, started, response)
        if call.streaming and not call.shown:
            call.emit(_as_deltas(response))
        return response

    def _check(self, request: LlmRequest, response: LlmResponse) -> None:
        if self.policy.require_usage and response.finish_reason is not FinishReason.SAFETY:
            check_usage(response.usage)
        if response.finish_reason is not FinishReason.STOP:
            return
        if not (self.policy.allow_empty or _says_something(response)):
            raise EmptyResponseError(
                "the model stopped without an answer. If that is expected, set `allow_empty: true`"
            )
        if request.output is not None:
            response.__dict__["value"] = self.parse_output(response, request.output)

    def record_attempt(
        self,
        call: Call,
        started: float,
        result: LlmResponse | BaseException,
        usage: Usage | None = None,
        *,
        sent: bool = True,
    ) -> None:
        """Add an attempt at this model to `call`. A route that passes over a member records it as not `sent`."""
        policy = self.policy
        outcome: Literal["ok", "failed", "skipped", "cancelled"] = "cancelled"
        error_type = error = None
        if isinstance(result, LlmResponse):
            outcome, usage = "ok", result.usage
        elif isinstance(result, Exception):
            outcome = "failed" if sent and not isinstance(result, CapabilityError) else "skipped"
            error_type = type(result).__name__
            if isinstance(result, CallError):
                error, usage = result.message, result.partial.usage if result.partial else usage
        call.attempts.append(
            Attempt(
                name=self.name,
                provider=policy.provider,
                model=self.model,
                outcome=outcome,
                started=started,
                seconds=time() - started,
                usage=usage,
                error_type=error_type,
                error=error,
                notes=call.notes if sent else (),
                owner=policy.owner,
                tenant=policy.tenant,
                price=policy.price,
            )
        )

    async def _serve(self, request: LlmRequest, call: Call) -> LlmResponse:
        started = time()
        mode: Literal["stream", "generate"] = "stream" if call.streaming else "generate"
        try:
            response = await self.run(request, call)
        except BaseException as error:
            if isinstance(error, CallError):
                error.attempts = tuple(call.attempts)
            self._publish(call, mode, started, error)
            raise
        answer = response.replace(name=call.name, attempts=tuple(call.attempts))
        if request.output is not None:
            answer.__dict__.update(response.__dict__)
        self._publish(call, mode, started, answer)
        return answer

    def _publish(
        self,
        call: Call,
        mode: Literal["generate", "stream", "live"],
        started: float,
        result: LlmResponse | BaseException,
    ) -> None:
        if not (self.observers or log.isEnabledFor(logging.INFO)):
            return
        response = result if isinstance(result, LlmResponse) else None
        failed = isinstance(result, Exception)
        decisive = next((a for a in reversed(call.attempts) if a.outcome == "ok" or not response), None)
        seconds = time() - started
        record = CallRecord(
            name=call.name,
            provider=decisive.provider if decisive else self.primary.policy.provider,
            model=decisive.model if decisive else self.model,
            mode=mode,
            outcome="ok" if response else "failed" if failed else "cancelled",
            started=started,
            seconds=seconds,
            attempts=tuple(call.attempts),
            first_output=call.shown_at and seconds - (monotonic() - call.shown_at),
            response_model=response.model if response else None,
            finish_reason=response.finish_reason if response else None,
            usage=response.usage if response else None,
            error_type=type(result).__name__ if failed else None,
            owner=self.policy.owner or (decisive.owner if decisive else None),
            tenant=self.policy.tenant or (decisive.tenant if decisive else None),
        )
        publish(record, self.observers)


def _lacks(capabilities: list[str]) -> CapabilityError:
    return CapabilityError(
        f"the model lacks {' and '.join(capabilities)}, which this request needs. "
        "Use another model or, if that is wrong, state the entry's `capabilities`"
    )


def _retrieved(task: asyncio.Task[LlmResponse]) -> asyncio.Task[LlmResponse]:
    """Marks the task's error as seen, since a caller that has left a stream will never ask for it."""
    if not task.cancelled():
        task.exception()
    return task


def _says_something(response: LlmResponse) -> bool:
    for part in response.message.parts:
        if (type(part) is Text and part.text.strip()) or type(part) in (ToolCall, Media):
            return True
    return False


def _as_deltas(response: LlmResponse) -> list[Delta]:
    reply = Reply("", "", streaming=True)
    for part in response.message.parts:
        if isinstance(part, Text):
            reply.text(part.text)
        elif isinstance(part, Reasoning):
            reply.reasoning(part.text)
        elif isinstance(part, ToolCall):
            reply.tool_call(part.id, part.name, part.arguments)
    return reply.take_deltas()
