"""Counting requests and tokens over the last minute."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from typing import Annotated

from msgspec import Meta

from modelbay._runtime import NativeLock, PerProcess, now
from modelbay._values import UsageError, Value

_Count = Annotated[int, Meta(ge=1)]

#: Replaces a call's estimated tokens with those that it really used. It must not block.
Settle = Callable[[int], None]


class Limits(Value, frozen=True, kw_only=True):
    """`concurrency` counts in this process; the other two count wherever the `LimitStore` does."""

    concurrency: _Count | None = None
    requests_per_minute: _Count | None = None
    tokens_per_minute: _Count | None = None

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            if (value := getattr(self, name)) is not None and (type(value) is not int or value < 1):
                raise UsageError(f"{name} is a whole number above 0, or None for no limit, not {value!r}")


class LimitStore(ABC):
    """Holds the counts of any number of entries. It is called from several threads and event loops."""

    #: Seconds for which a request counts: a minute, and a margin since the vendor sees it later than it is counted.
    window = 61.0

    @abstractmethod
    async def take(self, key: str, limits: Limits, tokens: int) -> Settle | float:
        """Count one request of about `tokens` if both fit into the window, or give the seconds to wait."""

    def close(self) -> None:
        """Called when the registry closes."""
        return


class _Window:
    def __init__(self) -> None:
        self.uses: deque[Use] = deque()
        self.tokens = 0
        self.lock = NativeLock()

    def free_at(self, limits: Limits, tokens: int, at: float) -> float:
        while self.uses and self.uses[0].ends <= at:
            self.tokens -= self.uses.popleft().tokens
        free_at = at
        if limits.requests_per_minute and len(self.uses) >= limits.requests_per_minute:
            free_at = self.uses[-limits.requests_per_minute].ends
        excess = self.tokens + tokens - limits.tokens_per_minute if limits.tokens_per_minute else 0
        for use in self.uses:
            if excess <= 0:
                break
            excess -= use.tokens
            free_at = max(free_at, use.ends)
        return free_at


class Use:
    """One request that a `LocalLimitStore` counts."""

    __slots__ = ("_window", "ends", "tokens")

    def __init__(self, window: _Window, ends: float, tokens: int) -> None:
        self._window = window
        self.ends = ends
        self.tokens = tokens

    def settle(self, used: int) -> None:
        with self._window.lock:
            if self.ends > now():
                self._window.tokens += used - self.tokens
                self.tokens = used

    def withdraw(self) -> None:
        """Stop counting it, since it will not be sent."""
        with self._window.lock:
            if self.ends > now():
                self._window.tokens -= self.tokens
                self._window.uses.remove(self)


class LocalLimitStore(LimitStore):
    """An exact sliding window, in this process."""

    def __init__(self) -> None:
        self._windows: PerProcess[dict[str, _Window]] = PerProcess(dict)

    async def take(self, key: str, limits: Limits, tokens: int) -> Settle | float:
        use = self.reserve(key, limits, tokens)
        return use.settle if isinstance(use, Use) else use

    def counted(self, key: str) -> tuple[int, int]:
        """The requests and tokens in the window of `key`, when it was last taken from."""
        window = self._windows.get().get(key)
        return (len(window.uses), window.tokens) if window else (0, 0)

    def reserve(self, key: str, limits: Limits, tokens: int) -> Use | float:
        """`take`, for a subclass that goes on to ask a shared store and may have to `withdraw`."""
        windows = self._windows.get()
        window = windows.get(key) or windows.setdefault(key, _Window())
        with window.lock:
            at = now()
            wait = window.free_at(limits, tokens, at) - at
            if wait > 0:
                return wait
            use = Use(window, at + self.window, tokens)
            window.uses.append(use)
            window.tokens += tokens
            return use
