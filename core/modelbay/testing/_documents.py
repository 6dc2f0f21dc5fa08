"""Finds the JSON documents in a response body, so that they can be changed in place."""

import json
import re
import struct
import zlib
from collections.abc import Callable
from typing import Any

Change = Callable[[Any], Any]

#: A line of server-sent events or of newline-delimited JSON that holds an object.
_LINE = re.compile(rb"(?<![^\r\n])((?:\xef\xbb\xbf)?(?:data: ?)?)(\{[^\r\n]*)")
_PRELUDE = struct.Struct(">III")


def rewrite(body: bytes, change: Change) -> bytes:
    """`body` with `change` applied to each document of plain JSON, of an event stream, or of binary frames."""
    if frames := _frames(body):
        return b"".join(_rewrite_frame(frame, change) for frame in frames)
    return _changed(body, change) or _LINE.sub(lambda line: line[1] + (_changed(line[2], change) or line[2]), body)


def event_ends(body: bytes) -> list[int]:
    """The offset after each frame, or after each run of line breaks."""
    if frames := _frames(body):
        ends = [0]
        for frame in frames:
            ends.append(ends[-1] + len(frame))
        return ends[1:]
    return [match.end() for match in re.finditer(rb"[\r\n]+", body)]


def _changed(data: bytes, change: Change) -> bytes | None:
    try:
        document = json.loads(data)
    except ValueError:
        return None
    return json.dumps(change(document), separators=(",", ":")).encode()


def _frames(body: bytes) -> list[bytes]:
    """A binary event stream's frames: two lengths and their CRC-32, headers, a payload, and the whole's CRC-32."""
    frames = []
    start = 0
    while start + _PRELUDE.size <= len(body):
        size, _, checksum = _PRELUDE.unpack_from(body, start)
        if checksum != zlib.crc32(body[start : start + 8]) or size < _PRELUDE.size:
            return []
        frames.append(body[start : start + size])
        start += size
    return frames


def _rewrite_frame(frame: bytes, change: Change) -> bytes:
    payload_at = _PRELUDE.size + _PRELUDE.unpack_from(frame)[1]
    headers, payload = frame[_PRELUDE.size : payload_at], frame[payload_at:-4]
    payload = _changed(payload, change) or payload
    lengths = struct.pack(">II", payload_at + len(payload) + 4, len(headers))
    return _with_checksum(_with_checksum(lengths) + headers + payload)


def _with_checksum(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(4, "big")
