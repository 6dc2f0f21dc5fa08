"""Time under a test's control. modelbay reads its clock from the running event loop."""

import asyncio
import selectors


class _JumpingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits for ever"
        self.now += timeout
        return super().select(0)


class VirtualLoop(asyncio.SelectorEventLoop):
    """Jumps to its next timer instead of waiting for it. For fakes, since a socket would never be waited for."""

    def __init__(self):
        self._clock = _JumpingSelector()
        super().__init__(self._clock)

    def time(self):
        return self._clock.now


def in_virtual_time(coroutine):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(coroutine)


def skipper(monkeypatch):
    """A function that moves the running loop's clock on by so many seconds. Sockets work as ever."""
    loop = asyncio.get_running_loop()
    real_time, skipped = loop.time, []
    monkeypatch.setattr(loop, "time", lambda: real_time() + sum(skipped))
    return skipped.append
