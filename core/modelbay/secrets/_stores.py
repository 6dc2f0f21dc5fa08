"""Where secrets are kept."""

import os
import re
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar

MAX_SECRET_CHARS = 1 << 20
#: Many keys would pass for names, but no name goes on for so long without an underscore.
_LIKE_A_KEY = re.compile(r"(?=[A-Za-z]*[0-9])[A-Za-z0-9]{24}")
_HIDDEN = "*** (hidden, since it may be a pasted key)"
_PLAIN_WORD = re.compile(r"[A-Z]?[a-z]{1,19}|[A-Z]{1,19}|[0-9]{1,8}")
_MOST_ODD_CHARS = 9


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

    def shown(self, locator: str) -> str:
        """`locator` as messages print it. Override this to hide what may be a pasted key."""
        return locator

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

    def shown(self, locator: str) -> str:
        return _HIDDEN if locator not in os.environ and not locator.isupper() and _may_be_key(locator) else locator

    def read(self, locator: str) -> str:
        if locator not in os.environ:
            raise SecretError(f"the variable {self.shown(locator)} is not set")
        return os.environ[locator]


class FileStore(SecretStore):
    scheme = "file"

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def shown(self, locator: str) -> str:
        """What exists on disk is no key, so only the rest of the path is judged."""
        if not _may_be_key(locator):
            return locator
        found = locator
        while found not in ("", "/") and not os.path.lexists(self._folder / os.path.expanduser(found)):
            found = found.rpartition("/")[0]
        missing = locator[len(found) :]
        return f"{found}{'/' if found else ''}{_HIDDEN}" if _may_be_key(missing) else locator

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

    def shown(self, locator: str) -> str:
        return "***"

    def read(self, locator: str) -> str:
        return locator


def _may_be_key(text: str) -> bool:
    """A name or a path is mostly plain words. A key mixes cases and digits, and a credentials file has quotes."""
    odd_chars = sum(len(word) for word in re.findall(r"[A-Za-z0-9]+", text) if not _PLAIN_WORD.fullmatch(word))
    return odd_chars > _MOST_ODD_CHARS or '"' in text or "\n" in text or bool(re.search(r"(^|/)sk[-_]", text))
