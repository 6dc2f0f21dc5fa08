"""The whole boot in one call."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack

from modelbay._calls import Observer
from modelbay._catalog import catalog_error

from ._boot import Boot
from ._registry import LlmRegistry


def load(
    path: str | os.PathLike[str] | None = None,
    *,
    env: str | None = None,
    agents: str | os.PathLike[str] | None = None,
    observers: Iterable[Observer] = (),
    plugins: Mapping[str, object] | None = None,
    register: Callable[[LlmRegistry], object] | None = None,
) -> LlmRegistry:
    """Read a catalog, import what it permits, read its secrets and build every model. No model is called.

    Args:
        path: The catalog. Without it: `env`, else `MODELBAY_CATALOG`, else `MODELBAY_ENV`, else `catalog.yaml`.
        env: Picks `catalog-<env>.yaml`.
        agents: An agent file, or a folder of them. They are checked, resolved and left in `registry.agents`.
        observers: Are told of every call, such as a `Meter`.
        plugins: Modules or objects with hooks, by name, in place of installed ones. The catalog must still permit them.
        register: Is given the registry, to add names of the program's own before it is sealed.

    Raises:
        CatalogError: With every problem found, in the catalog and in the agent files.
    """
    boot = Boot(path, env=env, plugins=plugins, observers=observers)
    registry = boot.registry
    with ExitStack() as on_failure:
        on_failure.callback(registry.close)
        if register is not None:
            register(registry)
        files = None
        if agents is not None:
            from modelbay._agents import AgentFiles

            files = AgentFiles(agents, registry)
            boot.problems += files.problems
            boot.warnings += files.warnings
        if boot.problems:
            raise catalog_error(boot.problems)
        registry.validate()
        if files:
            registry.agents = files.build()
        on_failure.pop_all()
    for notice in (*boot.retired, *boot.warnings):
        logging.getLogger("modelbay").warning("%s", notice)
    return registry
