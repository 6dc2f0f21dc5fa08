"""Calls one library through every outage, in that library's own environment.

    outage_clients.py LIBRARY ORIGIN SECONDS ROUTER_ARGUMENTS

Prints JSON: for each outage, the `Outcome` of each call.
"""

import asyncio
import importlib
import io
import json
import logging
import multiprocessing
import os
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import redirect_stdout
from typing import Any

import clients
import faulty_vendor
from outages import CALLS_A_SECOND, HEALTHY_CALLS, OUTAGES, TIMEOUT_SECONDS, Outage, Outcome
from replies import MODELS

#: From a prompt to the text of its answer.
Ask = Callable[[str], Awaitable[str]]


def with_modelbay(outage: Outage, urls: dict[str, str]) -> Ask:
    import modelbay

    os.environ["BENCHMARK_KEY"] = clients.KEY
    limits = {"limits": {"concurrency": outage.concurrency}} if outage.concurrency else {}
    members = [clients.catalog_entry("openai", url) | {"name": name, **limits} for name, url in urls.items()]
    routes: dict[str, dict[str, object]] = {
        "fallback": {"fallback": [*urls]},
        "pool": {"balance": [*urls]},
        "alone": {"alias": "first"},
    }
    llm = modelbay.load([*members, {"name": "route", **routes[outage.route]}]).get("route")

    async def ask(prompt: str) -> str:
        if outage.fault != "cut":
            return (await llm.agenerate(prompt, timeout=TIMEOUT_SECONDS)).text
        events = llm.astream(prompt, timeout=TIMEOUT_SECONDS)
        return "".join([event.text async for event in events if isinstance(event, modelbay.TextDelta)])

    return ask


def with_litellm(outage: Outage, urls: dict[str, str], arguments: dict[str, Any]) -> Ask:
    """A pool is two deployments under one name, and a fallback is one name for each."""
    from litellm import Router

    model = f"openai/{MODELS['openai']}"
    shared = {"model": model, "api_key": clients.KEY, "max_parallel_requests": outage.concurrency}
    deployments = [
        {"model_name": "first" if outage.route == "pool" else name, "litellm_params": shared | {"api_base": url}}
        for name, url in urls.items()
    ]
    fallbacks = [{"first": ["second"]}] if outage.route == "fallback" else []
    client = clients.AsyncChat()
    client.model = "first"
    client.acreate = Router(deployments, fallbacks=fallbacks, timeout=TIMEOUT_SECONDS, **arguments).acompletion
    send = client.astream if outage.fault == "cut" else client.acall
    return lambda prompt: send(client.prepare([("user", prompt)], []))


async def one_call(ask: Ask, number: int, delay: float) -> Outcome:
    due = time.monotonic() + delay
    await asyncio.sleep(delay)
    ticket, started = f"ticket-{number}", time.monotonic()
    try:
        is_answered = await ask(ticket) == "".join(faulty_vendor.pieces(ticket))
    except Exception:
        is_answered = False
    return Outcome(is_answered, time.monotonic() - started, started - due)


async def all_calls(position: int) -> list[Outcome]:
    library, origin, seconds, router_arguments = sys.argv[1:]
    outage = OUTAGES[position]
    names = ["first", "second"][: len(outage.shares)]
    urls = {name: f"{origin}/{position}/{member}" for member, name in enumerate(names)}
    if library == "modelbay":
        ask = with_modelbay(outage, urls)
    else:
        ask = with_litellm(outage, urls, json.loads(router_arguments))
    # The first call pays for the imports that a library leaves until then.
    first = await one_call(ask, 0, delay=0)
    assert first.is_answered, f"{library} fails before the outage: {outage.label}"
    # Each outage has its own moment in the second, so that their calls do not compete for a core.
    await asyncio.sleep((position / len(OUTAGES) - time.time()) % 1)
    numbers = range(HEALTHY_CALLS + int(seconds) * CALLS_A_SECOND)
    calls = await asyncio.gather(*(one_call(ask, number, number / CALLS_A_SECOND) for number in numbers))
    return calls[HEALTHY_CALLS:]


def play(position: int) -> list[Outcome]:
    with redirect_stdout(io.StringIO()):  # LiteLLM prints advice at each error
        return asyncio.run(all_calls(position))


if __name__ == "__main__":
    logging.disable()
    # Each outage has a process, since LiteLLM's routers share global state. Forks share the slow import.
    importlib.import_module(sys.argv[1])
    with multiprocessing.get_context("fork").Pool(len(OUTAGES)) as pool:
        print(json.dumps(pool.map(play, range(len(OUTAGES)), chunksize=1)), flush=True)
