"""Client CPU of modelbay and its peers, side by side, against a loopback vendor. Prints Markdown tables."""

import argparse
import os
import platform
from pathlib import Path

import chart
import harness
import vendor
from harness import Cell, Library, number

MODELBAY = Library("modelbay", "Modelbay", "modelbay")
FLOOR = Library("floor", "Floor", "floor")
VENDOR_SDKS = [
    Library("openai, aiohttp", "OpenAiOnAiohttp", "openai", ("openai",)),
    Library("openai", "OpenAi", "openai", ("openai",)),
    Library("google-genai", "GoogleGenai", "google-genai", ("gemini",)),
]
PYTHON_PEERS = [
    *VENDOR_SDKS,
    Library("any-llm", "AnyLlm", "any-llm"),
    Library("pydantic-ai", "PydanticAi", "pydantic-ai"),
    Library("LangChain", "LangChain", "langchain"),
    Library("LiteLLM Router", "LiteLlm", "litellm"),
]
RUST_PEERS = [
    Library("aimux", "rust_clients.Aimux", "aimux"),
    Library("liter-llm", "rust_clients.LiterLlm", "liter-llm", ("openai",)),
    Library("TensorZero", "rust_clients.TensorZero", "tensorzero", ("openai",)),
]
PEERS = [*RUST_PEERS, *PYTHON_PEERS]
SHORT_ASYNC = Cell("short call, async (µs)", "acall")
SHORT_SYNC = Cell("short call, sync (µs)", "call")
LONG_ASYNC = Cell("101 messages, 20 tools, async (µs)", "acall", "long")
LONG_SYNC = Cell("101 messages, 20 tools, sync (µs)", "call", "long")
STREAM_ASYNC = Cell("200-chunk stream, async (µs)", "astream")
STREAM_SYNC = Cell("200-chunk stream, sync (µs)", "stream")
IN_FLIGHT = Cell("256 calls in flight (µs)", "acall", callers=256)
CELLS = [SHORT_ASYNC, SHORT_SYNC, LONG_ASYNC, LONG_SYNC, STREAM_ASYNC, STREAM_SYNC, IN_FLIGHT]
EMBEDDING = Cell("256 vectors of 1,536 (µs)", "aembed", "texts")
START, MEMORY = "start to first answer (ms)", "peak memory by then (MB)"
PACKAGES = (
    "aiohttp",
    "pydantic",
    "openai",
    "google-genai",
    "any-llm-sdk",
    "pydantic-ai-slim",
    "langchain-core",
    "litellm",
    "arcships-aimux",
    "liter-llm",
    "tensorzero",
)


def lead(values: dict[Library, float], peers: list[Library]) -> str:
    """The best figure of `peers` over modelbay's. A peer that lacks the cell has NaN, which is not above 0."""
    figures = [values[peer] for peer in peers if values.get(peer, 0) > 0]
    return f"{min(figures) / values[MODELBAY]:.2f}x" if figures else "-"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.4, help="how long each library has in each round")
    parser.add_argument("--peers", nargs="+", choices=sorted({peer.environment for peer in PEERS}), help="only these")
    parser.add_argument("--chart", type=Path, help="write an SVG chart here")
    options = parser.parse_args()
    peers = [peer for peer in PEERS if not options.peers or peer.environment in options.peers]
    versions: dict[str, str] = {}
    for environment in dict.fromkeys(library.environment for library in (*peers, FLOOR, MODELBAY)):
        versions |= harness.install(environment)
    print(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}, {os.cpu_count()} cores.")
    print(", ".join(f"{package} {versions[package]}" for package in PACKAGES if package in versions))

    results = {}
    with vendor.running() as origin:
        for wire in ("openai", "gemini"):
            rivals = [peer for peer in peers if wire in peer.wires]
            libraries, url = [MODELBAY, FLOOR, *rivals], f"{origin}/{wire}/burst-200"
            wanted = [*CELLS, EMBEDDING] if wire == "openai" else CELLS
            cells = results[wire] = harness.cpu_per_call(libraries, wire, url, wanted, options.rounds, options.seconds)
            cells[START], cells[MEMORY] = harness.cold_starts(libraries, wire, url, options.rounds)
            rows = [
                [label, *map(number, values.values()), lead(values, RUST_PEERS), lead(values, PYTHON_PEERS)]
                for label, values in cells.items()
            ]
            labels = [library.label for library in libraries]
            harness.print_table([f"{wire} wire", *labels, "lead on Rust", "lead on Python"], rows)
    if options.chart:
        options.chart.write_text(chart.draw(results), encoding="utf-8")


if __name__ == "__main__":
    main()
