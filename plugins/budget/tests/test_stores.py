import contextlib
import json
import os
import sqlite3
import subprocess
import sys
import time
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from modelbay import CatalogError, UnavailableError, hookimpl
from modelbay_budget import Account, Balance, Change, SpendStore
from support.routes import STALL, says
from support.servers import valkey_server

WORKER = """
import asyncio, sys, modelbay

async def main():
    async with modelbay.load(sys.argv[1]) as registry:
        print(flush=True)
        input()
        calls = [registry.get(sys.argv[2]).agenerate("Hi", max_tokens=2) for _ in range(int(sys.argv[3]))]
        results = await asyncio.gather(*calls, return_exceptions=True)
    assert {error.code for error in results if isinstance(error, Exception)} <= {"budget"}
    print(sum(isinstance(result, modelbay.LlmResponse) for result in results))

asyncio.run(main())
"""


@pytest.mark.parametrize("one_is_killed", [False, True])
def test_four_processes_with_a_thousand_calls_at_once(catalog, models, store, command, tmp_path, one_is_killed):
    models.play(b=STALL if one_is_killed else says())
    path = tmp_path / "catalog.yaml"
    path.write_text(json.dumps(catalog(usd=601, store=store)))
    with contextlib.ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        workers = [subprocess.Popen([sys.executable, "-c", WORKER, path, name, "250"], **pipes) for name in "baaa"]
        for worker in workers:
            stack.enter_context(worker)
            stack.callback(worker.kill)
            worker.stdout.readline()
        for worker in workers:
            worker.stdin.write("\n")
            while one_is_killed and "b" not in models.asked and worker.poll() is None:
                time.sleep(0.01)
        if one_is_killed:
            workers.pop(0).kill()
        answered = sum(int(worker.stdout.read()) for worker in workers)
    (row,) = command("--json")
    assert len(models.asked) <= 300 and (row["spent"], row["left"]) == (2 * answered, 1)
    # The vendor may bill the killed process's requests, so their reservations stay.
    assert row["reserved"] >= 2 * models.asked.count("b") > 0 if one_is_killed else answered == 300


SCRIPT = """
import os, modelbay
llm = modelbay.load("catalog.yaml").get("a")
llm.generate("Hi", max_tokens=3)
child = os.fork()
llm.generate("Hi", max_tokens=3)
if child:
    os.waitpid(child, 0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("start", ["", "from gevent import monkey; monkey.patch_all()"], ids=["threads", "gevent"])
def test_a_script_that_forks_and_closes_nothing_settles_all(catalog, store, command, tmp_path, start):
    (tmp_path / "catalog.yaml").write_text(json.dumps(catalog(store=store)))
    subprocess.run([sys.executable, "-c", start + SCRIPT], cwd=tmp_path, check=True, timeout=100)
    assert [(row["spent"], row["reserved"]) for row in command("--json")] == [(6, 0)]


def test_calls_are_refused_while_the_server_is_away(boot, catalog, models, caplog):
    with valkey_server() as valkey:
        llm = boot(catalog({"name": "safe", "fallback": ["a", "b"]}, store=valkey)).get("safe")
        llm.generate("Hi", max_tokens=2)
        valkey.kill()
        for _ in range(3):
            with pytest.raises(UnavailableError, match=f"store cannot be used: 127.0.0.1:{valkey.port}") as refused:
                llm.generate("Hi", max_tokens=2)
        assert (refused.value.code, models.asked, caplog.text.count("calls are refused")) == ("budget_store", ["a"], 1)
        valkey.start()
        assert llm.generate("Hi", max_tokens=2).text == "a"


def test_an_overdrawn_account_takes_settlements_and_no_reservation():
    accounts = [Account("all", "2030-01", "", 10)]
    assert [Change(accounts, amount).fits([Balance(spent=100)]) for amount in (-5, 0, 1)] == [True, True, False]


def test_another_plugins_store_is_logged_once_each_time_it_fails_or_returns(boot, catalog, caplog):
    store = Mock(SpendStore)
    plugin = SimpleNamespace(modelbay_spend_store=hookimpl(lambda: store))
    document = catalog({"name": "safe", "fallback": ["a", "b"]})
    document["plugins"]["own"] = {}
    with boot(document, plugins={"own": plugin}) as registry:
        for _ in range(2):
            registry.close()  # so that the last call has settled
            store.apply.side_effect = OSError("away")
            for _ in range(3):
                with pytest.raises(UnavailableError, match="cannot be used: away"):
                    registry.get("safe").generate("Hi", max_tokens=2)
            store.apply.side_effect = lambda changes: [[Balance()] for _ in changes]
            assert [registry.get("safe").generate("Hi", max_tokens=2).text for _ in range(2)] == ["a", "a"]
    assert ([message.split()[-1] for message in caplog.messages], store.close.call_count) == (["'away'", "back"] * 2, 2)
    document["plugins"]["second"] = {}
    with pytest.raises(CatalogError, match="several plugins"):
        boot(document, plugins={"own": plugin, "second": SimpleNamespace(**vars(plugin))})


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (None, "not a database"),
        ("CREATE TABLE orders (id)", "another program's database"),
        (f"CREATE TABLE t (a); PRAGMA application_id = {int.from_bytes(b'mbsp')}; PRAGMA user_version = 2", "upgrade"),
    ],
)
def test_a_file_that_is_something_else_refuses_calls_and_is_left_alone(boot, catalog, tmp_path, script, message):
    path = tmp_path / "spend.db"
    if script:
        with contextlib.closing(sqlite3.connect(path)) as file:
            file.executescript(script)
    else:
        path.write_text("Notes. " * 100)
    before = path.read_bytes()
    with pytest.raises(UnavailableError, match=message):
        boot(catalog()).get("a").generate("Hi", max_tokens=2)
    assert path.read_bytes() == before
