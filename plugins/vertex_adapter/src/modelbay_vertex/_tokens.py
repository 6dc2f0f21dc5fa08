"""Access tokens: one refresh, on a thread of its own, however many calls, threads and loops wait for it."""

import asyncio
import copy
import json
import math
import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC
from functools import cached_property
from pathlib import Path
from time import monotonic, time
from typing import Any

from modelbay import AuthenticationError, SecretDocument
from modelbay.wire import Json, in_thread

#: How long before its end a token is replaced, so that none ends on its way to the server.
_MARGIN_SECONDS = 225
_SECRET_FIELDS = ("private_key", "client_secret", "refresh_token")


@dataclass(frozen=True)
class _Token:
    headers: dict[str, str] = field(repr=False)
    #: On the monotonic clock.
    good_until: float


class _Refresh:
    """One request for a token, which calls on any loop can wait for.

    It is no `concurrent.futures.Future`, whose lock gevent replaces with one that cannot be shared between threads.
    """

    def __init__(self) -> None:
        self._outcome: _Token | Exception | None = None
        self._waiting: list[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = []

    def end(self, outcome: _Token | Exception) -> None:
        self._outcome = outcome
        for loop, ended in self._waiting:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(ended.set)

    async def token(self) -> _Token:
        ended = asyncio.Event()
        self._waiting.append((asyncio.get_running_loop(), ended))
        while self._outcome is None:
            await ended.wait()
        if isinstance(self._outcome, Exception):
            # Each call writes its own attempts on its error.
            raise copy.copy(self._outcome)
        return self._outcome


class TokenSource:
    """Tokens from a credentials file or, without one, from Google's default chain.

    It takes no lock, so a forked child cannot inherit one that is held.
    """

    def __init__(self, file: SecretDocument | None) -> None:
        self._file = file
        self._loaded: str | None = None
        self._credentials: Any = None
        self._token = _Token({}, -math.inf)
        #: When the token before this one was last handed out.
        self._replaced_at = -math.inf
        self._refreshes: dict[int, _Refresh] = {}
        self._issued: deque[str] = deque(maxlen=8)
        self._file_secrets: tuple[str, ...] = ()

    def load(self) -> None:
        """Parse the file if it has changed, or raise a `ValueError`. It uses no network."""
        problem = self._parse_file()
        if problem:
            raise ValueError(problem)

    def _parse_file(self) -> str | None:
        """What is wrong with the file. Nothing is raised from here, since this frame holds the file's text."""
        if self._file is None or (text := self._file.reveal()) == self._loaded:
            return None
        from ._google_auth import from_file

        try:
            info = _parse(text)
            self._credentials = from_file(info)
        except ValueError as error:
            return f"{self._file.reference} holds no Google credentials: {error}"
        self._loaded = text
        self._file_secrets += tuple(_secrets_of(info))
        return None

    async def headers(self, ca_bundle: Path | None, proxy_for: Callable[[str], str | None]) -> dict[str, str]:
        """The headers that carry a good token. A refresh goes through the given authorities and proxy."""
        token = self._token
        if monotonic() < token.good_until:
            return token.headers
        mine = _Refresh()
        refresh = self._refreshes.setdefault(os.getpid(), mine)
        if refresh is mine:
            # The thread goes on if this call is cancelled, so one caller's timeout fails no other.
            await in_thread(lambda: mine.end(self._refresh(ca_bundle, proxy_for)))
        return (await refresh.token()).headers

    def refused(self, sent_at: float) -> None:
        """Drop the token that a request begun at `sent_at` used, unless it has been replaced already."""
        token, now = self._token, monotonic()
        if sent_at >= self._replaced_at and now < token.good_until:
            self._token = _Token(token.headers, now)

    def values_to_redact(self) -> tuple[str, ...]:
        return (*self._issued, *self._file_secrets)

    def _refresh(self, ca_bundle: Path | None, proxy_for: Callable[[str], str | None]) -> _Token | Exception:
        try:
            # Another refresh may have ended since the caller looked.
            if monotonic() >= self._token.good_until:
                token = self._fetch(ca_bundle, proxy_for)
                self._replaced_at, self._token = self._token.good_until, token
        except Exception as error:
            return error
        finally:
            del self._refreshes[os.getpid()]
        return self._token

    def _fetch(self, ca_bundle: Path | None, proxy_for: Callable[[str], str | None]) -> _Token:
        from ._google_auth import refreshed

        problem = self._parse_file()
        if problem:
            raise AuthenticationError(problem)
        # The default chain is walked again after a failure, since its file may have been replaced.
        known = self._credentials
        if self._file is None:
            self._credentials = None
        self._credentials = credentials = refreshed(known, ca_bundle, proxy_for)
        self._issued.append(credentials.token)
        headers = {"authorization": f"Bearer {credentials.token}"}
        if credentials.quota_project_id:
            headers["x-goog-user-project"] = credentials.quota_project_id
        if credentials.expiry is None:
            return _Token(headers, math.inf)
        life = credentials.expiry.replace(tzinfo=UTC).timestamp() - time()
        return _Token(headers, monotonic() + max(life - _MARGIN_SECONDS, life / 2))


class CredentialsFile(SecretDocument):
    """A catalog has one of these for each reference, so the entries that name a file share its token."""

    @cached_property
    def tokens(self) -> TokenSource:
        return TokenSource(self)


def _parse(text: str) -> Json:
    try:
        info = json.loads(text)
    except (ValueError, RecursionError):
        info = None
    if not isinstance(info, dict):
        raise ValueError("it is no JSON object. Refer to the file's content, as in file:/path/key.json")
    return info


def _secrets_of(info: Json) -> Iterator[str]:
    for key, value in info.items():
        if isinstance(value, dict):
            yield from _secrets_of(value)
        elif key in _SECRET_FIELDS and isinstance(value, str) and value:
            yield value
