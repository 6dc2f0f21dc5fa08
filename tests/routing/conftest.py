import asyncio
from functools import partial
from types import SimpleNamespace

import pytest

from support.routes import Models, result_of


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
def waits(monkeypatch):
    """The seconds for which retries would have slept. They do not."""
    waits = []
    monkeypatch.setattr("modelbay.routing._retry.asyncio", SimpleNamespace(sleep=partial(_note, waits)))
    return waits


async def _note(waits, seconds):
    waits.append(seconds)
    await asyncio.sleep(0)
