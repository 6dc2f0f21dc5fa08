"""A vendor that echoes each prompt's ticket, and fails one request in five. Its argument is the seed."""

import asyncio
import random
import re
import socket
import struct
import sys

import replies
import vendor
from vendor import response

FAULT_RATE = 0.2
FAULTS = ("reset", "stall", "cut", "429", "html", "drift")
#: Drift is one of these renames in the reply.
RENAMES = (
    (b'"content"', b'"body"'),
    (b'"finish', b'"ending'),
    (b'"usage"', b'"cost"'),
    (b'"usageMetadata"', b'"cost"'),
)


def pieces(ticket: str) -> list[str]:
    return [f"{ticket}:{number} " for number in range(8)]


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while True:
        path, request = await vendor.read_request(reader)
        streamed = vendor.asks_for_stream(path, request)
        wire, ticket = path.split("/")[1], re.findall(rb"ticket-\d+", request)[0].decode()
        body = replies.body(replies.WIRES[wire](pieces(ticket), streamed))
        fault = random.choice(FAULTS) if random.random() < FAULT_RATE else None
        await asyncio.sleep(random.random() * 0.02)
        if fault in ("reset", "stall", "cut"):
            whole = response(200, body)
            writer.write(whole[: random.randrange(len(whole) - 20)])
            if fault == "stall":
                await reader.read()
            elif fault == "reset":
                # With a linger time of zero, closing sends a TCP reset.
                writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            return
        if fault == "429":
            writer.write(response(429, b'{"error": {"message": "Slow down."}}', b"retry-after: 0.05\r\n"))
        elif fault == "html":
            writer.write(response(random.choice([200, 502]), b"<html><h1>Bad gateway</h1></html>"))
        else:
            writer.write(response(200, body.replace(*random.choice(RENAMES)) if fault else body))


if __name__ == "__main__":
    random.seed(sys.argv[1])
    asyncio.run(vendor.serve(answer))
