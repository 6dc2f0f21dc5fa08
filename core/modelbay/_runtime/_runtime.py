"""What models need from event loops: one for blocking calls, and resources bound to a loop."""

from __future__ import annotations

import asyncio
import contextlib
import os
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Hashable
from typing import Any, Protocol, TypeVar

from modelbay._values import UsageError

from ._blocking_loop import BlockingLoop, OnDone, is_running, may_borrow
from ._open_calls import OpenCalls, closed_error
from ._threads import NativeLock, call_on, new_mailbox

T = TypeVar("T")


class Closeable(Protocol):
    def close(self) -> Awaitable[object]: ...


ResourceT = TypeVar("ResourceT", bound=Closeable)


class Runtime:
    """One per registry. It starts nothing until used, and cleans up when closed, collected or at exit.

    Attributes:
        of_registry: Whether a registry closes it. If not, it is a model's own.
    """

    def __init__(self, *, of_registry: bool = False) -> None:
        self.of_registry = of_registry
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._process = _Process()
        weakref.finalize(self, self._process.close)

    def _current(self) -> _Process:
        if self._process.pid != os.getpid():
            self._start_afresh()
        return self._process

    @property
    def calls(self) -> OpenCalls:
        """The calls that are under way, on any loop. Closing ends each with a `UsageError`."""
        return self._current().calls

    async def resource(self, key: Hashable, create: Callable[[], ResourceT]) -> ResourceT:
        """The running loop's own object for `key`, such as a connection pool. It is closed when the loop ends."""
        process = self._current()
        loop = asyncio.get_running_loop()
        scope = process.scopes.get(loop) or await process.open_scope(loop)
        resource: ResourceT | None = scope.resources.get(key)
        if resource is None:
            resource = scope.resources[key] = create()
        return resource

    def submit(self, work: Coroutine[Any, Any, T], on_done: OnDone[T]) -> Callable[[], None]:
        """Run `work` in the background, in the caller's context. Returns a function that cancels it."""
        return self._current().submit(work, on_done, then_pause=False)

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Block until `work` has run, in this thread or in the background. Ctrl-C cancels it."""
        process = self._current()
        finished = new_mailbox()
        blocking, borrows = process.blocking, may_borrow()
        cancel = blocking.run_here(work, finished.put) if blocking and borrows else None
        if cancel is None:
            cancel = process.submit(work, finished.put, then_pause=borrows)
        try:
            task: asyncio.Task[T] = finished.get()
        except BaseException:
            cancel()
            raise
        return result_of(task)

    def close(self) -> None:
        """End all calls, stop the loop of blocking calls and close all resources. Later use opens new ones."""
        self._current().close()

    async def aclose(self) -> None:
        process = self._current()
        process.end_calls()
        if scope := process.scopes.get(asyncio.get_running_loop()):
            await scope.guard.aclose()
        process.close()


def result_of(task: asyncio.Task[T]) -> T:
    if task.cancelled():
        raise closed_error()
    return task.result()


class _Scope:
    """The resources of one loop."""

    def __init__(self, forget: Callable[[], object]) -> None:
        self.resources: dict[Hashable, Any] = {}
        self._forget = forget
        self._closing: asyncio.Task[None] | None = None
        self.guard = self._guard()

    def start_closing(self) -> None:
        """Call it on the loop. It leaves the guard alone meanwhile, since the loop may be closing that too."""
        self._forget()
        self._closing = asyncio.create_task(self._close_resources())
        self._closing.add_done_callback(self._end_guard)

    def _end_guard(self, closing: asyncio.Task[None]) -> None:
        if not closing.cancelled():  # if it is, the loop is shutting down, and will run the guard
            self.abandon()

    async def _close_resources(self) -> None:
        while self.resources:
            await self.resources.popitem()[1].close()

    def abandon(self) -> None:
        """Close what can be closed at once, for a loop that was closed without being shut down."""
        with contextlib.suppress(StopIteration, RuntimeError):
            self.guard.aclose().send(None)

    async def _guard(self) -> AsyncGenerator[None, None]:
        # A loop closes its unfinished async generators as it shuts down, and offers no other such hook.
        try:
            yield
        finally:
            self._forget()
            if self._closing and not self._closing.done():
                await asyncio.wait([self._closing])
            await self._close_resources()


class _Process:
    """The part of a runtime that a forked child must not use."""

    def __init__(self) -> None:
        self.pid = os.getpid()
        self.lock = NativeLock()
        self.blocking: BlockingLoop | None = None
        self.calls = OpenCalls()
        self.scopes: dict[asyncio.AbstractEventLoop, _Scope] = {}

    def submit(self, work: Coroutine[Any, Any, T], on_done: OnDone[T], *, then_pause: bool) -> Callable[[], None]:
        with self.lock:
            if self.blocking is None:
                self.blocking = BlockingLoop()
            elif is_running(self.blocking.loop):
                work.close()
                raise UsageError("a blocking call from inside another call would never return; await the async method")
            return self.blocking.submit(work, on_done, then_pause=then_pause)

    def end_calls(self) -> None:
        with self.lock:
            calls, self.calls = self.calls, OpenCalls()
        calls.end()

    async def open_scope(self, loop: asyncio.AbstractEventLoop) -> _Scope:
        for ended in [scope for other, scope in list(self.scopes.items()) if other.is_closed()]:
            ended.abandon()

        def forget() -> None:
            if self.scopes.get(loop) is scope:  # or a later use has opened another
                del self.scopes[loop]

        scope = self.scopes[loop] = _Scope(forget)
        await anext(scope.guard)
        return scope

    def close(self) -> None:
        if self.pid != os.getpid():
            # Collecting inherited connections would unregister them from the poller that the parent still uses.
            import ctypes

            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
            return
        self.end_calls()
        with self.lock:
            blocking, self.blocking = self.blocking, None
        for loop, scope in list(self.scopes.items()):
            if blocking and loop is blocking.loop:
                continue
            if not loop.is_closed():
                call_on(loop, scope.start_closing)
            else:
                scope.abandon()
        if blocking:
            blocking.close()
