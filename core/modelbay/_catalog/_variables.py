"""`${VAR}` and `${VAR:-default}` in a catalog's values."""

import os
import re
from collections.abc import Iterable, Iterator

from modelbay._values import Problem
from modelbay.secrets import Interpolated

from ._yaml import List, Map, problem_at

_VARIABLE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)(?::-([^{}]*))?\})?")


class Variables:
    """Expands values after parsing, so that a variable's text can never become YAML."""

    def __init__(self, file: str, problems: list[Problem]) -> None:
        self._file = file
        self._problems = problems
        self._any_unset = False

    def expand(self, text: str, line: int) -> str:
        if "${" not in text:
            return text
        unset: list[str] = []

        def value_of(match: re.Match[str]) -> str:
            name, default = match[1], match[2]
            if match[0] == "${":
                fix = "Write ${NAME} or ${NAME:-default}, or $${ for the two characters themselves."
                self._problems.append(problem_at(line, self._file, "a variable is not well formed", fix))
            if name is None:
                return "${"
            if default is not None:
                return os.environ.get(name) or default
            if name not in os.environ:
                unset.append(name)
            return os.environ.get(name, match[0])

        value = Interpolated(_VARIABLE.sub(value_of, text))
        value.written, value.unset = text, tuple(unset)
        self._any_unset |= bool(unset)
        return value

    def unset(self, nodes: Iterable[Map]) -> list[Problem]:
        """A problem for each unset variable in `nodes`.

        Call it after the options are validated. That marks the variables in secret fields, which report their own.
        """
        if not self._any_unset:
            return []
        return list(dict.fromkeys(problem for node in nodes for problem in self.unset_in(node, node.line)))

    def unset_in(self, value: object, line: int) -> Iterator[Problem]:
        if isinstance(value, Map | List):
            for key, item in value.items() if isinstance(value, Map) else enumerate(value):
                yield from self.unset_in(item, value.lines[key])
        elif isinstance(value, Interpolated) and is_unset(value):
            for name in value.unset:
                fix = f"Set it, or give a default: ${{{name}:-value}}."
                yield problem_at(line, self._file, f"the variable {name} is not set", fix)


def is_unset(value: object) -> bool:
    """Whether `value` has an unset variable. That is reported once, so other checks pass over such a value."""
    return isinstance(value, Interpolated) and bool(value.unset) and not value.is_secret


def waits_on_a_variable(value: object) -> bool:
    """`is_unset`, at any depth."""
    if isinstance(value, dict | list):
        return any(map(waits_on_a_variable, value.values() if isinstance(value, dict) else value))
    return is_unset(value)
