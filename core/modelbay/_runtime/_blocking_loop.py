"""The event loop on which blocking calls run."""

import _queue
import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from ._signals import DeferredCtrlC, runs_signal_handlers
from ._threads import NativeLock, call_on, gevent_is_active, new_loop, start_thread

T = TypeVar("T")
OnDone = Callable[[asyncio.Task[T]], object]

_SHUTDOWN_SECONDS = 5
#: The longest that the loop stands idle. Its timers and its idle connections wait meanwhile.
_MAX_PAUSE_SECONDS = 1.0


class BlockingLoop:
    """One event loop, which either its own thread runs or, when it has no other work, the thread of a blocking call.

    Waking another thread and being woken by it adds a third to the CPU of a short call. So the loop pauses after a
    call that leaves it with nothing to do, and the next caller borrows it. As soon as any other work arrives, the
    borrower gives it back, so that one caller's Ctrl-C never lands in another's call.
    """

    def __init__(self) -> None:
        #: Held by the thread that runs the loop.
        self._running = NativeLock()
        #: Unfinished tasks, and callbacks that are on their way to the loop. A borrower's own task is not among them.
        self._work: set[object] = set()
        self._borrower: asyncio.Task[Any] | None = None
        self._is_paused = False
        self._is_closed = False
        self._wake_ups: _queue.SimpleQueue[None] = _queue.SimpleQueue()
        made: _queue.SimpleQueue[asyncio.AbstractEventLoop | OSError] = _queue.SimpleQueue()
        self._join = start_thread(lambda: self._serve(made.put), "modelbay")
        loop = made.get()
        if isinstance(loop, OSError):
            raise loop
        self.loop = loop

    def submit(self, work: Coroutine[Any, Any, T], on_done: OnDone[T], *, then_pause: bool) -> Callable[[], None]:
        """Run `work` in the loop's own thread, in the caller's context. Returns a function that cancels it."""
        tasks: list[asyncio.Task[T]] = []

        def start() -> None:
            tasks.append(self.loop.create_task(work))
            if then_pause:
                tasks[0].add_done_callback(self._pause_if_idle)
            tasks[0].add_done_callback(on_done)

        self._send(start)
        return lambda: call_on(self.loop, lambda: tasks[0].cancel())

    def run_here(self, work: Coroutine[Any, Any, T], on_done: OnDone[T]) -> Callable[[], None] | None:
        """Like `submit`, but this thread runs the loop until `work` ends or the loop is wanted back.

        Returns `None`, and does nothing, if the loop is busy.
        """
        with DeferredCtrlC(self.loop) as ctrl_c:
            if self._work or not self._running.acquire(blocking=False):
                return None
            if self._work:  # it came just now
                self._running.release()
                return None
            task = self._borrower = asyncio.Task(self._then_stop(work), loop=self.loop)
            try:
                self.loop.run_forever()
                ctrl_c.raise_if_pressed()
            except BaseException:
                task.cancel()
                raise
            finally:
                self._give_back(task, on_done)
        return lambda: call_on(self.loop, task.cancel)

    async def _then_stop(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            return await work
        finally:
            if self._borrower is not None:
                self.loop.stop()

    def _give_back(self, task: asyncio.Task[T], on_done: OnDone[T]) -> None:
        self._borrower = None
        has_succeeded = _has_succeeded(task)
        if task.done():
            on_done(task)
        else:
            self._watch(task)
            task.add_done_callback(_has_succeeded)  # or an error that nobody waits for any more would be logged
            task.add_done_callback(on_done)
        self._running.release()
        # After a failure there may be a connection to close, so that the vendor stops generating.
        if self._work or not has_succeeded:
            self._wake()

    def close(self) -> None:
        """Cancel all tasks, and close the loop."""

        def stop() -> None:
            self._is_closed = True
            self.loop.stop()

        self._work.add(self)  # so that nobody borrows it any more
        self._send(stop)
        if not is_running(self.loop):
            self._join(_SHUTDOWN_SECONDS)

    def _send(self, callback: Callable[[], None]) -> None:
        def receive() -> None:
            callback()
            self._work.discard(receive)
            if self._borrower is not None:
                self.loop.stop()

        self._work.add(receive)
        self.loop.call_soon_threadsafe(receive)
        self._wake()

    def _wake(self) -> None:
        if self._is_paused:
            self._wake_ups.put(None)

    def _new_task(self, loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> asyncio.Task[Any]:
        task = asyncio.Task(work, loop=loop, **options)
        self._watch(task)
        return task

    def _watch(self, task: asyncio.Task[Any]) -> None:
        self._work.add(task)
        task.add_done_callback(self._work.discard)

    def _pause_if_idle(self, task: asyncio.Task[Any]) -> None:
        if not self._work and _has_succeeded(task):
            self.loop.stop()

    def _serve(self, hand_over: Callable[[asyncio.AbstractEventLoop | OSError], None]) -> None:
        # The loop is made in its own thread, since gevent binds a selector to the thread that makes it.
        try:
            loop = new_loop()
        except OSError as error:
            hand_over(error)
            return
        loop.set_task_factory(self._new_task)
        hand_over(loop)
        while True:
            if self._running.acquire(blocking=bool(self._work)):
                if self._is_closed:
                    break
                # A task that calls sys.exit breaks out of the loop too. It keeps the error, and its caller raises it.
                with suppress(SystemExit, KeyboardInterrupt):
                    loop.run_forever()
                self._running.release()
            self._is_paused = True
            if not self._work:
                with suppress(_queue.Empty):
                    self._wake_ups.get(timeout=_MAX_PAUSE_SECONDS)
            self._is_paused = False
        _shut_down(loop)


def may_borrow() -> bool:
    """Whether it is safe to run an event loop in this thread."""
    # A signal handler of the program's would find itself inside a running loop, where Django's ORM refuses to work.
    return asyncio._get_running_loop() is None and not gevent_is_active() and not runs_signal_handlers()


def _has_succeeded(task: asyncio.Task[Any]) -> bool:
    return task.done() and not task.cancelled() and task.exception() is None


def _shut_down(loop: asyncio.AbstractEventLoop) -> None:
    """Not `asyncio.run`'s way: that starts a thread, which Python refuses at exit."""
    # One more round, for the callbacks of tasks that have just ended.
    loop.stop()
    loop.run_forever()
    if tasks := asyncio.all_tasks(loop):
        for task in tasks:
            task.cancel()
        loop.run_until_complete(asyncio.wait(tasks))
    loop.run_until_complete(loop.shutdown_asyncgens())
    loop.close()


def is_running(loop: asyncio.AbstractEventLoop) -> bool:
    """Whether `loop` is the one that runs in this thread."""
    return asyncio._get_running_loop() is loop
