"""The one interface through which adapters reach the network. Recording and tracing wrap it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from msgspec import Struct
from yarl import URL

from modelbay._calls import Call
from modelbay._values import ProtocolError

MAX_BODY_BYTES = 64 << 20


class HttpRequest(Struct, frozen=True):
    """A request as it is sent, credentials included."""

    method: str
    url: URL
    headers: Mapping[str, str]
    body: bytes | None = None

    def __repr__(self) -> str:
        return f"<HttpRequest {self.method} {self.url}>"


class HttpResponse(ABC):
    """A response whose head has arrived.

    Attributes:
        headers: They are looked up by their names in lower case.
    """

    __slots__ = ("headers", "status")

    def __init__(self, status: int, headers: Mapping[str, str]) -> None:
        self.status = status
        self.headers = headers

    @abstractmethod
    async def read_chunk(self) -> bytes:
        """The next piece of the body, decompressed, or `b""` at its end.

        Raises:
            ConnectionFailedError: The connection broke.
        """

    async def linger(self) -> None:
        """Give a body whose content is all read a moment to end, so that its connection can be used again."""
        return

    def close(self) -> None:
        """Release the connection, and drop it if the body has not been read to its end."""
        return


class Transport(ABC):
    """Sends requests. It never follows a redirect, keeps no cookies, and serves any number of event loops."""

    @abstractmethod
    async def send(self, request: HttpRequest) -> HttpResponse:
        """Send `request`, and wait for the head of the response.

        Raises:
            ConnectionFailedError: No response arrived.
        """


async def read_body(response: HttpResponse, call: Call, *, keep: int | None = None) -> bytes:
    """The whole body, or with `keep` about that many bytes of its start."""
    chunks = []
    size = 0
    while chunk := await response.read_chunk():
        call.touch()
        chunks.append(chunk)
        size += len(chunk)
        if keep and size > keep:
            break
        if size > MAX_BODY_BYTES:
            raise ProtocolError(f"the reply is over the limit of {MAX_BODY_BYTES >> 20} MiB")
    return b"".join(chunks)
