import asyncio
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import pytest
from pydantic import BaseModel

import modelbay
from modelbay import Meter, ServerError, TextDelta, ToolCall
from modelbay.testing import Answer, FakeLlm, isolated_registry
from support import acme


class City(BaseModel):
    name: str


@pytest.fixture(params=["memory", "file"])
def cached(request, tmp_path):
    """Boots `fast`, a cached entry on the given fake."""
    registries = []

    def cached(fake, wrap=None, opts=None, more=(), observers=()):
        opts = {"file": tmp_path / "cache.db" if request.param == "file" else None, **(opts or {})}
        entry = {"name": "fast", "provider": "fake", "target": "m", "retries": 0, "price": {"input": 1, "output": 1}}
        models = [{**entry, "wrap": [{"cache": wrap}]}, *more]
        catalog = {"providers": ["fake"], "plugins": {"cache": {"opts": opts}}, "models": models}
        registries.append(isolated_registry(catalog, fakes={"m": fake}, observers=observers))
        return registries[-1]

    yield cached
    for registry in registries:
        registry.close()


def test_a_hit_streams_has_its_value_and_costs_nothing(cached, ask):
    fake, meter = FakeLlm('{"name": "Paris"}'), Meter()
    llm = cached(fake, observers=[meter]).get("fast")
    first = ask(llm, output=City)
    spent = meter.by("name")["fast"].cost
    *deltas, hit = llm.stream("Hello", output=City)
    assert deltas == [TextDelta(first.text)] and hit.value == City(name="Paris") and hit.value is not first.value
    assert (len(fake.requests), hit.attempts, hit.usage.total_tokens, hit.name) == (1, (), 0, "fast")
    assert meter.by("name")["fast"].cost == spent > 0


def test_tool_calls_are_kept_and_any_difference_is_a_miss(cached):
    fake = FakeLlm(ToolCall("c1", "weather", {"city": "Oslo"}))
    llm = cached(fake).get("fast")
    requests = [{}, {"temperature": 0}, {"system": "Be brief"}, {"tools": [modelbay.Tool("weather")]}]
    for options in requests * 2:
        assert llm.generate("Hi", **options).tool_calls[0].arguments == {"city": "Oslo"}
    assert len(fake.requests) == len(requests)


def test_the_adapter_that_rewrote_a_schema_reads_the_hit(cached):
    class Boxed(FakeLlm):
        def parse_output(self, response, output):
            return output.parse(response.text.removeprefix("box:"))

    fake = Boxed('box:{"name": "Rome"}')
    llm = cached(fake).get("fast")
    assert [llm.generate("Hi", output=City).value.name for _ in range(2)] == ["Rome", "Rome"]
    assert len(fake.requests) == 1


@pytest.mark.parametrize(
    "bad",
    [
        Answer("Half", finish_reason="max_tokens"),
        Answer("No", finish_reason="safety"),
        Answer("Half", ServerError("gone")),
    ],
)
def test_no_failed_or_cut_answer_is_kept(cached, ask, bad):
    llm = cached(FakeLlm(bad, "Whole")).get("fast")
    with suppress(ServerError):
        assert ask(llm).finish_reason != "stop"
    assert ask(llm).text == "Whole"


def test_a_stream_that_the_caller_left_is_not_kept(cached):
    llm = cached(FakeLlm(Answer("One", "Two", gap=30), "Whole")).get("fast")
    with closing(llm.stream("Hi")) as stream:
        next(stream)
    assert llm.generate("Hi").text == "Whole"


def test_tenants_and_tags_never_share(cached):
    aliases = {"name": "{tenant}/fast", "tenants": ["a", "b"], "alias": "fast"}
    registry = cached(FakeLlm("1", "2", "3", "4", "5"), {"ignore_tags": ["trace"]}, more=[aliases])
    calls = [("a/fast", {}), ("b/fast", {}), ("fast", {"customer": "x"}), ("fast", {"customer": "y"})]
    for trace in "12":
        texts = [registry.get(name).generate("Hi", tags={**tags, "trace": trace}).text for name, tags in calls]
        assert texts == ["1", "2", "3", "4"]


def test_owners_that_a_wrapper_sets_never_share(cached):
    class For(modelbay.Wrapper):
        async def run(self, request, call):
            return await self.inner.run(request, call.derive(owner=self.owner))

    llm, texts = For(cached(FakeLlm("1", "2", "3")).get("fast")), []
    for owner in "abab":
        llm.owner = owner
        texts.append(llm.generate("Hi").text)
    assert texts == ["1", "2", "1", "2"]


def test_an_answer_expires(cached, monkeypatch):
    llm = cached(FakeLlm("Old", "New"), {"ttl": 100}).get("fast")
    start, texts = time.time(), []
    for seconds in (0, 99, 101):
        monkeypatch.setattr(time, "time", lambda seconds=seconds: start + seconds)
        texts.append(llm.generate("Hi").text)
    assert texts == ["Old", "Old", "New"]


def test_the_size_is_bounded(cached, tmp_path):
    fake = FakeLlm(lambda request: request.messages[0].text * 10_000)
    llm = cached(fake, opts={"max_megabytes": 0.2}).get("fast")
    for number in range(100, 130):
        llm.generate(str(number))
    assert llm.generate("129").attempts == () and llm.generate("100").attempts != ()


def test_many_calls_at_once_get_their_own_answers(cached):
    llm = cached(FakeLlm(lambda request: request.messages[0].text)).get("fast")
    prompts = [str(number % 50) for number in range(300)]

    async def ask_all():
        return await asyncio.gather(*map(llm.agenerate, prompts))

    assert [response.text for response in asyncio.run(ask_all())] == prompts
    assert not any(response.attempts for response in asyncio.run(ask_all()))


def on_acme(vendor, file=None, **keys):
    models = [acme.entry(vendor, **keys), {"name": "top", "fallback": ["fast"], "wrap": ["cache"]}]
    return {"providers": ["acme"], "plugins": {"cache": {"opts": {"file": file}}}, "models": models}


@pytest.mark.parametrize(
    ("change", "is_hit"),
    [
        ({"owner": "sales", "timeout": 5, "price": {"input": 1, "output": 1}}, True),
        ({"target": "acme-2"}, False),
        ({"settings": {"max_tokens": 5}}, False),
        ({"opts": {"api_version": "2"}}, False),
    ],
)
def test_a_changed_member_starts_afresh_after_a_reload_or_a_restart(vendor, tmp_path, change, is_hit):
    vendor.play(acme.answer())
    with modelbay.load(on_acme(vendor), plugins={"acme": acme}) as registry:
        registry.get("top").generate("Hi")
        registry.reload(on_acme(vendor, **change))
        assert (registry.get("top").generate("Hi").attempts == ()) == is_hit
    for keys in ({}, change):
        with modelbay.load(on_acme(vendor, tmp_path / "cache.db", **keys), plugins={"acme": acme}) as registry:
            response = registry.get("top").generate("Hi")
    assert (response.attempts == ()) == is_hit


BATCH = """
import os, sys, modelbay
from modelbay.testing import FakeLlm
entry = {"name": "m", "provider": "openai", "target": "m", "wrap": ["cache"]}
catalog = {"providers": ["openai"], "plugins": {"cache": {"opts": {"file": sys.argv[1]}}}, "models": [entry]}
fake = FakeLlm(lambda request: request.messages[0].text)
llm = modelbay.load(catalog, override={"m": fake}).get("m")
assert all(llm.generate(str(n)).text == str(n) for n in range(int(sys.argv[2])))
print(len(fake.requests), flush=True)
os._exit(0)
"""


def test_processes_share_a_file_and_a_crashed_batch_resumes(tmp_path):
    def start(count):
        return subprocess.Popen([sys.executable, "-c", BATCH, tmp_path / "cache.db", count], stdout=subprocess.PIPE)

    assert sum(int(process.communicate()[0]) for process in [start("30") for _ in range(3)]) >= 30
    assert int(start("50").communicate()[0]) == 20
    assert (tmp_path / "cache.db").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("name", "words"), [("other.db", "another program"), ("text", "not a database"), ("a/b", "No")]
)
def test_a_wrong_file_fails_the_boot_and_is_left_alone(vendor, tmp_path, name, words):
    (tmp_path / "text").write_text("words " * 100)
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE orders (id)")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(modelbay.CatalogError, match=words):
        modelbay.load(on_acme(vendor, tmp_path / name), plugins={"acme": acme})
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("damage", ["UPDATE answers SET response = x'00'", "DROP TABLE answers"])
def test_a_damaged_file_fails_no_call(vendor, tmp_path, damage):
    vendor.play(acme.answer("First"), acme.answer("Second"))
    with modelbay.load(on_acme(vendor, tmp_path / "cache.db"), plugins={"acme": acme}) as registry:
        registry.get("top").generate("Hi")
        with closing(sqlite3.connect(tmp_path / "cache.db", isolation_level=None)) as connection:
            connection.execute(damage)
        assert registry.get("top").generate("Hi").text == "Second"


FORKS = """
import asyncio, os, signal, sys, threading
from modelbay.testing import FakeLlm, isolated_registry

entry = {"name": "fast", "provider": "fake", "target": "m", "wrap": ["cache"]}
catalog = {"providers": ["fake"], "plugins": ["cache"], "models": [entry]}
llm = isolated_registry(catalog, fakes={"m": FakeLlm("Hi")}).get("fast")
inside = threading.Event()

def stop_inside_the_lock(frame, event, function):
    if event == "c_call" and function.__name__ == "move_to_end" and "modelbay_cache" in frame.f_code.co_filename:
        inside.set()
        threading.Event().wait()

def hit():
    sys.setprofile(stop_inside_the_lock)
    asyncio.run(llm.agenerate("Hello"))

llm.generate("Hello")
threading.Thread(target=hit, daemon=True).start()
inside.wait()
if not os.fork():
    signal.alarm(30)
    os._exit(llm.generate("Hello").text != "Hi")
os._exit(os.wait()[1] != 0)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_a_child_that_is_forked_during_a_hit_can_use_the_cache():
    assert subprocess.run([sys.executable, "-c", FORKS], timeout=120).returncode == 0
