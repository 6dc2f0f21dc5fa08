"""Two registries stand for two processes here: they have nothing in common but the store."""

import asyncio
import os
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme
from redis import Redis

import modelbay as mb
from modelbay_redis import RedisLimitStore, RedisOptions
from support.routes import result_of, says, until
from support.servers import valkey_server

pytestmark = pytest.mark.server


@pytest.fixture
def process(boot, catalog, valkey):
    return lambda limits, url=None, **opts: boot(catalog(url or valkey.url, limits, **opts)).get("a")


@pytest.fixture
def admin(valkey):
    with Redis.from_url(valkey.url) as client:
        yield client


async def gets_through(llm, timeout=30, **options):
    result = await result_of(llm, False, timeout=timeout, **options)
    assert result.response or result.error.code == "limits"
    return result.response is not None


async def test_requests_are_shared_and_the_wait_is_known(process, notices):
    first, second = process({"requests_per_minute": 3}), process({"requests_per_minute": 3})
    assert [await gets_through(llm) for llm in (first, second, first, second, first)] == [True] * 3 + [False] * 2
    assert 35 < (await result_of(second, True, timeout=30)).error.retry_after <= 61
    assert notices() == []


async def test_another_prefix_counts_apart_and_every_key_expires(process, admin):
    assert [await gets_through(process({"requests_per_minute": 1}, prefix=p)) for p in "xyx"] == [True, True, False]
    keys = sorted(admin.keys())
    assert keys == [f"{p}{{limits:a}}:{kind}".encode() for p in "xy" for kind in ("requests", "tokens")]
    assert all(0 < admin.ttl(key) <= 61 for key in keys)


async def test_unused_tokens_go_back_to_the_fleet_and_used_ones_count(models, process, admin):
    first, second = process({"tokens_per_minute": 1000}), process({"tokens_per_minute": 1000})
    assert await gets_through(first, max_tokens=900)
    models.play(a=says(usage={"prompt_tokens": 90, "completion_tokens": 900}))
    assert await gets_through(second, max_tokens=900)
    await until(lambda: admin.hget("modelbay:{limits:a}:tokens", "total") == b"995")
    assert not await gets_through(first, timeout=0.1, max_tokens=10)


async def test_the_wait_is_for_as_many_requests_as_must_expire(valkey, admin):
    stores = [RedisLimitStore(RedisOptions(url=valkey.url, timeout=20)) for _ in range(2)]
    limits = mb.Limits(tokens_per_minute=100)
    for window, tokens in [(0.01, 0), (0.01, 10), (100, 30), (200, 30), (300, 30)]:
        stores[0].window = window
        assert callable(await stores[0].take("a", limits, tokens))
    await asyncio.sleep(0.02)
    waits = [await stores[1].take("a", limits, tokens) for tokens in (40, 41, 100)]
    waits.append(await stores[1].take("a", mb.Limits(requests_per_minute=2), 0))
    assert [round(wait, -2) for wait in waits] == [100, 200, 300, 200]
    assert callable(await stores[1].take("a", limits, 10))
    assert admin.hlen("modelbay:{limits:a}:tokens") == 5
    for store in stores:
        store.close()


async def test_a_refusal_by_the_store_is_not_counted_in_the_process(process, admin):
    first, second = process({"requests_per_minute": 1}), process({"requests_per_minute": 1})
    assert [await gets_through(llm) for llm in (first, second)] == [True, False]
    admin.flushall()
    assert [await gets_through(llm) for llm in (first, second)] == [False, True]


def test_bursts_from_several_threads_and_loops_use_one_connection(models, process, admin):
    both = [process({"requests_per_minute": 50}) for _ in range(2)]

    async def burst(llm):
        return sum(await asyncio.gather(*(gets_through(llm) for _ in range(30))))

    with ThreadPoolExecutor(4) as threads:
        assert sum(threads.map(lambda llm: asyncio.run(burst(llm)), both * 2)) == len(models.asked) == 50
    assert len(admin.client_list()) == len(both) + 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_shares_with_its_parent(process, notices):
    llm = process({"requests_per_minute": 3})
    llm.generate("Hello")
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if not child:
        try:
            os._exit(sum(asyncio.run(gets_through(llm)) for _ in range(3)))
        finally:
            os._exit(99)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2
    assert not asyncio.run(gets_through(llm))
    assert notices() == []


def test_closing_the_registry_ends_the_thread(boot, catalog, valkey):
    before = set(threading.enumerate())
    with boot(catalog(valkey.url, {"requests_per_minute": 3})) as registry:
        registry.get("a").generate("Hello")
        (thread,) = [thread for thread in set(threading.enumerate()) - before if thread.name == "modelbay-redis"]
    assert not thread.is_alive()


async def test_while_the_store_is_away_recent_calls_still_count_and_then_sharing_resumes(process, valkey, notices):
    limits = {"requests_per_minute": 4}
    first = process(limits)
    assert await gets_through(first)
    valkey.kill()
    assert [await gets_through(first) for _ in range(2)] == [True, True]
    await asyncio.sleep(0.6)  # a probe fails too
    assert len(notices()) == 1
    valkey.start()
    await until(lambda: len(notices()) == 2)
    assert "is back" in notices()[1]
    assert [await gets_through(first) for _ in range(2)] == [True, False]
    second = process(limits)
    assert [await gets_through(second) for _ in range(4)] == [True, True, True, False]


async def test_while_the_store_is_away_each_process_keeps_to_its_recent_share(process, valkey, notices):
    busy, quiet = (process({"requests_per_minute": 16}) for _ in range(2))
    assert all([await gets_through(llm) for llm in (busy, quiet, busy, busy, busy, busy, quiet, busy)])
    valkey.kill()
    more = [sum([await gets_through(llm) for _ in range(16)]) for llm in (busy, quiet)]
    assert more == [6, 2]


async def test_a_store_that_hangs_costs_one_short_wait(process, admin, notices):
    llm = process({"requests_per_minute": 100, "tokens_per_minute": 10_000}, timeout=0.1)
    admin.client_pause(120_000, all=False)
    assert all(await asyncio.gather(*(gets_through(llm) for _ in range(20))))
    assert all([await gets_through(llm) for _ in range(20)])
    assert len(notices()) == 1
    admin.client_unpause()
    await until(lambda: len(notices()) > 1)
    assert "is back" in notices()[1]


async def test_a_store_that_refuses_writes_is_reported_once(process, admin, notices):
    admin.config_set("maxmemory", 1)
    llm = process({"requests_per_minute": 5})
    assert await gets_through(llm)
    await asyncio.sleep(0.7)
    assert await gets_through(llm)
    (notice,) = notices()
    assert "maxmemory" in notice


async def test_a_caller_may_leave_while_the_store_is_asked(process, admin, notices):
    llm = process({"requests_per_minute": 2, "concurrency": 1})
    admin.client_pause(120_000, all=False)
    assert not await gets_through(llm, timeout=0.05)
    admin.client_unpause()
    assert await gets_through(llm)
    assert notices() == []


@pytest.mark.parametrize(("password", "shared"), [("canary-123", True), ("canary-wrong", False)])
async def test_a_password_is_used_and_never_logged(boot, catalog, monkeypatch, notices, password, shared):
    with valkey_server("--requirepass", "canary-123") as valkey:
        monkeypatch.setenv("URL", valkey.url.replace("//", f"//:{password}@"))
        both = [boot(catalog("env:URL", {"requests_per_minute": 1})).get("a") for _ in range(2)]
        assert [await gets_through(llm) for llm in both] == [True, not shared]
    assert ["AuthenticationError" in notice for notice in notices()] == ([] if shared else [True, True])
    assert "canary" not in str(notices())


@pytest.mark.parametrize("trusted", [True, False])
async def test_tls_checks_the_servers_certificate(boot, catalog, tmp_path, notices, trusted):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    files = ["--tls-cert-file", tmp_path / "server.pem", "--tls-key-file", tmp_path / "server.pem"]
    with valkey_server("--port", 0, "--tls-port", "{port}", "--tls-auth-clients", "no", *files) as valkey:
        url = valkey.url.replace("redis", "rediss") + (f"?ssl_ca_certs={tmp_path / 'ca.pem'}" if trusted else "")
        both = [boot(catalog(url, {"requests_per_minute": 1})).get("a") for _ in range(2)]
        assert [await gets_through(llm) for llm in both] == [True, not trusted]
    assert ["certificate" in notice for notice in notices()] == ([] if trusted else [True, True])
