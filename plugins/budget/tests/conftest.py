import contextlib
import json
import sqlite3
import subprocess
import sys

import pytest

from support.routes import Models
from support.servers import valkey_server


@pytest.fixture
def models(vendor):
    return Models(vendor)


@pytest.fixture(params=["sqlite", "valkey"])
def store(request):
    """The Valkey server, or `None` for the file."""
    with valkey_server() if request.param == "valkey" else contextlib.nullcontext() as server:
        yield server


@pytest.fixture
def catalog(models):
    """`a` and `b` cost a dollar for each output token, so the vendor's usual answer costs two."""

    def catalog(*entries, usd=10, budgets=None, store=None, keys=(), **opts):
        budgets = budgets or [{"per": "owner", "usd": usd, "period": "month"}]
        plugins = {"budget": {"opts": {"budgets": budgets, **opts}}}
        if store:
            plugins["redis"] = {"opts": {"url": store.url}}
        keys = {"owner": "support", "price": {"input": 0, "output": 1_000_000}, **dict(keys)}
        own = [models.entry(name, **keys) for name in "ab"]
        return {"plugins": plugins, "providers": {"openai-compatible": {}}, "models": [*own, *entries]}

    return catalog


@pytest.fixture
def command(tmp_path):
    def command(*arguments):
        line = [sys.executable, "-m", "modelbay", "budget", "--catalog", tmp_path / "catalog.yaml", *arguments]
        done = subprocess.run(line, capture_output=True, text=True, check=True)
        return json.loads(done.stdout) if "--json" in arguments else done.stdout

    return command


@pytest.fixture
def books(tmp_path):
    """Closes a registry, and gives the dollars that each holder has spent and reserved."""

    def books(registry):
        registry.close()
        with contextlib.closing(sqlite3.connect(tmp_path / "spend.db")) as file:
            rows = file.execute("SELECT holder, spent / 1e9, reserved / 1e9 FROM spend")
            return {holder: (spent, reserved) for holder, spent, reserved in rows}

    return books
