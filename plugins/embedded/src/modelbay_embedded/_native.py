"""Keeps a native engine's blocking work in real threads, also under gevent, and safe from forks and exits."""

import _thread
import asyncio
import contextlib
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Generic, TypeVar

from modelbay import UnavailableError, UsageError
from modelbay.wire import start_thread

T = TypeVar("T")

#: gevent replaces the locks of `threading`, but not this one.
NativeLock = _thread.RLock


class SharedLoad(Generic[T]):
    """The one load that all calls share. It outlives a call that gives up, and starts again only if it failed."""

    def __init__(self, load: Callable[[], T]) -> None:
        self._load = load
        self._lock = NativeLock()
        self._future: Future[T] | None = None
        self._pid: int | None = None

    async def warm_up(self) -> None:
        loading = self._start()
        if not loading.done():
            # Whatever went wrong, `result` meets it again, inside an attempt that is recorded.
            with contextlib.suppress(Exception):
                await asyncio.wrap_future(loading)

    async def result(self) -> T:
        loading = self._future or self._start()
        return loading.result() if loading.done() else await asyncio.wrap_future(loading)

    def forget(self) -> None:
        self._future = None

    def _start(self) -> Future[T]:
        if self._pid not in (None, os.getpid()):
            raise UsageError("an embedded model's engine does not survive a fork; make its first call after forking")
        with self._lock:
            future = self._future
            if future is None or (future.done() and future.exception()):
                self._pid = os.getpid()
                future = self._future = Future()
                future.set_running_or_notify_cancel()  # so that one waiter's cancellation leaves it to the others
                start_thread(lambda: self._run_load(future), "modelbay-embedded")
            return future

    def _run_load(self, future: Future[T]) -> None:
        try:
            future.set_result(self._load())
        except Exception as error:
            future.set_exception(error)


class ActiveThreads:
    """Tracks the threads that run an engine's native code, so that an exit can wait for them.

    One that returned to Python during its shutdown would abort the process.
    """

    def __init__(self) -> None:
        self.closing = False
        self._inside: set[object] = set()
        self._pid = os.getpid()

    @contextlib.contextmanager
    def enter(self) -> Iterator[None]:
        token = object()
        self._inside.add(token)
        try:
            self.check_open()
            yield
        finally:
            self._inside.remove(token)

    def check_open(self) -> None:
        if self.closing:
            raise UnavailableError("the program is exiting")

    def close(self) -> None:
        """Let no more in, and wait for each to finish its current step. A forked child has none to wait for."""
        self.closing = True
        while self._inside and self._pid == os.getpid():
            time.sleep(0.005)


@contextlib.contextmanager
def default_variable(name: str, value: str) -> Iterator[None]:
    """For a switch that an engine reads from the environment once, as it starts. A user's own setting stands."""
    is_ours = name not in os.environ
    os.environ.setdefault(name, value)
    try:
        yield
    finally:
        if is_ours:
            os.environ.pop(name, None)


def one_line(error: BaseException) -> str:
    return "".join(character if character.isprintable() else " " for character in str(error)[:500])
