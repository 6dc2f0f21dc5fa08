import asyncio
import random
from functools import partial

import pytest

from support.clocks import VirtualLoop, skipper
from support.routes import Models, result_of
from support.stage import Stage


@pytest.fixture
def models(vendor):
    return Models(vendor)


@pytest.fixture(params=[False, True], ids=["plain", "streamed"])
def ask(request):
    """Makes a call, plain or streamed, and gives its `Result`."""
    return lambda llm, *prompt, **options: result_of(llm, request.param, *prompt, **options)


@pytest.fixture
def abc(boot, models):
    """Makes the models a, b and c. Keywords of those names are their entries' keys; others are every entry's."""

    def abc(*routes, a=(), b=(), c=(), **keys):
        entries = [models.entry(name, **{**keys, **dict(own)}) for name, own in zip("abc", (a, b, c), strict=True)]
        return boot([*entries, *routes])

    return abc


@pytest.fixture
async def skip(monkeypatch):
    """Moves the clock on by so many seconds."""
    return skipper(monkeypatch)


@pytest.fixture
async def waits(monkeypatch, skip):
    """The seconds for which retries would have slept. The clock skips them instead."""
    waits = []
    loop, sleep = asyncio.get_running_loop(), asyncio.sleep

    async def skip_long_sleeps(seconds):
        if asyncio.get_running_loop() is loop and seconds > 0.1:
            waits.append(seconds)
            skip(seconds)
            seconds = 0
        await sleep(seconds)

    monkeypatch.setattr(asyncio, "sleep", skip_long_sleeps)
    return waits


@pytest.fixture
def staged(monkeypatch):
    """Makes a `Stage`. Back-offs have no jitter."""
    monkeypatch.setattr(random, "uniform", lambda low, high: 1)
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        yield partial(Stage, runner)


@pytest.fixture
def stage(staged):
    return staged()
