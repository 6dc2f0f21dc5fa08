"""The whole boot in one call."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack

from modelbay._calls import BaseLlm, Observer
from modelbay._catalog import Source, catalog_error, chosen_source
from modelbay._values import UsageError

from ._boot import Boot
from ._recipe import Recipe, log_notices
from ._registry import LlmRegistry


def load(
    path: Source = None,
    *,
    env: str | None = None,
    agents: str | os.PathLike[str] | None = None,
    observers: Iterable[Observer] = (),
    plugins: Mapping[str, object] | None = None,
    register: Callable[[LlmRegistry], object] | None = None,
    override: Mapping[str, BaseLlm] | None = None,
) -> LlmRegistry:
    """Read a catalog, import what it permits, read its secrets and build every model. No model is called.

    Args:
        path: The catalog's file, or its content as a list or mapping.
            Without it: `env`, else `MODELBAY_CATALOG`, else `MODELBAY_ENV`, else `catalog.yaml`.
        env: Picks `catalog-<env>.yaml`.
        agents: An agent file, or a folder of them. They are checked, resolved and left in `registry.agents`.
        observers: Are told of every call, such as a `Meter`.
        plugins: Modules or objects with hooks, by name, in place of installed ones. The catalog must still permit them.
        register: Is given the registry, to add names of the program's own before it is sealed.
        override: Models to put in the place of entries, by name, such as a `FakeLlm` in a test. Those entries'
            secrets are not read, and a provider that only they use is not imported.

    Returns:
        The registry. Closing it closes the `observers` too; a `load` that fails leaves them open.

    Raises:
        CatalogError: With every problem found, in the catalog and in the agent files.
    """
    for name, llm in (override or {}).items():
        if not (isinstance(name, str) and isinstance(llm, BaseLlm)):
            raise UsageError("`override` maps names to models, such as {'fast': FakeLlm('Hi')}")
    recipe = Recipe(chosen_source(path, env), agents, tuple(observers), dict(plugins or {}), dict(override or {}))
    registry, boot = start(recipe)
    with ExitStack() as on_failure:
        on_failure.callback(registry.close)
        if register is not None:
            register(registry)
        files = recipe.agent_files(registry, boot)
        if boot.problems:
            raise catalog_error(boot.problems)
        registry.validate()
        if files:
            registry.agents = files.build()
        on_failure.pop_all()
    for observer in recipe.observers:
        registry.on_close(observer.close)
    log_notices(boot)
    return registry


def start(recipe: Recipe) -> tuple[LlmRegistry, Boot]:
    """A registry with as much of the catalog as could be built. The boot has the problems."""
    registry = LlmRegistry()
    return registry, registry._start(recipe)
