"""What hedging does to latency and load, and what a healthy route costs in CPU.

    python benchmarks/hedging.py [--calls N] [--rounds N]

The vendor runs in another process, on loopback, so only the client's CPU is counted.
"""

import argparse
import asyncio
import contextlib
import json
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from http.client import HTTPConnection
from pathlib import Path

import vendor

import modelbay
from modelbay import BaseLlm, LlmRegistry

USUAL_SECONDS = (0.03, 0.05)
SLOW_SECONDS = 1.0
SLOW_SHARE = 0.05
HEDGE_DELAYS = (0.06, 0.1, 0.25)
IN_FLIGHT = 20
CALLS_A_ROUND = 100

ANSWER = {
    "choices": [{"index": 0, "message": {"role": "assistant", "content": "Hello"}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 3, "completion_tokens": 1, "total_tokens": 4},
}


def serve() -> None:
    """Print the port, and answer until standard input closes. A GET asks how many calls have come since the last."""
    from modelbay.testing import Canned, LoopbackVendor, Received

    rng = random.Random(0)
    answer = Canned.json(ANSWER)

    def reply(request: Received) -> Canned:
        if request.method == "GET":
            calls = sum(earlier.method == "POST" for earlier in server.requests)
            server.requests.clear()
            return Canned.json(calls)
        if request.json["model"] == "instant":
            return answer
        return answer.but(delay=SLOW_SECONDS if rng.random() < SLOW_SHARE else rng.uniform(*USUAL_SECONDS))

    with LoopbackVendor(reply) as server:
        print(server.url.rpartition(":")[2], flush=True)
        sys.stdin.read()


def new_requests(origin: str) -> int:
    with contextlib.closing(HTTPConnection(origin.removeprefix("http://"))) as connection:
        connection.request("GET", "/")
        return int(connection.getresponse().read())


@contextlib.contextmanager
def origin_and_registry() -> Iterator[tuple[str, LlmRegistry]]:
    with vendor.running(__file__, "--serve") as origin, tempfile.TemporaryDirectory() as folder:
        model = {"provider": "openai-compatible", "opts": {"base_url": f"{origin}/v1"}}
        catalog = [
            *({"name": name, "target": "tail", **model} for name in ("tail", "tail-2")),
            *({"name": name, "target": "instant", **model} for name in ("direct", "backup")),
            {"name": "fallback", "fallback": ["direct", "backup"]},
            {"name": "balance", "balance": ["direct", "backup"]},
            {"name": "hedge", "hedge": ["direct", "backup"], "hedge_after": 5},
            {"name": "limits", "target": "instant", "limits": {"concurrency": 8, "tokens_per_minute": 10**9}, **model},
        ]
        path = Path(folder, "catalog.yaml")
        path.write_text(json.dumps(catalog))
        with modelbay.load(path) as registry:
            yield origin, registry


async def latencies(llm: BaseLlm, calls: int) -> list[float]:
    seconds = []
    remaining = iter(range(calls))

    async def caller() -> None:
        for _ in remaining:
            started = time.perf_counter()
            await llm.agenerate("Hello")
            seconds.append(time.perf_counter() - started)

    await asyncio.gather(*(caller() for _ in range(IN_FLIGHT)))
    return seconds


async def report_hedging(origin: str, registry: LlmRegistry, calls: int) -> None:
    usual = " to ".join(f"{seconds * 1000:g}" for seconds in USUAL_SECONDS)
    print(f"{calls} calls, {IN_FLIGHT} at a time. Answers take {usual} ms; {SLOW_SHARE:.0%} take {SLOW_SECONDS:g} s.")
    print("\n| route | p50 ms | p99 ms | extra requests |\n| --- | --- | --- | --- |")
    members = [registry.get("tail"), registry.get("tail-2")]
    hedges = {f"hedge after {after * 1000:g} ms": modelbay.HedgeLlm(members, after) for after in HEDGE_DELAYS}
    await latencies(registry.get("direct"), 2 * IN_FLIGHT)  # opens the connections
    new_requests(origin)
    for label, llm in {"direct": members[0], **hedges}.items():
        cuts = statistics.quantiles(await latencies(llm, calls), n=100, method="inclusive")
        print(f"| {label} | {cuts[49] * 1000:.0f} | {cuts[98] * 1000:.0f} | {new_requests(origin) / calls - 1:.1%} |")


async def report_cpu(registry: LlmRegistry, rounds: int) -> None:
    costs: dict[str, list[float]] = {name: [] for name in ("direct", "fallback", "balance", "hedge", "limits")}
    rng = random.Random(0)
    for _ in range(1 + rounds):
        # In a new order each round, so that a drift in the machine's speed falls on all alike.
        for name in rng.sample(list(costs), len(costs)):
            llm = registry.get(name)
            started = time.process_time()
            for _ in range(CALLS_A_ROUND):
                await llm.agenerate("Hello")
            costs[name].append((time.process_time() - started) / CALLS_A_ROUND)
    print(f"\nClient CPU with every member healthy: medians of {rounds} rounds of {CALLS_A_ROUND} calls.")
    print("\n| route | µs a call | over direct |\n| --- | --- | --- |")
    for name, (_warm_up, *cost) in costs.items():
        ratio = statistics.median(own / direct for own, direct in zip(cost, costs["direct"][1:], strict=True))
        print(f"| {name} | {statistics.median(cost) * 1e6:.0f} | {ratio - 1:+.1%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--calls", type=int, default=1000, help="for each row of the hedging table")
    parser.add_argument("--rounds", type=int, default=40, help="for the CPU table")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.calls < 2 or arguments.rounds < 1:
        parser.error("it takes at least 2 calls and 1 round")
    if arguments.serve:
        return serve()
    with origin_and_registry() as (origin, registry):
        asyncio.run(report_hedging(origin, registry, arguments.calls))
        return asyncio.run(report_cpu(registry, arguments.rounds))


if __name__ == "__main__":
    main()
