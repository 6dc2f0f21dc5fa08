"""State that a forked child must not inherit."""

import os
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class PerProcess(Generic[T]):
    """One object from `create` for each process, so that a forked child starts with a new one.

    A child has none of its parent's calls or threads, so what they held, locks included, would stay held.
    """

    def __init__(self, create: Callable[[], T]) -> None:
        self._create = create
        self._by_pid = {os.getpid(): create()}

    def get(self) -> T:
        """This process's own."""
        pid = os.getpid()
        return self._by_pid[pid] if pid in self._by_pid else self._by_pid.setdefault(pid, self._create())
