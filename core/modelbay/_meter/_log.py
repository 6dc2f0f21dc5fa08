"""The usage log: one line of JSON for each call. It holds no prompt, answer, error text or secret."""

import codecs
import datetime
import os
from collections.abc import Iterator
from typing import Annotated, BinaryIO

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from modelbay._values import UsageError

#: Goes up only when a field changes its meaning. Readers ignore fields that they do not know.
#: In version 2, `attempts` also has those that were skipped, which a reader of version 1 would count as sent.
VERSION = 2
MAX_LINE_BYTES = 10_000_000
#: So that a line stays within that, even for a million texts that were embedded one by one.
_ATTEMPTS_PER_LINE = 5000
_LISTED_LINES = 20
#: Version 1 has no `may_be_billed`. These errors mean that the vendor turned the request down before any work.
_TURNED_DOWN = frozenset(
    f"{kind}Error"
    for kind in ("RateLimit", "Quota", "Authentication", "InvalidRequest", "ModelNotFound", "ContextLength")
)

_Tokens = Annotated[int, Meta(ge=0)] | None


class LoggedAttempt(Struct, kw_only=True, omit_defaults=True, gc=False):
    """One try at one entry. A count or a `cost` (US dollars) that is absent is unknown."""

    name: str | None = None
    provider: str
    model: str
    outcome: str
    error_type: str | None = None
    may_be_billed: bool = True
    request_id: str | None = None
    input_tokens: _Tokens = None
    output_tokens: _Tokens = None
    cached_tokens: _Tokens = None
    cache_write_tokens: _Tokens = None
    long_cache_write_tokens: _Tokens = None
    reasoning_tokens: _Tokens = None
    searches: _Tokens = None
    cost: Annotated[float, Meta(ge=0, le=1e15)] | None = None


class LoggedCall(Struct, kw_only=True, omit_defaults=True):
    """One line of the log. `provider` and `model` are those that answered, or else were tried last.

    A line that is `continued` holds more attempts of an earlier line's call, and does not count as a call.
    """

    v: Annotated[int, Meta(ge=1, le=VERSION)]
    at: Annotated[datetime.datetime, Meta(tz=True)]
    name: str
    provider: str
    model: str
    owner: str | None = None
    tenant: str | None = None
    tags: dict[str, str] = {}
    mode: str | None = None
    outcome: str
    seconds: float
    continued: bool = False
    attempts: list[LoggedAttempt]


class _AnyVersion(Struct):
    v: int


class LogWriter:
    """Opens the file for each line, so that it may be rotated, and the process forked, at any time."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = os.path.abspath(os.path.expanduser(path))
        try:
            open(self._path, "a+b").close()
        except OSError as error:
            cause = error.strerror or "it must be a file, not a pipe or a terminal"
            raise UsageError(f"cannot write the usage log {self._path}: {cause}") from None

    def write(self, call: LoggedCall) -> None:
        for start in range(0, max(len(call.attempts), 1), _ATTEMPTS_PER_LINE):
            attempts = call.attempts[start : start + _ATTEMPTS_PER_LINE]
            self._append(replace(call, attempts=attempts, continued=start > 0))

    def _append(self, call: LoggedCall) -> None:
        line = msgspec.json.encode(call) + b"\n"
        with open(self._path, "a+b", buffering=0) as file:
            size = file.tell()
            if size:
                file.seek(size - 1)
                if file.read(1) != b"\n":
                    line = b"\n" + line  # a writer died in mid-line, which must not cost this line too
            # One write in append mode: the kernel keeps the lines of several processes apart.
            if file.write(line) != len(line):
                raise OSError(f"only part of a line reached {self._path}; is the disk full?")


class LogReader:
    """Iterates over the calls in a log, a line at a time, and keeps count of what it has to leave out.

    Attributes:
        damaged: How many lines could not be read.
        first_damaged: The numbers of the first of them, each with its fault.
        torn: Whether the last line is incomplete, as it is during a write or after a crash.
    """

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file = file
        self._name = name
        self.damaged = 0
        self.first_damaged: list[tuple[int, str]] = []
        self.torn = False

    def __iter__(self) -> Iterator[LoggedCall]:
        # Not strict, since a log that went through a data frame has 1000.0 or "1000" for 1000.
        decode = msgspec.json.Decoder(LoggedCall, strict=False).decode
        for number, line in enumerate(self._lines(), 1):
            try:
                call = decode(line.removeprefix(codecs.BOM_UTF8))
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                self._leave_out(number, line, error)
            else:
                if call.v == 1:
                    for attempt in call.attempts:
                        attempt.may_be_billed = attempt.error_type not in _TURNED_DOWN
                yield call

    def _lines(self) -> Iterator[bytes]:
        """The file's lines. One that is too long is skipped, and replaced by a short one that counts as damaged."""
        while line := self._file.readline(MAX_LINE_BYTES):
            rest = line
            while len(rest) == MAX_LINE_BYTES and not rest.endswith(b"\n"):
                rest, line = self._file.readline(MAX_LINE_BYTES), b"too long\n"
            yield line

    def _leave_out(self, number: int, line: bytes, error: Exception) -> None:
        line = line.removeprefix(codecs.BOM_UTF8)
        if not line.strip():
            return
        version = _version_of(line)
        if version > VERSION:
            raise UsageError(
                f"{self._name}:{number}: this line is of version {version} of the usage log, "
                f"and this release reads up to version {VERSION}. Upgrade modelbay."
            )
        is_json = isinstance(error, msgspec.ValidationError)
        if line.startswith(b"{") and not (line.endswith(b"\n") or is_json or "trailing characters" in str(error)):
            self.torn = True
            return
        self.damaged += 1
        if len(self.first_damaged) < _LISTED_LINES:
            self.first_damaged.append((number, str(error)[:200] if is_json else "it is not one JSON object in UTF-8"))


def _version_of(line: bytes) -> int:
    try:
        return msgspec.json.decode(line, type=_AnyVersion, strict=False).v
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return 0
