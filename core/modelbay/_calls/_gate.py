"""A first-come, first-served semaphore that works across threads and event loops."""

import asyncio
from collections import OrderedDict

from modelbay._runtime import NativeLock


class Gate:
    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._taken = 0
        self._waiting: OrderedDict[asyncio.Future[None], None] = OrderedDict()
        self._lock = NativeLock()

    @property
    def is_full(self) -> bool:
        return self._taken >= self._slots

    @property
    def queued(self) -> int:
        return len(self._waiting)

    def try_enter(self) -> bool:
        """Take a slot if one is free."""
        with self._lock:
            if self.is_full:
                return False
            self._taken += 1
            return True

    async def enter(self) -> None:
        with self._lock:
            if self.try_enter():
                return
            turn = asyncio.get_running_loop().create_future()
            self._waiting[turn] = None
        try:
            await turn
        except asyncio.CancelledError:
            with self._lock:
                was_given_a_slot = turn not in self._waiting
                self._waiting.pop(turn, None)
            if was_given_a_slot:
                self.leave()
            raise

    def leave(self) -> None:
        with self._lock:
            self._taken -= 1
            self._hand_out_free_slots()

    def resize(self, slots: int) -> None:
        with self._lock:
            self._slots = slots
            self._hand_out_free_slots()

    def _hand_out_free_slots(self) -> None:
        while self._waiting and not self.is_full:
            turn, _ = self._waiting.popitem(last=False)
            try:
                turn.get_loop().call_soon_threadsafe(_wake, turn)
            except RuntimeError:
                continue  # that caller's loop has closed
            self._taken += 1


def _wake(turn: asyncio.Future[None]) -> None:
    if not turn.done():
        turn.set_result(None)
