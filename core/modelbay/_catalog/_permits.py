"""The sections `providers` and `plugins`, merged over a catalog's layers."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from ._checker import Checker
from ._entries import Permit
from ._layers import Layer
from ._merging import with_defaults
from ._variables import is_unset
from ._yaml import List, Map

PermitT = TypeVar("PermitT", bound=Permit)


def read_permits(kind: type[PermitT], section: str, layers: Sequence[Layer], checker: Checker) -> dict[str, PermitT]:
    """The permits under `section`, by name. A later layer's keys go over an earlier one's."""
    nodes: dict[str, Map] = {}
    for layer in layers:
        for name, node in _listed_once(layer, section, checker).items():
            nodes[name] = with_defaults(node, nodes.get(name, Map()))
    permits = {}
    for name, node in nodes.items():
        earlier = len(checker.problems)
        permit = checker.struct(kind, node, f"{section}.{name}", node=node) or kind(node=node)
        if len(checker.problems) > earlier:
            # Drop the defaults, or each entry that inherits a wrong one would report it again.
            permit = kind(node=node.without(*node), pin=permit.pin, opts=permit.opts)
        permits[name] = permit
    return permits


def provider_of(node: Map) -> str | None:
    """The provider that an entry names, if that is text and does not wait on a variable."""
    provider = node.written.get("provider", node.get("provider"))
    return str(provider) if isinstance(provider, str) and not is_unset(provider) else None


def _listed_once(layer: Layer, section: str, checker: Checker) -> dict[str, Map]:
    nodes: dict[str, Map] = {}
    for name, line, node in _listed(layer.sections, section, checker):
        if name in nodes:
            checker.report(line, f"{name[:80]!r} is listed twice under `{section}`", "Keep one.")
            continue
        nodes[name] = node.without() if node else Map().at(line)
        nodes[name].line = line
    return nodes


def _listed(sections: Map, section: str, checker: Checker) -> Iterator[tuple[str, int, Map | None]]:
    listed = sections.get(section) or List()
    if not isinstance(listed, List | Map):
        checker.report(sections.lines[section], f"`{section}` is a list of names, or a mapping", f"Write [{listed}].")
        return
    for index, item in enumerate(listed if isinstance(listed, List) else [listed]):
        if isinstance(item, str):
            yield str(item), listed.lines[index], None
        elif not isinstance(item, Map):
            checker.report(listed.lines[index], f"`{section}` lists names", "Write a name here.")
        else:
            for name, node in item.items():
                if not isinstance(node, Map | None):
                    fix = "Write `from`, `opts` or nothing."
                    checker.report(item.lines[name], f"{section}.{name} must be a mapping", fix)
                yield name, item.lines[name], node if isinstance(node, Map) else None
