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

_CORE_REQUIREMENT = re.compile(r"^Requires-Dist: *(modelbay(?![\w.-]).*)", re.IGNORECASE | re.MULTILINE)


class InstalledPlugin:
    """An entry point that has not been imported."""

    def __init__(self, entry_point: metadata.EntryPoint, owner: metadata.Distribution) -> None:
        self.name = entry_point.name
        self.entry_point = entry_point
        self._owner = owner

    @cached_property
    def distribution(self) -> str:
        return self._metadata.get("Name") or "(unnamed)"

    @cached_property
    def version(self) -> str:
        return self._metadata.get("Version") or "(no version)"

    @cached_property
    def _metadata(self) -> dict[str, str]:
        # Parsed on demand, since a healthy boot never needs it.
        fields = self._owner.metadata
        return {key: fields[key] for key in ("Name", "Version") if fields and key in fields}

    @property
    def core_requirements(self) -> list[str]:
        """What its distribution asks of modelbay itself, such as `modelbay>=0.1`."""
        return _CORE_REQUIREMENT.findall(_headers(self._owner))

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
    from importlib_metadata import version

    return version("modelbay")


def _headers(owner: metadata.Distribution) -> str:
    """Its metadata without the README, as text: the full parser would slow every boot."""
    return (owner.read_text("METADATA") or "").partition("\n\n")[0]


def canonical(distribution: str) -> str:
    return re.sub(r"[-_.]+", "-", distribution).lower()
