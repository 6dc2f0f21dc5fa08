"""Microsoft Entra tokens, through azure-identity. It is imported only for an entry that asks for them."""

import asyncio
import copy
import math
from collections import deque
from collections.abc import Iterable
from time import monotonic, time
from typing import Any

from azure.core.exceptions import ServiceRequestError, ServiceResponseError
from azure.identity.aio import ClientSecretCredential, DefaultAzureCredential

from modelbay import AuthenticationError, CallError, ConnectionFailedError, Secret, ServerError
from modelbay.wire import Auth

from ._options import AzureOptions

#: How long before its end a token is replaced, so that none ends on its way to the server.
_MARGIN_SECONDS = 300
_TIMEOUT_SECONDS = 30


class EntraAuth(Auth):
    """Keeps one token. The calls of an event loop that find it too old wait for one request for the next."""

    def __init__(self, options: AzureOptions) -> None:
        self._options = options
        #: The latest is last. The others may still be echoed in an error.
        self._tokens: deque[str] = deque(maxlen=8)
        self._obtained_at = self._good_until = -math.inf
        self._refreshes: dict[asyncio.AbstractEventLoop, asyncio.Task[CallError | None]] = {}

    async def sign(self, method: str, url: str, headers: dict[str, str], body: bytes | None) -> dict[str, str]:
        if monotonic() >= self._good_until:
            loop = asyncio.get_running_loop()
            if loop not in self._refreshes:
                self._refreshes[loop] = loop.create_task(self._refresh())
                self._refreshes[loop].add_done_callback(lambda _: self._refreshes.pop(loop))
            # Shielded, so that one caller's timeout fails no other.
            failure = await asyncio.shield(self._refreshes[loop])
            if failure:
                raise copy.copy(failure)  # each call writes its own attempts on its error
        return {**headers, "authorization": f"Bearer {self._tokens[-1]}"}

    def refused(self, sent_at: float) -> None:
        if sent_at >= self._obtained_at:
            self._good_until = -math.inf

    def values_to_redact(self) -> Iterable[str]:
        return tuple(self._tokens)

    async def _refresh(self) -> CallError | None:
        """The error is returned, not raised, so that it has none of the library's frames, which hold the secret."""
        began = monotonic()
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS), self._credential() as credential:
                token, expires_on = await credential.get_token(self._options.scope)
        except Exception as error:
            return _failure(error)
        if not (isinstance(token, str) and token.isascii() and token.isprintable()):
            return ServerError("no Entra token: the server sent one that cannot go in a header")
        self._tokens.append(token)
        life = expires_on - time()
        # The call that asked for the first token began before it, and may still have it dropped.
        self._obtained_at = began if len(self._tokens) > 1 else -math.inf
        self._good_until = began + max(life - _MARGIN_SECONDS, life / 2)
        return None

    def _credential(self) -> ClientSecretCredential | DefaultAzureCredential:
        """A new one each time: its own cache would give a refused token again, and a secret may have changed."""
        options = self._options
        settings: dict[str, Any] = {"retry_total": 0}  # the endpoint does the retrying
        if options.authority:
            settings["authority"] = options.authority
        if options.ca_bundle:
            settings["connection_verify"] = str(options.ca_bundle)
        if options.proxy:
            # Only for HTTPS, which is Entra. Through a proxy, a managed identity would be the proxy's own.
            proxy = options.proxy.reveal() if isinstance(options.proxy, Secret) else options.proxy
            settings["proxies"] = {"https": proxy}
        if options.tenant_id and options.client_id and options.client_secret:
            secret = options.client_secret.reveal()
            return ClientSecretCredential(options.tenant_id, options.client_id, secret, **settings)
        return DefaultAzureCredential(**settings)


def _failure(error: Exception) -> CallError:
    message = f"no Entra token: {str(error) or type(error).__name__}"
    unreachable = (ServiceRequestError, ServiceResponseError, TimeoutError)
    if isinstance(error, unreachable) or isinstance(error.__cause__, unreachable):
        return ConnectionFailedError(message)
    status = getattr(error, "status_code", None) or 0
    return ServerError(message) if status >= 500 or status == 429 else AuthenticationError(message)
