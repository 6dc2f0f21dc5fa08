"""Client CPU of `CatalogModel` and of pydantic-ai's own `OpenAIChatModel`, in turns. It needs openai and tiktoken.

With `--list-prices` the entry has no `price`, so each answer's cost comes from genai-prices.
"""

import asyncio
import os
import sys
import time
from collections.abc import Iterator
from statistics import median
from typing import Any

import vendor
from clients import KEY, PydanticAi, catalog_entry
from harness import number, print_table
from pydantic_ai import Agent
from replies import ANSWER, words
from worker import SHORT, long_conversation, repeat, repeat_async

import modelbay
from modelbay.pydantic_ai import CatalogModel

CHUNKS = 200
ROUNDS = 11
SECONDS = 0.15
SCENARIOS = [
    ("Short call", "call", SHORT, ANSWER),
    ("101 messages, 20 tools", "call", long_conversation(), ANSWER),
    (f"Stream of {CHUNKS} chunks", "stream", SHORT, "".join(words(CHUNKS))),
]


class Client(PydanticAi):
    """Adds a whole agent to the calls through `pydantic_ai.direct`."""

    def prepare_agent(self) -> Agent:
        return Agent(self.model("async"))

    async def aagent(self, agent: Any) -> str:
        return str((await agent.run("What is the capital of France?")).output)


def microseconds(runner: asyncio.Runner, client: Client, method: str, prepared: Any, wanted: str) -> float:
    started, deadline = time.process_time(), time.monotonic() + SECONDS
    if method.startswith("a"):
        calls = runner.run(repeat_async(getattr(client, method), prepared, wanted, deadline))
    else:
        calls = repeat(getattr(client, method), prepared, wanted, deadline)
    return (time.process_time() - started) / calls * 1e6


def rows(runner: asyncio.Runner, clients: list[Client]) -> Iterator[list[str]]:
    def row(label: str, method: str, inputs: list[Any], wanted: str) -> list[str]:
        pairs = list(zip(clients, inputs, strict=True))
        _warm_up, *turns = [
            [microseconds(runner, client, method, prepared, wanted) for client, prepared in pairs]
            for _ in range(ROUNDS + 1)
        ]
        bridge, own = map(median, zip(*turns, strict=True))
        return [label, number(bridge), number(own), f"{own / bridge:.1f}x"]

    for label, method, conversation, wanted in SCENARIOS:
        inputs = [client.prepare(*conversation) for client in clients]
        yield row(f"{label}, sync", method, inputs, wanted)
        yield row(f"{label}, async", f"a{method}", inputs, wanted)
    yield row("Short call, a whole `Agent.run`", "aagent", [client.prepare_agent() for client in clients], ANSWER)


def main() -> None:
    os.environ.update(BENCHMARK_KEY=KEY, PYDANTIC_AI_NO_BANNER="1", PYDANTIC_AI_NO_VERSION_CHECK="1")
    price = {} if "--list-prices" in sys.argv else {"price": {"input": 1, "output": 4}}
    with vendor.running() as origin:
        url = f"{origin}/openai/burst-{CHUNKS}"
        with modelbay.load([catalog_entry("openai", url) | price]) as registry, asyncio.Runner() as runner:
            ours, theirs = Client("openai", url), Client("openai", url)
            ours.models = dict.fromkeys(("call", "stream", "async"), CatalogModel(registry.get("fast")))
            print_table(["CPU microseconds", "CatalogModel", "OpenAIChatModel", "Ratio"], rows(runner, [ours, theirs]))


if __name__ == "__main__":
    main()
