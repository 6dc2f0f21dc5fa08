"""AWS credentials and Signature Version 4. Imported only by entries that sign."""

from time import gmtime, monotonic, strftime
from typing import Any

from botocore.auth import SIGV4_TIMESTAMP, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import ReadOnlyCredentials

from modelbay import AuthenticationError, CallError, ConnectionFailedError
from modelbay.wire import Auth, SingleFlight

from ._options import BedrockOptions

#: botocore renews credentials at least ten minutes before they end, so these stay good for far longer.
_REUSE_SECONDS = 60


class Signer(Auth):
    """Signs with the entry's keys, or with what the default chain finds at the first call."""

    def __init__(self, options: BedrockOptions, proxy: str | None) -> None:
        self._options = options
        self._proxy = proxy
        self._lookup: SingleFlight[Any] = SingleFlight()
        self._source: Any = None
        #: When the chain was last asked, and the keys or the error that it gave.
        self._found: tuple[float, Any] = (float("-inf"), None)
        self._recent: tuple[Any, ...] = ()

    async def sign(self, method: str, url: str, headers: dict[str, str], body: bytes | None) -> dict[str, str]:
        keys = await self._keys()
        added = {"x-amz-date": strftime(SIGV4_TIMESTAMP, gmtime())}
        if keys.token:
            added["x-amz-security-token"] = keys.token
        covered = {name: value for name, value in headers.items() if name == "content-type" or name.startswith("x-amz")}
        request = AWSRequest(method, url, covered | added, body)
        request.context["timestamp"] = added["x-amz-date"]
        # Step by step, since `add_auth` would log the session token and the signature.
        auth = SigV4Auth(keys, "bedrock", self._options.region)
        signature = auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request)
        names = ";".join(sorted({"host", *covered, *added}))
        added["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={auth.scope(request)}, SignedHeaders={names}, Signature={signature}"
        )
        return headers | added

    def refused(self, sent_at: float) -> None:
        """Walk the chain again at the next call, unless that was done since `sent_at`."""
        found_at, found = self._found
        if found_at <= sent_at and not isinstance(found, CallError):
            self._source, self._found = None, (float("-inf"), None)

    def values_to_redact(self) -> list[str]:
        return [value for keys in self._recent for value in (keys.access_key, keys.secret_key, keys.token) if value]

    async def _keys(self) -> Any:
        options = self._options
        if options.access_key_id and options.secret_access_key:
            token = options.session_token and options.session_token.reveal()
            return ReadOnlyCredentials(options.access_key_id.reveal(), options.secret_access_key.reveal(), token)
        found_at, found = self._found
        if isinstance(found, CallError) or monotonic() - found_at > _REUSE_SECONDS:
            found = await self._lookup.run(self._find)
        return found

    def _find(self) -> Any:
        found = self._ask_chain()
        self._found = (monotonic(), found)
        if isinstance(found, CallError):
            raise found
        return found

    def _ask_chain(self) -> Any:
        """The keys, or an error: returned, not raised, so that it has none of botocore's frames, which hold keys."""
        from botocore import exceptions
        from botocore.config import Config
        from botocore.session import Session

        options, source = self._options, self._source
        try:
            if source is None:
                session = Session(profile=options.profile)
                session.set_config_variable("region", options.region)
                if options.ca_bundle:
                    session.set_config_variable("ca_bundle", str(options.ca_bundle))
                if self._proxy:
                    session.set_default_client_config(Config(proxies={"http": self._proxy, "https": self._proxy}))
                source = self._source = session.get_credentials()
            if source is None:
                return AuthenticationError(
                    "AWS's default chain found no credentials; give it some, or set keys in `opts`"
                )
            keys = source.get_frozen_credentials()
        except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
            return ConnectionFailedError(f"AWS's default chain could not reach its source: {error}")
        except (exceptions.BotoCoreError, exceptions.ClientError, OSError, RuntimeError, ValueError) as error:
            return AuthenticationError(f"AWS's default chain failed: {error}")
        if keys not in self._recent:
            self._recent = (keys, *self._recent[:1])
        if not f"{keys.access_key}{keys.token or ''}".isprintable():
            self._source = None
            return AuthenticationError("a key from AWS's default chain has a line break in it")
        return keys
