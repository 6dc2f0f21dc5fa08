"""What each of modelbay's features costs in CPU, beside a plain call to a loopback vendor. Prints a Markdown table."""

import argparse
import asyncio
import inspect
import itertools
import os
import random
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import clients
import replies
import vendor
import worker
from harness import number, print_table
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from pydantic import BaseModel

import modelbay
from modelbay import BaseLlm, LlmRegistry, Message
from modelbay_otel import OtelObserver

#: The number of parcels in the answer, and so of chunks in its stream.
ANSWER_SIZES = {"small": 5, "large": 200}
CALLS_A_TURN = 20


class Parcel(BaseModel):
    number: int
    town: str


class Parcels(BaseModel):
    parcels: list[Parcel]


class PassThrough(modelbay.Wrapper):
    async def run(self, request: modelbay.Request, call: modelbay.Call) -> Any:
        return await self.inner.run(request, call)


class Feature(NamedTuple):
    """A model, a function that gives each call its further arguments, and a context that each call runs in."""

    llm: BaseLlm
    arguments: Callable[[], dict[str, Any]] = dict
    context: Callable[[], AbstractContextManager[object]] = nullcontext


def request(size: str) -> dict[str, Any]:
    """One question, or an agent's conversation: an image of 100 kB, 20 tools, and 40 tool results of 2 kB."""
    if size == "small":
        return {"prompt": "Where are my parcels?"}
    messages = [Message.user("Where are these?", modelbay.Media("image/png", random.Random(0).randbytes(100_000)))]
    for step in range(40):
        call = modelbay.ToolCall(id=f"call_{step}", name="tool_0", arguments={"order": str(step), "tags": ["a", "b"]})
        messages += [Message.assistant(call), Message.tool_result(call, "".join(replies.parcels(60)))]
    _, tools = worker.long_conversation()
    return {"prompt": messages, "tools": [modelbay.Tool(**tool) for tool in tools]}


def features(stack: ExitStack, url: str) -> dict[str, Feature]:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    entry = clients.catalog_entry("openai", url) | {"price": {"input": 1, "output": 2}}

    def model(plugins: object = (), wrap: Sequence[str] = (), observers: Sequence[modelbay.Observer] = ()) -> BaseLlm:
        catalog = {"providers": ["openai"], "plugins": plugins or [], "models": [entry | {"wrap": list(wrap)}]}
        return stack.enter_context(modelbay.load(catalog, observers=observers)).get("fast")

    counter = itertools.count()

    def new_tag() -> dict[str, Any]:
        """Tags are part of the cache's key, so each call with this is a miss."""
        return {"tags": {"request": str(next(counter))}}

    def customer_tags() -> dict[str, Any]:
        return {"tags": {"customer": f"c-{next(counter) % 100}", "team": "support"}}

    memory_cache = model(["cache"], ["cache"])
    file_cache = model({"cache": {"opts": {"file": str(folder / "cache.db")}}}, ["cache"])
    budget = {"file": str(folder / "spend.db"), "budgets": [{"per": "tag:customer", "usd": 10**6, "period": "day"}]}
    otel = OtelObserver(tracer_provider=TracerProvider(), meter_provider=MeterProvider([InMemoryMetricReader()]))
    return {
        "a plain call": Feature(model()),
        "a wrapper": Feature(PassThrough(model())),
        "cache hit, memory": Feature(memory_cache),
        "cache hit, file": Feature(file_cache),
        "cache miss, memory": Feature(memory_cache, new_tag),
        "cache miss, file": Feature(file_cache, new_tag),
        "a budget, in its file": Feature(model({"budget": {"opts": budget}}), customer_tags),
        "tags and a meter": Feature(model(observers=[modelbay.Meter()]), customer_tags),
        "the same with its log": Feature(model(observers=[modelbay.Meter(folder / "usage.jsonl")]), customer_tags),
        "otel": Feature(model(observers=[otel])),
        "`trace()`": Feature(model(), context=modelbay.trace),
        "`output=`": Feature(model(), lambda: {"output": Parcels}),
    }


class Generation(NamedTuple):
    feature: Feature
    arguments: dict[str, Any]
    wanted: str

    def call(self) -> None:
        with self.feature.context():
            assert self.feature.llm.generate(**self.arguments, **self.feature.arguments()).text == self.wanted

    async def acall(self) -> None:
        with self.feature.context():
            assert (await self.feature.llm.agenerate(**self.arguments, **self.feature.arguments())).text == self.wanted

    async def astream(self) -> None:
        with self.feature.context():
            events = self.feature.llm.astream(**self.arguments, **self.feature.arguments())
            assert "".join([e.text async for e in events if isinstance(e, modelbay.TextDelta)]) == self.wanted


class Retrieval(NamedTuple):
    llm: BaseLlm
    method: str
    arguments: dict[str, Any]
    is_right: Callable[[Any], bool]

    def call(self) -> None:
        assert self.is_right(getattr(self.llm, self.method)(**self.arguments))

    async def acall(self) -> None:
        assert self.is_right(await getattr(self.llm, f"a{self.method}")(**self.arguments))


def retrievals(registry: LlmRegistry, size: str) -> dict[str, Retrieval]:
    texts = [f"Parcel {n} left the depot in Malmö on Monday. " * 10 for n in range(1 if size == "small" else 256)]
    cases: dict[str, tuple[dict[str, Any], Callable[[Any], bool]]] = {
        "embed": ({"texts": texts}, lambda vectors: len(vectors) == len(texts)),
        "rerank": ({"query": "Where?", "documents": texts}, lambda ranking: len(ranking.results) == len(texts)),
        "count_tokens": (request(size), lambda count: count == replies.COUNTED_TOKENS),
    }
    return {f"`{method}`": Retrieval(registry.get(method), method, *case) for method, case in cases.items()}


def measure(runner: asyncio.Runner, calls: dict[str, Callable[[], Any]], rounds: int) -> dict[str, float]:
    """The median CPU microseconds of each call. They take turns, after a round to warm up."""
    turns = [{label: cpu_per_call(runner, call) for label, call in calls.items()} for _ in range(1 + rounds)]
    return {label: median(turn[label] for turn in turns[1:]) * 1e6 for label in calls}


def cpu_per_call(runner: asyncio.Runner, call: Callable[[], Any]) -> float:
    """A blocking call is made outside the event loop, as in a blocking program. Inside one it costs more."""

    async def repeat() -> None:
        for _ in range(CALLS_A_TURN):
            await call()

    started = time.process_time()
    if inspect.iscoroutinefunction(call):
        runner.run(repeat())
    else:
        for _ in range(CALLS_A_TURN):
            call()
    return (time.process_time() - started) / CALLS_A_TURN


def print_calls(origin: str, rounds: int) -> None:
    columns: dict[str, dict[str, float]] = {}
    for size, count in ANSWER_SIZES.items():
        url, wanted = f"{origin}/openai/json-{count}", "".join(replies.parcels(count))
        entries = [
            clients.catalog_entry("openai", url) | {"name": "embed", "target": replies.EMBEDDING_MODEL},
            clients.catalog_entry("responses", url) | {"name": "count_tokens"},
            {"name": "rerank", "provider": "openai-compatible", "target": "reranker", "opts": {"base_url": url}},
        ]
        with asyncio.Runner() as runner, ExitStack() as stack:
            generations = {label: Generation(f, request(size), wanted) for label, f in features(stack, url).items()}
            cases = {**generations, **retrievals(stack.enter_context(modelbay.load(entries)), size)}
            for interface, method in (("async", "acall"), ("sync", "call"), ("stream", "astream")):
                calls = {label: getattr(case, method) for label, case in cases.items() if hasattr(case, method)}
                columns[f"{size}, {interface}"] = measure(runner, calls, rounds)
    labels = columns["small, async"]
    print_table(["CPU (µs)", *columns], [[row, *(number(c.get(row)) for c in columns.values())] for row in labels])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    os.environ["BENCHMARK_KEY"] = clients.KEY
    with vendor.running() as origin:
        print_calls(origin, parser.parse_args().rounds)


if __name__ == "__main__":
    main()
