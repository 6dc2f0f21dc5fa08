"""Several workers on one socket."""

import asyncio
import contextlib
import os
import signal
import socket
import time

import uvloop

import modelbay
from modelbay import LlmRegistry

from ._app import log
from ._worker import SIGNALS, Setup, Worker, reload_checked

#: So that a worker which dies at once is not forked in a tight loop.
_RESTART_SECONDS = 1.0


class Supervisor:
    """Forks the workers from one boot, passes signals on, and replaces a worker that dies."""

    def __init__(self, setup: Setup, registry: LlmRegistry, listener: socket.socket) -> None:
        self._setup = setup
        self._registry = registry
        self._listener = listener
        self._workers: set[int] = set()
        # Only this process keeps the writing end, so a worker sees the pipe close however this one ends.
        self._lifeline, self._lifeline_end = os.pipe()

    def run(self) -> None:
        awaited = {*SIGNALS, signal.SIGCHLD}
        signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
        for _ in range(self._setup.deployment.workers):
            self._fork()
        while (number := signal.sigwait(awaited)) in (signal.SIGHUP, signal.SIGCHLD):
            if number == signal.SIGHUP:
                self._reload()
            else:
                self._replace_dead_workers()
        self._listener.close()
        self._tell_workers(signal.SIGTERM)
        for pid in self._workers:
            os.waitpid(pid, 0)

    def _reload(self) -> None:
        """This process reloads too, so that a replacement starts from the catalog that the others serve."""
        try:
            reload_checked(self._setup, self._registry)
        except modelbay.ModelbayError as error:
            log.error("the catalog was not reloaded, and the old one goes on serving: %s", error)
        else:
            self._tell_workers(signal.SIGHUP)

    def _replace_dead_workers(self) -> None:
        for pid in list(self._workers):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                log.error("worker %d ended with status %d, and is replaced", pid, os.waitstatus_to_exitcode(status))
                self._workers.remove(pid)
                time.sleep(_RESTART_SECONDS)
                self._fork()

    def _tell_workers(self, number: int) -> None:
        for pid in self._workers:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def _fork(self) -> None:
        pid = os.fork()
        if pid:
            self._workers.add(pid)
            return
        status = 1
        try:
            os.close(self._lifeline_end)
            uvloop.run(self._work())
            status = 0
        except Exception:
            log.exception("the worker failed")
        finally:
            os._exit(status)

    async def _work(self) -> None:
        loop = asyncio.get_running_loop()

        def stop_without_supervisor() -> None:
            loop.remove_reader(self._lifeline)
            signal.raise_signal(signal.SIGTERM)

        loop.add_reader(self._lifeline, stop_without_supervisor)
        await Worker(self._setup, self._registry).serve(self._listener)
