"""Real threads, also in a program where gevent has replaced them with greenlets.

An event loop in a greenlet would count as running in every other greenlet, which breaks Django's ORM and any second
loop. gevent is looked for on each use, since `gunicorn --preload` patches after the application is imported.
"""

import _thread
import asyncio
import contextvars
import queue
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol, TypeVar, TypeVarTuple

T = TypeVar("T")
Args = TypeVarTuple("Args")

#: A lock that gevent never replaces. Nothing that blocks or yields may run under it.
NativeLock = _thread.RLock


class Mailbox(Protocol):
    """Carries items from any thread to the thread or greenlet that made it."""

    def put(self, item: Any) -> None: ...

    def get(self, *, timeout: float | None = None) -> Any:
        """The next item. Raises `queue.Empty` when `timeout` passes."""


def new_mailbox() -> Mailbox:
    return _GreenletMailbox() if gevent_is_active() else queue.SimpleQueue()


def start_thread(work: Callable[[], object], name: str) -> Callable[[float], object]:
    """Run `work` in a daemon thread. Returns a function that waits so many seconds for it to end.

    In that thread itself the function returns at once, since the garbage collector may run a finalizer there.
    """
    thread_id = 0

    def run() -> None:
        nonlocal thread_id
        thread_id = threading.get_native_id()
        work()

    join = _start_native_thread(run, name)
    return lambda seconds: None if threading.get_native_id() == thread_id else join(seconds)


def _start_native_thread(work: Callable[[], object], name: str) -> Callable[[float], object]:
    if not gevent_is_active():
        thread = threading.Thread(target=work, name=name, daemon=True)
        thread.start()
        return thread.join

    from gevent.monkey import get_original

    running = get_original("_thread", "allocate_lock")()
    running.acquire()

    def run() -> None:
        try:
            work()
        finally:
            running.release()

    get_original("_thread", "start_new_thread")(run, ())
    return lambda seconds: running.acquire(timeout=seconds)


def call_on(loop: asyncio.AbstractEventLoop, callback: Callable[[*Args], object], *args: *Args) -> None:
    """Have `loop` call `callback`, from any thread. Nothing happens if the loop has closed, and its work with it."""
    with suppress(RuntimeError):
        loop.call_soon_threadsafe(callback, *args)


async def in_thread(work: Callable[[], T]) -> T:
    """Run blocking `work` in a thread of its own, which is left to finish if the caller is cancelled.

    Unlike `asyncio.to_thread`, work that hangs holds up neither the loop's DNS lookups nor the program's exit.
    """
    return await _run_beside(work, lambda run: start_thread(run, "modelbay-work"))


async def _run_beside(work: Callable[[], T], start: Callable[[Callable[[], None]], object]) -> T:
    """Await `work`, in the thread or greenlet that `start` makes."""
    loop = asyncio.get_running_loop()
    outcome: asyncio.Future[T] = loop.create_future()
    context = contextvars.copy_context()

    def settle(setter: Callable[[Any], None], value: object) -> None:
        if not outcome.done():
            setter(value)

    def run() -> None:
        ending: tuple[Callable[[Any], None], object]
        try:
            ending = outcome.set_result, context.run(work)
        except BaseException as error:
            ending = outcome.set_exception, error
        call_on(loop, settle, *ending)

    start(run)
    return await outcome


def new_loop() -> asyncio.AbstractEventLoop:
    return _GeventLoop() if gevent_is_active() else asyncio.new_event_loop()


class _GeventLoop(asyncio.SelectorEventLoop):
    """Runs the default executor's jobs, such as DNS lookups, in plain greenlets.

    The executor's workers would be greenlets of the loop's own thread. Python 3.14 does not wake a loop for a job
    that ends there, and fails to join such a worker at exit.
    """

    def run_in_executor(self, executor: Any, func: Callable[[*Args], T], *args: *Args) -> asyncio.Future[T]:
        if executor is not None:
            return super().run_in_executor(executor, func, *args)
        import gevent

        return self.create_task(_run_beside(lambda: func(*args), gevent.spawn))


def gevent_is_active() -> bool:
    monkey = sys.modules.get("gevent.monkey")
    return monkey is not None and bool(monkey.is_module_patched("threading") or monkey.is_module_patched("socket"))


class _GreenletMailbox:
    """Lets the other greenlets run while its owner waits."""

    def __init__(self) -> None:
        import gevent.queue

        self._loop = gevent.get_hub().loop
        self._items = gevent.queue.Queue()

    def put(self, item: Any) -> None:
        self._loop.run_callback_threadsafe(self._items.put, item)

    def get(self, *, timeout: float | None = None) -> Any:
        # Without an active watcher, gevent takes a wait for another thread to be a deadlock.
        with self._loop.async_() as watcher:
            watcher.start(lambda: None)
            return self._items.get(timeout=timeout)
