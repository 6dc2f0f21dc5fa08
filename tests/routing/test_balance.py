import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from time import monotonic

import pytest

import modelbay as mb
from support.routes import STALL, fails, says, until


@pytest.fixture(params=["catalog", "code"])
def balance(request, abc):
    def balance(weights, cooldown=100, **keys):
        registry = abc({"name": "pool", "balance": weights, "cooldown": cooldown}, **keys)
        if request.param == "catalog":
            return registry.get("pool")
        members = {registry.get(name): weights[name] for name in weights} if isinstance(weights, dict) else None
        return mb.BalanceLlm(members or map(registry.get, weights), cooldown=cooldown)

    return balance


@pytest.fixture
def skip(monkeypatch):
    """Moves the breaker's clock on by so many seconds."""
    skipped = []
    for module in ("_balance", "_health"):
        monkeypatch.setattr(f"modelbay.routing.{module}.monotonic", lambda: monotonic() + sum(skipped))
    return skipped.append


async def answers(pool, count):
    return "".join([(await pool.agenerate("Hello")).text for _ in range(count)])


async def cancel(tasks):
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


async def test_calls_follow_the_weights_evenly(balance, ask):
    pool = balance({"a": 3, "b": 1, "c": 0})
    assert "".join([(await ask(pool)).response.text for _ in range(8)]) == "aabaaaba"


async def test_a_canary_gets_its_share_of_concurrent_calls(balance):
    pool = balance({"a": 19, "b": 1})
    responses = await asyncio.gather(*(pool.agenerate("Hello") for _ in range(60)))
    assert Counter(response.text for response in responses) == {"a": 57, "b": 3}


def test_threads_share_one_pool(balance):
    pool = balance(["a", "b"])
    with ThreadPoolExecutor(4) as threads:
        served = "".join(threads.map(lambda _: asyncio.run(answers(pool, 10)), range(4)))
    assert (len(served), set(served)) == (40, {"a", "b"})


async def test_a_member_that_is_stuck_gets_no_more_than_its_share(models, balance):
    models.play(a=STALL)
    pool = balance(["a", "b"])
    stuck = asyncio.create_task(pool.agenerate("Hello"))
    await until(lambda: models.asked)
    assert await answers(pool, 5) == "bbbbb"
    await cancel([stuck])


async def test_a_failing_member_rests_and_is_tried_again_later(models, balance, ask, skip):
    models.play(a=[fails(), fails(), says()])
    pool = balance(["a", "b"])
    assert (await ask(pool)).attempts == [("a", "failed"), ("b", "ok")]
    await answers(pool, 4)
    assert models.asked.count("a") == 1
    skip(101)
    assert await answers(pool, 6) == "bbbbbb"
    assert models.asked.count("a") == 2
    skip(101)
    assert (await answers(pool, 6)).count("a") == 3


async def test_a_model_called_directly_is_always_tried(models, abc):
    models.play(a=[fails(), says()])
    registry = abc({"name": "pool", "balance": ["a", "b"]})
    assert await answers(registry.get("pool"), 3) == "bbb"
    assert await answers(registry.get("a"), 1) == "a"


async def test_one_call_tries_a_rested_member_while_the_others_go_elsewhere(models, balance, skip):
    models.play(a=[fails(), STALL], b=[says(), STALL])
    pool = balance(["a", "b"])
    await answers(pool, 1)
    skip(101)
    calls = [asyncio.create_task(pool.agenerate("Hello")) for _ in range(8)]
    await until(lambda: len(models.asked) == 10)
    assert Counter(models.asked[2:]) == {"a": 1, "b": 7}
    await cancel(calls)
    models.play(a=says(), b=says())
    assert "a" in await answers(pool, 3)  # the cancelled trial has not rested it again


async def test_no_call_is_refused_while_every_member_is_on_trial(models, balance, ask, skip):
    models.play(a=[fails(), says()], b=[fails(), says()])
    pool = balance(["a", "b"])
    assert (await ask(pool)).error
    skip(101)
    assert all(result.response for result in await asyncio.gather(*(ask(pool) for _ in range(10))))


@pytest.mark.parametrize(
    "reply", [fails(400), fails(400, code="context_length_exceeded"), says("")], ids=["400", "context", "blank"]
)
async def test_an_error_about_the_request_rests_nobody(models, balance, ask, reply):
    models.play(a=[reply, says()])
    pool = balance(["a"])
    assert (await ask(pool)).error
    assert await answers(pool, 1) == "a"


async def test_cancellation_and_the_callers_own_timeout_rest_nobody(models, balance, ask):
    models.play(a=STALL)
    pool = balance(["a"])
    call = asyncio.create_task(ask(pool))
    await until(lambda: models.asked)
    await cancel([call])
    assert (await ask(pool, timeout=0.001)).error.phase == "caller"
    models.play(a=says())
    assert await answers(pool, 1) == "a"


async def test_a_member_with_a_bad_key_fails_one_call_and_then_rests(models, balance, ask):
    models.play(a=fails(401))
    pool = balance(["a", "b"])
    assert type((await ask(pool)).error) is mb.AuthenticationError
    assert await answers(pool, 3) == "bbb"


@pytest.mark.parametrize("hints", [(1, 60), (60, 1)])
async def test_the_later_of_two_rests_wins(models, balance, ask, hints):
    models.play(a=[fails(429, retry_after=hints[0], delay=0.1), fails(429, retry_after=hints[1], delay=0.15)])
    pool = balance(["a"], cooldown=1)
    await asyncio.gather(ask(pool), ask(pool))
    assert 40 < (await ask(pool)).error.retry_after <= 60
    assert len(models.asked) == 2


async def test_when_all_rest_the_error_has_the_earliest_time_and_no_other_callers_words(models, balance, ask):
    models.play(a=fails(429, "about a private prompt", retry_after=300), b=fails(500))
    pool = balance(["a", "b"])
    assert 80 < (await ask(pool)).error.retry_after <= 100
    result = await ask(pool)
    assert 80 < result.error.retry_after <= 100
    assert result.attempts == [("a", "skipped"), ("b", "skipped")]
    assert "after RateLimitError (HTTP 429)" in str(result.error)
    assert "private" not in str(result.error)
    assert models.asked == ["a", "b"]


async def test_a_resting_pool_falls_back_without_a_request(models, abc, ask):
    models.play(a=fails(), b=fails())
    route = abc({"name": "pool", "balance": ["a", "b"]}, {"name": "route", "fallback": ["pool", "c"]}).get("route")
    await ask(route)
    assert (await ask(route)).attempts == [("a", "skipped"), ("b", "skipped"), ("c", "ok")]
    assert models.asked == ["a", "b", "c", "c"]


async def test_a_member_that_lacks_a_capability_is_skipped_but_not_rested(balance, ask):
    pool = balance(["a", "b"], a={"capabilities": {"sampling": False}})
    assert (await ask(pool, temperature=0)).attempts == [("a", "skipped"), ("b", "ok")]
    assert "a" in await answers(pool, 2)
