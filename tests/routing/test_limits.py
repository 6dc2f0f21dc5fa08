import asyncio
import os
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

import modelbay as mb
from support.routes import STALL, breaks_after, fails, says, until


@pytest.fixture(params=["catalog", "code"])
def limited(request, abc):
    def limited(**limits):
        if request.param == "catalog":
            return abc(a={"limits": limits}).get("a")
        return mb.LimitedLlm(abc().get("a"), mb.Limits(**limits))

    return limited


@pytest.fixture
def short_minute(monkeypatch):
    monkeypatch.setattr(mb.LimitStore, "window", 0.3)


def used(tokens):
    return {"prompt_tokens": 1, "completion_tokens": tokens - 1, "total_tokens": tokens}


def prompts(models):
    return [request.json["messages"][0]["content"] for request in models.vendor.requests]


def held_back(result):
    return type(result.error) is mb.RateLimitError and result.error.code == "limits"


def most_at_once(attempts):
    ends = sorted([(a.started, 1) for a in attempts] + [(a.started + a.seconds, -1) for a in attempts])
    return max(sum(step for _, step in ends[: index + 1]) for index in range(len(ends)))


async def test_callers_wait_their_turn_in_order(models, limited, ask):
    llm = limited(concurrency=1)
    results = await asyncio.gather(*(ask(llm, str(number)) for number in range(8)))
    assert prompts(models) == list("01234567")
    assert most_at_once([result.response.attempts[0] for result in results]) == 1


def test_concurrency_holds_across_threads_and_event_loops(models, limited):
    models.play(a=says(delay=0.01))
    llm = limited(concurrency=3)

    async def several():
        return await asyncio.gather(*(llm.agenerate("Hello") for _ in range(6)))

    def work(number):
        return asyncio.run(several()) if number % 2 else [llm.generate("Hello"), list(llm.stream("Hello"))[-1]]

    with ThreadPoolExecutor(6) as threads:
        attempts = [response.attempts[0] for responses in threads.map(work, range(6)) for response in responses]
    assert (len(attempts), most_at_once(attempts)) == (24, 3)


async def test_a_wait_ends_with_the_deadline_and_sends_nothing(models, limited, ask):
    models.play(a=breaks_after("Hel", end="stall"))
    llm = limited(concurrency=1)
    stream = llm.astream("Hello")
    await anext(stream)
    for _ in range(2):
        result = await ask(llm, timeout=0.02)
        assert held_back(result)
        assert (result.attempts, models.asked) == ([("a", "skipped")], ["a"])
    await stream.aclose()


async def test_cancelled_failed_and_abandoned_calls_give_their_slots_back(models, limited):
    llm = limited(concurrency=2, requests_per_minute=1000)
    models.play(a=STALL)
    calls = [asyncio.create_task(llm.agenerate("Hello")) for _ in range(20)]
    await until(lambda: len(models.asked) == 2)
    for call in calls:  # each is cancelled just as, or just before, a slot is passed to it
        call.cancel()
        await asyncio.sleep(0)
    await asyncio.wait(calls)
    models.play(a=fails(429))
    await asyncio.gather(*(llm.agenerate("Hello") for _ in range(5)), return_exceptions=True)
    models.play(a=breaks_after("Hel", end="stall"))
    for _ in range(2):
        streams = [llm.astream("Hello", timeout=20) for _ in range(2)]
        assert [await anext(stream) for stream in streams] == [mb.TextDelta("Hel")] * 2
        for stream in streams:
            await stream.aclose()


def test_a_slot_passes_over_a_caller_whose_loop_has_ended(models, limited):
    models.play(a=[breaks_after("Hel", end="stall"), says()])
    llm = limited(concurrency=1)
    stream = llm.stream("Hello")
    next(stream)

    async def start_and_leave():
        waiting = asyncio.create_task(llm.agenerate("Hello"))
        await asyncio.sleep(0.01)
        return waiting

    assert asyncio.run(start_and_leave()).cancelled()
    stream.close()
    assert llm.generate("Hello", timeout=20).text == "a"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_does_not_inherit_slots_that_its_parent_holds(models, limited):
    models.play(a=[breaks_after("Hel", end="stall"), says()])
    llm = limited(concurrency=1)
    stream = llm.stream("Hello")
    next(stream)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if not child:
        try:
            os._exit(llm.generate("Hello", timeout=20).text != "a")
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    stream.close()


def test_requests_a_minute_hold_across_threads(limited, short_minute):
    llm = limited(requests_per_minute=4)
    first = threading.Barrier(4)

    def work(_):
        first.wait()
        return [asyncio.run(llm.agenerate("Hello")).attempts[0].started for _ in range(3)]

    with ThreadPoolExecutor(4) as threads:
        starts = sorted(start for some in threads.map(work, range(4)) for start in some)
    assert starts[8] - starts[0] > 0.45


async def test_a_wait_that_cannot_end_in_time_fails_at_once_with_the_time(models, limited, ask):
    llm = limited(requests_per_minute=2)
    assert all([(await ask(llm)).response for _ in range(2)])
    patient = asyncio.create_task(ask(llm))
    await asyncio.sleep(0.01)
    behind = await ask(llm, timeout=30)
    patient.cancel()
    await asyncio.wait([patient])
    for result in (behind, await ask(llm, timeout=30)):
        assert held_back(result)
        assert 35 < result.error.retry_after <= 61
    assert len(models.asked) == 2


async def test_every_retry_counts_as_a_request(models, abc, ask, waits):
    models.play(a=fails())
    result = await ask(abc(a={"retries": 5, "limits": {"requests_per_minute": 2}}).get("a"), timeout=30)
    assert result.attempts == [("a", "failed"), ("a", "failed"), ("a", "skipped")]


@pytest.mark.parametrize("limits", [{"requests_per_minute": 1}, {"tokens_per_minute": 5}])
@pytest.mark.parametrize("kind", ["fallback", "balance"])
async def test_a_model_with_no_room_in_time_leaves_the_call_to_another(abc, ask, limits, kind):
    registry = abc({"name": "route", kind: ["a", "b"]}, a={"limits": limits})
    await ask(registry.get("a"))
    assert (await ask(registry.get("route"), timeout=30)).attempts == [("a", "skipped"), ("b", "ok")]


async def test_tokens_are_held_until_the_real_count_is_known(models, limited, ask):
    models.play(a=says(usage=used(10), delay=0.02))
    llm = limited(tokens_per_minute=1000)
    results = await asyncio.gather(*(ask(llm, max_tokens=600, timeout=30) for _ in range(2)))
    assert most_at_once([result.response.attempts[0] for result in results]) == 1


@pytest.mark.parametrize(
    ("reply", "options"),
    [(says(usage=used(1000)), {}), (says(usage=None), {"max_tokens": 999})],
    ids=["real", "unknown"],
)
async def test_real_usage_counts_and_without_it_the_estimate(models, limited, ask, reply, options):
    models.play(a=reply)
    llm = limited(tokens_per_minute=1000)
    assert (await ask(llm, **options)).response
    assert held_back(await ask(llm, timeout=0.02))


async def test_a_refused_request_keeps_no_tokens_for_its_output(models, limited, ask):
    models.play(a=[fails(503), says()])
    llm = limited(tokens_per_minute=1000)
    assert type((await ask(llm, max_tokens=900)).error) is mb.ServerError
    assert (await ask(llm, max_tokens=900, timeout=20)).response


async def test_an_abandoned_stream_counts_the_text_that_had_arrived(models, limited, ask):
    models.play(a=breaks_after("word" * 1000, end="stall"))
    llm = limited(tokens_per_minute=1000)
    stream = llm.astream("Hello")
    await anext(stream)
    await stream.aclose()
    assert held_back(await ask(llm, timeout=0.02))


async def test_a_large_request_is_neither_refused_nor_starved(models, limited, short_minute):
    llm = limited(tokens_per_minute=100)
    await llm.agenerate("first")
    await asyncio.gather(llm.agenerate("large", max_tokens=5000), llm.agenerate("small"))
    assert prompts(models) == ["first", "large", "small"]


async def test_an_entry_counts_once_however_it_is_reached(models, boot, ask):
    entry = models.entry("acme/*", target=None, limits={"requests_per_minute": 2})
    registry = boot([entry, {"name": "other", "alias": "acme/one"}])
    results = [await ask(registry.get(name), timeout=30) for name in ("other", "acme/two", "acme/one")]
    assert list(map(held_back, results)) == [False, False, True]


async def test_tenants_count_apart(models, boot, ask):
    registry = boot([models.entry("{tenant}/a", target="a", tenants=["x", "y"], limits={"requests_per_minute": 1})])
    results = [await ask(registry.get(name), timeout=30) for name in ("x/a", "y/a", "x/a")]
    assert list(map(held_back, results)) == [False, False, True]


async def test_a_routes_limits_count_calls_and_not_attempts(models, abc, ask):
    models.play(a=fails())
    route = abc({"name": "route", "fallback": ["a", "b"], "limits": {"requests_per_minute": 2}}).get("route")
    results = [await ask(route, timeout=30) for _ in range(3)]
    assert list(map(held_back, results)) == [False, False, True]
    assert (results[0].response.name, results[2].error.source) == ("route", "route")
    assert "the `limits` of 'route'" in results[2].error.attempts[0].error


async def test_models_in_code_may_share_a_limiter(abc, ask):
    registry, limiter = abc(), mb.Limiter(mb.Limits(requests_per_minute=1))
    results = [await ask(mb.LimitedLlm(registry.get(name), limiter), timeout=30) for name in "ab"]
    assert list(map(held_back, results)) == [False, True]


@pytest.mark.parametrize("limits", [{"concurrency": 0}, {"requests_per_minute": 1.5}, {"tokens_per_minut": 5}])
def test_wrong_limits_fail_the_boot(abc, limits):
    with pytest.raises(mb.CatalogError, match=next(iter(limits))):
        abc(a={"limits": limits})
