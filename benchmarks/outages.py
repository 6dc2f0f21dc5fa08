"""How many calls modelbay and LiteLLM's Router answer while vendors fail, and how soon. Prints a Markdown table."""

import argparse
import asyncio
import json
import random
import re
from collections import Counter
from contextlib import ExitStack
from statistics import quantiles
from typing import Literal, NamedTuple

import faulty_vendor
import harness
import replies
import vendor

#: A call that LiteLLM retries takes it some 70 ms of CPU, and all outages run at once. More calls would queue for it.
CALLS_A_SECOND = 1
TIMEOUT_SECONDS = 3
MAX_LATENESS_SECONDS = 0.1
#: The calls before the fault begins. They are left out of the figures.
HEALTHY_CALLS = 10
#: The label of each library, by its environment.
LIBRARIES = {"modelbay": "modelbay", "litellm": "LiteLLM"}


class Outage(NamedTuple):
    """A route over two members, or one member alone, and what goes wrong.

    Attributes:
        fault: An HTTP status, "reset", "silent", "cut" (half a stream), or `None`.
        shares: For each member, the share of its requests that meet the fault.
        latency: The seconds that an answer takes.
        concurrency: The limit on each member's calls in flight that both libraries are given.
    """

    label: str
    route: Literal["fallback", "pool", "alone"]
    fault: int | str | None = None
    shares: tuple[float, ...] = (1, 0)
    latency: float = 0.1
    concurrency: int | None = None


class Outcome(NamedTuple):
    """Whether a call got its whole answer, the seconds until it ended, and the seconds by which it began late."""

    is_answered: bool
    wait: float
    lateness: float


OUTAGES = [
    Outage("No fault", "fallback"),
    Outage("The primary answers 503", "fallback", 503),
    Outage("The primary drops connections", "fallback", "reset"),
    Outage("The primary is silent", "fallback", "silent"),
    Outage("The primary answers 429", "fallback", 429),
    Outage("The primary's key is revoked", "fallback", 401),
    Outage("One of a pool is silent", "pool", "silent"),
    Outage("One of a pool cuts its streams", "pool", "cut"),
    Outage("Both of a pool fail 30%", "pool", 503, (0.3, 0.3)),
    Outage("The only model fails 50%", "alone", 503, (0.5,)),
    Outage("The only model is down", "alone", 503, (1,)),
    Outage("Twice the only model's capacity", "alone", None, (0,), latency=1.9, concurrency=1),
]


class Vendor:
    """Serves `/OUTAGE/MEMBER/chat/completions`, both by position, and echoes the ticket in each prompt."""

    def __init__(self) -> None:
        self.requests: Counter[int] = Counter()
        self.dice = [random.Random(position) for position in range(len(OUTAGES))]

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while True:
            path, body = await vendor.read_request(reader)
            position, member = map(int, path.split("/")[1:3])
            outage, number = OUTAGES[position], int(re.findall(rb"ticket-(\d+)", body)[0])
            fault = None
            if number >= HEALTHY_CALLS:
                self.requests[position] += 1
                fault = outage.fault if self.dice[position].random() < outage.shares[member] else None
            if isinstance(fault, int):
                hint = b"retry-after: 5\r\n" if fault == 429 else b""
                writer.write(vendor.response(fault, b'{"error": {"message": "Not now."}}', hint))
                continue
            if fault == "silent":
                await reader.read()
            if fault in ("silent", "reset"):
                return
            await asyncio.sleep(outage.latency)
            streamed = vendor.asks_for_stream(path, body)
            reply = replies.body(replies.openai(faulty_vendor.pieces(f"ticket-{number}"), streamed))
            content_type = b"text/event-stream" if streamed else b"application/json"
            whole = vendor.response(200, reply, b"content-type: %s\r\n" % content_type)
            if fault == "cut":
                writer.write(whole[: len(whole) // 2])
                return
            writer.write(whole)


def p95(seconds: list[float]) -> float:
    return quantiles(seconds, n=20, method="inclusive")[-1]


async def measure(stack: ExitStack, library: str, arguments: list[str]) -> list[list[str]]:
    """For each outage: the share of calls answered, the 95th percentile of all calls' waits, and requests a call."""
    server = Vendor()
    origin = f"http://127.0.0.1:{await vendor.listen(server.answer)}"
    process = harness.start_script(stack, library, "outage_clients.py", library, origin, *arguments)
    assert process.stdout
    figures, lateness = [], 0.0
    for position, rows in enumerate(json.loads(await asyncio.to_thread(process.stdout.readline))):
        calls = [Outcome(*row) for row in rows]
        answered = sum(call.is_answered for call in calls) / len(calls)
        requests = server.requests[position] / len(calls)
        figures.append([f"{answered:.0%}", f"{p95([call.wait for call in calls]):.2f}", f"{requests:.2f}"])
        lateness = max(lateness, p95([call.lateness for call in calls]))
    if lateness > MAX_LATENESS_SECONDS:
        print(f"{LIBRARIES[library]} was short of CPU, so its waits are too long: calls began {lateness:.2f} s late.")
    return figures


async def print_figures(arguments: list[str]) -> None:
    with ExitStack() as stack:
        results = await asyncio.gather(*(measure(stack, library, arguments) for library in LIBRARIES))
    titles = ("answered", "p95 wait (s)", "requests a call")
    header = [f"{title}, {label}" for title in titles for label in LIBRARIES.values()]
    rows = [
        [outage.label, *(figures[column] for column in range(len(titles)) for figures in by_library)]
        for outage, *by_library in zip(OUTAGES, *results, strict=True)
    ]
    harness.print_table(["outage", *header], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=70, help="how long each outage lasts")
    parser.add_argument("--router", default="{}", help="further arguments for LiteLLM's Router, as a JSON object")
    options = parser.parse_args()
    for library in LIBRARIES:
        harness.install(library)
    asyncio.run(print_figures([str(options.seconds), options.router]))


if __name__ == "__main__":
    main()
