"""Keeps what is derived from a function, type or schema, which takes a millisecond or more to make."""

import random
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

_ATTRIBUTE = "__modelbay_cache__"
_MOST_ENTRIES = 2048


class _Cache:
    def __init__(self, owner: object = None) -> None:
        self.owner = owner
        self.entries: dict[Hashable, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Cache, ()  # cloudpickle takes a function's attributes along

    def add(self, key: Hashable, value: object) -> None:
        # Dropping the oldest would make a program that cycles through one entry too many miss every time.
        if len(self.entries) >= _MOST_ENTRIES:
            self.entries.pop(random.choice(list(self.entries)), None)
        self.entries[key] = value


_shared = _Cache()


def cached(owner: object, key: Hashable, make: Callable[[], T]) -> T:
    """The result of `make`, kept on `owner` so that the two are freed together.

    What has no owner, or one that takes no attributes, goes into a shared cache of bounded size.
    """
    cache = getattr(owner, _ATTRIBUTE, None)
    # A subclass inherits the attribute, and `functools.wraps` copies it.
    if not isinstance(cache, _Cache) or cache.owner is not owner:
        cache = _shared
        with suppress(AttributeError, TypeError):
            setattr(owner, _ATTRIBUTE, _Cache(owner))
            cache = getattr(owner, _ATTRIBUTE)
    if cache is _shared:
        key = (owner, key)
    value: T | None = cache.entries.get(key)
    if value is None:
        value = make()
        cache.add(key, value)
    return value
