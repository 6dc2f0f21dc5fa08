"""The registry, as programs see it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from modelbay._calls import Adapter, BaseLlm, EndpointHealth, Observer, State
from modelbay._catalog import ModelCatalog, NameTable, Source, catalog_error, chosen_source
from modelbay._values import CatalogError, Json, Problem, UsageError, suggestion

from ._boot import Boot
from ._builder import Builder
from ._lifetime import Closers, close_all
from ._probe import ProbeResult, probe_all
from ._recipe import Recipe, log_notices
from ._table import Factory, ModelTable

if TYPE_CHECKING:
    from modelbay._agents import AgentFiles, AgentTree


class NamesOnly:
    """The names of a catalog that is not serving, to check agent files against. `get` asks `registry`."""

    def __init__(self, names: NameTable[Any], registry: LlmRegistry | None = None) -> None:
        self.hint = names.hint
        self.get = (registry or LlmRegistry()).get
        self._names = names

    def __contains__(self, name: str) -> bool:
        return self._names.match(name) is not None


class LlmRegistry:
    """Builds each name once, under any number of threads. It is a context manager, sync and async."""

    def __init__(self) -> None:
        self.state = State()
        self.runtime = self.state.runtime
        self._open = Closers()
        self._table = ModelTable(self.state, self._open)
        self._recipe: Recipe | None = None
        self._reloading = threading.Lock()
        self._closers: list[Callable[[], object]] = []

    @property
    def catalog(self) -> ModelCatalog | None:
        """The one that is serving, if `load` made this registry."""
        return self._table.builder.boot.catalog if self._table.builder else None

    @property
    def observers(self) -> tuple[Observer, ...]:
        """Those of the catalog's plugins, and those that `load` was given."""
        return self._table.builder.observers if self._table.builder else ()

    @cached_property
    def agents(self) -> AgentTree:
        """The agents that `load(agents=...)` read."""
        from modelbay._agents import AgentTree

        return AgentTree()

    def register(self, name_or_prefix: str, factory: Factory) -> None:
        """Add a model of the program's own.

        Args:
            name_or_prefix: A name, or a prefix such as `acme/*`.
            factory: Is given the whole name and returns the model. It is called once for each name.

        Raises:
            UsageError: The name is taken or not valid, or `get` has been called already.
        """
        if not callable(factory):
            raise UsageError("a factory is a function from a name to a model, such as `lambda name: my_llm`")
        self._table.register(name_or_prefix, factory)

    def get(self, name: str) -> BaseLlm:
        """The model called `name`. It stays valid, and follows each reload.

        Raises:
            UnknownModelError: There is no such name.
            CatalogError: The name fits a prefix, but its model cannot be built.
        """
        return self._table.get(name)

    def names(self) -> list[str]:
        """The exact names and the prefixes, in the order of their registration."""
        return list(self._table.names)

    def __contains__(self, name: str) -> bool:
        return self._table.names.match(name) is not None

    def hint(self, name: str) -> str:
        """What to tell someone who asked for a name that is not here."""
        return self._table.names.hint(name)

    def validate(self) -> None:
        """Build every exact name, and raise one `CatalogError` for all that fail."""
        self._table.sealed = True
        problems: list[Problem] = []
        for name in self._table.names:
            try:
                if not name.endswith("*"):
                    self.get(name)
            except CatalogError as error:
                problems += error.problems
            except Exception as error:
                problems.append(
                    Problem(f"cannot build {name!r}: {type(error).__name__}: {error}", "Repair its factory.")
                )
        if problems:
            raise CatalogError(problems)

    def reload(self, source: Source = None) -> None:
        """Boot the catalog and the agents again, and swap them in if all is well. It blocks, as `load` does.

        Calls under way finish on the old models. Connections, limits and circuit breakers carry over.

        Args:
            source: Another file or other data, for this reload and later ones.

        Raises:
            CatalogError: With every problem found. The old catalog goes on serving.
        """
        with self._reloading:
            if self._recipe is None:
                raise UsageError("this registry has no catalog to reload; make it with modelbay.load")
            recipe = self._recipe if source is None else replace(self._recipe, source=chosen_source(source))
            builder = recipe.build(self.state, self._open, self._table.builder)
            try:
                names = self._table.names_with(builder)
                files = recipe.agent_files(NamesOnly(names, self), builder.boot)
                if builder.boot.problems:
                    raise catalog_error(builder.boot.problems)
                if files:
                    self._try_agents_models(files, builder, names)
                self._table.swap(builder, names)
            except BaseException:
                if self._table.builder is not builder:
                    builder.boot.lifetime.retire()
                raise
            self._recipe = recipe.with_absolute_paths()
            self.validate()
            if files:
                self.agents = files.build()
        log_notices(builder.boot)

    def options_schema(self, provider: str) -> Json:
        """The JSON Schema of a permitted provider's `opts`, for a settings form.

        A field that takes a secret reference has `writeOnly: true` and `format: password`.

        Raises:
            UsageError: The catalog does not permit `provider`, or only a base names it and no entry uses it.
        """
        from ._options_schema import options_schema

        factories = self._table.builder.boot.permitted.factories if self._table.builder else {}
        if provider not in factories:
            hint = suggestion(provider, factories) or "Add it under `providers`."
            raise UsageError(f"the provider {provider[:80]!r} is not permitted. {hint}")
        return options_schema(factories[provider].options)

    def plugin_options(self, plugin: str) -> Any:
        """The validated `opts` of a plugin under the catalog that is serving, or `None` if it does not permit it."""
        permitted = self._table.builder.boot.permitted.plugins if self._table.builder else {}
        return permitted[plugin].options if plugin in permitted else None

    def probe(self, *, timeout: float = 10.0) -> list[ProbeResult]:
        """Ask the vendors, concurrently and without generating, whether each model can be called.

        Args:
            timeout: Seconds for each model.

        Returns:
            One result for each provider entry, and for each model that has been built through a prefix.
            A failure is a result too, and is not raised.
        """
        return self.runtime.run(self.aprobe(timeout=timeout))

    async def aprobe(self, *, timeout: float = 10.0) -> list[ProbeResult]:
        """`probe`, for async code."""
        self.validate()
        return await probe_all(self._adapters(), timeout)

    def health(self) -> list[EndpointHealth]:
        """The circuit, queue and recent failure rate of each endpoint in this process. Nothing is sent."""
        return [endpoint.health() for endpoint in self._table.endpoints()]

    def on_close(self, closer: Callable[[], object]) -> None:
        """Have `closer` called when the registry closes, after its models and plugins."""
        self._closers.append(closer)

    def close(self) -> None:
        """End the calls that are under way, and close connections, models and plugins.

        If one of them raises, the others are closed all the same.
        """
        self.runtime.close()
        # The members of a route that a factory put together have runtimes of their own.
        runtimes = [adapter.runtime for adapter in self._adapters() if not adapter.runtime.of_registry]
        close_all([*(runtime.close for runtime in runtimes), *self._open.newest_first(), *self._closers])

    async def aclose(self) -> None:
        """`close`, for async code. It also waits until the running loop's connections have closed."""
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

    def _adapters(self) -> list[Adapter]:
        return list(dict.fromkeys(endpoint.adapter for endpoint in self._table.endpoints()))

    def _start(self, recipe: Recipe) -> Boot:
        builder = recipe.build(self.state, self._open, None)
        self._table.swap(builder, self._table.names_with(builder))
        self._recipe = recipe.with_absolute_paths()
        return builder.boot

    def _try_agents_models(self, files: AgentFiles, builder: Builder, names: NameTable[Factory | None]) -> None:
        """Those from prefixes are not built yet, and must not fail after the swap."""
        for name in files.model_names:
            match = names.match(name) or name
            if match != name and names[match] is None:
                builder.serve(name).lifetime.retire()
            elif match != name and name in self:
                self.get(name)
