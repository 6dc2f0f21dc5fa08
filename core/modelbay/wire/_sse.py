"""Server-sent events, parsed as bytes so that only CR and LF end a line."""

from typing import Protocol

from modelbay._values import ProtocolError

#: An event's name ("" if it has none) and its data.
Event = tuple[str, bytes]

#: The name given to lines that are no SSE field, such as an error that a vendor writes as bare JSON.
BARE = "\0bare"
MAX_EVENT_BYTES = 64 << 20
#: As a number, since looking for one byte is faster that way.
_LF = ord("\n")
_BOM = b"\xef\xbb\xbf"


class Framing(Protocol):
    """Splits a streamed body into events. One instance reads one body."""

    def feed(self, chunk: bytes) -> list[Event]:
        """The events that `chunk` completes."""

    def close(self) -> list[Event]:
        """The event, possibly cut short, that was under way when the body ended."""


class SseParser:
    """Gives the same events however the body is split, in time linear in its size."""

    __slots__ = ("_after_cr", "_at_start", "_pending")

    def __init__(self) -> None:
        self._pending = bytearray()
        self._after_cr = False
        self._at_start = True

    def feed(self, chunk: bytes) -> list[Event]:
        """The events that `chunk` completes. Raises `ProtocolError` for one that is over the size limit."""
        pending = self._pending
        if chunk and (self._after_cr or b"\r" in chunk):
            # A CRLF may lie across two chunks.
            rest = chunk.removeprefix(b"\n") if self._after_cr else chunk
            self._after_cr = chunk.endswith(b"\r")
            chunk = rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if pending:
            ends_event = b"\n\n" in chunk or (pending[-1] == _LF and chunk.startswith(b"\n"))
            pending += chunk
            if not ends_event:
                if len(pending) > MAX_EVENT_BYTES:
                    raise ProtocolError(f"one event of the stream is over the limit of {MAX_EVENT_BYTES >> 20} MiB")
                return []
            chunk = bytes(pending)
            pending.clear()
        blocks = chunk.split(b"\n\n")
        pending += blocks.pop()
        return self._parse(blocks)

    def close(self) -> list[Event]:
        """The event, possibly cut short, that was under way when the body ended."""
        return self._parse([bytes(self._pending)]) if self._pending else []

    def _parse(self, blocks: list[bytes]) -> list[Event]:
        if self._at_start and blocks:
            self._at_start = False
            blocks[0] = blocks[0].removeprefix(_BOM)
        events: list[Event] = []
        for block in blocks:
            # The two forms that vendors send are taken whole; any other goes line by line.
            if block[:6] == b"data: " and _LF not in block:
                events.append(("", block[6:]))
                continue
            head, found, data = block.partition(b"\ndata: ")
            if found and head[:7] == b"event: " and _LF not in head and _LF not in data:
                events.append((head[7:].decode(errors="replace"), data))
            else:
                _parse_block(block, events)
        return events


def _parse_block(block: bytes, events: list[Event]) -> None:
    name = b""
    data: list[bytes] = []
    bare: list[bytes] = []
    for line in block.split(b"\n"):
        field, _, value = line.partition(b":")
        if field == b"data":
            data.append(value.removeprefix(b" "))
        elif field == b"event":
            name = value.removeprefix(b" ")
        elif bare or line.startswith((b"{", b"[", b"<")):
            bare.append(line)
    if data:
        events.append((name.decode(errors="replace"), b"\n".join(data)))
    if bare:
        events.append((BARE, b"\n".join(bare)))
