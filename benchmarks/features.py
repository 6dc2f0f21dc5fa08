"""What each of modelbay's features costs in CPU, beside a plain call to a loopback vendor. Prints Markdown tables."""

import argparse
import asyncio
import itertools
import os
import random
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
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


async def generate(feature: Feature, interface: str, arguments: dict[str, Any], wanted: str) -> None:
    arguments = arguments | feature.arguments()
    with feature.context():
        if interface == "async":
            text = (await feature.llm.agenerate(**arguments)).text
        elif interface == "sync":
            text = feature.llm.generate(**arguments).text
        else:
            events = feature.llm.astream(**arguments)
            text = "".join([event.text async for event in events if isinstance(event, modelbay.TextDelta)])
    assert text == wanted


async def retrieve(llm: BaseLlm, method: str, interface: str, arguments: dict[str, Any], wanted: int) -> None:
    if interface == "async":
        result = await getattr(llm, f"a{method}")(**arguments)
    else:
        result = getattr(llm, method)(**arguments)
    if method == "count_tokens":
        assert result == wanted
    else:
        assert len(result.results if method == "rerank" else result) == wanted


def retrieval_calls(registry: LlmRegistry, size: str) -> Iterator[tuple[str, Callable[[str], Any]]]:
    """Each row's label, and a coroutine function of the interface."""
    texts = [f"Parcel {n} left the depot in Malmö on Monday. " * 10 for n in range(1 if size == "small" else 256)]
    for method, arguments, wanted in (
        ("embed", {"texts": texts}, len(texts)),
        ("rerank", {"query": "Where is it?", "documents": texts}, len(texts)),
        ("count_tokens", request(size), replies.COUNTED_TOKENS),
    ):
        yield f"`{method}`", partial(retrieve, registry.get(method), method, arguments=arguments, wanted=wanted)


async def measure(calls: dict[str, Callable[[str], Any]], interface: str, rounds: int) -> dict[str, float]:
    """The median CPU microseconds of each call. They take turns, after a round to warm up."""
    turns = [{label: await cpu_per_call(call, interface) for label, call in calls.items()} for _ in range(1 + rounds)]
    return {label: median(turn[label] for turn in turns[1:]) * 1e6 for label in calls}


async def cpu_per_call(call: Callable[[str], Any], interface: str) -> float:
    started = time.process_time()
    for _ in range(CALLS_A_TURN):
        await call(interface)
    return (time.process_time() - started) / CALLS_A_TURN


async def print_calls(origin: str, rounds: int) -> None:
    columns: dict[str, dict[str, float]] = {}
    for size, count in ANSWER_SIZES.items():
        url, wanted = f"{origin}/openai/json-{count}", "".join(replies.parcels(count))
        entries = [
            clients.catalog_entry("openai", url) | {"name": "embed", "target": replies.EMBEDDING_MODEL},
            clients.catalog_entry("responses", url) | {"name": "count_tokens"},
            {"name": "rerank", "provider": "openai-compatible", "target": "reranker", "opts": {"base_url": url}},
        ]
        with ExitStack() as stack:
            generation: dict[str, Callable[[str], Any]] = {
                label: partial(generate, feature, arguments=request(size), wanted=wanted)
                for label, feature in features(stack, url).items()
            }
            retrieval = dict(retrieval_calls(stack.enter_context(modelbay.load(entries)), size))
            for interface in ("async", "sync", "stream"):
                calls = generation if interface == "stream" else generation | retrieval
                columns[f"{size}, {interface}"] = await measure(calls, interface, rounds)
    labels = columns["small, async"]
    print_table(["CPU (µs)", *columns], [[row, *(number(c.get(row)) for c in columns.values())] for row in labels])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    os.environ["BENCHMARK_KEY"] = clients.KEY
    with vendor.running() as origin:
        asyncio.run(print_calls(origin, parser.parse_args().rounds))


if __name__ == "__main__":
    main()
