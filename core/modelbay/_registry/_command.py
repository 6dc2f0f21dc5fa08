"""Running a plugin's command."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from modelbay._catalog import ModelCatalog, catalog_error
from modelbay._installed import InstalledPlugin, canonical
from modelbay._plugins import Plugin, PluginError, import_entry_point
from modelbay._values import UsageError

from ._lifetime import Closers, Lifetime
from ._load import load
from ._permitted import Permitted
from ._registry import LlmRegistry
from ._secrets import CatalogSecrets


class Command:
    """What the function of an entry point in `modelbay.commands` is given. It may return an exit status.

    Attributes:
        arguments: All that followed the command's name, but `--catalog` and `--env`.
        options: The plugin's validated `opts`, or `None` if it has no model for them.
        path: The catalog that those two flags or the environment chose.
    """

    def __init__(self, arguments: Sequence[str], options: Any, path: Path, permitted: Permitted) -> None:
        self.arguments = list(arguments)
        self.options = options
        self.path = path
        self._permitted = permitted

    def call_hook(self, hook: str, /, **arguments: object) -> list[Any]:
        """What the permitted plugins return from a hook that one of them has declared."""
        return self._permitted.call_hook(hook, **arguments)

    def load(self, **options: Any) -> LlmRegistry:
        """Boot the catalog. The keywords are those of `modelbay.load`, and the caller closes the registry."""
        return load(self.path, **options)


def run_command(claims: Sequence[InstalledPlugin], arguments: Sequence[str], path: Path) -> Any:
    """Run the one of `claims` whose distribution the catalog permits. No provider is imported for it."""
    catalog = ModelCatalog.from_file(path)
    catalog.idle_providers |= _providers_of_others(catalog, claims)
    lifetime = Lifetime(Closers())
    try:
        permitted = Permitted(catalog, CatalogSecrets(path.absolute().parent), {}, lifetime)
        catalog.problems += catalog.unset_variables(plugins_only=True)
        if catalog.problems:
            raise catalog_error(catalog.problems)
        claim, plugin = _permitted_claim(claims, permitted, path)
        return import_entry_point(claim)(Command(arguments, plugin.options, path, permitted))
    finally:
        lifetime.retire()


def _providers_of_others(catalog: ModelCatalog, claims: Sequence[InstalledPlugin]) -> set[str]:
    return catalog.providers.keys() - {name for claim in claims for name in claim.provider_names}


def _permitted_claim(
    claims: Sequence[InstalledPlugin], permitted: Permitted, path: Path
) -> tuple[InstalledPlugin, Plugin]:
    owners: dict[str, Plugin] = {}
    for plugin in (*permitted.plugins.values(), *permitted.providers.values()):
        if plugin.installed is not None:
            owners.setdefault(canonical(plugin.installed.distribution), plugin)
    allowed = [claim for claim in claims if canonical(claim.distribution) in owners]
    name, listed = claims[0].name, " and ".join(map(str, allowed or claims))
    if not allowed:
        raise UsageError(f"the command {name!r} comes from {listed}, which {path} does not permit. Add its plugin")
    if len(allowed) > 1:
        raise PluginError(f"the command {name!r} is claimed by {listed}", "Take one of them out of the catalog.")
    return allowed[0], owners[canonical(allowed[0].distribution)]
