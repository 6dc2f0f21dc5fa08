"""One process's connection to the store, on a thread of its own."""

import contextlib
import logging
import threading
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any

from redis import ConnectionPool, Redis

from ._options import address_of, without_password

log = logging.getLogger("modelbay.redis")

#: The arguments of an EVAL.
Command = tuple[Any, ...]
_Job = tuple[Command, Future[list[int] | None]]

_PROBE_SECONDS = 0.5


def raise_first_error(results: list[Any]) -> None:
    """In place of a pipeline's `raise_on_error`, whose message would begin with the whole script."""
    for result in results:
        if isinstance(result, Exception):
            raise result


class Link:
    """Sends all that is waiting in one round trip, so a burst of calls needs one connection and forms no queue.

    Args:
        probe: Sent while the store is unavailable. It writes, so that a store that only reads does not count as back.

    Attributes:
        is_up: False from a failure until the store answers in time again.
    """

    def __init__(self, settings: dict[str, Any], timeout: float, probe: Command) -> None:
        self._pool = ConnectionPool(**settings)
        self._settings = settings
        self._address = address_of(settings)
        self._timeout = timeout
        self._probe = probe
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self.is_up = True

    def send(self, command: Command) -> Future[list[int] | None]:
        """The future gives the script's result, or `None` if the store is unavailable."""
        reply: Future[list[int] | None] = Future()
        with self._lock:
            if self._thread is None:
                self._thread = threading.Thread(target=self._serve, name="modelbay-redis", daemon=True)
                self._thread.start()
            self._jobs.put((command, reply))
        return reply

    def mark_down(self, cause: str) -> None:
        with self._lock:
            was_up, self.is_up = self.is_up, False
        if was_up:
            cause = without_password(cause, self._settings)
            log.warning(
                "the limit store at %s is unavailable, so each process keeps to its share: %r", self._address, cause
            )

    def close(self) -> None:
        with self._lock:
            thread = self._thread
            self._jobs.put(None)
        if thread is not None and thread is not threading.current_thread():
            thread.join(2 * self._timeout)

    def _serve(self) -> None:
        client = Redis(connection_pool=self._pool)
        while True:
            batch = self._next_batch()
            jobs = [job for job in batch if job and job[1].set_running_or_notify_cancel()]
            results = self._run(client, [command for command, _ in jobs]) if self.is_up else None
            for index, (_, reply) in enumerate(jobs):
                reply.set_result(results[index] if results else None)
            if None in batch:
                break
            if not batch and not self.is_up:
                self._try_to_resume(client)
        self._pool.disconnect()

    def _next_batch(self) -> list[_Job | None]:
        batch = []
        with contextlib.suppress(Empty):
            batch.append(self._jobs.get(timeout=_PROBE_SECONDS))
            while True:
                batch.append(self._jobs.get_nowait())
        return batch

    def _run(self, client: Redis, commands: list[Command]) -> list[Any] | None:
        try:
            with client.pipeline(transaction=False) as pipeline:
                for command in commands:
                    pipeline.eval(*command)
                results = pipeline.execute(raise_on_error=False)
            raise_first_error(results)
        except Exception as error:  # whatever it is, calls go on
            self.mark_down(f"{type(error).__name__}: {error}")
            return None
        return results

    def _try_to_resume(self, client: Redis) -> None:
        started = monotonic()
        # Well within the timeout, or a store that is just too slow would go down and up over and over.
        if self._run(client, [self._probe]) and monotonic() - started < self._timeout / 2:
            self.is_up = True
            log.warning("the limit store at %s is back, and limits are shared again", self._address)
