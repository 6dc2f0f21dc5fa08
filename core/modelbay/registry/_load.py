"""The whole boot in one call."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping

from modelbay.llm import Observer

from ._boot import Boot
from ._registry import LlmRegistry


def load(
    path: str | os.PathLike[str] | None = None,
    *,
    env: str | None = None,
    observers: Iterable[Observer] = (),
    plugins: Mapping[str, object] | None = None,
    register: Callable[[LlmRegistry], object] | None = None,
) -> LlmRegistry:
    """Read a catalog, import what it permits, read its secrets and build every model. No model is called.

    Args:
        path: The catalog. Without it: `env`, else `MODELBAY_CATALOG`, else `MODELBAY_ENV`, else `catalog.yaml`.
        env: Picks `catalog-<env>.yaml`.
        observers: Are told of every call, such as a `Meter`.
        plugins: Modules or objects with hooks, by name, in place of installed ones. The catalog must still permit them.
        register: Is given the registry, to add names of the program's own before it is sealed.

    Raises:
        CatalogError: With every problem found.
    """
    boot = Boot(path, env=env, plugins=plugins, observers=observers)
    if register is not None:
        register(boot.registry)
    boot.raise_problems()
    boot.registry.validate()
    for notice in (*boot.retired, *boot.warnings):
        logging.getLogger("modelbay").warning("%s", notice)
    return boot.registry
