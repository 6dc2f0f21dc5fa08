"""A first-come, first-served semaphore that works across threads and event loops."""

import asyncio
import threading
from collections import OrderedDict


class Gate:
    def __init__(self, places: int) -> None:
        self._free = places
        self._waiting: OrderedDict[asyncio.Future[None], None] = OrderedDict()
        self._lock = threading.Lock()

    @property
    def is_full(self) -> bool:
        return not self._free

    async def enter(self) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
                return
            turn = asyncio.get_running_loop().create_future()
            self._waiting[turn] = None
        try:
            await turn
        except asyncio.CancelledError:
            with self._lock:
                was_given_a_place = self._waiting.pop(turn, True)
            if was_given_a_place:
                self.leave()
            raise

    def leave(self) -> None:
        with self._lock:
            while self._waiting:
                turn, _ = self._waiting.popitem(last=False)
                try:
                    turn.get_loop().call_soon_threadsafe(_wake, turn)
                except RuntimeError:
                    continue  # that caller's loop has closed
                return
            self._free += 1


def _wake(turn: asyncio.Future[None]) -> None:
    if not turn.done():
        turn.set_result(None)
