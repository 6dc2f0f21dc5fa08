"""Model names: exact ones, and prefixes that end in `*`."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Generic, TypeVar

from modelbay._values import suggestion

T = TypeVar("T")

MAX_NAME_CHARS = 512
_REGEX_MARKS = re.compile(r"\.[*+]|[\\^$|?()\[\]]")
#: What may follow a prefix. It goes into URLs and paths, so it has nothing that could alter one.
_SAFE_TAIL = re.compile(r"(?!/)(?!.*(?:\.\.|//))[A-Za-z0-9_.:@+=~/-]*[A-Za-z0-9]")


class BadNameError(ValueError):
    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause}. {fix}")
        self.cause = cause
        self.fix = fix


class NameTable(Generic[T]):
    """Finds the one owner of a name: an exact entry, or else the only prefix that fits."""

    def __init__(self) -> None:
        self._all: dict[str, T] = {}
        self._prefixes: list[str] = []

    def __iter__(self) -> Iterator[str]:
        return iter(self._all)

    def __contains__(self, name: str) -> bool:
        """Whether exactly this name or prefix is here."""
        return name in self._all

    def __getitem__(self, name: str) -> T:
        return self._all[name]

    def clash(self, name: str) -> str | None:
        """The name already here that `name` repeats or, as a prefix, overlaps."""
        if name in self._all:
            return name
        if not name.endswith("*"):
            return None
        stem = name[:-1]
        index = bisect_left(self._prefixes, stem)
        near = self._prefixes[max(index - 1, 0) : index + 1]
        return next((f"{other}*" for other in near if other.startswith(stem) or stem.startswith(other)), None)

    def add(self, name: str, owner: T) -> None:
        _check_name(name)
        other = self.clash(name)
        if other == name:
            raise BadNameError(f"the name {name!r} is used twice", "Rename or remove one.")
        if other:
            raise BadNameError(
                f"the prefixes {name!r} and {other!r} overlap", "Keep one, and list exceptions by exact name."
            )
        if name.endswith("*"):
            self._prefixes.insert(bisect_left(self._prefixes, name[:-1]), name[:-1])
        self._all[name] = owner

    def match(self, name: str) -> str | None:
        """The exact name or the prefix that answers for `name`."""
        if name in self._all and not name.endswith("*"):
            return name
        prefix = self._prefix_of(name)
        if prefix and len(name) <= MAX_NAME_CHARS and _SAFE_TAIL.fullmatch(name[len(prefix) :]):
            return f"{prefix}*"
        return None

    def hint(self, name: str) -> str:
        """What to tell someone who asked for a name that does not match."""
        if prefix := self._prefix_of(name):
            return f"After {prefix!r} comes a model's name: letters, digits and . _ - : @ /, without '..'."
        names = list(self._all)
        completed = [prefix + name[len(prefix) :] for prefix in self._prefixes[:100]]
        listed = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
        nearest = suggestion(name, names[:2000]) or suggestion(name, (c for c in completed if _alike(c, name)))
        return nearest or f"The names are: {listed or 'none'}."

    def _prefix_of(self, name: str) -> str | None:
        # The prefixes are sorted and never overlap, so only the last one that sorts before `name` can fit.
        index = bisect_right(self._prefixes, name)
        return self._prefixes[index - 1] if index and name.startswith(self._prefixes[index - 1]) else None


def _alike(one: str, other: str) -> bool:
    return len(one) == len(other) and sum(a != b for a, b in zip(one, other, strict=True)) <= 2


def target_of(prefix: str, name: str) -> str:
    """The real model name: `name` without the prefix's part up to its last slash."""
    return name[prefix.rfind("/") + 1 :]


def _check_name(name: str) -> None:
    if not name or len(name) > MAX_NAME_CHARS or " " in name or not name.isprintable():
        raise BadNameError(
            f"the name {name[:80]!r} is empty, too long, or has a space in it", "Write one word, such as fast."
        )
    if mark := _REGEX_MARKS.search(name):
        stem = name[: mark.start()] or name.lstrip("^").partition(".")[0]
        fix = f"Names are literal, with a trailing * as the only wildcard: write {stem + '*'!r}, or list each name."
        raise BadNameError(f"the name {name!r} is a regular expression", fix)
    if name == "*":
        raise BadNameError("a bare * would let every name through", "Write a prefix, such as 'vendor/*'.")
    if "*" in name[:-1]:
        raise BadNameError(
            f"the name {name!r} has a * before its end",
            f"Write {name.partition('*')[0] or 'prefix'}*, or list each name.",
        )
    if "{" in name or "}" in name:
        raise BadNameError(
            f"the name {name!r} has a placeholder", "The only one is {tenant}, in an entry with `tenants`."
        )
