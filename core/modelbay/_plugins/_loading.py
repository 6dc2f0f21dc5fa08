"""Finding and importing one permitted plugin."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from modelbay._importing import import_quickly
from modelbay._installed import PLUGINS, PROVIDERS, InstalledPlugin, canonical, core_version, scan
from modelbay._values import suggestion

from ._factory import ProviderFactory
from ._manager import Hooks, Plugin, PluginError

_RELEASE = r"\d+(?:\.\d+){0,2}"
#: As wheels write `modelbay>=0.1,<0.2`.
_USUAL_BOUNDS = re.compile(rf"modelbay<(?P<below>{_RELEASE}),>=(?P<least>{_RELEASE})")


class PluginLoader:
    """Imports the plugins that it is asked for, and no others. `supplied` stands in for installed ones by name.

    Attributes:
        hooks: Has every plugin that has been loaded.
    """

    def __init__(self, supplied: Mapping[str, object]) -> None:
        self.hooks = Hooks()
        self._supplied = supplied
        self._installed = scan()

    @property
    def provider_names(self) -> set[str]:
        """Permitted or not."""
        return {*self._installed[PROVIDERS], *self._supplied}

    def load(self, name: str, pin: str | None, *, is_provider: bool) -> Plugin:
        if name in self._supplied:
            plugin = Plugin(name, self._supplied[name], None)
        else:
            installed = self._choose(name, pin, is_provider)
            plugin = Plugin(name, import_entry_point(installed), installed)
        self.hooks.register(plugin)
        return plugin

    def provider_factory(self, plugin: Plugin) -> ProviderFactory[Any]:
        factory = self.hooks.one(plugin, "modelbay_provider_factory", ProviderFactory, provider=plugin.name)
        if factory is None:
            raise plugin.broken("gives no factory from modelbay_provider_factory")
        plugin.check_model(factory.options)
        return factory

    def _choose(self, name: str, pin: str | None, is_provider: bool) -> InstalledPlugin:
        kind, group, other = ("provider", PROVIDERS, PLUGINS) if is_provider else ("plugin", PLUGINS, PROVIDERS)
        claims = self._installed[group].get(name)
        if not claims:
            known = sorted({*self._installed[group], *self._supplied})
            fix = suggestion(name, known) or f"Install its distribution. Installed: {', '.join(known) or 'none'}."
            if name in self._installed[other]:
                fix = f"It belongs under `{'plugins' if is_provider else 'providers'}`."
            raise PluginError(f"no {kind} named {name!r} is installed", fix)
        fitting = claims if pin is None else _pinned(claims, pin)
        if len(fitting) == 1:
            return fitting[0]
        listed = " and ".join(map(str, claims))
        if not fitting:
            raise PluginError(
                f"the {kind} {name!r} must come from {pin}, but comes from {listed}", "Install that, or change `from`."
            )
        raise PluginError(
            f"the {kind} {name!r} is claimed by {listed}", "Choose one with `from`, or uninstall the other."
        )


def import_entry_point(installed: InstalledPlugin) -> Any:
    """Raise a `PluginError` if it fails to import, or was made for another version of the core."""
    for requirement in installed.core_requirements:
        if not _core_satisfies(requirement):
            cause = f"{_described(installed)} needs {requirement}, but this is modelbay {core_version()}"
            raise PluginError(cause, "Install versions of the two that fit together.")
    try:
        import_quickly(installed.entry_point.module)
        return installed.entry_point.load()
    except (Exception, SystemExit) as error:
        cause = f"{_described(installed)} failed to import: {type(error).__name__}: {error}"
    raise PluginError(cause, "Repair or reinstall it, or take it out of the catalog.")


def _described(installed: InstalledPlugin) -> str:
    return f"the plugin {installed.name!r} from {installed}"


@cache
def _core_satisfies(requirement: str) -> bool:
    # Importing `packaging` would add a tenth to every start, so the usual bounds are compared here.
    usual, version = _USUAL_BOUNDS.fullmatch(requirement), core_version()
    if usual and re.fullmatch(_RELEASE, version):
        return _numbers(usual["least"]) <= _numbers(version) < _numbers(usual["below"])
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        wanted = Requirement(requirement)
    except InvalidRequirement:
        return False
    applies = wanted.marker is None or wanted.marker.evaluate({"extra": ""})
    return not applies or wanted.specifier.contains(version, prereleases=True)


def _numbers(release: str) -> tuple[int, ...]:
    return tuple(int(number) for number in f"{release}.0.0".split(".")[:3])


def _pinned(claims: list[InstalledPlugin], pin: str) -> list[InstalledPlugin]:
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        wanted = Requirement(pin)
    except InvalidRequirement:
        wanted = None
    if wanted is None or wanted.url or wanted.marker:
        raise PluginError(
            "`from` is no distribution name with optional versions", "Write one such as modelbay-acme>=1.2."
        )
    return [
        claim
        for claim in claims
        if canonical(claim.distribution) == canonical(wanted.name)
        and (not wanted.specifier or wanted.specifier.contains(claim.version, prereleases=True))
    ]
