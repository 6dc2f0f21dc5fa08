"""Signals, which Python handles in the main thread at any step of whatever runs there."""

# `signal` wraps these functions to make an enum of each answer, which takes ten times as long.
import _signal  # type: ignore[import-not-found]
import asyncio
import signal
import threading
from typing import Self

from ._threads import call_on

_USUAL_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGALRM", "SIGUSR1", "SIGUSR2")
_USUAL_SIGNALS = [getattr(_signal, name) for name in _USUAL_NAMES if hasattr(_signal, name)]


def runs_signal_handlers() -> bool:
    """Whether this thread may be interrupted by a handler of the program's own."""
    if not _is_main_thread():
        return False
    handlers = list(filter(callable, map(_signal.getsignal, _USUAL_SIGNALS)))
    return handlers not in ([], [signal.default_int_handler])


def _is_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


class DeferredCtrlC:
    """Within the block, Ctrl-C stops `loop`, and the `KeyboardInterrupt` is raised afterwards.

    Raised at once, it could leave the loop or a limit half changed. As in `asyncio.run`, a second one is not deferred.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._is_installed = False
        self._was_pressed = False

    def __enter__(self) -> Self:
        if _is_main_thread() and _signal.getsignal(_signal.SIGINT) is signal.default_int_handler:
            self._is_installed = True
            _signal.signal(_signal.SIGINT, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        # Unless code on the loop has installed a handler meanwhile.
        if self._is_installed and _signal.getsignal(_signal.SIGINT) == self._handle:
            _signal.signal(_signal.SIGINT, signal.default_int_handler)
        self.raise_if_pressed()

    def raise_if_pressed(self) -> None:
        if self._was_pressed:
            self._was_pressed = False
            raise KeyboardInterrupt

    def _handle(self, *_: object) -> None:
        self._was_pressed = True
        _signal.signal(_signal.SIGINT, signal.default_int_handler)
        call_on(self._loop, self._loop.stop)
