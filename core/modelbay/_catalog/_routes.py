"""Checks that every route leads somewhere, and comes to an end."""

from collections.abc import Iterable

from ._checker import Checker
from ._entries import Entry
from ._names import NameTable

MAX_ROUTE_DEPTH = 20
MAX_ROUTE_SIZE = 1000
#: Looking for the nearest name takes time in proportion to the catalog.
_MAX_HINTS = 10


def check_routes(entries: Iterable[Entry], names: NameTable[Entry], checker: Checker) -> None:
    #: For each name that has been walked: its depth, and the models that it reaches, repeats counted.
    measured: dict[str, tuple[int, int]] = {}
    hints: dict[str, str] = {}

    def walk(entry: Entry, chain: list[str]) -> tuple[int, int]:
        line = entry.line_of(entry.kind or "name")
        chain = [*chain, entry.name]
        depth, size = 0, 0
        for name in entry.members:
            match = names.match(name)
            if match is None:
                if "${" not in name:  # an unset variable is reported as such
                    if name not in hints and len(hints) < _MAX_HINTS:
                        hints[name] = names.hint(name)
                    fix = hints.get(name, "Correct the name, or add its entry.")
                    checker.report(line, f"{' -> '.join([*chain, name])}: {name!r} is not in the catalog", fix)
            elif match in chain:
                checker.report(line, f"a loop: {' -> '.join([*chain[chain.index(match) :], name])}", "Remove one link.")
            elif match not in measured and len(chain) > MAX_ROUTE_DEPTH:
                depth = MAX_ROUTE_DEPTH + 1
            else:
                below = measured.get(match) or walk(names[match], chain)
                depth, size = max(depth, below[0] + 1), size + below[1]
        if depth > MAX_ROUTE_DEPTH or size > MAX_ROUTE_SIZE:
            limits = f"{MAX_ROUTE_DEPTH} levels or {MAX_ROUTE_SIZE} members"
            checker.report(line, f"the route through {entry.name!r} has over {limits}", "Flatten it.")
            depth = size = 0
        measured[entry.name] = depth, max(size, 1)
        return measured[entry.name]

    for entry in entries:
        if entry.name not in measured and entry.members:
            walk(entry, [])
