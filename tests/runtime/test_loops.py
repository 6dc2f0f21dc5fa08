import asyncio
import contextvars
import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import modelbay
from modelbay.testing import Canned
from support import acme
from support.waiting import eventually

UNENDING = Canned.events([{"text": "a"}], end="stall")


def test_one_model_serves_several_loops_and_threads_and_keeps_no_dead_connections(acme_llm, vendor):
    vendor.play(acme.either)
    llm = acme_llm()

    def use(number):
        prompt = f"prompt {number}"
        answers = [asyncio.run(llm.agenerate(prompt)), llm.generate(prompt), list(llm.stream(prompt))[-1]]
        return {answer.text for answer in answers} == {prompt}

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(use, range(40)))
    assert eventually(lambda: vendor.open_connections <= 8)


async def test_blocking_calls_work_inside_a_running_loop(acme_llm, vendor):
    vendor.play(acme.answer(), UNENDING)
    llm = acme_llm()
    assert llm.generate("Hi").text == "Paris"
    events = llm.stream("Hi")
    assert next(events).text == "a"
    events.close()
    assert eventually(lambda: vendor.hung_up)


def test_a_blocking_call_from_inside_a_call_fails_instead_of_hanging(acme_llm):
    llm = acme_llm()
    with pytest.raises(modelbay.UsageError, match="await"):
        modelbay.RouterLlm([llm], lambda request: llm.generate("Which?").text).generate("Hi")


async def test_cancelled_abandoned_and_refused_streams_give_their_places_back(acme_llm, vendor):
    llm = acme_llm(limits={"concurrency": 2})
    tasks_before = asyncio.all_tasks()

    async def read(first):
        async for _ in llm.astream("Hi"):
            if first.is_set():
                break
            first.set()

    for number in range(102):
        first = asyncio.Event()
        vendor.play(Canned.json({}, 429) if number % 3 == 2 else UNENDING)
        if number % 3 == 1:
            first.set()
        task = asyncio.create_task(read(first))
        if number % 3 == 0:
            await first.wait()
            task.cancel()
        await asyncio.gather(task, return_exceptions=True)
    vendor.play(acme.answer())
    assert (await llm.agenerate("Hi", timeout=20)).text == "Paris"
    assert await asyncio.to_thread(eventually, lambda: len(vendor.hung_up) == 68)
    assert asyncio.all_tasks() == tasks_before


async def test_a_slow_reader_is_not_timed_out_or_cancelled(acme_llm, vendor):
    vendor.play(acme.stream("a", "b", gap=0.01))
    texts = []
    async for event in acme_llm(timeout=1).astream("Hi"):
        await asyncio.sleep(0.6)
        texts.append(event.text)
    assert texts == ["a", "b", "ab"]


def test_observers_run_in_the_callers_context(boot_acme, vendor):
    user, seen = contextvars.ContextVar("user"), []

    class Observer(modelbay.Observer):
        def on_call(self, record):
            seen.append(user.get())

    vendor.play(acme.either)
    llm = boot_acme([acme.entry(vendor)], observers=[Observer()]).get("fast")
    user.set("one")
    llm.generate("Hi")
    user.set("two")
    list(llm.stream("Hi"))
    assert seen == ["one", "two"]


async def test_many_calls_use_one_connection_and_closing_leaves_nothing(boot_acme, vendor):
    def in_one_piece(request):
        # A stream whose end lags behind its last event loses its connection, as it may on a busy machine.
        body = b"".join(acme.either(request).chunks)
        return Canned([body], headers={"content-length": str(len(body))})

    vendor.play(in_one_piece)
    threads_before = set(threading.enumerate())
    async with boot_acme([acme.entry(vendor)]) as registry:
        llm = registry.get("fast")
        counts = []
        for _ in range(2):
            for _ in range(250):
                await llm.agenerate("Hi")
                _ = [event async for event in llm.astream("Hi")]
            vendor.requests.clear()
            gc.collect()
            counts.append(len(gc.get_objects()))
        assert counts[1] - counts[0] < 250
        assert vendor.open_connections == 1
        llm.generate("Hi")
    assert eventually(lambda: vendor.open_connections == 0)
    assert set(threading.enumerate()) <= threads_before


def test_closing_ends_a_blocked_call_with_a_clear_error(boot_acme, vendor):
    vendor.play(Canned(end="stall"))
    registry = boot_acme([acme.entry(vendor)])
    with ThreadPoolExecutor(1) as pool:
        blocked = pool.submit(registry.get("fast").generate, "Hi")
        assert eventually(lambda: vendor.requests)
        registry.close()
        assert "closed" in str(blocked.exception(20))


async def test_closing_ends_an_awaited_call_and_does_not_send_it_again(boot_acme, vendor):
    vendor.play(Canned(end="stall"), acme.answer())
    async with boot_acme([acme.entry(vendor, retries=2)]) as registry:
        task = asyncio.create_task(registry.get("fast").agenerate("Hi"))
        assert await asyncio.to_thread(eventually, lambda: vendor.requests)
    with pytest.raises(modelbay.UsageError, match="closed"):
        await task
    assert len(vendor.requests) == 1


def test_an_exit_from_inside_a_call_reaches_the_caller_and_the_model_still_works(acme_llm, vendor):
    vendor.play(acme.answer())
    llm = acme_llm()
    with pytest.raises(SystemExit):
        modelbay.RouterLlm([llm], lambda request: sys.exit(3)).generate("Hi")
    assert llm.generate("Hi").text == "Paris"


def test_a_registry_that_closes_just_before_its_idle_loop_does_leaves_nothing(boot_acme, vendor, caplog):
    vendor.play(acme.answer())
    with asyncio.Runner() as runner, boot_acme([acme.entry(vendor)]) as registry:
        runner.run(registry.get("fast").agenerate("Hi"))
    assert eventually(lambda: vendor.open_connections == 0)
    assert caplog.text == ""


def test_a_registry_that_closes_as_the_last_step_of_its_loop_leaves_nothing(boot_acme, vendor, caplog):
    async def main():
        with boot_acme([acme.entry(vendor)]) as registry:
            await registry.get("fast").agenerate("Hi")

    vendor.play(acme.answer())
    asyncio.run(main())
    assert eventually(lambda: vendor.open_connections == 0)
    assert caplog.text == ""


def test_entries_that_share_a_url_and_a_connection_each_send_their_own_key(boot_acme, vendor):
    vendor.play(acme.answer())
    entries = [acme.entry(vendor) | {"name": name} for name in "ab"]
    for entry in entries:
        entry["opts"] = entry["opts"] | {"api_key": f"literal:key-of-{entry['name']}"}
    registry = boot_acme(entries)
    for name in "aabab":
        registry.get(name).generate("Hi")
    assert [request.headers["x-acme-key"] for request in vendor.requests] == [f"key-of-{name}" for name in "aabab"]
    assert vendor.open_connections == 1
