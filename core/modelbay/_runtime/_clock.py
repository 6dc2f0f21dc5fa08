"""The clock of deadlines, cooldowns and limits."""

from asyncio import get_running_loop
from time import monotonic


def now() -> float:
    """Monotonic seconds, as the running event loop counts them, so that a test's loop can supply its own time."""
    try:
        return get_running_loop().time()
    except RuntimeError:
        return monotonic()
