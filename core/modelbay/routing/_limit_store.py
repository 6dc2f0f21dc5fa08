"""Counting requests and tokens over the last minute."""

import threading
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Annotated

from msgspec import Meta

from modelbay.llm import Value

WINDOW_SECONDS = 60.0

_Count = Annotated[int, Meta(ge=1)]

#: Replaces a call's estimated tokens with those that it really used.
Settle = Callable[[int], Awaitable[None]]


class Limits(Value, frozen=True, kw_only=True):
    """`concurrency` counts in this process; the other two count wherever the `LimitStore` does."""

    concurrency: _Count | None = None
    requests_per_minute: _Count | None = None
    tokens_per_minute: _Count | None = None


class LimitStore(ABC):
    """Holds the counts of any number of entries. It is called from several threads and event loops."""

    @abstractmethod
    async def take(self, key: str, limits: Limits, tokens: int) -> Settle | float:
        """Count one request of about `tokens` if both fit into the last minute, or give the seconds to wait."""

    def close(self) -> None:
        """Called when the registry closes."""
        return


class _Use:
    __slots__ = ("ends", "tokens")

    def __init__(self, ends: float, tokens: int) -> None:
        self.ends = ends
        self.tokens = tokens


class _Window:
    def __init__(self) -> None:
        self.uses: deque[_Use] = deque()
        self.tokens = 0

    def free_at(self, limits: Limits, tokens: int, now: float) -> float:
        while self.uses and self.uses[0].ends <= now:
            self.tokens -= self.uses.popleft().tokens
        free_at = now
        if limits.requests_per_minute and len(self.uses) >= limits.requests_per_minute:
            free_at = self.uses[-limits.requests_per_minute].ends
        excess = self.tokens + tokens - limits.tokens_per_minute if limits.tokens_per_minute else 0
        for use in self.uses:
            if excess <= 0:
                break
            excess -= use.tokens
            free_at = max(free_at, use.ends)
        return free_at


class LocalLimitStore(LimitStore):
    """An exact sliding window, in this process."""

    def __init__(self) -> None:
        self._windows: defaultdict[str, _Window] = defaultdict(_Window)
        self._lock = threading.Lock()

    async def take(self, key: str, limits: Limits, tokens: int) -> Settle | float:
        with self._lock:
            now = monotonic()
            window = self._windows[key]
            if (wait := window.free_at(limits, tokens, now) - now) > 0:
                return wait
            use = _Use(now + WINDOW_SECONDS, tokens)
            window.uses.append(use)
            window.tokens += tokens

        async def settle(used: int) -> None:
            with self._lock:
                if use.ends > monotonic():
                    window.tokens += used - use.tokens
                    use.tokens = used

        return settle
