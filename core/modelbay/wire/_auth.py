"""Credentials, as a part that an adapter is given."""

from collections.abc import Iterable, Mapping

from modelbay.secrets import Secret


class Auth:
    """Sends no credentials. A subclass overrides what its scheme needs."""

    def headers(self) -> Mapping[str, str]:
        """Headers for every request. They are asked for again when a secret has changed."""
        return {}

    async def sign(self, method: str, url: str, headers: dict[str, str], body: bytes | None) -> dict[str, str]:
        """The headers to send, for credentials that differ between requests. Leave `headers` itself unchanged."""
        return headers

    def refused(self, sent_at: float) -> None:
        """Drop any token that was obtained before `sent_at`, on the monotonic clock, since the vendor refused it."""
        return

    def values_to_redact(self) -> Iterable[str]:
        """The tokens that it has obtained. The secrets in the options are redacted anyway."""
        return ()


class KeyAuth(Auth):
    """A key in one header, by default as a bearer token. Without a key, no header is sent."""

    def __init__(self, key: Secret | None, header: str = "authorization", prefix: str = "Bearer ") -> None:
        self._key = key
        self._header = header
        self._prefix = prefix

    def headers(self) -> Mapping[str, str]:
        return {self._header: self._prefix + self._key.reveal()} if self._key else {}
