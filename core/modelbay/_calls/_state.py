"""The owner of a registry's long-lived state."""

from collections.abc import Hashable
from weakref import WeakValueDictionary

from modelbay._runtime import PerProcess, Runtime

from ._adapter import Adapter
from ._endpoint import Endpoint
from ._health import Health
from ._limit_store import Limits, LimitStore, LocalLimitStore
from ._limiter import Limiter


class State:
    """Connection pools, circuit breakers, retry budgets, queues and limit windows.

    Models that are built anew from the same state go on where the old ones were. What no model uses is forgotten.
    """

    def __init__(self) -> None:
        self.runtime = Runtime(of_registry=True)
        self.local_limit_store = LocalLimitStore()
        self._health: WeakValueDictionary[Hashable, PerProcess[Health]] = WeakValueDictionary()
        self._limiters: WeakValueDictionary[str, Limiter] = WeakValueDictionary()

    def limiter(self, name: str, limits: Limits, store: LimitStore | None) -> Limiter:
        """The limiter of the entry `name`. One that exists keeps its limits until it is told to `update`."""
        limiter = self._limiters.get(name)
        if limiter is None:
            limiter = self._limiters[name] = Limiter(limits, store or self.local_limit_store, name)
        return limiter

    def endpoint(self, adapter: Adapter, *, retries: int, limiter: Limiter | None) -> Endpoint:
        """An endpoint for `adapter`, with the health of any earlier one of the same name, model and host."""
        name = adapter.name
        key = name, adapter.model, adapter.origin
        health = self._health.get(key)
        if health is None:
            health = self._health[key] = PerProcess(lambda: Health(name))
        return Endpoint(adapter, retries=retries, limiter=limiter, health=health)
