"""A gateway's own CPU for a call, and its memory, beside other gateways. They take turns, one call at a time."""

import argparse
import asyncio
import json
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import aiohttp
import clients
import gateways
import harness
import replies
import vendor

MODEL = replies.MODELS["openai"]
ROUNDS = 9
ROUND_SECONDS = 0.4
PEERS = ["smg", "tensorzero", "litellm"]


class Gateway(NamedTuple):
    pid: int
    url: str
    model: str = MODEL


def commands(folder: Path, base_url: str, peers: list[str]) -> dict[str, list[str]]:
    """The command of each gateway that has one, without its port."""
    found = {
        "modelbay": gateways.modelbay_command(folder, [clients.catalog_entry("openai", base_url) | {"name": MODEL}])
    }
    for peer in [peer for peer in peers if peer != "tensorzero"]:
        harness.install(f"{peer}-gateway")
        found[peer] = [str(harness.python_of(f"{peer}-gateway").with_name(peer))]
    if "smg" in found:
        found["smg"] += ["launch", "--host", gateways.HOST, "--prometheus-host", gateways.HOST, "--backend", "openai"]
        found["smg"] += ["--prometheus-port", str(gateways.free_port()), "--worker-urls", base_url.removesuffix("/v1")]
        found["smg"] += ["--history-backend", "none", "--disable-health-check", "--disable-tokenizer-autoload"]
    if "litellm" in found:
        target = {"model": f"openai/{MODEL}", "api_base": base_url, "api_key": clients.KEY}
        config = {"model_list": [{"model_name": MODEL, "litellm_params": target}]}
        config_file = folder / "litellm.yaml"
        config_file.write_text(json.dumps(config | {"general_settings": {"master_key": clients.KEY}}))
        found["litellm"] += ["--config", str(config_file), "--host", gateways.HOST]
    return found


def start_tensorzero(stack: ExitStack, base_url: str) -> Gateway:
    harness.install("tensorzero")
    process = harness.start_script(
        stack, "tensorzero", "worker.py", "rust_clients.TensorZero", "openai", base_url, "http"
    )
    assert process.stdout
    return Gateway(process.pid, f"{process.stdout.readline().strip()}/chat/completions", "tensorzero::model_name::fast")


async def cpu_per_call(session: aiohttp.ClientSession, gateway: Gateway, streamed: bool) -> float:
    pid, url, model = gateway
    request = {"model": model, "messages": [{"role": "user", "content": "Hello"}], "stream": streamed}
    before, until, calls = gateways.cpu_seconds(pid), time.monotonic() + ROUND_SECONDS, 0
    while time.monotonic() < until:
        async with session.post(url, json=request) as response:
            text = await response.text()
        assert ("[DONE]" if streamed else replies.ANSWER) in text, text
        calls += 1
    return (gateways.cpu_seconds(pid) - before) / calls * 1e6


async def measure(running: dict[str, Gateway]) -> list[list[str]]:
    samples: dict[tuple[str, bool], list[float]] = {}
    async with aiohttp.ClientSession(headers={"authorization": f"Bearer {clients.KEY}"}) as session:
        for _ in range(1 + ROUNDS):
            for name, gateway in running.items():
                for streamed in (False, True):
                    samples.setdefault((name, streamed), []).append(await cpu_per_call(session, gateway, streamed))
    return [
        [
            name,
            *(harness.number(statistics.median(samples[name, streamed][1:])) for streamed in (False, True)),
            str(gateways.megabytes(gateway.pid)),
        ]
        for name, gateway in running.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    peers = parser.parse_args().peers
    with vendor.running() as origin, tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        running, base_url = {}, f"{origin}/openai/burst-200/v1"
        for name, command in commands(Path(folder), base_url, peers).items():
            process, url = stack.enter_context(gateways.running(command, Path(folder, f"{name}.log")))
            running[name] = Gateway(process.pid, url)
        if "tensorzero" in peers:
            running["tensorzero"] = start_tensorzero(stack, base_url)
        time.sleep(3)  # a peer listens before it has found its upstream
        rows = asyncio.run(measure(running))
    harness.print_table(["gateway", "short call (µs)", "200-chunk stream (µs)", "memory (MB)"], rows)


if __name__ == "__main__":
    main()
