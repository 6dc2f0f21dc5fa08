"""Access tokens: one refresh, on a thread of its own, however many calls, threads and loops wait for it."""

import json
import math
from collections import deque
from collections.abc import Callable, Iterator
from datetime import UTC
from functools import cached_property
from pathlib import Path
from time import monotonic, time
from typing import Any

from modelbay import AuthenticationError, SecretDocument
from modelbay.wire import Json, SingleFlight

#: How long before its end a token is replaced, so that none ends on its way to the server.
_MARGIN_SECONDS = 225
_SECRET_FIELDS = ("private_key", "client_secret", "refresh_token")


class _Token:
    """The headers that carry a token, and when it must be replaced, on the monotonic clock."""

    def __init__(self, headers: dict[str, str], good_until: float) -> None:
        self.headers = headers
        self.good_until = good_until


class TokenSource:
    """Google access tokens, each kept until shortly before it expires.

    Args:
        file: A credentials file, or `None` for Google's default chain.
    """

    def __init__(self, file: SecretDocument | None) -> None:
        self._file = file
        self._loaded: str | None = None
        self._credentials: Any = None
        self._token = _Token({}, -math.inf)
        #: When the token before this one was last handed out.
        self._replaced_at = -math.inf
        self._refreshing: SingleFlight[_Token] = SingleFlight()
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
        """The headers that carry a valid token, which is fetched first if need be.

        Args:
            ca_bundle: The authorities to trust for the token server, or `None` for the system's.
            proxy_for: Gives the proxy for the token server's URL.

        Raises:
            CallError: No token could be had. The next call tries again.
        """
        token = self._token
        if monotonic() >= token.good_until:
            token = await self._refreshing.run(lambda: self._refresh(ca_bundle, proxy_for))
        return token.headers

    def refused(self, sent_at: float) -> None:
        """Drop the token that a request begun at `sent_at` used, unless it has been replaced already."""
        token, now = self._token, monotonic()
        if sent_at >= self._replaced_at and now < token.good_until:
            self._token = _Token(token.headers, now)

    def values_to_redact(self) -> tuple[str, ...]:
        return (*self._issued, *self._file_secrets)

    def _refresh(self, ca_bundle: Path | None, proxy_for: Callable[[str], str | None]) -> _Token:
        # Another refresh may have ended since the caller looked.
        if monotonic() >= self._token.good_until:
            token = self._fetch(ca_bundle, proxy_for)
            self._replaced_at, self._token = self._token.good_until, token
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
