"""From a name to one shared model."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Self

from modelbay._calls import Adapter, BaseLlm, Endpoint, EndpointHealth, Observer, State
from modelbay._catalog import BadNameError, ModelCatalog, NameTable
from modelbay._routing import Wrapper
from modelbay._values import CatalogError, Problem, UnknownModelError, UsageError

from ._probe import ProbeResult, probe_all

if TYPE_CHECKING:
    from modelbay._agents import AgentTree

Factory = Callable[[str], BaseLlm]

#: How many models made through prefixes are kept. Past it the oldest is forgotten, and built again if asked for.
MAX_PREFIX_MODELS = 1024


class LlmRegistry:
    """Builds each name once, under any number of threads. It is a context manager, sync and async.

    Attributes:
        catalog: What `load` made it from.
        observers: Those that `load` was given, and those of the catalog's plugins.
    """

    def __init__(self) -> None:
        self.catalog: ModelCatalog | None = None
        self.observers: tuple[Observer, ...] = ()
        self.state = State()
        self.runtime = self.state.runtime
        self._factories: NameTable[Factory] = NameTable()
        self._built: dict[str, BaseLlm] = {}
        self._from_prefixes: dict[str, None] = {}
        self._building: dict[str, threading.Lock] = {}
        self._in_factory = threading.local()
        self._lock = threading.Lock()
        self._sealed = False
        self._closers: list[Callable[[], object]] = []

    @cached_property
    def agents(self) -> AgentTree:
        """The agents that `load(agents=...)` read."""
        from modelbay._agents import AgentTree

        return AgentTree()

    def register(self, name_or_prefix: str, factory: Factory) -> None:
        """Make `factory` answer for a name, or for a prefix such as `acme/*`. It is given the whole name."""
        if not callable(factory):
            raise UsageError("a factory is a function from a name to a model, such as `lambda name: my_llm`")
        with self._lock:
            if self._sealed:
                raise UsageError(
                    f"cannot register {name_or_prefix!r}: a name has already been resolved. "
                    "Register first; with a catalog, through load(..., register=...)"
                )
            try:
                self._factories.add(name_or_prefix, factory)
            except BadNameError as error:
                raise UsageError(str(error)) from None

    def get(self, name: str) -> BaseLlm:
        """The model called `name`: the same object each time."""
        if self._building and getattr(self._in_factory, "name", None):
            raise UsageError(
                f"the factory of {self._in_factory.name!r} asked the registry for {name!r}; "
                "build the members first, and give them to the factory"
            )
        return self._built.get(name) or self._build(name)

    def names(self) -> list[str]:
        """The exact names and the prefixes, in the order of their registration."""
        return list(self._factories)

    def __contains__(self, name: str) -> bool:
        return self._factories.match(name) is not None

    def hint(self, name: str) -> str:
        """What to tell someone who asked for a name that is not here."""
        return self._factories.hint(name)

    def validate(self) -> None:
        """Build every exact name, and raise one `CatalogError` for all that fail."""
        self._sealed = True
        problems = []
        for name in self._factories:
            try:
                if not name.endswith("*"):
                    self.get(name)
            except Exception as error:
                problems.append(
                    Problem(f"cannot build {name!r}: {type(error).__name__}: {error}", "Repair its factory.")
                )
        if problems:
            raise CatalogError(problems)

    def probe(self, *, timeout: float = 10.0) -> list[ProbeResult]:
        """Ask, concurrently and without generating, whether each model that has been built can be called."""
        return self.runtime.run(self.aprobe(timeout=timeout))

    async def aprobe(self, *, timeout: float = 10.0) -> list[ProbeResult]:
        self.validate()
        return await probe_all(self._adapters(), timeout)

    def health(self) -> list[EndpointHealth]:
        """The circuit, queue and recent failure rate of each endpoint in this process. Nothing is sent."""
        return [endpoint.health() for endpoint in self._endpoints()]

    def on_close(self, closer: Callable[[], object]) -> None:
        self._closers.append(closer)

    def close(self) -> None:
        """Close connections, models and plugins: all of them, even if one raises."""
        self.runtime.close()
        adapters = self._adapters()
        # The members of a route that a factory put together have runtimes of their own.
        closers = [adapter.runtime.close for adapter in adapters if not adapter.runtime.of_registry]
        with ExitStack() as stack:
            for closer in reversed([*closers, *(adapter.close for adapter in adapters), *self._closers]):
                stack.callback(closer)

    async def aclose(self) -> None:
        await self.runtime.aclose()
        self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _endpoints(self) -> list[Endpoint]:
        members = [llm.as_member() for llm in list(self._built.values())]
        reached = dict.fromkeys(endpoint for member in members for endpoint in member.endpoints)
        return [endpoint for endpoint in reached if isinstance(endpoint, Endpoint)]

    def _adapters(self) -> list[Adapter]:
        return list(dict.fromkeys(endpoint.adapter for endpoint in self._endpoints()))

    def _build(self, name: str) -> BaseLlm:
        match = self._factories.match(name) if isinstance(name, str) else None
        if match is None:
            raise UnknownModelError(str(name), self.hint(str(name)))
        while True:
            with self._lock:
                self._sealed = True
                if llm := self._built.get(name):
                    return llm
                turn = self._building.get(name)
                if turn is None:
                    turn = self._building[name] = threading.Lock()
                    turn.acquire()
                    break
            with turn:
                pass  # another thread was building it; if that failed, this one tries
        self._in_factory.name = name
        try:
            llm = self._factories[match](name)
            if not isinstance(llm, BaseLlm):
                raise UsageError(f"the factory of {name!r} returned {type(llm).__name__}, not a BaseLlm")
            llm = self._adopt(name, llm)
            self._keep(name, llm, through_prefix=match != name)
            return llm
        finally:
            self._in_factory.name = None
            with self._lock:
                del self._building[name]
            turn.release()

    def _adopt(self, name: str, llm: BaseLlm) -> BaseLlm:
        """Beside a catalog, a model of the program's own answers under its registered name and is observed."""
        if self.catalog is None or (llm.runtime is self.runtime and llm.name == name):
            return llm
        if llm.runtime.of_registry:
            llm = Wrapper(llm)  # it keeps the name that it already has in a registry
        return llm.configure(llm.policy.replace(name=name), runtime=self.runtime, observers=self.observers)

    def _keep(self, name: str, llm: BaseLlm, *, through_prefix: bool) -> None:
        with self._lock:
            self._built[name] = llm
            if through_prefix:
                self._from_prefixes[name] = None
                if len(self._from_prefixes) > MAX_PREFIX_MODELS:
                    oldest = next(iter(self._from_prefixes))
                    del self._from_prefixes[oldest], self._built[oldest]
