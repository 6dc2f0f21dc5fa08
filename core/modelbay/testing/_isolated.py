"""Registries for tests, which need no file and no installed plugin."""

import copy
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from modelbay._calls import BaseLlm, Observer
from modelbay._options import Options
from modelbay._plugins import ProviderFactory, hookimpl
from modelbay._registry import LlmRegistry, load
from modelbay._values import Json, UsageError


def isolated_registry(
    catalog: str | Json | Sequence[Json] | None = None,
    *,
    fakes: Mapping[str, BaseLlm] | None = None,
    plugins: Mapping[str, object] | None = None,
    observers: Iterable[Observer] = (),
) -> LlmRegistry:
    """Boot a catalog as `modelbay.load` does, without a file of your own or an installed plugin.

    Args:
        catalog: YAML text, or the same as data. By default, one entry for each fake, without retries.
        fakes: The models of the provider `fake`, by target.
        plugins: Modules or objects with hooks, by name, in place of installed ones.
        observers: Are told of every call.

    Returns:
        The registry, which shares nothing with any other. Close it, or use it as a context manager.

    Raises:
        CatalogError: As `modelbay.load` does.
        UsageError: No entry uses one of the fakes, so a test would call the real model in its place.
    """
    provider = _FakeProvider(fakes or {})
    supplied = {**({"fake": provider} if fakes else {}), **(plugins or {})}
    if catalog is None:
        catalog = [{"name": name, "provider": "fake", "target": name, "retries": 0} for name in fakes or ()]
    if isinstance(catalog, str):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "catalog.yaml")
            path.write_text(catalog, encoding="utf-8")
            registry = load(path, plugins=supplied, observers=observers)
    else:
        registry = load(catalog, plugins=supplied, observers=observers)
    unused = [target for target in fakes or () if target not in provider.built and not _fits_prefix(target, registry)]
    if unused:
        registry.close()
        raise UsageError(
            f"no entry has `provider: fake` and `target: {unused[0]}`, so that fake would never be called. "
            "To replace an entry of a real catalog, use modelbay.load(override={name: fake})"
        )
    return registry


def _fits_prefix(target: str, registry: LlmRegistry) -> bool:
    """A prefix entry builds its models only when they are asked for."""
    assert registry.catalog is not None
    prefixes = [entry.name for entry in registry.catalog.entries if entry.is_prefix and entry.provider == "fake"]
    return any(target.startswith(prefix.rpartition("/")[2].removesuffix("*")) for prefix in prefixes)


class _FakeProvider:
    def __init__(self, fakes: Mapping[str, BaseLlm]) -> None:
        self._fakes = fakes
        self.built: set[str] = set()

    @hookimpl
    def modelbay_provider_factory(self) -> ProviderFactory[Any]:
        return ProviderFactory(Options, self._build, require_usage=False)

    def _build(self, target: str, options: Options) -> BaseLlm:
        if target not in self._fakes:
            raise ValueError(f"`fakes` has no {target!r}; it has {', '.join(self._fakes)}")
        self.built.add(target)
        # Each entry configures a copy of its own, which shares the script and the list of requests.
        return copy.copy(self._fakes[target])
