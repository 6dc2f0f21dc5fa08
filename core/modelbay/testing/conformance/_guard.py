"""Blocks, and notes, each attempt to reach the network, start a program or find ambient credentials."""

import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

_CREDENTIAL_VARIABLE = re.compile(r"(^|_)((API)?KEY|TOKEN|SECRET|PASSWORD|CREDENTIALS?|PROFILE)(_|$)", re.IGNORECASE)
_CREDENTIAL_FILES = (".env", ".netrc", "_netrc")
_SENDS = ("socket.connect", "socket.sendto", "socket.sendmsg")
_LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr", "socket.getnameinfo")
_PROGRAMS = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn", "os.exec")

Watcher = Callable[[str, tuple[Any, ...]], None]


class Guard:
    """It sees what Python does in any thread, but not what a compiled extension does by itself.

    Attributes:
        attempts: What was blocked, even if the code under test swallowed the error.
        allowed: The one address that may be connected to, if any.
    """

    def __init__(self, home: str) -> None:
        self.attempts: list[str] = []
        self.allowed: tuple[str, int] | None = None
        self._home = home

    def watch(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _SENDS and arguments[1] not in (None, self.allowed):
            self._block(f"connects to {arguments[1]}")
        elif event in _LOOKUPS and not (self.allowed and arguments[0] == self.allowed[0]):
            self._block(f"looks up the host {arguments[0]}")
        elif event in _PROGRAMS:
            self._block(f"starts the program {arguments[0]}")
        elif event == "open" and not isinstance(arguments[0], int):
            path = os.fsdecode(arguments[0])
            if path.startswith(self._home) or os.path.basename(path) in _CREDENTIAL_FILES:
                self._block(f"opens {path.replace(self._home, '~')}")

    def _block(self, attempt: str) -> None:
        self.attempts.append(attempt)
        raise PermissionError(f"blocked by the conformance suite: the adapter {attempt}")


@cache
def _watchers() -> list[Watcher]:
    """An audit hook cannot be removed, so there is one for the process. It does nothing while this list is empty."""
    watchers: list[Watcher] = []

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        for watcher in watchers:
            watcher(event, arguments)

    sys.addaudithook(hook)
    return watchers


@contextmanager
def guarded() -> Iterator[Guard]:
    """While it lasts, the home folder is a decoy and the environment holds no credentials."""
    with tempfile.TemporaryDirectory() as home:
        Path(home, ".netrc").touch()  # libraries open it only if it exists
        guard = Guard(home)
        environment = {name: value for name, value in os.environ.items() if not _CREDENTIAL_VARIABLE.search(name)}
        read_variable = type(os.environ).__getitem__

        def noting(environ: Any, name: Any) -> Any:
            if _CREDENTIAL_VARIABLE.search(os.fsdecode(name)):
                guard.attempts.append(f"reads the variable {os.fsdecode(name)}")
            return read_variable(environ, name)

        with (
            mock.patch.dict(os.environ, environment | {"HOME": home, "USERPROFILE": home}, clear=True),
            mock.patch.object(type(os.environ), "__getitem__", noting),
        ):
            _watchers().append(guard.watch)
            try:
                yield guard
            finally:
                _watchers().remove(guard.watch)
