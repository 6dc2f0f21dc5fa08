"""Ending a block of async code from outside, with an error in place of the cancellation."""

import asyncio
from types import TracebackType


class Interruptible:
    """A context manager like `asyncio.timeout`, for any cause and any error. Create it in the task that it guards."""

    __slots__ = ("_cancelling", "_error", "_task", "loop")

    def __init__(self) -> None:
        task = asyncio.current_task()
        assert task is not None
        self._task: asyncio.Task[object] | None = task
        self._cancelling = task.cancelling()
        self._error: Exception | None = None
        self.loop = task.get_loop()

    def interrupt(self, error: Exception) -> None:
        """Cancel the block, unless it has ended. Call this on `loop`."""
        if self._task is not None and self._error is None:
            self._error = error
            self._task.cancel()

    def __enter__(self) -> None:
        return

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        task, self._task = self._task, None
        if self._error is None or task is None:
            return
        also_cancelled_from_outside = task.uncancel() > self._cancelling
        if kind is asyncio.CancelledError and not also_cancelled_from_outside:
            raise self._error from None
