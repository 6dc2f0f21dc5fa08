"""The keys of a request's `extra`, each of which names a provider or an entry."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import islice
from typing import Any

from modelbay._calls import RateLimitedLog
from modelbay._catalog import NameTable
from modelbay._values import InvalidRequestError

_MAX_CANDIDATES = 2000
_MAX_CHARS = 80
_DIGITS = re.compile(r"\d+")


class Scopes:
    """Refuses a misspelling. Any other unknown key is only logged, since another catalog of the program may have it."""

    def __init__(self, providers: Collection[str], names: NameTable[Any]) -> None:
        self._providers = providers
        self._names = names
        self._meant = lru_cache(maxsize=256)(self._nearest)
        self._log = RateLimitedLog()

    def check(self, scopes: Iterable[str]) -> None:
        for scope in scopes:
            if scope in self._providers or self._names.match(scope):
                continue
            shown = scope[:_MAX_CHARS]
            meant = self._meant(shown)
            if meant is not None:
                cause = f"`extra` has fields for {shown!r}, which is no provider or entry"
                raise InvalidRequestError(f"{cause}. Did you mean {meant!r}?")
            self._log.warning(
                "`extra` has fields for %r, which is no provider or entry here; no model gets them", shown
            )

    def _nearest(self, scope: str) -> str | None:
        candidates = (*sorted(self._providers), *islice(self._names, _MAX_CANDIDATES))
        return next((name for name in candidates if _is_misspelling(scope, name)), None)


def _is_misspelling(written: str, name: str) -> bool:
    """In case, by one letter, or by letters that have changed places. `fast2` is no misspelling of `fast`."""
    from difflib import SequenceMatcher

    written, name = written.lower(), name.lower()
    if written == name:
        return True
    if abs(len(written) - len(name)) > 1 or _DIGITS.sub("", written) == _DIGITS.sub("", name):
        return False
    blocks = SequenceMatcher(None, written, name).get_matching_blocks()
    return sum(block.size for block in blocks) >= max(len(written) - 1, len(name) - 1, 3)
