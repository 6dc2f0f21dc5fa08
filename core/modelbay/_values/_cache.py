"""Keeps what is derived from a function, type or schema, which takes a millisecond or more to make."""

import random
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")

_ATTRIBUTE = "__modelbay_cache__"
_ABSENT: Any = object()
_MOST_ENTRIES = 2048
#: The most bytes of JSON that the entries may be made from. A gateway's clients choose that JSON.
_MOST_BYTES = 8 << 20


class _Cache:
    def __init__(self, owner: object = None) -> None:
        self.owner = owner
        self.entries: dict[Hashable, Any] = {}
        self._bytes_added = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return _Cache, ()  # cloudpickle takes a function's attributes along

    def add(self, key: Hashable, value: object, size: int) -> None:
        self._bytes_added += size
        if self._bytes_added > _MOST_BYTES:
            self._bytes_added = size
            self.entries.clear()
        # Dropping the oldest would make a program that cycles through one entry too many miss every time.
        if len(self.entries) >= _MOST_ENTRIES:
            self.entries.pop(random.choice(list(self.entries)), None)
        self.entries[key] = value


_shared = _Cache()


def cached(owner: object, key: Hashable, make: Callable[[], T], size: int = 0) -> T:
    """The result of `make`, kept on `owner` so that the two are freed together.

    What has no owner, or one that takes no attributes, goes into a shared cache of bounded size. `size` is that of
    the JSON that it is made from.
    """
    cache = _shared if owner is None else _cache_of(owner)
    if cache is _shared:
        key = (owner, key)
    value: T = cache.entries.get(key, _ABSENT)
    if value is _ABSENT:
        value = make()
        cache.add(key, value, size)
    return value


def _cache_of(owner: object) -> _Cache:
    cache = getattr(owner, _ATTRIBUTE, None)
    # A subclass inherits the attribute, and `functools.wraps` copies it.
    if isinstance(cache, _Cache) and cache.owner is owner:
        return cache
    cache = _Cache(owner)
    try:
        setattr(owner, _ATTRIBUTE, cache)
    except (AttributeError, TypeError):
        return _shared
    return cache
