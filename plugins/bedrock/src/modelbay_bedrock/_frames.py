"""AWS's binary event stream, as events."""

import struct
from typing import Any
from zlib import crc32

from modelbay import ProtocolError, TruncatedStreamError
from modelbay.wire import Event, encode, error_fields, parse_json

#: A frame's length, its headers' length, and the checksum of those two.
_PRELUDE = struct.Struct(">III")
_CHECKSUM = 4
_LARGE_FRAME = 64 << 10


class EventStreamFraming:
    """Gives the same events however the body is split, in time linear in its size.

    botocore's buffer copies all that it holds at each frame, so it is given one frame at a time. Most of its
    time goes into headers, which repeat: a frame with known headers and sound checksums does without it.
    """

    def __init__(self) -> None:
        self._pending = bytearray()
        #: How many bytes must be pending before it is worth looking again.
        self._needed = _PRELUDE.size
        self._names: dict[bytes, str] = {}

    def feed(self, chunk: bytes) -> list[Event]:
        """The events whose frames `chunk` completes. An exception frame becomes an event that has an `error`.

        Raises:
            ProtocolError: A frame is corrupt, or over botocore's limits.
        """
        if self._pending:
            self._pending += chunk
            if len(self._pending) < self._needed:
                return []
            chunk = bytes(self._pending)
        events: list[Event] = []
        start, size = 0, len(chunk)
        self._needed = _PRELUDE.size
        while size - start >= _PRELUDE.size:
            length, headers_length, checksum = _PRELUDE.unpack_from(chunk, start)
            frame = chunk[start : start + length]
            payload_at = _PRELUDE.size + headers_length
            if length < payload_at + _CHECKSUM or crc32(frame[:8]) != checksum:
                raise _corrupt()
            if len(frame) < length:
                if length > _LARGE_FRAME:
                    _decode(frame[: _PRELUDE.size])  # never wait for a frame that is over botocore's limits
                self._needed = length
                break
            headers = frame[_PRELUDE.size : payload_at]
            # Most frames repeat an earlier one's headers, so botocore need not parse them again.
            name = self._names.get(headers)
            if name and crc32(frame[:-_CHECKSUM]) == int.from_bytes(frame[-_CHECKSUM:]):
                events.append((name, frame[payload_at:-_CHECKSUM]))
            else:
                events.append(self._event(_decode(frame), headers))
            start += length
        self._pending[:] = chunk[start:]
        return events

    def close(self) -> list[Event]:
        """End the stream, or raise a `TruncatedStreamError` if a frame is unfinished."""
        if self._pending:
            raise TruncatedStreamError("the stream ended in the middle of a frame")
        return []

    def _event(self, message: Any, headers: bytes) -> Event:
        fields = {name: str(value) for name, value in message.headers.items()}
        kind = fields.get(":message-type")
        if kind == "event" and (name := fields.get(":event-type")):
            self._names[headers] = name
            return name, message.payload
        if kind == "exception":
            error = {**_exception(message.payload), "code": fields.get(":exception-type")}
        elif kind == "error":
            error = {"message": fields.get(":error-message"), "code": fields.get(":error-code")}
        else:
            raise ProtocolError("a frame of the event stream does not say what it holds")
        return kind, encode({"error": error})


def _exception(payload: bytes) -> dict[str, object]:
    try:
        found = error_fields(parse_json(payload))
    except ProtocolError:
        found = None
    return found[1] if found else {"message": payload.decode(errors="replace") or "no message"}


def _decode(frame: bytes) -> Any:
    """The message in `frame`, or `None` if it is sound but not whole."""
    from botocore.eventstream import EventStreamBuffer, ParserError

    buffer = EventStreamBuffer()
    buffer.add_data(frame)
    try:
        return next(buffer, None)
    except (ParserError, struct.error, KeyError, UnicodeError):
        raise _corrupt() from None


def _corrupt() -> ProtocolError:
    return ProtocolError("the server sent no AWS event stream, or a corrupt one; check `base_url` and any proxy")
