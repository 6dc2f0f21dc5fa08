"""What is installed, read from metadata alone."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, cast

# Importing it adds a finder to `sys.meta_path`, so that waits until something is looked up.
if TYPE_CHECKING:
    import importlib_metadata as metadata

PROVIDERS = "modelbay.providers"
PLUGINS = "modelbay.plugins"
COMMANDS = "modelbay.commands"

_CORE = re.compile(r"modelbay(?![\w.-])", re.IGNORECASE)


class InstalledPlugin:
    """An entry point that has not been imported."""

    def __init__(self, entry_point: metadata.EntryPoint, owner: metadata.Distribution) -> None:
        self.name = entry_point.name
        self.entry_point = entry_point
        self._owner = owner

    @cached_property
    def distribution(self) -> str:
        """The name that its distribution is installed by, such as `modelbay-openai`."""
        return _header(self._owner, "Name") or "(unnamed)"

    @cached_property
    def version(self) -> str:
        """That distribution's version."""
        return _header(self._owner, "Version") or "(no version)"

    @property
    def core_requirements(self) -> list[str]:
        """What its distribution asks of modelbay itself, such as `modelbay>=0.1`."""
        return list(filter(_CORE.match, _headers(self._owner, "Requires-Dist")))

    @property
    def provider_names(self) -> set[str]:
        """The providers of the same distribution."""
        return set(self._owner.entry_points.select(group=PROVIDERS).names)

    def __str__(self) -> str:
        return f"{self.distribution} {self.version}"

    def __repr__(self) -> str:
        return f"InstalledPlugin(name={self.name!r}, distribution={self.distribution!r}, version={self.version!r})"


def installed_providers() -> list[InstalledPlugin]:
    """Every installed provider, by name. None is imported."""
    return [plugin for _, claims in sorted(scan()[PROVIDERS].items()) for plugin in claims]


def installed_plugins() -> list[InstalledPlugin]:
    """Every installed plugin that is not a provider, by name. None is imported."""
    return [plugin for _, claims in sorted(scan()[PLUGINS].items()) for plugin in claims]


def scan() -> dict[str, dict[str, list[InstalledPlugin]]]:
    """For each group and name, the distributions that claim it."""
    import importlib_metadata as metadata

    found: dict[str, dict[str, list[InstalledPlugin]]] = {PROVIDERS: {}, PLUGINS: {}, COMMANDS: {}}
    for owner in cast(Iterable[metadata.Distribution], metadata.distributions()):
        try:
            if "[modelbay." not in (owner.read_text("entry_points.txt") or ""):
                continue
            entry_points = [entry_point for entry_point in owner.entry_points if entry_point.group in found]
        except (OSError, TypeError, ValueError):
            continue  # one distribution's broken metadata must not hide the others
        for entry_point in entry_points:
            plugin = InstalledPlugin(entry_point, owner)
            claims = found[entry_point.group].setdefault(plugin.name, [])
            # One distribution can be on the path twice; the first is the one that gets imported.
            if all(canonical(claim.distribution) != canonical(plugin.distribution) for claim in claims):
                claims.append(plugin)
                if len(claims) > 1:
                    claims.sort(key=lambda claim: claim.distribution)
    return found


def core_version() -> str:
    from importlib_metadata import distribution

    return _header(cast("metadata.Distribution", distribution("modelbay")), "Version")


def _header(owner: metadata.Distribution, name: str) -> str:
    return next(iter(_headers(owner, name)), "")


def _headers(owner: metadata.Distribution, name: str) -> list[str]:
    """The values of a one-line field of its metadata. The full parser would slow every boot."""
    text = owner.read_text("METADATA") or owner.read_text("PKG-INFO") or ""
    fields = (line.partition(":") for line in text.partition("\n\n")[0].splitlines())
    return [value.strip() for field, _, value in fields if field.lower() == name.lower()]


def canonical(distribution: str) -> str:
    return re.sub(r"[-_.]+", "-", distribution).lower()
