"""Answers in this process, of which the least recently used make way."""

import threading
from collections import OrderedDict

from ._store import Kept

#: About what Python needs for each answer besides its text.
_OVERHEAD_BYTES = 400


class MemoryStore:
    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._answers: OrderedDict[bytes, Kept] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def open(self) -> None:
        return

    async def get(self, key: bytes) -> Kept | None:
        with self._lock:
            if key in self._answers:
                self._answers.move_to_end(key)
            return self._answers.get(key)

    async def put(self, key: bytes, kept: Kept) -> None:
        if _size(kept) > self._max_bytes:
            return
        with self._lock:
            if key in self._answers:
                self._bytes -= _size(self._answers.pop(key))
            self._answers[key] = kept
            self._bytes += _size(kept)
            while self._bytes > self._max_bytes:
                self._bytes -= _size(self._answers.popitem(last=False)[1])

    def close(self) -> None:
        with self._lock:
            self._answers.clear()
            self._bytes = 0


def _size(kept: Kept) -> int:
    return len(kept.response) + _OVERHEAD_BYTES
