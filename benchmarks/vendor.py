"""A loopback vendor that costs almost nothing, in a process of its own.

The base URL says what it answers: `/WIRE/burst-N` streams N words at once, `/WIRE/drip-N` one packet
at a time, and `/openai/arguments-N` N kilobytes of tool arguments. A plain call gets one sentence, and
`embeddings` 256 vectors.
"""

import asyncio
import re
import subprocess
import sys
from asyncio import StreamReader, StreamWriter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import cache

import replies

DRIP_SECONDS = 0.001


@cache
def packets(wire: str, scenario: str, streamed: bool) -> list[bytes]:
    style, _, count = scenario.partition("-")
    if not streamed:
        reply = replies.embeddings() if style == "embeddings" else replies.WIRES[wire]([replies.ANSWER], False)
        body = replies.body(reply)
        return [
            b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body)
        ]
    if style == "arguments":
        events = replies.openai(['{"text":"', *["x" * 20] * (50 * int(count)), '"}'], True, tool=True)
    else:
        events = replies.WIRES[wire](replies.words(int(count)), True)
    assert isinstance(events, list)
    head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
    parts = [head, *(b"%x\r\n%s\r\n" % (len(event), event) for event in events)]
    parts[-1] += b"0\r\n\r\n"
    return parts if style == "drip" else [b"".join(parts)]


async def read_request(reader: StreamReader) -> tuple[str, bytes]:
    """The path and the body of the next request."""
    head = await reader.readuntil(b"\r\n\r\n")
    length = re.search(rb"(?i)content-length: *(\d+)", head)
    return head.split(b" ", 2)[1].decode(), await reader.readexactly(int(length[1]) if length else 0)


async def answer(reader: StreamReader, writer: StreamWriter) -> None:
    while True:
        path, body = await read_request(reader)
        _, wire, scenario, rest = path.split("/", 3)
        streamed = "stream" in rest or b'"stream":true' in body or b'"stream": true' in body
        first, *others = packets(wire, "embeddings" if rest == "embeddings" else scenario, streamed)
        writer.write(first)
        for packet in others:
            await asyncio.sleep(DRIP_SECONDS)
            writer.write(packet)


async def serve(handle: Callable[[StreamReader, StreamWriter], Awaitable[None]]) -> None:
    """Print the port, and serve until standard input closes."""

    async def connection(reader: StreamReader, writer: StreamWriter) -> None:
        try:
            await handle(reader, writer)
        except (asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            pass
        finally:
            writer.close()

    server = await asyncio.start_server(connection, "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


@contextmanager
def running(script: str = __file__, *arguments: str) -> Iterator[str]:
    """The origin of a vendor that runs for the length of the block."""
    command = [sys.executable, script, *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        yield f"http://127.0.0.1:{int(process.stdout.readline())}"


if __name__ == "__main__":
    asyncio.run(serve(answer))
