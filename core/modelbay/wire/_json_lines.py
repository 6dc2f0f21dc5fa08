"""A stream of JSON documents, one on each line."""

from modelbay._values import ProtocolError

from ._sse import MAX_EVENT_BYTES, Event


class JsonLines:
    """The `framing` for JSON Lines, or NDJSON. Each line that is not blank is an event without a name."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> list[Event]:
        """The events that `chunk` completes. Raises `ProtocolError` for one that is over the size limit."""
        whole_lines, newline, rest = chunk.rpartition(b"\n")
        events = []
        if newline:
            events = _events(bytes(self._pending) + whole_lines)
            self._pending.clear()
        self._pending += rest
        if len(self._pending) > MAX_EVENT_BYTES:
            raise ProtocolError(f"one line of the stream is over the limit of {MAX_EVENT_BYTES >> 20} MiB")
        return events

    def close(self) -> list[Event]:
        """The event, possibly cut short, that was under way when the body ended."""
        return _events(bytes(self._pending))


def _events(lines: bytes) -> list[Event]:
    stripped = (line.removeprefix(b"\xef\xbb\xbf").strip() for line in lines.split(b"\n"))
    return [("", line) for line in stripped if line]
