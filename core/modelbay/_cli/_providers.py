"""`modelbay providers`."""

from collections import Counter

from modelbay._installed import installed_plugins, installed_providers

from ._output import note, show_json, show_table


def list_installed(as_json: bool) -> None:
    installed = [("provider", plugin) for plugin in installed_providers()]
    installed += [("plugin", plugin) for plugin in installed_plugins()]
    claims = Counter((kind, plugin.name) for kind, plugin in installed)
    rows = [
        (plugin.name, kind, plugin.distribution, plugin.version, claims[kind, plugin.name] > 1)
        for kind, plugin in installed
    ]
    if as_json:
        show_json(
            [dict(zip(("name", "kind", "distribution", "version", "duplicate"), row, strict=True)) for row in rows]
        )
    elif rows:
        heading = ("NAME", "KIND", "DISTRIBUTION", "VERSION", "NOTE")
        show_table(heading, [(*row[:-1], "duplicate" if row[-1] else "") for row in rows])
    for (kind, name), count in claims.items():
        if count > 1:
            note(
                f"{count} distributions claim the {kind} {name!r}. Choose with `from` in the catalog, or uninstall one."
            )
    if all(kind != "provider" for kind, _ in claims):
        note("no provider is installed. Each is a distribution of its own, such as modelbay-embedded.")
