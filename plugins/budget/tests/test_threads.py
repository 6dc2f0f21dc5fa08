"""The counts stay right wherever the store's thread, or a caller's, is interrupted by another."""

import asyncio
import contextlib
import os
import threading

import pytest

from modelbay import Usage, UsageError
from modelbay.testing import Answer, FakeLlm
from support.threads import every_switch


@pytest.fixture
def registry(boot, catalog):
    return boot(catalog(usd=1000), override={"a": FakeLlm(Answer("Hi", usage=Usage(0, 1)))})


@pytest.fixture
def spend(registry):
    """Spends a dollar. After the registry is closed, that starts the store's thread anew."""
    return lambda: asyncio.run(registry.get("a").agenerate("Hi", max_tokens=2, timeout=20))


def test_two_first_calls_start_one_thread_and_closing_ends_it(registry, spend):
    def started():
        return [thread for thread in threading.enumerate() if thread not in earlier and "budget" in thread.name]

    earlier = threading.enumerate()
    for switch in every_switch("_clerk"):
        switch.run(spend, spend)
        assert len(started()) == 1
        registry.close()
        assert not started()


def test_a_change_that_comes_while_the_thread_ends_is_not_left_waiting(registry, spend):
    def spend_unless_closed():
        with contextlib.suppress(UsageError):
            spend()

    for switch in every_switch("_clerk"):
        spend()
        switch.run(registry.close, spend_unless_closed)
        registry.close()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_disturbs_no_transaction(registry, spend, books):
    def fork():
        os.waitpid(os.fork() or os._exit(0), 0)

    for calls, switch in enumerate(every_switch("modelbay_budget._sqlite"), 1):
        switch.run(lambda: (spend(), registry.close()), fork)
        assert books(registry) == {"support": (calls, 0)}
