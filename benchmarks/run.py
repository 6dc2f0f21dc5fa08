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
PEERS = [
    Library("openai, aiohttp", "OpenAiOnAiohttp", "openai", ("openai",)),
    Library("openai", "OpenAi", "openai", ("openai",)),
    Library("google-genai", "GoogleGenai", "google-genai", ("gemini",)),
    Library("any-llm", "AnyLlm", "any-llm"),
    Library("pydantic-ai", "PydanticAi", "pydantic-ai"),
    Library("LangChain", "LangChain", "langchain"),
    Library("LiteLLM Router", "LiteLlm", "litellm"),
]
#: Each cell, and how many times faster than its fastest peer modelbay aims to be.
TARGETS = {
    Cell("short call, async (µs)", "acall"): 2.5,
    Cell("short call, sync (µs)", "call"): 2.5,
    Cell("101 messages, 20 tools (µs)", "acall", "long"): 4,
    Cell("200-chunk stream, async (µs)", "astream"): 3,
    Cell("200-chunk stream, sync (µs)", "stream"): 3,
    Cell("256 calls in flight (µs)", "acall", callers=256): 3,
}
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
)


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

    targets = {cell.label: target for cell, target in TARGETS.items()} | {START: 2, MEMORY: 1}
    results = {}
    with vendor.running() as origin:
        for wire in ("openai", "gemini"):
            rivals = [peer for peer in peers if wire in peer.wires]
            libraries, url = [MODELBAY, FLOOR, *rivals], f"{origin}/{wire}/burst-200"
            cells = results[wire] = harness.cpu_per_call(libraries, wire, url, TARGETS, options.rounds, options.seconds)
            cells[START], cells[MEMORY] = harness.cold_starts(libraries, wire, url, options.rounds)
            rows = []
            for label, values in cells.items():
                lead = min((values[peer] for peer in rivals if values[peer] > 0), default=0) / values[MODELBAY]
                verdict = f"{lead:.1f}x" if lead >= targets[label] else f"{lead:.2f}x, missed"
                rows.append([label, *map(number, values.values()), verdict if lead else "-", f"{targets[label]:g}x"])
            harness.print_table([f"{wire} wire", *(library.label for library in libraries), "lead", "target"], rows)
    if options.chart:
        options.chart.write_text(chart.draw(results), encoding="utf-8")


if __name__ == "__main__":
    main()
