"""Answers in this process. The least recently used are evicted."""

import threading
from collections import OrderedDict

from modelbay.wire import PerProcess

from ._store import Kept

#: About what Python needs for each answer besides its text.
_OVERHEAD_BYTES = 400


class _Table:
    """One process's answers, from the least recently used on."""

    def __init__(self) -> None:
        self.answers: OrderedDict[bytes, Kept] = OrderedDict()
        self.bytes = 0
        self.lock = threading.Lock()


class MemoryStore:
    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        #: A forked child starts empty, since a thread of its parent may have held the lock.
        self._table = PerProcess(_Table)

    def open(self) -> None:
        return

    async def get(self, key: bytes) -> Kept | None:
        table = self._table.get()
        with table.lock:
            if key in table.answers:
                table.answers.move_to_end(key)
            return table.answers.get(key)

    async def put(self, key: bytes, kept: Kept) -> None:
        if _size(kept) > self._max_bytes:
            return
        table = self._table.get()
        with table.lock:
            if key in table.answers:
                table.bytes -= _size(table.answers.pop(key))
            table.answers[key] = kept
            table.bytes += _size(kept)
            while table.bytes > self._max_bytes:
                table.bytes -= _size(table.answers.popitem(last=False)[1])

    def close(self) -> None:
        self._table = PerProcess(_Table)


def _size(kept: Kept) -> int:
    return len(kept.response) + _OVERHEAD_BYTES
