"""Where secrets are kept."""

import os
import re
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar

MAX_SECRET_CHARS = 1 << 20
#: Many keys would pass for names, but no name goes on for so long without an underscore.
_LIKE_A_KEY = re.compile(r"(?=[A-Za-z]*[0-9])[A-Za-z0-9]{24}")


class SecretError(ValueError):
    """A secret cannot be read. The message names the cause and never a value."""


class SecretStore(ABC):
    """Reads references of the form `scheme:locator`."""

    scheme: ClassVar[str]
    #: While `reread` finds nothing new, the pauses between reads grow to this, so a revoked key cannot flood the store.
    reread_interval: ClassVar[float] = 0.0

    @abstractmethod
    def read(self, locator: str) -> str:
        """The value, or a `SecretError`. It may block, and is called once for each locator at boot."""

    def check(self, locator: str) -> None:
        """Raise a `SecretError` if `locator` is not well formed. It runs offline too, so it reads nothing."""
        return

    def reread(self, locator: str) -> str:
        """The value after a vendor has refused the old one. Override this if `read` caches."""
        return self.read(locator)

    def close(self) -> None:
        """Called when the registry closes."""
        return


class EnvStore(SecretStore):
    scheme = "env"

    def check(self, locator: str) -> None:
        is_name = locator.isascii() and locator.isidentifier()
        if not is_name or (_LIKE_A_KEY.search(locator) and locator not in os.environ):
            raise SecretError("env: takes the name of a variable, not a key")

    def read(self, locator: str) -> str:
        if locator not in os.environ:
            raise SecretError(f"the variable {locator} is not set")
        return os.environ[locator]


class FileStore(SecretStore):
    scheme = "file"

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, locator: str) -> str:
        path = self._folder / os.path.expanduser(locator)
        try:
            with path.open(encoding="utf-8-sig") as file:
                value = file.read(MAX_SECRET_CHARS + 1)
        except OSError as error:
            place = "" if locator.startswith(("/", "~")) else f" (looked for in {self._folder})"
            raise SecretError(f"{error.strerror}{place}") from None
        except UnicodeDecodeError:
            raise SecretError("the file is not UTF-8; save it as UTF-8") from None
        if len(value) > MAX_SECRET_CHARS:
            raise SecretError("the file is over 1 MB, which no secret is")
        return value


class LiteralStore(SecretStore):
    scheme = "literal"

    def read(self, locator: str) -> str:
        return locator
