import contextlib

import pytest

from modelbay.testing.conformance import Conformance
from support.toy_adapter import RECORDINGS, toy_provider


@pytest.fixture
def failures(caplog):
    """Runs checks of the suite on the adapter that `build` makes, and returns the messages of those that fail."""

    def failures(build, only="", plugins=None, **attributes):
        plugins = {"toy": toy_provider(build), **(plugins or {})}
        suite = type(
            "Suite", (Conformance,), {"provider": "toy", "recordings": RECORDINGS, "plugins": plugins} | attributes
        )
        found = {}
        for name in dir(suite):
            if name.startswith("test_") and only in name:
                instance = suite()
                with contextlib.contextmanager(suite.bench.__wrapped__)(instance) as bench:
                    try:
                        getattr(instance, name)(bench, *([caplog] if "secret" in name else []))
                    except pytest.fail.Exception as failure:
                        found[name.removeprefix("test_")] = str(failure)
        return found

    return failures
