"""A bounded soak against a faulty loopback vendor. Exits with 1 if any call ends wrongly or anything leaks."""

import argparse
import asyncio
import gc
import json
import logging
import os
import random
import resource
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import clients
import faulty_vendor
import gateways
import vendor

import modelbay

CANCEL_RATE = 0.05
SAMPLES = 10
MAX_GROWTH_MB = 10


class Gauges(NamedTuple):
    megabytes: int
    files: int
    tasks: int
    blocks: int


def catalog(origin: str, stall_seconds: float) -> list[dict[str, object]]:
    timeout = {"total": 4 * stall_seconds, "idle": stall_seconds}
    return [
        *(
            {**clients.catalog_entry(w, f"{origin}/{w}/v1"), "name": w, "timeout": timeout}
            for w in ("openai", "gemini")
        ),
        {"name": "fallback", "fallback": ["openai", "gemini"]},
        {"name": "hedge", "hedge": ["gemini", "openai"], "hedge_after": stall_seconds / 2},
        {"name": "pool", "balance": ["openai", "gemini"], "cooldown": 0.001},
        {"name": "limited", "alias": "fallback", "limits": {"concurrency": 100}},
    ]


async def one_call(llm: modelbay.BaseLlm, ticket: str, streamed: bool) -> str:
    """How the call ended. A verdict in capitals is a failure."""
    wanted, shown = "".join(faulty_vendor.pieces(ticket)), ""
    try:
        if streamed:
            async for response in llm.astream(ticket):
                shown += response.text if isinstance(response, modelbay.TextDelta) else ""
        else:
            response = await llm.agenerate(ticket)
    except modelbay.CallError as error:
        partial = error.partial.text if error.partial else ""
        return type(error).__name__ if wanted.startswith(partial) and partial.startswith(shown) else "WRONG PARTIAL"
    assert isinstance(response, modelbay.LlmResponse) and response.usage
    is_right = response.text == wanted and response.usage.output_tokens == 8 and shown == (wanted if streamed else "")
    return "right answer" if is_right else "WRONG ANSWER"


def outcome_of(task: asyncio.Task[str]) -> str:
    if task.cancelled():
        return "cancelled"
    if error := task.exception():
        return repr(error).upper()
    return task.result()


def has_grown(megabytes: list[int]) -> bool:
    """The first third of a run fills pools and caches, so growth counts from there."""
    return megabytes[-1] - megabytes[SAMPLES // 3] > MAX_GROWTH_MB


def gauges() -> Gauges:
    gc.collect()
    return Gauges(
        gateways.megabytes(os.getpid()),
        len(os.listdir("/proc/self/fd")),
        len(asyncio.all_tasks()),
        sys.getallocatedblocks(),
    )


async def soak(
    path: Path, options: argparse.Namespace
) -> tuple[Counter[str], list[tuple[int, Gauges]], dict[str, int]]:
    rng = random.Random(options.seed)
    outcomes: Counter[str] = Counter()
    samples: list[tuple[int, Gauges]] = []
    loop, tickets = asyncio.get_running_loop(), iter(range(options.calls))
    loop.set_exception_handler(lambda _, context: outcomes.update([f"UNHANDLED {context['message']}".upper()]))

    async def caller(models: list[modelbay.BaseLlm]) -> None:
        for number in tickets:
            task = asyncio.create_task(one_call(rng.choice(models), f"ticket-{number}", rng.random() < 0.5))
            if rng.random() < CANCEL_RATE:
                loop.call_later(rng.random() * 0.1, task.cancel)
            await asyncio.wait([task])
            outcomes[outcome_of(task)] += 1
            if (number + 1) % (options.calls // SAMPLES) == 0:
                samples.append((outcomes.total(), gauges()))

    before = gauges()
    async with modelbay.load(path) as registry:
        models = [registry.get(name) for name in registry.names()]
        await asyncio.gather(*(caller(models) for _ in range(options.in_flight)))
        tasks_left = gauges().tasks - before.tasks
    await asyncio.sleep(0.1)
    return outcomes, samples, {"tasks left": tasks_left, "sockets left": gauges().files - before.files}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--in-flight", type=int, default=1000)
    parser.add_argument("--stall-seconds", type=float, default=2)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    logging.getLogger("modelbay").setLevel(logging.ERROR)  # fallbacks and open circuits are expected here
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
    os.environ["BENCHMARK_KEY"] = clients.KEY
    started = time.monotonic()
    with vendor.running(faulty_vendor.__file__, str(options.seed)) as origin, tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "catalog.yaml")
        path.write_text(json.dumps(catalog(origin, options.stall_seconds)))
        outcomes, samples, left = asyncio.run(soak(path, options))
    print(f"{options.calls:,} calls, {options.in_flight:,} in flight, {time.monotonic() - started:.0f} s")
    for outcome, count in (*outcomes.most_common(), *left.items()):
        print(f"{count:9,}  {outcome}")
    print("\n    calls    MB  files  tasks     blocks")
    for calls, sample in samples:
        print("{:9,} {:5} {:6} {:6} {:10,}".format(calls, *sample))
    grew = has_grown([sample.megabytes for _, sample in samples])
    return int(grew or any(left.values()) or any(outcome.isupper() for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
