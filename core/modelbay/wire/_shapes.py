"""Response shapes: named, versioned readers of a vendor's replies."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from modelbay._values import CallError, DriftError, Json, Reply, TruncatedStreamError

from ._errors import error_fields, reported_status, vendor_error


class ResponseShape(ABC):
    """Reads one reply into `self.reply`, and raises `DriftError` at what it does not understand.

    A reply is offered to each accepted shape in turn, so be strict: a shape that reads another
    version as blank hides the shape that would have read it well.

    Attributes:
        options: The provider's options.
        ended: Set this at a stream's terminal event.
    """

    #: The protocol. A plugin adds a version to an adapter by using the same name.
    name: ClassVar[str]
    version: ClassVar[str]
    #: Event data that is not JSON and ends the stream, such as `[DONE]`.
    sentinel: ClassVar[bytes | None] = None

    def __init__(self, reply: Reply, options: Any) -> None:
        self.reply = reply
        self.options = options
        self.ended = False

    @abstractmethod
    def read(self, document: Json) -> None:
        """Read a whole reply."""

    def feed(self, event: str, document: Json) -> None:
        """Read one event of a stream; `event` is its name, or "". Leave this out if the vendor cannot stream."""
        raise DriftError("this shape reads no streams")

    @classmethod
    def reads_streams(cls) -> bool:
        """Whether the class implements `feed`."""
        return cls.feed is not ResponseShape.feed

    def close(self) -> None:
        """Called after a stream's last event."""
        if not self.ended:
            raise TruncatedStreamError("the stream ended before its terminal event")

    @classmethod
    def error(cls, status: int, document: Any, headers: Mapping[str, str]) -> CallError | None:
        """Classify an error body, or return `None` if it is not in this shape.

        Also called, with status 200, for a reply or event that has a top-level `error`.
        """
        fields = error_fields(document)
        if fields is None:
            return None
        message, holder = fields
        return vendor_error(reported_status(status, holder), message, code=holder.get("code") or holder.get("type"))
