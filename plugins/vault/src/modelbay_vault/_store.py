"""References, and the cache that makes a boot fetch each secret once."""

from __future__ import annotations

import json
import os
import threading
from functools import cached_property
from typing import TYPE_CHECKING, Any

from modelbay import SecretError, SecretStore

from ._options import VaultOptions

if TYPE_CHECKING:
    from ._server import Server


class VaultStore(SecretStore):
    scheme = "vault"
    reread_interval = 5.0

    def __init__(self, options: VaultOptions) -> None:
        self._options = options
        self._fetched: dict[str, dict[str, Any] | SecretError] = {}
        #: A failure that every other path would meet too, after waiting just as long.
        self._outage: SecretError | None = None
        self._locks: dict[int, threading.Lock] = {}

    def check(self, locator: str) -> None:
        _parse(locator)

    def read(self, locator: str) -> str:
        path, field = _parse(locator)
        with self._lock:
            if path not in self._fetched:
                self._fetched[path] = self._outage or self._fetch(path)
            return _pick(self._fetched[path], path, field)

    def reread(self, locator: str) -> str:
        path, field = _parse(locator)
        with self._lock:
            return _pick(self._fetch(path), path, field)

    @property
    def _lock(self) -> threading.Lock:
        """This process's own. A child that was forked during a read would wait for its parent's for ever."""
        return self._locks.setdefault(os.getpid(), threading.Lock())

    @cached_property
    def _server(self) -> Server:
        from ._server import Server  # an offline check does without hvac

        return Server(self._options)

    def _fetch(self, path: str) -> dict[str, Any] | SecretError:
        from ._server import OutageError

        try:
            return self._server.fields_at(path)
        except SecretError as error:
            # A copy, without the chain of library errors, whose requests hold the token.
            failure = SecretError(str(error))
            if isinstance(error, OutageError):
                self._outage = failure
            return failure


def _parse(locator: str) -> tuple[str, str]:
    path, _, field = locator.partition("#")
    steps = path.split("/")
    if not field or len(steps) < 2 or {"", ".", ".."} & set(steps):
        raise SecretError("write vault:MOUNT/PATH#FIELD, such as vault:secret/llm#openai")
    return path, field


def _pick(fields: dict[str, Any] | SecretError, path: str, field: str) -> str:
    if isinstance(fields, SecretError):
        raise SecretError(str(fields))
    if field not in fields:
        names = ", ".join(map(repr, sorted(fields)[:20])) or "none"
        raise SecretError(f"{path} has no field {field!r}; its fields are {names}")
    value = fields[field]
    if isinstance(value, dict):  # such as a credentials file that was stored as JSON
        return json.dumps(value)
    if not isinstance(value, str):
        raise SecretError(f"the field {field!r} of {path} is not text; store it as a string")
    return value
