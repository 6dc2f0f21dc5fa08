"""The wall time of each of modelbay's commands, on a small and a large input. Prints a Markdown table."""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import clients
import gateways
import harness
import replies
import vendor

import modelbay

ROUNDS = 3
#: The catalog's entries, the lines to embed and the lines of the usage log.
SIZES = {"small": (1, 1, 1), "large": (1000, 1000, 100_000)}
COMMANDS = [
    "--help",
    "providers",
    "init --provider openai --target gpt-5.2",
    "new-plugin acme",
    "models",
    "explain m0",
    "diff catalog.yaml catalog.yaml",
    "schema",
    "check",
    "ask m0 Hello",
    "chat m0",
    "embed vectors lines.txt --output vectors.npy",
    "usage usage.jsonl",
    "budget",
    "serve",
]


def write_inputs(folder: Path, url: str, entries: int, texts: int, calls: int) -> None:
    entry = clients.catalog_entry("openai", url) | {"price": {"input": 1, "output": 2}}
    models = [entry | {"name": f"m{number}"} for number in range(entries)]
    models.append(entry | {"name": "vectors", "target": replies.EMBEDDING_MODEL})
    budget = {"budgets": [{"per": "all", "usd": 1000, "period": "day"}]}
    plugins = {"gateway": {"opts": {"keys": gateways.KEYS}}, "budget": {"opts": budget}}
    (folder / "catalog.yaml").write_text(json.dumps({"providers": ["openai"], "plugins": plugins, "models": models}))
    (folder / "lines.txt").write_text("".join(f"Parcel {number} left on Monday.\n" for number in range(texts)))
    with modelbay.load([entry], observers=[modelbay.Meter(folder / "usage.jsonl")]) as registry:
        registry.get("fast").generate("Hello", tags={"customer": "c-17"})
    (folder / "usage.jsonl").write_text((folder / "usage.jsonl").read_text() * calls)


def wall_ms(words: str, folder: Path) -> float:
    """Until the command ends, or for `serve` until it listens."""
    command = [str(harness.python_of("commands").with_name("modelbay")), *words.split()]
    with tempfile.TemporaryDirectory() as empty:
        started = time.perf_counter()
        if words == "serve":
            with gateways.running([*command, "--catalog", str(folder / "catalog.yaml")], folder / "gateway.log"):
                return (time.perf_counter() - started) * 1e3
        # These two refuse to overwrite what an earlier round has written.
        directory = empty if words.startswith(("init", "new-plugin")) else folder
        result = subprocess.run(command, cwd=directory, input="Hello\n", text=True, capture_output=True)
        assert result.returncode == 0, result.stderr
        return (time.perf_counter() - started) * 1e3


def main() -> None:
    os.environ["BENCHMARK_KEY"] = clients.KEY
    harness.install("commands")
    rows = [[f"`modelbay {words.split()[0]}`"] for words in COMMANDS]
    with vendor.running() as origin:
        for size in SIZES.values():
            with tempfile.TemporaryDirectory() as folder:
                write_inputs(Path(folder), f"{origin}/openai/burst-200", *size)
                for row, words in zip(rows, COMMANDS, strict=True):
                    row.append(harness.number(median(wall_ms(words, Path(folder)) for _ in range(ROUNDS))))
    harness.print_table(["wall time (ms)", *SIZES], rows)


if __name__ == "__main__":
    main()
