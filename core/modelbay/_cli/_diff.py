"""`modelbay diff`."""

from collections.abc import Iterator
from typing import Any

from modelbay._catalog import ModelCatalog
from modelbay._registry import Boot
from modelbay._values import CatalogError

from ._facts import UNKNOWN, Fact, entry_facts, flattened
from ._models import real_models
from ._output import one_line, show, show_json

_SIGNS = {"added": "+", "removed": "-", "changed": "~"}
_NO_FACT = Fact("", "")


def diff(old: Boot, new: Boot, as_json: bool) -> None:
    """Print what differs, and then raise a `CatalogError` if `new` lacks a name of `old`."""
    changes = list(_changes(_subjects(old), _subjects(new)))
    lost = [entry for entry in old.catalog.entries if not _answers_for(new.catalog, entry.name)]
    if as_json:
        show_json({"changes": changes, "missing": [entry.name for entry in lost]})
    else:
        show("\n".join(line for change in changes for line in _lines(change)) or "No differences.")
    if lost:
        fix = "Calls to it would fail there; add it, as an alias if it was renamed."
        problem = old.catalog.checker.problem
        raise CatalogError(problem(entry.line_of(), f"{new.catalog.path} lacks {entry.name!r}", fix) for entry in lost)


def _subjects(boot: Boot) -> dict[tuple[str, str], dict[str, Fact]]:
    """The facts of each provider, plugin and model, by its kind and name."""
    catalog = boot.catalog
    subjects = {}
    for kind, permits in (("provider", catalog.providers), ("plugin", catalog.plugins)):
        for name, permit in permits.items():
            # A provider's options show on the entries that use them.
            keys = {"from": permit.pin, "opts": permit.opts if kind == "plugin" else None}
            subjects[kind, name] = dict(flattened("", keys, UNKNOWN))
    for entry in catalog.entries:
        facts = subjects["model", entry.name] = entry_facts(boot, entry)
        if entry.members:
            # A route changes with its members, even where its own lines do not.
            models = ", ".join(real_models(catalog, entry.name))
            facts["reaches"] = Fact(models, models)
    return subjects


def _changes(
    old: dict[tuple[str, str], dict[str, Fact]], new: dict[tuple[str, str], dict[str, Fact]]
) -> Iterator[dict[str, Any]]:
    for subject in sorted(old | new, key=lambda subject: subject[0] == "model"):
        before, after = old.get(subject, {}), new.get(subject, {})
        pairs = {key: (before.get(key, _NO_FACT), after.get(key, _NO_FACT)) for key in before | after}
        keys = {key: {"old": a.shown or None, "new": b.shown or None} for key, (a, b) in pairs.items() if a != b}
        change = "added" if subject not in old else "removed" if subject not in new else "changed"
        if keys or change != "changed":
            yield {"kind": subject[0], "name": subject[1], "change": change, "keys": keys}


def _lines(change: dict[str, Any]) -> Iterator[str]:
    kind = "" if change["kind"] == "model" else f"{change['kind']} "
    yield one_line(f"{_SIGNS[change['change']]} {kind}{change['name']}")
    for key, values in change["keys"].items():
        old, new = values["old"], values["new"]
        if change["change"] != "changed":
            text = old or new
        else:
            text = f"{new} (its hidden text changed)" if old == new else f"{old or '(not set)'} -> {new or '(not set)'}"
        yield "    " + one_line(f"{key}: {text}")


def _answers_for(catalog: ModelCatalog, name: str) -> bool:
    if not name.endswith("*"):
        return catalog.find(name) is not None
    overlapping = catalog.names.clash(name)
    return overlapping is not None and name.startswith(overlapping[:-1])
