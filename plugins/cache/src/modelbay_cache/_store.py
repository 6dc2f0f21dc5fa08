"""What the cache needs of the place where answers are kept."""

from typing import NamedTuple, Protocol


class Kept(NamedTuple):
    """One answer.

    Attributes:
        response: An `LlmResponse` as JSON.
        entry: The provider entry whose adapter read its structured output, or "".
        made: When it was stored, in seconds since the epoch.
        expires: When it stops being used, likewise.
    """

    response: bytes
    entry: str
    made: float
    expires: float


class Store(Protocol):
    def open(self) -> None:
        """Raise a `ValueError` if it cannot be used."""

    async def get(self, key: bytes) -> Kept | None: ...

    async def put(self, key: bytes, kept: Kept) -> None: ...

    def close(self) -> None: ...
