"""Measures one library on one wire, in that library's own environment.

worker.py CLIENT WIRE URL         reads a cell and a duration from each line, and prints CPU seconds per call
worker.py CLIENT WIRE URL cold    makes one call, then prints its peak memory in MB
worker.py CLIENT WIRE URL http    prints the URL of the library's HTTP gateway, and serves until standard input closes
"""

from __future__ import annotations

import os
import sys
import time
from importlib import import_module

from replies import ANSWER, DIMENSIONS, VECTORS, words

TYPE_CHECKING = False  # importing `typing` would count towards the timed start
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable

    from clients import Client, Turns
    from replies import Json

SHORT: tuple[Turns, list[Json]] = [("user", "What is the capital of France?")], []


def long_conversation() -> tuple[Turns, list[Json]]:
    sentence = "Turn {}: the parcel left the depot on Monday, and the customer asks where it is now. "
    turns = [("assistant" if number % 2 else "user", sentence.format(number) * 3) for number in range(101)]
    properties = {
        "order": {"type": "string", "description": "The order's number."},
        "limit": {"type": "integer", "description": "How many to list."},
        "status": {"type": "string", "enum": ["open", "sent", "lost"]},
        "tags": {"type": "array", "items": {"type": "string"}},
    }
    parameters = {"type": "object", "properties": properties, "required": ["order"]}
    return turns, [
        {"name": f"tool_{n}", "description": "Looks up an order.", "parameters": parameters} for n in range(20)
    ]


def cold(client: Client) -> None:
    """Make one call, and print the peak memory in MB."""
    prepared = client.prepare(*SHORT)
    if hasattr(client, "call"):
        text = client.call(prepared)
    else:
        import asyncio

        text = asyncio.new_event_loop().run_until_complete(client.acall(prepared))
    assert text == ANSWER
    with open("/proc/self/status") as status:
        print(next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024, flush=True)


def measure_cells(client: Client, streamed_text: str) -> None:
    """Answer each line of standard input with the CPU seconds per call, or with NaN if the library lacks the method."""
    import asyncio

    loop = asyncio.new_event_loop()
    inputs = {"short": client.prepare(*SHORT), "long": client.prepare(*long_conversation())}
    inputs["texts"] = [f"Parcel {number} left the depot on Monday." for number in range(VECTORS)]
    answers = {"call": ANSWER, "stream": streamed_text, "embed": (VECTORS, DIMENSIONS)}
    for line in sys.stdin:
        method, size, callers, seconds = line.split()
        if not hasattr(client, method):
            print("nan", flush=True)
            continue
        function, prepared = getattr(client, method), inputs[size]
        wanted = answers[method.removeprefix("a")]
        started, deadline = time.process_time(), time.monotonic() + float(seconds)
        if method.startswith("a"):
            tasks = [loop.create_task(repeat_async(function, prepared, wanted, deadline)) for _ in range(int(callers))]
            calls = sum(loop.run_until_complete(asyncio.gather(*tasks)))
        else:
            calls = repeat(function, prepared, wanted, deadline)
        print((time.process_time() - started) / calls, flush=True)


def repeat(function: Callable[[object], object], prepared: object, wanted: object, deadline: float) -> int:
    calls = 0
    while calls < 2 or time.monotonic() < deadline:
        assert function(prepared) == wanted
        calls += 1
    return calls


async def repeat_async(
    function: Callable[[object], Awaitable[object]], prepared: object, wanted: object, deadline: float
) -> int:
    calls = 0
    while calls < 2 or time.monotonic() < deadline:
        assert await function(prepared) == wanted
        calls += 1
    return calls


if __name__ == "__main__":
    name, wire, url, *mode = sys.argv[1:]
    module, _, name = name.rpartition(".")
    client = getattr(import_module(module or "clients"), name)(wire, url)
    if mode == ["cold"]:
        cold(client)
    elif mode == ["http"]:
        print(client.serve_http(), flush=True)
        sys.stdin.read()
    else:
        chunks = int(url.rpartition("-")[2])  # the URL ends in a scenario, such as burst-200
        measure_cells(client, "".join(words(chunks)))
    os._exit(0)  # some libraries complain at exit, or wait for their threads
