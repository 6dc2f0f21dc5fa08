"""Fixtures that the tests of the core and of every plugin share."""

import json
import os
import signal

import pytest

import modelbay
from modelbay.testing import LoopbackVendor

# The embedded engine takes every core by default, and crawls when other tests want them too.
os.environ.setdefault("RAYON_NUM_THREADS", "1")


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and the programs that the tests interrupt would inherit that.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=["plain", "streamed"])
def ask(request):
    """Makes a call, plain or streamed, and gives its response."""

    def ask(llm, prompt="Hello", **options):
        return llm.generate(prompt, **options) if request.param == "plain" else list(llm.stream(prompt, **options))[-1]

    return ask


@pytest.fixture
def vendor():
    with LoopbackVendor() as vendor:
        yield vendor


@pytest.fixture
def boot(tmp_path):
    """Loads a catalog, given as YAML text or as data, and closes its registry after the test."""
    registries = []

    def boot(catalog, **options):
        path = tmp_path / "catalog.yaml"
        path.write_text(catalog if isinstance(catalog, str) else json.dumps(catalog, indent=1), encoding="utf-8")
        registries.append(modelbay.load(path, **options))
        return registries[-1]

    yield boot
    for registry in registries:
        registry.close()
