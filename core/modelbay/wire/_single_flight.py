"""Blocking work that concurrent calls share, such as fetching credentials."""

import asyncio
import copy
import os
from collections.abc import Callable
from typing import Generic, TypeVar

from modelbay._runtime import call_on, start_thread

T = TypeVar("T")


class SingleFlight(Generic[T]):
    """Runs blocking work in one thread, however many calls, threads and event loops wait for it.

    It takes no lock, so a forked child cannot inherit one that is held.
    """

    def __init__(self) -> None:
        #: By process id, since the parent's thread does not run in a forked child.
        self._flights: dict[int, _Flight[T]] = {}

    async def run(self, work: Callable[[], T]) -> T:
        """Start `work`, unless an earlier caller's is still running, and return the result of the one that runs.

        The thread goes on if a caller is cancelled, so one caller's timeout fails no other. If the work raises, each
        caller gets its own copy of the error, without the work's frames, which may hold secrets.
        """
        mine: _Flight[T] = _Flight()
        flight = self._flights.setdefault(os.getpid(), mine)
        if flight is mine:
            try:
                start_thread(lambda: self._end(mine, _outcome_of(work)), "modelbay-work")
            except RuntimeError as error:  # the process is out of threads
                self._end(mine, error)
        return await flight.result()

    def _end(self, flight: "_Flight[T]", outcome: T | Exception) -> None:
        del self._flights[os.getpid()]
        flight.end(outcome)


class _Flight(Generic[T]):
    """A future for several loops. gevent gives `concurrent.futures.Future` a lock that threads cannot share."""

    _outcome: T | Exception

    def __init__(self) -> None:
        self._ended = False
        self._waiting: list[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = []

    def end(self, outcome: T | Exception) -> None:
        self._outcome = outcome
        self._ended = True
        for loop, woken in self._waiting:
            call_on(loop, woken.set)

    async def result(self) -> T:
        woken = asyncio.Event()
        self._waiting.append((asyncio.get_running_loop(), woken))
        if not self._ended:
            await woken.wait()
        if isinstance(self._outcome, Exception):
            raise copy.copy(self._outcome)
        return self._outcome


def _outcome_of(work: Callable[[], T]) -> T | Exception:
    try:
        return work()
    except Exception as error:
        return error
