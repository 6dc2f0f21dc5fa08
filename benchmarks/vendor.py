"""A loopback vendor that costs almost nothing, in a process of its own.

The base URL says what it answers: `/WIRE/burst-N` streams N words at once, `/WIRE/drip-N` one packet
at a time, and `/openai/arguments-N` N kilobytes of tool arguments. A plain call to these gets one sentence.
`/WIRE/json-N` answers with a JSON list of N items, streamed or not. Any of them embeds, reranks and counts tokens.
"""

from __future__ import annotations

import asyncio
import json
import re
import subprocess
import sys
from asyncio import StreamReader, StreamWriter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import cache

import replies

DRIP_SECONDS = 0.001

Handler = Callable[[StreamReader, StreamWriter], Awaitable[None]]


def response(status: int, body: bytes, headers: bytes = b"") -> bytes:
    return b"HTTP/1.1 %d -\r\ncontent-length: %d\r\n%s\r\n%s" % (status, len(body), headers, body)


def json_response(reply: replies.Reply) -> bytes:
    return response(200, replies.body(reply), b"content-type: application/json\r\n")


@cache
def embeddings(count: int) -> bytes:
    return json_response(replies.embeddings(count))


@cache
def packets(wire: str, scenario: str, streamed: bool) -> list[bytes]:
    """A generated answer, as the pieces to write one after another."""
    style, _, count = scenario.partition("-")
    if not streamed:
        pieces = replies.parcels(int(count)) if style == "json" else [replies.ANSWER]
        return [json_response(replies.WIRES[wire](pieces, False))]
    if style == "arguments":
        events = replies.openai(['{"text":"', *["x" * 20] * (50 * int(count)), '"}'], True, tool=True)
    else:
        pieces = replies.parcels(int(count)) if style == "json" else replies.words(int(count))
        events = replies.WIRES[wire](pieces, True)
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


def asks_for_stream(path: str, body: bytes) -> bool:
    return "stream" in path or b'"stream":true' in body or b'"stream": true' in body


def packets_for(path: str, body: bytes) -> list[bytes]:
    _, wire, scenario, endpoint = path.split("/", 3)
    if endpoint == "embeddings":
        return [embeddings(len(json.loads(body)["input"]))]
    if endpoint == "rerank":
        return [json_response(replies.ranking(len(json.loads(body)["documents"])))]
    if endpoint == "responses/input_tokens":
        return [json_response({"input_tokens": replies.COUNTED_TOKENS})]
    return packets(wire, scenario, asks_for_stream(endpoint, body))


async def answer(reader: StreamReader, writer: StreamWriter) -> None:
    while True:
        first, *others = packets_for(*await read_request(reader))
        writer.write(first)
        for packet in others:
            await asyncio.sleep(DRIP_SECONDS)
            writer.write(packet)


async def listen(handle: Handler) -> int:
    """Give each connection to `handle` for as long as the event loop runs. Returns the port."""

    async def connection(reader: StreamReader, writer: StreamWriter) -> None:
        try:
            await handle(reader, writer)
        except (asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            pass
        finally:
            writer.close()

    server = await asyncio.start_server(connection, "127.0.0.1", 0, backlog=4096)
    return int(server.sockets[0].getsockname()[1])


async def serve(handle: Handler) -> None:
    """Print the port, and serve until standard input closes."""
    print(await listen(handle), flush=True)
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
