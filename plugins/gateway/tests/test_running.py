"""Starting, reloading, draining, and several workers."""

import json
import os
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.gateway import EVERY_NAME, catalog, wait_until
from support.routes import Models, says
from support.servers import valkey_server

CHAT = "/v1/chat/completions"


def hi(model="a", **more):
    return {"model": model, "messages": [{"role": "user", "content": "Hi"}], **more}


def workers_of(gateway):
    pid = gateway.process.pid
    return set(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


def is_listening(gateway):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", gateway.port)) == 0


@pytest.fixture
def models(vendor):
    return Models(vendor)


def test_without_keys_it_makes_one_and_listens_on_loopback(serve, models):
    gateway = serve(catalog([models.entry("a")], keys=[]))
    assert "http://127.0.0.1:" in gateway.log
    assert [gateway.send(CHAT, hi(), key)[0] for key in ("", re.search(r"mb-\S+", gateway.log)[0])] == [401, 200]


def test_calls_are_metered_under_the_keys_owner_and_tags(serve, models, tmp_path):
    keys = [EVERY_NAME | {"tags": {"team": "blue"}}]
    gateway = serve(catalog([models.entry("a", owner="platform")], keys=keys, usage_log="usage.jsonl"))
    gateway.send(CHAT, hi(metadata={"team": "red", "customer": "c-1"}))
    line = json.loads((tmp_path / "usage.jsonl").read_text())
    assert (line["name"], line["owner"], line["tags"]) == ("a", "search", {"team": "blue", "customer": "c-1"})


@pytest.mark.parametrize(
    ("entry", "keys", "arguments", "words"),
    [
        ({"limits": {"concurrency": 2}}, [EVERY_NAME], ["--workers", "2"], "Run one worker"),
        ({"limits": {"requests_per_minute": 2}}, [EVERY_NAME], ["--workers", "2"], "Permit the plugin `redis`"),
        ({}, [EVERY_NAME | {"models": ["b"]}], [], "'b', which is not in the catalog"),
        ({}, [EVERY_NAME, EVERY_NAME], [], "Give each its own"),
    ],
)
def test_it_refuses_to_start_and_says_what_is_needed(serve, models, entry, keys, arguments, words):
    gateway = serve(catalog([models.entry("a", **entry)], keys=keys), *arguments)
    assert (gateway.url, gateway.process.returncode) == (None, 1)
    assert words in gateway.log


@pytest.mark.parametrize("workers", ["1", "2"])
def test_sighup_reloads_names_and_keys_and_a_mistake_changes_nothing(serve, models, workers):
    gateway = serve(catalog([models.entry("a")]), "--workers", workers)
    gateway.reload(catalog([models.entry("b")], keys=[EVERY_NAME | {"key": "literal:new"}]))
    wait_until(lambda: gateway.log.count("was reloaded") == int(workers))
    gateway.reload(catalog([models.entry("b")], keys=[EVERY_NAME | {"models": ["gone"]}]))
    assert "was not reloaded" in gateway.log
    for _ in range(4):
        sent = gateway.send(CHAT, hi("b")), gateway.send(CHAT, hi("a"), "new"), gateway.send(CHAT, hi("b"), "new")
        assert [status for status, _ in sent] == [401, 404, 200]


@pytest.mark.parametrize("workers", ["1", "2"])
def test_sigterm_lets_calls_finish(serve, models, workers):
    models.play(a=says("Hel", "lo", gap=0.3))
    gateway = serve(catalog([models.entry("a")]), "--workers", workers)
    with ThreadPoolExecutor() as threads:
        call = threads.submit(gateway.send, CHAT, hi(stream=True))
        wait_until(lambda: models.asked)
        gateway.process.terminate()
        assert call.result()[1].endswith("[DONE]\n\n")
    assert (gateway.process.wait(60), is_listening(gateway)) == (0, False)


def test_a_dead_worker_is_replaced_and_none_outlives_the_supervisor(serve, models):
    gateway = serve(catalog([models.entry("a")]), "--workers", "2")
    wait_until(lambda: len(workers_of(gateway)) == 2)
    victim = min(workers_of(gateway))
    os.kill(victim, signal.SIGKILL)
    wait_until(lambda: len(workers_of(gateway) - {victim}) == 2)
    assert gateway.send(CHAT, hi())[0] == 200
    gateway.process.kill()
    wait_until(lambda: not is_listening(gateway))


@pytest.mark.server
def test_limits_hold_across_workers_through_redis(serve, models):
    with valkey_server() as valkey:
        entry = models.entry("a", limits={"requests_per_minute": 3})
        route = {"name": "quick", "alias": "a", "timeout": 20}
        plugins = {"redis": {"opts": {"url": valkey.url, "timeout": 15}}}
        gateway = serve(catalog([entry, route], plugins=plugins), "--workers", "3")
        with ThreadPoolExecutor(12) as threads:
            statuses = [status for status, _ in threads.map(lambda _: gateway.send(CHAT, hi("quick")), range(12))]
    assert sorted(statuses) == [200] * 3 + [429] * 9
