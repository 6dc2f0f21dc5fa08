"""Environments for the libraries, and measuring them in turns so that noise hits all alike."""

import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import NamedTuple

HERE = Path(__file__).parent
ROOT = HERE.parent
ADAPTERS = [str(ROOT / "plugins" / name) for name in ("openai_adapter", "vertex_adapter", "anthropic", "bedrock")]
PLUGINS = [str(ROOT / "plugins" / name) for name in ("budget", "gateway")]

ENVIRONMENTS = {
    "smg-gateway": ["smg"],
    "litellm-gateway": ["litellm[proxy]"],
    "modelbay": [str(ROOT), *ADAPTERS],
    "commands": [str(ROOT), *ADAPTERS, *PLUGINS],
    "floor": ["aiohttp", "pydantic"],
    "openai": ["openai[aiohttp]"],
    "google-genai": ["google-genai", "aiohttp"],
    "litellm": ["litellm"],
    "pydantic-ai": ["pydantic-ai-slim[openai,google]"],
    "any-llm": ["any-llm-sdk[openai,gemini]"],
    "langchain": ["langchain-openai", "langchain-google-genai"],
    "aimux": ["arcships-aimux"],
    "liter-llm": ["liter-llm"],
    "tensorzero": ["tensorzero"],
    "adk": [str(ROOT), *ADAPTERS, "google-adk", "litellm"],
    "langchain-bridge": [str(ROOT), *ADAPTERS, "langchain-openai"],
    "pydantic-ai-bridge": [str(ROOT), *ADAPTERS, "pydantic-ai-slim[openai]"],
}


#: Turns off the peers' telemetry and downloads.
QUIET = {
    "DO_NOT_TRACK": "1",
    "LITELLM_TELEMETRY_DISABLED": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "TENSORZERO_DISABLE_PSEUDONYMOUS_USAGE_ANALYTICS": "1",
}


class Library(NamedTuple):
    label: str
    client: str
    environment: str
    wires: tuple[str, ...] = ("openai", "gemini")


class Cell(NamedTuple):
    label: str
    method: str
    size: str = "short"
    callers: int = 1


#: Figures by the cell's label, then by library.
Results = dict[str, dict[Library, float]]


def python_of(environment: str) -> Path:
    return ROOT / ".nox" / "benchmark-environments" / environment / "bin" / "python"


def install(environment: str) -> dict[str, str]:
    """Make the environment, with this checkout's code as it is now, and return its packages' versions."""
    python, uv = python_of(environment), [sys.executable, "-m", "uv", "-q"]
    if not python.exists():
        subprocess.run([*uv, "venv", "--python", sys.executable, python.parents[1]], check=True)
    # uv builds a folder afresh each time that it is named on the command line.
    packages = ENVIRONMENTS[environment]
    subprocess.run([*uv, "pip", "install", "-p", python, "--no-sources", "--compile-bytecode", *packages], check=True)
    frozen = subprocess.check_output(
        [sys.executable, "-m", "uv", "pip", "freeze", "-p", python], text=True, stderr=subprocess.DEVNULL
    )
    return dict(line.split("==") for line in frozen.splitlines() if "==" in line)


def start_script(stack: ExitStack, environment: str, script: str, *arguments: str) -> subprocess.Popen[str]:
    """Run a script of this folder in `environment` and an empty folder. Closing `stack` closes its input and waits."""
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    command: list[str | Path] = [python_of(environment), HERE / script, *arguments]
    # Only these variables, so that no library finds ambient credentials or a proxy.
    variables = {"PATH": os.environ["PATH"], "HOME": folder, "PYTHONWARNINGS": "ignore", "RUST_LOG": "off", **QUIET}
    pipe = subprocess.PIPE
    return stack.enter_context(subprocess.Popen(command, cwd=folder, env=variables, text=True, stdin=pipe, stdout=pipe))


def start_worker(stack: ExitStack, library: Library, wire: str, url: str, *mode: str) -> subprocess.Popen[str]:
    return start_script(stack, library.environment, "worker.py", library.client, wire, url, *mode)


def read_figure(worker: subprocess.Popen[str]) -> float:
    assert worker.stdout
    return float(worker.stdout.readline())


def cpu_per_call(
    libraries: Sequence[Library], wire: str, url: str, cells: Iterable[Cell], rounds: int, seconds: float
) -> Results:
    """The median CPU microseconds per call, by cell and library, after a round to warm up."""
    with ExitStack() as stack:
        workers = {library: start_worker(stack, library, wire, url) for library in libraries}

        def ask(worker: subprocess.Popen[str], cell: Cell) -> float:
            print(cell.method, cell.size, cell.callers, seconds, file=worker.stdin, flush=True)
            return read_figure(worker) * 1e6

        results = {}
        for cell in cells:
            turns = [[ask(worker, cell) for worker in workers.values()] for _ in range(rounds + 1)]
            results[cell.label] = dict(zip(libraries, map(median, zip(*turns[1:], strict=True)), strict=True))
        return results


def cold_starts(
    libraries: Sequence[Library], wire: str, url: str, rounds: int
) -> tuple[dict[Library, float], dict[Library, float]]:
    """The median milliseconds from starting the process to the first answer, and megabytes by then, by library."""

    def once(library: Library) -> tuple[float, float]:
        with ExitStack() as stack:
            started = time.perf_counter()
            megabytes = read_figure(start_worker(stack, library, wire, url, "cold"))
            return (time.perf_counter() - started) * 1e3, megabytes

    _warm_up, *turns = [{library: once(library) for library in libraries} for _ in range(rounds + 1)]
    milliseconds = {library: median(turn[library][0] for turn in turns) for library in libraries}
    megabytes = {library: median(turn[library][1] for turn in turns) for library in libraries}
    return milliseconds, megabytes


def number(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "-"
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print("\n| " + " | ".join(header) + " |\n| --- |" + " ---: |" * (len(header) - 1))
    for row in rows:
        print("| " + " | ".join(row) + " |")
    sys.stdout.flush()
