"""The thread that talks to the store, so that no event loop waits for a disk or a lock."""

import _thread
import logging
import sys
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

from modelbay.wire import start_thread

from ._store import Balance, Change, SpendStore

log = logging.getLogger("modelbay.budget")

#: More would keep the other processes waiting for the file.
_MAX_BATCH = 500
_CLOSING_SECONDS = 15.0

_Job = tuple[Change, Future[list[Balance]]]


class Clerk:
    """Applies one process's changes in order. All that are waiting share a transaction, or a round trip."""

    def __init__(self, store: SpendStore) -> None:
        self._store = store
        self._jobs: SimpleQueue[_Job | None] = _native_queue()
        self._lock = _thread.RLock()
        #: Waits for the thread, while one runs.
        self._join: Callable[[float], object] | None = None
        self._is_failing = False

    def submit(self, change: Change) -> Future[list[Balance]]:
        """The future gives the balances from before the change, or the store's error."""
        outcome: Future[list[Balance]] = Future()
        with self._lock:
            if self._join is None:
                self._join = start_thread(self._serve, "modelbay-budget")
            self._jobs.put((change, outcome))
        return outcome

    def close(self) -> None:
        """Wait for what has been submitted."""
        with self._lock:
            join = self._join
            if join is None:
                return
            self._jobs.put(None)
        join(_CLOSING_SECONDS)

    def _serve(self) -> None:
        is_closing = False
        while True:
            waiting = [self._jobs.get()]
            waiting += [self._jobs.get() for _ in range(self._jobs.qsize())]
            self._apply([job for job in waiting if job and job[1].set_running_or_notify_cancel()])
            is_closing = is_closing or None in waiting
            if is_closing and self._jobs.empty():
                self._store.close()
                # A call that the closing has ended may settle after this. It then starts another thread.
                with self._lock:
                    if self._jobs.empty():
                        self._join = None
                        return

    def _apply(self, jobs: list[_Job]) -> None:
        """After a failure the rest fail too, or a queue would grow behind a store that takes seconds to fail."""
        for start in range(0, len(jobs), _MAX_BATCH):
            batch = jobs[start : start + _MAX_BATCH]
            try:
                results = self._store.apply([change for change, _ in batch])
            except Exception as error:
                self._fail(jobs[start:], error)
                return
            if self._is_failing:
                log.warning("the budget's store is back")
            self._is_failing = False
            for (_, outcome), balances in zip(batch, results, strict=True):
                outcome.set_result(balances)

    def _fail(self, jobs: list[_Job], error: Exception) -> None:
        cause = str(error) if isinstance(error, OSError) else f"it raised {type(error).__name__}"
        if not self._is_failing:
            log.error("the budget's store cannot be used, so calls are refused: %r", cause)
        self._is_failing = True
        for _, outcome in jobs:
            outcome.set_exception(OSError(cause))


def _native_queue() -> Any:
    """gevent's replacement cannot be shared between threads."""
    monkey = sys.modules.get("gevent.monkey")
    return (monkey.get_original("queue", "SimpleQueue") if monkey else SimpleQueue)()
