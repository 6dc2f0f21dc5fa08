"""Secret references, as fields of a provider's options."""

from __future__ import annotations

import asyncio
import math
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from time import monotonic
from typing import Any, ClassVar, Self, TypeVar

from modelbay._runtime import start_thread
from modelbay._values import UsageError, suggestion

from ._stores import EnvStore, FileStore, LiteralStore, SecretError, SecretStore

SecretT = TypeVar("SecretT", bound="Secret")

_SCHEME = re.compile(r"([a-z][a-z0-9_-]{0,15}):(.+)", re.DOTALL)
_EARLIER_VALUES_KEPT = 8
#: How long calls wait for a secret to be read again, and how often they look.
_REREAD_SECONDS = 5.0
_POLL_SECONDS = 0.002
_PAUSE_STEP_SECONDS = 0.5
_HOW = "write a reference such as env:NAME or file:/path (or literal:VALUE for a key that is no secret)"


class Secret:
    """A one-line secret. As a pydantic field it takes a reference; it prints as that reference.

    Attributes:
        reread_failure: Why it could not be read again, the last time that was tried.
    """

    multiline: ClassVar[bool] = False

    def __init__(self, store: SecretStore, locator: str) -> None:
        self._store = store
        self._locator = locator
        self._value: str | None = None
        #: An entry that has not been refused since goes on sending one of these.
        self._earlier_values: tuple[str, ...] = ()
        self._read_at = -math.inf
        #: How many reads in a row have found nothing new.
        self._futile_reads = 0
        #: The process that is reading it again, and since when. A forked child has no such thread.
        self._rereading: tuple[int, float] | None = None
        self.reread_failure: str | None = None

    @classmethod
    def of(cls, value: str) -> Self:
        """A secret that the program already holds."""
        secret = cls(LiteralStore(), value)
        secret.load()
        return secret

    @property
    def reference(self) -> str:
        """Where it is kept, such as `env:API_KEY`. It is safe to print."""
        return f"{self._store.scheme}:{self._store.shown(self._locator)}"

    def reveal(self) -> str:
        """The value. Raises `UsageError` if the catalog was checked offline, which reads no secret."""
        if self._value is None:
            raise UsageError(f"{self.reference} was not read, because the catalog was checked offline")
        return self._value

    def load(self) -> None:
        """Read the value, unless that has been done. It blocks, and raises `SecretError`."""
        if self._value is None:
            self._value = self._read(self._store.read)

    def refresh(self) -> None:
        """Read the secret again now. It blocks, and raises the store's `SecretError`."""
        value = self._read(self._store.reread)
        if value != self._value:
            self._earlier_values = tuple(self.values_to_redact()[:_EARLIER_VALUES_KEPT])
            self._value = value

    async def reread(self, refused_at: float) -> None:
        """Read the secret again, unless that was done since `refused_at` on the monotonic clock.

        All callers share one read, in a thread of its own, and wait for it for a few seconds at most.
        """
        if self._rereading is None or self._rereading[0] != os.getpid():
            pause = min(_PAUSE_STEP_SECONDS * max(self._futile_reads - 1, 0), self._store.reread_interval)
            if self._read_at > refused_at or monotonic() < self._read_at + pause:
                return
            self._rereading = os.getpid(), monotonic()
            start_thread(self._reread, "modelbay-secret")
        # Polling serves callers on any thread and event loop alike.
        while (rereading := self._rereading) is not None:
            if monotonic() > rereading[1] + _REREAD_SECONDS:
                self.reread_failure = f"Reading {self.reference} again has taken over {_REREAD_SECONDS:g} s"
                return
            await asyncio.sleep(_POLL_SECONDS)

    def _reread(self) -> None:
        before = self._value
        try:
            self.refresh()
            self.reread_failure = None
        except Exception as error:
            self.reread_failure = f"Reading {self.reference} again failed: {_safe_cause(error)}"
        finally:
            self._read_at = monotonic()
            self._futile_reads = self._futile_reads + 1 if self._value == before else 0
            self._rereading = None

    def values_to_redact(self) -> list[str]:
        """The value, and then those that it had before it was rotated."""
        return [value for value in (self._value, *self._earlier_values) if value]

    def _read(self, read: Callable[[str], str]) -> str:
        try:
            return self._checked(read(self._locator))
        except Exception as error:
            cause = _safe_cause(error)
        # A new error, since the frames and causes of the store's own hold its token and its values.
        raise SecretError(cause)

    def _checked(self, value: str) -> str:
        value = value.strip()
        if not value:
            raise SecretError("it is empty")
        if not (self.multiline or value.isprintable()):
            raise SecretError("it has a line break or an invisible character inside; store the key alone")
        return value

    def __repr__(self) -> str:
        return f"Secret({self.reference!r})"

    def __str__(self) -> str:
        return self.reference

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @classmethod
    def validate(cls, value: object, context: Any) -> Self:
        """Turn a field's input into a secret, given pydantic's validation context."""
        if isinstance(value, cls):
            return value
        if isinstance(value, Secret):
            return cls.of(value.reveal())
        return SecretResolver.of(context).resolve(cls, value)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> Any:
        from pydantic_core import core_schema

        return core_schema.with_info_plain_validator_function(
            lambda value, info: cls.validate(value, info.context),
            json_schema_input_schema=core_schema.str_schema(pattern=r"^([a-z][a-z0-9_-]*:.|\$\{)"),
            serialization=core_schema.to_string_ser_schema(when_used="always"),
        )


class SecretDocument(Secret):
    """A secret of several lines, such as a credentials file."""

    multiline = True


class Interpolated(str):
    """A catalog value that had `${VAR}` in it, which a secret field reads in its own way.

    Attributes:
        written: The value as it stands in the file.
        unset: The variables that have no value.
        is_secret: Whether a secret field has taken it, and so answers for its variable.
    """

    written: str
    unset: tuple[str, ...] = ()
    is_secret = False

    def __repr__(self) -> str:
        return repr(self.written)  # a variable may hold a secret

    @property
    def variable(self) -> str | None:
        """The name, if the value is just one variable and that is what gave it its text."""
        whole = re.fullmatch(r"\$\{(\w+)(:-[^}]*)?\}", self.written)
        return whole[1] if whole and (whole[2] is None or os.environ.get(whole[1])) else None


class SecretResolver:
    """Turns references into secrets, reading each once. It is pydantic's validation context for options.

    Attributes:
        folder: What relative paths are relative to.
        offline: Check the form of references, and read nothing.
        stores_missing: A store's plugin could not be set up, so a reference to an unknown scheme is no new problem.
    """

    def __init__(self, folder: Path, *, offline: bool = False) -> None:
        self.folder = folder
        self.offline = offline
        self.stores: dict[str, SecretStore] = {s.scheme: s for s in (EnvStore(), FileStore(folder), LiteralStore())}
        self.stores_missing = False
        self._secrets: dict[tuple[type[Secret], str], Any] = {}
        self._failures: dict[Secret, str] = {}

    @staticmethod
    def of(context: object) -> SecretResolver:
        """The resolver in a validator's `info.context` or, outside a boot, one for the working directory."""
        return context if isinstance(context, SecretResolver) else SecretResolver(Path.cwd())

    def is_reference(self, value: str) -> bool:
        """Whether `value` starts with the scheme of a known store, such as `env:`."""
        return value.partition(":")[0] in self.stores and ":" in value

    def resolve(self, kind: type[SecretT], value: object) -> SecretT:
        """The secret that the reference `value` names, as a `kind`. Equal references give the same object.

        Raises:
            SecretError: `value` is no reference, or the secret cannot be read.
        """
        written = value.written if isinstance(value, Interpolated) and self.is_reference(value.written) else None
        if isinstance(value, Interpolated) and (variable := value.variable):
            value.is_secret = True
            value = f"env:{variable}"
        elif isinstance(value, Interpolated):
            if re.fullmatch(r"env:\$\{\w+\}", value.written):
                raise SecretError("write env:NAME or ${NAME}, not both")
            if not (self.is_reference(value.written) or ":-" in value.written):
                value = f"literal:{value}"  # such as "Bearer ${TOKEN}"
        if not isinstance(value, str):
            raise SecretError(f"a secret is one piece of text: {_HOW}")
        if self.stores_missing and _SCHEME.fullmatch(value) and not self.is_reference(value):
            return kind.of("unread")
        secret: SecretT | None = self._secrets.get((kind, value))
        if secret is None:
            secret = self._secrets[kind, value] = kind(*self._parse(value))
        if not self.offline and secret not in self._failures:
            try:
                secret.load()
            except Exception as error:
                self._failures[secret] = _safe_cause(error)
        if secret in self._failures:
            reference, cause = secret.reference, self._failures[secret]
            if written and not isinstance(secret._store, LiteralStore):
                # `file:${KEY}` fails when the variable holds the key itself.
                reference, cause = written, cause.replace(secret._locator, written.partition(":")[2])
            raise SecretError(f"cannot read the secret {reference}: {cause}")
        return secret

    def _parse(self, reference: str) -> tuple[SecretStore, str]:
        match = _SCHEME.fullmatch(reference.strip())
        if match is None:
            raise SecretError(f"this looks like a pasted key, which is not shown here: {_HOW}")
        scheme, locator = match[1], match[2].strip()
        if scheme not in self.stores:
            # The unknown scheme is not shown, since it may be the first half of a pasted key.
            hint = suggestion(scheme, self.stores) or "Permit its plugin under `plugins`."
            raise SecretError(f"no secret store has this scheme; there are {', '.join(self.stores)}. {hint}")
        self.stores[scheme].check(locator)
        return self.stores[scheme], locator


def _safe_cause(error: Exception) -> str:
    """Only a `SecretError` promises to leave values out of its message."""
    return str(error) if isinstance(error, SecretError) else type(error).__name__


def secrets_in(value: object) -> Iterator[Secret]:
    """Every secret in a pydantic model, however deep."""
    if isinstance(value, Secret):
        yield value
        return
    if hasattr(value, "model_fields_set"):
        value = vars(value)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            if item is not None:
                yield from secrets_in(item)
