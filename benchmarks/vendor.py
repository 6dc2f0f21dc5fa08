"""A loopback vendor that costs almost nothing, in a process of its own.

The base URL says what it answers: `/WIRE/burst-N` streams N words at once, `/WIRE/drip-N` one packet
at a time, and `/openai/arguments-N` N kilobytes of tool arguments. A plain call gets one sentence.
"""

import asyncio
import json
import re
import subprocess
import sys
from contextlib import contextmanager
from functools import cache

import replies

DRIP_SECONDS = 0.001


@cache
def packets(wire, scenario, streamed):
    style, _, count = scenario.partition("-")
    if not streamed:
        body = json.dumps(replies.WIRES[wire]([replies.ANSWER], False)).encode()
        return [
            b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body)
        ]
    if style == "arguments":
        events = replies.openai(['{"text":"', *["x" * 20] * (50 * int(count)), '"}'], True, tool=True)
    else:
        events = replies.WIRES[wire](replies.words(int(count)), True)
    head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
    parts = [head, *(b"%x\r\n%s\r\n" % (len(event), event) for event in events)]
    parts[-1] += b"0\r\n\r\n"
    return parts if style == "drip" else [b"".join(parts)]


async def read_request(reader):
    """The path and the body of the next request."""
    head = await reader.readuntil(b"\r\n\r\n")
    length = re.search(rb"(?i)content-length: *(\d+)", head)
    return head.split(b" ", 2)[1].decode(), await reader.readexactly(int(length[1]) if length else 0)


async def answer(reader, writer):
    while True:
        path, body = await read_request(reader)
        _, wire, scenario, rest = path.split("/", 3)
        streamed = "stream" in rest or b'"stream":true' in body or b'"stream": true' in body
        first, *others = packets(wire, scenario, streamed)
        writer.write(first)
        for packet in others:
            await asyncio.sleep(DRIP_SECONDS)
            writer.write(packet)


async def serve(handle):
    """Print the port, and serve until standard input closes."""

    async def connection(reader, writer):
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
def running(script=__file__, *arguments):
    """The origin of a vendor that runs for the length of the block."""
    command = [sys.executable, script, *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield f"http://127.0.0.1:{int(process.stdout.readline())}"


if __name__ == "__main__":
    asyncio.run(serve(answer))
