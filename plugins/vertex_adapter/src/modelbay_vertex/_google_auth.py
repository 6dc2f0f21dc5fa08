"""Everything that touches google-auth. It blocks, and is imported only for a catalog that has `credentials`."""

import re
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import google.auth
import requests
from google.auth import aws, external_account_authorized_user, identity_pool, impersonated_credentials, pluggable
from google.auth.exceptions import GoogleAuthError, TransportError
from google.auth.transport.requests import Request
from google.oauth2 import credentials as user_credentials
from google.oauth2 import service_account

from modelbay import AuthenticationError, CallError, ConnectionFailedError, ServerError
from modelbay.wire import Json

_SCOPES = ("https://www.googleapis.com/auth/cloud-platform",)
_TIMEOUT_SECONDS = 30
_METADATA_HOST = re.compile(r"metadata\.google\.internal|169\.254\.\d+\.\d+")
#: Signed assertions and intermediate access tokens, which only google-auth sees and a server may echo.
_TOKEN_IN_TEXT = re.compile(r"(eyJ|ya29\.)[\w.%=-]+")


def _external_account(info: Json, **options: Any) -> Any:
    source = info.get("credential_source") or {}
    module: Any = aws if "environment_id" in source else pluggable if "executable" in source else identity_pool
    return module.Credentials.from_info(info, **options)


def _workforce_user(info: Json, scopes: list[str]) -> Any:
    # Its scopes were granted at login, and its loader takes no others.
    return external_account_authorized_user.Credentials.from_info(info)  # type: ignore[no-untyped-call]


# google-auth's loader for any type is deprecated, and for some types it goes to the network.
_LOADERS: dict[str, Callable[..., Any]] = {
    "service_account": service_account.Credentials.from_service_account_info,
    "authorized_user": user_credentials.Credentials.from_authorized_user_info,
    "external_account": _external_account,
    "external_account_authorized_user": _workforce_user,
    "impersonated_service_account": impersonated_credentials.Credentials.from_impersonated_service_account_info,
}


def from_file(info: Json) -> Any:
    """The credentials in a parsed file, or a `ValueError` that quotes none of it."""
    kind = info.get("type")
    if not isinstance(kind, str) or kind not in _LOADERS:
        raise ValueError(f"its `type` is none of {', '.join(_LOADERS)}")
    try:
        return _LOADERS[kind](info, scopes=list(_SCOPES))
    except Exception as error:
        missing = re.search(r"missing fields [\w, ]+", str(error))
        cause = missing[0] if missing else "a field or the private key is damaged"
    raise ValueError(f"it is no valid {kind} file ({cause})")


class _TokenRequest(Request):
    """Sends as the model's own requests are sent: same authorities and proxy, no `.netrc`, redirects or retries."""

    def __init__(self, ca_bundle: Path | None, proxy_for: Callable[[str], str | None]) -> None:
        session = requests.Session()
        session.trust_env = False
        session.verify = str(ca_bundle) if ca_bundle else ssl.get_default_verify_paths().cafile or True
        super().__init__(session)
        self._proxy_for = proxy_for

    def __call__(
        self, url: str, method: str = "GET", body: Any = None, headers: Any = None, timeout: Any = None, **more: Any
    ) -> Any:
        host = urlsplit(url).hostname or ""
        # Through a proxy, a metadata service would be the proxy's own, and so would the identity.
        proxy = None if _METADATA_HOST.fullmatch(host) else self._proxy_for(url)
        more |= {"proxies": {"all": proxy} if proxy else {}, "allow_redirects": False}
        response = super().__call__(url, method, body, headers, timeout or _TIMEOUT_SECONDS, **more)  # type: ignore[no-untyped-call]
        if response.status >= 500 or response.status in (408, 429):
            raise ServerError(f"no Google access token: {host} answered HTTP {response.status}", status=response.status)
        return response


def refreshed(credentials: Any, ca_bundle: Path | None, proxy_for: Callable[[str], str | None]) -> Any:
    """`credentials`, or for `None` those of Google's default chain, with a new token. Raises `CallError`."""
    request = _TokenRequest(ca_bundle, proxy_for)
    try:
        with request.session:
            if credentials is None:
                credentials, _ = google.auth.default(_SCOPES, request)
            credentials.refresh(request)
    except CallError:
        raise
    except Exception as error:
        raise _failure(error) from None
    if not (isinstance(credentials.token, str) and re.fullmatch(r"[!-~]+", credentials.token)):
        raise ServerError("no Google access token: the token server sent one that cannot go in a header")
    return credentials


def _failure(error: Exception) -> CallError:
    # A parsed reply among the arguments may hold tokens.
    detail = "; ".join(str(arg) for arg in error.args if not isinstance(arg, dict))
    if not isinstance(error, GoogleAuthError):
        return ServerError(f"no Google access token: the token server's reply cannot be read ({type(error).__name__})")
    message = f"no Google access token: {_TOKEN_IN_TEXT.sub('***', detail)}"
    if isinstance(error, TransportError) or isinstance(error.__cause__, TransportError):
        failure = ConnectionFailedError(message)
        if "CERTIFICATE_VERIFY_FAILED" in detail:
            failure.retryable = False
            failure.reworded(f"{message}. For a private authority, set `ca_bundle`")
        return failure
    return ServerError(message) if error.retryable else AuthenticationError(message)
