"""A bounded soak through the gateway, with vendor faults, reloads and clients that vanish.

Exits with 1 if any answer is wrong or the gateway's memory grows.
"""

import argparse
import asyncio
import json
import random
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import aiohttp
import clients
import faulty_vendor
import gateways
import soak
import vendor

STALL_SECONDS = 0.5
NAMES = ["openai", "gemini", "fallback", "hedge", "pool", "limited"]


async def one_call(session: aiohttp.ClientSession, url: str, name: str, ticket: str, streamed: bool) -> str:
    """How the call ended. A verdict in capitals is a failure."""
    wanted = "".join(faulty_vendor.pieces(ticket))
    request = {"model": name, "messages": [{"role": "user", "content": ticket}], "stream": streamed}
    async with session.post(url, json=request) as response:
        text = await response.text()
    if response.status != 200:
        return f"status {response.status}" if response.status in (429, 502, 504) else f"STATUS {response.status}"
    if not streamed:
        return "right answer" if json.loads(text)["choices"][0]["message"]["content"] == wanted else "WRONG ANSWER"
    *events, last = [event.removeprefix("data: ") for event in text.split("\n\n")[:-1]]
    shown = "".join(json.loads(event)["choices"][0]["delta"].get("content", "") for event in events)
    if last == "[DONE]":
        return "right answer" if shown == wanted else "WRONG ANSWER"
    return "error event" if "error" in json.loads(last) and wanted.startswith(shown) else "WRONG ENDING"


async def load(
    gateway: subprocess.Popen[bytes], url: str, calls: int, in_flight: int
) -> tuple[Counter[str], list[int]]:
    dice, tickets = random.Random(1), iter(range(calls))
    outcomes: Counter[str] = Counter()
    megabytes: list[int] = []

    async def caller(session: aiohttp.ClientSession) -> None:
        for number in tickets:
            call = one_call(session, url, dice.choice(NAMES), f"ticket-{number}", dice.random() < 0.5)
            task = asyncio.create_task(call)
            if dice.random() < soak.CANCEL_RATE:
                asyncio.get_running_loop().call_later(dice.random() * 0.1, task.cancel)
            await asyncio.wait([task])
            outcomes[soak.outcome_of(task)] += 1
            if number % 500 == 0:
                gateway.send_signal(signal.SIGHUP)
            if (number + 1) % (calls // soak.SAMPLES) == 0:
                megabytes.append(gateways.megabytes(gateway.pid))

    headers = {"authorization": f"Bearer {clients.KEY}"}
    async with aiohttp.ClientSession(headers=headers, connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(caller(session) for _ in range(in_flight)))
    return outcomes, megabytes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=50_000)
    parser.add_argument("--in-flight", type=int, default=200)
    options = parser.parse_args()
    with vendor.running(faulty_vendor.__file__, "1") as origin, tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "gateway.log")
        command = gateways.modelbay_command(Path(folder), soak.catalog(origin, STALL_SECONDS))
        with gateways.running(command, log) as (gateway, url):
            outcomes, megabytes = asyncio.run(load(gateway, url, options.calls, options.in_flight))
        logged = log.read_text()
    for outcome, count in (*outcomes.most_common(), ("reloads", logged.count("was reloaded"))):
        print(f"{count:9,}  {outcome}")
    print("MB:", *megabytes)
    if "Traceback" in logged:
        print(logged[logged.index("Traceback") :][:4000])
    return int(soak.has_grown(megabytes) or "Traceback" in logged or any(outcome.isupper() for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
