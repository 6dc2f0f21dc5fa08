"""The other wires and interfaces, and how modelbay's costs grow with its input. Prints Markdown tables.

Arguments choose among the parts: other_wires, packet_by_packet, bridges and growth.
"""

from __future__ import annotations

import json
import math
import os
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

import clients
import harness
import run
import vendor
from harness import Cell, Library, number, print_table
from replies import MODELS

import modelbay

if TYPE_CHECKING:
    from replies import Json

CELLS = [run.SHORT_ASYNC, run.SHORT_SYNC, run.LONG_ASYNC, run.STREAM_ASYNC, run.STREAM_SYNC]
ROUNDS, SECONDS = 5, 0.3
#: The label, wire and environment, then the clients for our bridge and for the host's own adapter.
BRIDGES = [
    ("ADK, OpenAI", "openai", "adk", "AdkBridge", "bridge_clients.AdkOwn"),
    ("ADK, Gemini", "gemini", "adk", "AdkBridge", "bridge_clients.AdkOwn"),
    ("LangChain", "openai", "langchain-bridge", "LangChainBridge", "LangChain"),
    ("pydantic-ai", "openai", "pydantic-ai-bridge", "PydanticAiBridge", "PydanticAi"),
]


def other_wires(origin: str) -> None:
    wires = ("responses", "anthropic", "bedrock")
    results = [
        harness.cpu_per_call([run.MODELBAY], w, f"{origin}/{w}/burst-200", CELLS, ROUNDS, SECONDS) for w in wires
    ]
    rows = [[cell.label, *(number(result[cell.label][run.MODELBAY]) for result in results)] for cell in CELLS]
    print_table(["modelbay", *wires], rows)


def packet_by_packet(origin: str) -> None:
    libraries = [run.MODELBAY, run.FLOOR, *run.VENDOR_SDKS]
    cells = [Cell("async", "astream"), Cell("sync", "stream")]
    rows = []
    for wire in ("openai", "gemini"):
        able = [library for library in libraries if wire in library.wires]
        results = harness.cpu_per_call(able, wire, f"{origin}/{wire}/drip-200", cells, ROUNDS, SECONDS)
        for label, values in results.items():
            rows.append([f"{wire}, {label}", *(number(values.get(library)) for library in libraries)])
    print_table(["200 chunks, a packet each (µs)", *(library.label for library in libraries)], rows)


def bridges(origin: str) -> None:
    rows = []
    for host, wire, environment, bridge, own in BRIDGES:
        harness.install(environment)
        libraries = [Library("bridge", f"bridge_clients.{bridge}", environment), Library("own", own, environment)]
        results = harness.cpu_per_call(libraries, wire, f"{origin}/{wire}/burst-200", CELLS, ROUNDS, SECONDS)
        for label, values in results.items():
            ours, theirs = values.values()
            if not math.isnan(ours):  # the host lacks this interface
                rows.append([f"{host}: {label}", number(ours), number(theirs), f"{theirs / ours:.1f}x"])
    print_table(["under a host", "modelbay's bridge", "the host's own", "lead"], rows)


def cpu_ms(work: Callable[[], object]) -> str:
    return number(median(timeit.repeat(work, timer=time.process_time, number=1, repeat=ROUNDS)) * 1e3)


def write_catalog(folder: str, entries: list[Json]) -> Path:
    path = Path(folder, "catalog.yaml")
    path.write_text("".join(f"- {json.dumps(entry)}\n" for entry in entries))
    return path


def growth(origin: str, folder: str) -> None:
    def call_ms(wire: str, scenario: str, use: Callable[[modelbay.BaseLlm], object]) -> str:
        with modelbay.load(
            write_catalog(folder, [clients.catalog_entry(wire, f"{origin}/{wire}/{scenario}")])
        ) as registry:
            return cpu_ms(lambda: use(registry.get("fast")))

    def image_ms(wire: str, kilobytes: int) -> str:
        message = modelbay.Message.user("What is this?", modelbay.Media("image/png", os.urandom(kilobytes * 1000)))
        return call_ms(wire, "burst-1", lambda llm: llm.generate(message))

    def stream_ms(wire: str, scenario: str) -> str:
        return call_ms(wire, scenario, lambda llm: list(llm.stream("Go on.")))

    def boot_ms(entries: list[Json]) -> str:
        path = write_catalog(folder, entries)
        return cpu_ms(lambda: modelbay.load(path).close())

    def reload_ms(entries: list[Json]) -> str:
        with modelbay.load(write_catalog(folder, entries)) as registry:
            return cpu_ms(registry.reload)

    entry, scales = clients.catalog_entry("openai", origin), (1, 10, 100)
    catalogs = [[{**entry, "name": f"m{n}"} for n in range(100 * s)] for s in scales]
    tenants = [{**entry, "name": "{tenant}/fast", "tenants": [f"t{n}" for n in range(100 * s)]} for s in scales]
    rows = [
        *([f"image of 100 kB, {wire}", *(image_ms(wire, 100 * s) for s in scales)] for wire in ("openai", "gemini")),
        *([f"stream of 1,000 chunks, {w}", *(stream_ms(w, f"burst-{1000 * s}") for s in scales)] for w in MODELS),
        ["10 kB of streamed tool arguments", *(stream_ms("openai", f"arguments-{10 * s}") for s in scales)],
        ["boot of 100 entries", *map(boot_ms, catalogs)],
        ["`reload` of 100 entries", *map(reload_ms, catalogs)],
        ["boot of 100 tenants", *(boot_ms([many]) for many in tenants)],
        ["a million `registry.get` among 100 names", *(get_ms(write_catalog(folder, [many])) for many in tenants)],
    ]
    print_table(["CPU (ms)", *(f"size x{scale}" for scale in scales)], rows)


def get_ms(path: Path) -> str:
    with modelbay.load(path) as registry:
        return number(min(timeit.repeat("get('t7/fast')", globals={"get": registry.get}, repeat=3)) * 1e3)


def main() -> None:
    os.environ["BENCHMARK_KEY"] = clients.KEY
    for environment in ("modelbay", "floor", "openai", "google-genai"):
        harness.install(environment)
    with vendor.running() as origin, tempfile.TemporaryDirectory() as folder:
        parts: dict[str, Callable[[], None]] = {
            "other_wires": lambda: other_wires(origin),
            "packet_by_packet": lambda: packet_by_packet(origin),
            "bridges": lambda: bridges(origin),
            "growth": lambda: growth(origin, folder),
        }
        for name in sys.argv[1:] or parts:
            parts[name]()


if __name__ == "__main__":
    main()
