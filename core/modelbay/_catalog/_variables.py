"""`${VAR}` and `${VAR:-default}` in a catalog's values."""

import os
import re
from collections.abc import Iterator

from modelbay._values import Problem
from modelbay.secrets import Interpolated

_VARIABLE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)(?::-([^{}]*))?\})?")


class Variables:
    """Expands values after parsing, so that a variable's text can never become YAML."""

    def __init__(self, file: str, problems: list[Problem]) -> None:
        self._file = file
        self._problems = problems
        self._incomplete: list[tuple[Interpolated, int]] = []

    def expand(self, text: str, line: int) -> str:
        if "${" not in text:
            return text
        unset: list[str] = []

        def value_of(match: re.Match[str]) -> str:
            name, default = match[1], match[2]
            if match[0] == "${":
                fix = "Write ${NAME} or ${NAME:-default}, or $${ for the two characters themselves."
                self._problems.append(Problem("a variable is not well formed", fix, self._file, line))
            if name is None:
                return "${"
            if default is not None:
                return os.environ.get(name) or default
            if name not in os.environ:
                unset.append(name)
            return os.environ.get(name, match[0])

        value = Interpolated(_VARIABLE.sub(value_of, text))
        value.written, value.unset = text, tuple(unset)
        if unset:
            self._incomplete.append((value, line))
        return value

    def unset(self) -> Iterator[Problem]:
        """Ask after the options are validated: by then, secret fields have claimed the variables that are theirs."""
        for value, line in self._incomplete:
            for name in () if value.is_secret else value.unset:
                fix = f"Set it, or give a default: ${{{name}:-value}}."
                yield Problem(f"the variable {name} is not set", fix, self._file, line)


def is_unset(value: object) -> bool:
    """Whether `value` waits on a variable, so that judging it would only repeat that problem."""
    return isinstance(value, Interpolated) and bool(value.unset) and not value.is_secret
