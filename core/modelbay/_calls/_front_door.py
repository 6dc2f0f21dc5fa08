"""What happens once for each call, whatever lies behind the model that the caller holds."""

import asyncio
import logging
import math
from collections.abc import AsyncGenerator, Generator
from time import time
from types import TracebackType

from modelbay._runtime import Interruptible, OpenCalls, new_mailbox, now, result_of
from modelbay._values import CallError, Delta, LlmRequest, LlmResponse, Request, Result, StreamEvent

from ._adapter import Adapter
from ._call import Call, Output
from ._log import log
from ._member import Member
from ._observer import CallRecord, publish
from ._operations import OPERATIONS
from ._tags import Tags
from ._watchdog import callers_timeout

#: An endpoint ends its own attempt at the deadline, with a fuller error. After these steps, a wrapper is ended too.
#: One longer wait would not do: on a loop that has stalled, it would end before that error had got through the routes.
_GRACE_STEPS = 25
_GRACE_STEP_SECONDS = 0.002


async def serve(llm: Adapter, member: Member, request: Request, call: Call) -> Result:
    """Run a call to `llm` through its `member`, and publish the record."""
    call.history.open_calls = open_calls = llm.runtime.calls
    guard = _Guard(open_calls, call.caller_deadline)
    began = guard.loop.time()
    mode = "stream" if call.streaming else request.operation
    try:
        with guard:
            result = await OPERATIONS[request.operation].run(member, request, call)
    except BaseException as error:
        if isinstance(error, CallError):
            error.attempts = tuple(call.attempts)
        publish_call(llm, call, mode, began, error)
        raise
    result = result.replace(name=call.name, attempts=tuple(call.attempts))
    publish_call(llm, call, mode, began, result)
    return result


def stream(
    llm: Adapter, member: Member, request: LlmRequest, timeout: float | None, tags: Tags | None
) -> Generator[StreamEvent, None, None]:
    batches = new_mailbox()
    work = serve(llm, member, request, Call.begin(llm.name, timeout, tags, Output(batches.put)))
    cancel = llm.runtime.submit(work, lambda task: batches.put(_retrieved(task)))
    try:
        while isinstance(batch := batches.get(), list):
            yield from batch
    except BaseException:
        cancel()
        raise
    yield result_of(batch)


async def astream(
    llm: Adapter, member: Member, request: LlmRequest, timeout: float | None, tags: Tags | None
) -> AsyncGenerator[StreamEvent, None]:
    batches: asyncio.Queue[list[Delta] | asyncio.Task[LlmResponse]] = asyncio.Queue()
    # In a task of its own, so that timeouts cancel the call and never the code that reads it.
    task = asyncio.create_task(
        serve(llm, member, request, Call.begin(llm.name, timeout, tags, Output(batches.put_nowait)))
    )
    task.add_done_callback(lambda task: batches.put_nowait(_retrieved(task)))
    try:
        while isinstance(batch := await batches.get(), list):
            for delta in batch:
                yield delta
    finally:
        if task.cancel():
            await asyncio.wait([task])
    yield task.result()


def publish_call(llm: Adapter, call: Call, mode: str, began: float, outcome: Result | BaseException) -> None:
    """Tell the observers and the log of a call that `began` on the event loop's clock, and ends now."""
    if not (llm.observers or log.isEnabledFor(logging.INFO)):
        return
    result = None if isinstance(outcome, BaseException) else outcome
    failed = isinstance(outcome, Exception)
    decisive = next((a for a in reversed(call.attempts) if a.outcome == "ok" or result is None), None)
    seconds = now() - began
    shown_at = call.output.shown_at if call.output else None
    record = CallRecord(
        name=call.name,
        provider=decisive.provider if decisive else llm.policy.provider,
        model=decisive.model if decisive else llm.model,
        mode=mode,
        outcome="ok" if result is not None else "failed" if failed else "cancelled",
        started=time() - seconds,
        seconds=seconds,
        attempts=tuple(call.attempts),
        first_output=None if shown_at is None else shown_at - began,
        response_model=None if result is None else result.model,
        finish_reason=result.finish_reason if isinstance(result, LlmResponse) else None,
        usage=result.usage if decisive and result is not None else None,
        tags=call.tags,
        error_type=type(outcome).__name__ if failed else None,
        owner=llm.policy.owner or (decisive.owner if decisive else None),
        tenant=llm.policy.tenant or (decisive.tenant if decisive else None),
    )
    publish(record, llm.observers)


class _Guard(Interruptible):
    """Ends a call, wherever it waits, when its registry closes or its caller's timeout has passed."""

    __slots__ = ("_calls", "_timer")

    def __init__(self, calls: OpenCalls, deadline: float) -> None:
        super().__init__()
        self._calls = calls
        self._timer = None
        if deadline < math.inf:
            self._timer = self.loop.call_at(deadline, self._time_out, _GRACE_STEPS)
        calls.add(self)

    def _time_out(self, steps_left: int) -> None:
        if steps_left:
            self._timer = self.loop.call_later(_GRACE_STEP_SECONDS, self._time_out, steps_left - 1)
        else:
            self.interrupt(callers_timeout())

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self._calls.discard(self)
        if self._timer is not None:
            self._timer.cancel()
        super().__exit__(kind, error, _)


def _retrieved(task: asyncio.Task[LlmResponse]) -> asyncio.Task[LlmResponse]:
    """Marks the task's error as seen, since a caller that has left a stream will never ask for it."""
    if not task.cancelled():
        task.exception()
    return task
