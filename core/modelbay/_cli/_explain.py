"""`modelbay explain`."""

from typing import Any

from modelbay._registry import Boot
from modelbay._values import UnknownModelError

from ._facts import entry_facts
from ._models import real_model
from ._output import Branch, show_json, show_tree


def explain(boot: Boot, name: str, as_json: bool) -> None:
    names = boot.catalog.names
    if name not in names and not names.match(name):
        raise UnknownModelError(name, names.hint(name))
    route = _route(boot, name)
    if as_json:
        show_json(route)
    else:
        show_tree(_branch(route, boot.catalog.has_bases))


def _route(boot: Boot, name: str) -> dict[str, Any]:
    names = boot.catalog.names
    entry = names[name] if name.endswith("*") else boot.catalog.find(name)
    if entry is None:  # a member that is named by an unset variable
        return {"name": name, "kind": "unknown", "keys": {}, "members": []}
    route = {"name": name, "kind": entry.kind, "entry": entry.name, "line": entry.line_of(), "tenant": entry.tenant}
    route["file"] = boot.catalog.checker.problem(entry.line_of(), "").file
    if entry.provider:
        plugin = boot.permitted.providers.get(entry.provider)
        distribution = str(plugin.installed) if plugin else None
        route |= {"provider": entry.provider, "model": real_model(entry, name), "distribution": distribution}
    facts = entry_facts(boot, entry)
    keys = {key: fact.shown for key, fact in facts.items() if key not in ("target", entry.kind)}
    sources = {key: boot.catalog.checker.place(fact.line) for key, fact in facts.items() if fact.line is not None}
    return route | {"keys": keys, "sources": sources, "members": [_route(boot, member) for member in entry.members]}


def _branch(route: dict[str, Any], with_sources: bool) -> Branch:
    what = route["kind"]
    if what == "provider":
        what = f"{route['provider']}:{route['model']}, from {route['distribution'] or 'an unknown distribution'}"
    if "line" in route:
        prefix = "" if route["entry"] == route["name"] else f"{route['entry']}, "
        place = f"{route['file']}:{route['line']}" if with_sources else f"line {route['line']}"
        what += f" ({prefix}{place})"
    sources = route.get("sources", {}) if with_sources else {}
    details = [
        f"{key}: {value}" + (f"  ({sources[key]})" if key in sources else "")
        for key, value in {"tenant": route.get("tenant"), **route["keys"]}.items()
        if value
    ]
    return Branch(f"{route['name']}: {what}", details, [_branch(member, with_sources) for member in route["members"]])
