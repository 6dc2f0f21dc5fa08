"""Closing what a boot made, once the last call that uses it has ended."""

from __future__ import annotations

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress

from modelbay._runtime import NativeLock, start_thread

Closer = Callable[[], object]


class Closers:
    """What one registry has open. Two of its catalogs may share a thing, which is closed when both have let go."""

    def __init__(self) -> None:
        self._holders: Counter[Closer] = Counter()
        self._lock = NativeLock()

    def hold(self, closer: Closer) -> None:
        with self._lock:
            self._holders[closer] += 1

    def release(self, closer: Closer) -> None:
        with self._lock:
            self._holders[closer] -= 1
            if self._holders[closer]:
                return
            del self._holders[closer]
        try:
            closer()
        except Exception as error:
            # Nobody waits for this, and the error's text has not been redacted.
            name = getattr(closer, "__qualname__", "a closer")
            logging.getLogger("modelbay").error("%s raised %s", name, type(error).__name__)

    def newest_first(self) -> list[Closer]:
        with self._lock:
            return list(reversed(self._holders))


class Lifetime:
    """Keeps a catalog's models and plugins, or one model from a prefix, open while calls `enter` and `leave` it.

    Those two take no lock. A call counts itself before it looks at `retired`, and `retire` sets that before it looks
    at the count, so at least one of them sees the other.
    """

    def __init__(self, closers: Closers, parent: Lifetime | None = None) -> None:
        self.retired = False
        self._closers = closers
        self._parent = parent
        self._children: set[Lifetime] = set()
        self._owned: list[Closer] = []
        self._users: list[None] = []
        #: Taken once and never released, so that only one thread reports the end to the parent.
        self._ended = threading.Lock()

    @property
    def is_child(self) -> bool:
        return self._parent is not None

    def own(self, closer: Closer) -> None:
        self._closers.hold(closer)
        self._owned.append(closer)

    def child(self) -> Lifetime:
        """One that is retired with this one at the latest, and keeps it open until it has ended."""
        child = Lifetime(self._closers, self)
        self._users.append(None)
        self._children.add(child)
        if self.retired:
            child.retired = True
        return child

    def enter(self) -> bool:
        """Count a call, unless this is retired."""
        self._users.append(None)
        if self.retired:
            self.leave()
            return False
        return True

    def leave(self) -> None:
        self._users.pop()
        if self.retired and not self._users and not self._ended.locked():
            start_thread(self._end, "modelbay-close")  # closing may block, and this is an event loop

    def retire(self) -> None:
        """Take no more calls, and close everything after the last."""
        self.retired = True
        for child in list(self._children):
            child.retire()
        if not self._users:
            self._end()

    def _end(self) -> None:
        is_first = self._ended.acquire(blocking=False)
        with suppress(IndexError):  # another thread may take the last one
            while self._owned:
                self._closers.release(self._owned.pop())
        if is_first and self._parent is not None:
            self._parent._forget(self)

    def _forget(self, child: Lifetime) -> None:
        self._children.discard(child)
        self._users.pop()
        if self.retired and not self._users:
            self._end()


def close_all(closers: Iterable[Closer]) -> None:
    """In order, and all of them even if one raises."""
    with ExitStack() as stack:
        for closer in reversed(list(dict.fromkeys(closers))):
            stack.callback(closer)
