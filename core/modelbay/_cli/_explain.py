"""`modelbay explain`."""

from typing import Any

from modelbay._registry import Boot
from modelbay._values import UnknownModelError

from ._facts import entry_facts
from ._models import real_model
from ._output import Branch, show_json, show_tree


def explain(boot: Boot, name: str, as_json: bool) -> None:
    if name not in boot.registry and name not in boot.registry.names():
        raise UnknownModelError(name, boot.registry.hint(name))
    route = _route(boot, name)
    if as_json:
        show_json(route)
    else:
        show_tree(_branch(route))


def _route(boot: Boot, name: str) -> dict[str, Any]:
    names = boot.catalog.names
    entry = names[name] if name.endswith("*") else boot.catalog.find(name)
    if entry is None:  # a member that is named by an unset variable
        return {"name": name, "kind": "unknown", "keys": {}, "members": []}
    route = {"name": name, "kind": entry.kind, "entry": entry.name, "line": entry.line_of(), "tenant": entry.tenant}
    if entry.provider:
        plugin = boot.permitted.providers.get(entry.provider)
        distribution = str(plugin.installed) if plugin else None
        route |= {"provider": entry.provider, "model": real_model(entry, name), "distribution": distribution}
    facts = entry_facts(boot, entry)
    keys = {key: fact.shown for key, fact in facts.items() if key not in ("target", entry.kind)}
    return route | {"keys": keys, "members": [_route(boot, member) for member in entry.members]}


def _branch(route: dict[str, Any]) -> Branch:
    what = route["kind"]
    if what == "provider":
        what = f"{route['provider']}:{route['model']}, from {route['distribution'] or 'an unknown distribution'}"
    if "line" in route:
        prefix = "" if route["entry"] == route["name"] else f"{route['entry']}, "
        what += f" ({prefix}line {route['line']})"
    details = [f"{key}: {value}" for key, value in {"tenant": route.get("tenant"), **route["keys"]}.items() if value]
    return Branch(f"{route['name']}: {what}", details, [_branch(member) for member in route["members"]])
