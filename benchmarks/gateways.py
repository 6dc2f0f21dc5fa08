"""Starting a gateway over a loopback vendor, and reading what its process uses."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import clients
from harness import QUIET

HOST = "127.0.0.1"
KEYS = [{"key": "env:BENCHMARK_KEY", "owner": "benchmark", "models": ["*"]}]


def free_port() -> int:
    with socket.create_server((HOST, 0)) as unused:
        return int(unused.getsockname()[1])


def modelbay_command(folder: Path, models: Sequence[dict[str, object]]) -> list[str]:
    """The command without its port. The catalog is `folder`/catalog.yaml."""
    providers = sorted({str(entry["provider"]) for entry in models if "provider" in entry})
    catalog = {"providers": providers, "plugins": {"gateway": {"opts": {"keys": KEYS}}}, "models": models}
    (folder / "catalog.yaml").write_text(json.dumps(catalog))
    return [sys.executable, "-m", "modelbay", "serve", "--catalog", str(folder / "catalog.yaml")]


@contextmanager
def running(command: Sequence[str], log: Path) -> Iterator[tuple[subprocess.Popen[bytes], str]]:
    """Run `command` with a free `--port`. Once it listens, gives the process and the URL of its Chat Completions."""
    port = free_port()
    environment = {**os.environ, **QUIET, "BENCHMARK_KEY": clients.KEY}
    with (
        log.open("w") as output,
        subprocess.Popen([*command, "--port", str(port)], stdout=output, stderr=output, env=environment) as process,
    ):
        try:
            while not _is_listening(port):
                assert process.poll() is None, log.read_text()
                time.sleep(0.01)
            yield process, f"http://{HOST}:{port}/v1/chat/completions"
        finally:
            process.kill()


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def cpu_seconds(pid: int) -> float:
    """The CPU time of the process's living threads, from the scheduler, which counts in nanoseconds."""
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def megabytes(pid: int) -> int:
    """The process's resident memory."""
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20
