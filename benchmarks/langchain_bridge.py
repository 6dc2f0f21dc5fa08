"""Client CPU of `CatalogChatModel` and of LangChain's own `ChatOpenAI`, in turns. It needs langchain-openai.

With `--list-prices` the entry has no `price`, so each answer's cost comes from genai-prices, if that is installed.
"""

import asyncio
import os
import sys
import time
from collections.abc import Iterator
from statistics import median
from typing import Any

import vendor
from clients import KEY, LangChain, catalog_entry
from harness import number, print_table
from replies import ANSWER, words
from worker import SHORT, long_conversation, repeat, repeat_async

import modelbay
from modelbay.langchain import CatalogChatModel

CHUNKS = 200
ROUNDS = 11
SECONDS = 0.15
CELLS = [
    ("Short call", "call", SHORT, ANSWER),
    ("101 messages, 20 tools", "call", long_conversation(), ANSWER),
    (f"Stream of {CHUNKS} chunks", "stream", SHORT, "".join(words(CHUNKS))),
]


def microseconds(runner: asyncio.Runner, client: LangChain, method: str, prepared: Any, wanted: str) -> float:
    started, deadline = time.process_time(), time.monotonic() + SECONDS
    if method.startswith("a"):
        calls = runner.run(repeat_async(getattr(client, method), prepared, wanted, deadline))
    else:
        calls = repeat(getattr(client, method), prepared, wanted, deadline)
    return (time.process_time() - started) / calls * 1e6


def rows(runner: asyncio.Runner, ours: LangChain, theirs: LangChain) -> Iterator[list[str]]:
    for label, blocking, conversation, wanted in CELLS:
        clients = {client: client.prepare(*conversation) for client in (ours, theirs)}
        for mode, method in (("sync", blocking), ("async", f"a{blocking}")):
            _warm_up, *turns = [
                [microseconds(runner, client, method, prepared, wanted) for client, prepared in clients.items()]
                for _ in range(ROUNDS + 1)
            ]
            bridge, own = map(median, zip(*turns, strict=True))
            yield [f"{label}, {mode}", number(bridge), number(own), f"{own / bridge:.1f}x"]


def main() -> None:
    os.environ.update(BENCHMARK_KEY=KEY, LANGSMITH_TRACING_V2="false")
    price = {} if "--list-prices" in sys.argv else {"price": {"input": 1, "output": 4}}
    with vendor.running() as origin:
        url = f"{origin}/openai/burst-{CHUNKS}"
        with modelbay.load([catalog_entry("openai", url) | price]) as registry, asyncio.Runner() as runner:
            ours: Any = LangChain("openai", url)
            theirs = LangChain("openai", url)
            ours.model = CatalogChatModel(registry.get("fast"))
            print_table(["CPU microseconds", "CatalogChatModel", "ChatOpenAI", "Ratio"], rows(runner, ours, theirs))


if __name__ == "__main__":
    main()
