import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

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


async def answers(pool, count):
    return "".join([(await pool.agenerate("Hello")).text for _ in range(count)])


async def cancel(tasks):
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


async def test_calls_follow_the_weights_evenly(balance, ask):
    pool = balance({"a": 3, "b": 1, "c": 0})
    served = "".join([(await ask(pool)).response.text for _ in range(12)])
    assert all(Counter(served[start : start + 4]) == {"a": 3, "b": 1} for start in range(9))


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


async def open_circuit(models, pool, name="a"):
    models.play(**{name: fails()})
    while models.asked.count(name) < 5:
        await answers(pool, 1)


async def test_one_failure_takes_no_member_out(models, balance, ask):
    models.play(a=[fails(), says()])
    pool = balance(["a", "b"])
    assert (await ask(pool)).attempts == [("a", "failed"), ("b", "ok")]
    assert (await answers(pool, 6)).count("a") == 3


async def test_a_failing_member_gets_one_trial_call_for_each_cooldown(models, balance, skip):
    pool = balance(["a", "b"])
    await open_circuit(models, pool)
    skip(50)
    await answers(pool, 6)
    assert models.asked.count("a") == 5
    skip(51)
    assert await answers(pool, 6) == "bbbbbb"
    assert models.asked.count("a") == 6
    models.play(a=says())
    skip(101)
    assert (await answers(pool, 6)).count("a") == 3


async def test_a_model_called_directly_is_always_tried(models, abc):
    registry = abc({"name": "pool", "balance": ["a", "b"]})
    await open_circuit(models, registry.get("pool"))
    models.play(a=says())
    assert await answers(registry.get("pool"), 3) == "bbb"
    assert await answers(registry.get("a"), 1) == "a"


async def test_one_call_is_the_trial_while_the_others_go_elsewhere(models, balance, skip):
    pool = balance(["a", "b"])
    await open_circuit(models, pool)
    earlier = len(models.asked)
    models.play(a=STALL)
    skip(101)
    responses = await asyncio.gather(*(pool.agenerate("Hello") for _ in range(8)))
    assert [response.text for response in responses] == ["b"] * 8
    assert Counter(models.asked[earlier:]) == {"a": 1, "b": 8}


async def test_no_call_is_refused_while_every_circuit_is_open(models, balance, ask):
    models.play(a=fails(), b=fails())
    pool = balance(["a", "b"])
    assert all([(await ask(pool)).error for _ in range(6)])
    models.play(a=says(), b=says())
    assert all(result.response for result in await asyncio.gather(*(ask(pool) for _ in range(10))))


@pytest.mark.parametrize(
    "reply", [fails(400), fails(400, code="context_length_exceeded"), says("")], ids=["400", "context", "blank"]
)
async def test_errors_about_the_request_open_no_circuit(models, abc, ask, reply):
    models.play(a=reply)
    registry = abc()
    assert all([(await ask(registry.get("a"))).error for _ in range(12)])
    assert (registry.health()[0].circuit, registry.health()[0].failure_rate) == ("closed", 0)


async def test_a_callers_impatience_opens_no_circuit(models, abc, ask):
    models.play(a=STALL)
    registry = abc()
    for _ in range(12):
        assert (await ask(registry.get("a"), timeout=0.001)).error.phase == "caller"
    assert registry.health()[0].circuit == "closed"


async def test_a_member_with_a_bad_key_fails_no_call_and_is_soon_left_out(models, balance):
    models.play(a=fails(401))
    assert await answers(balance(["a", "b"]), 30) == "b" * 30
    assert models.asked.count("a") == 5


@pytest.mark.parametrize("hints", [(1, 60), (60, 1)])
async def test_the_later_of_two_hints_wins(models, balance, ask, hints):
    models.play(a=[fails(429, retry_after=hints[0], delay=0.1), fails(429, retry_after=hints[1], delay=0.15)])
    pool = balance(["a"], cooldown=1)
    await asyncio.gather(ask(pool), ask(pool))
    assert 40 < (await ask(pool)).error.retry_after <= 60
    assert len(models.asked) == 2


async def test_while_every_hint_lasts_the_error_has_the_earliest_and_no_other_callers_words(models, balance, ask):
    models.play(a=fails(429, "about a private prompt", retry_after=300), b=fails(429, retry_after=100))
    pool = balance(["a", "b"])
    assert (await ask(pool)).error.retry_after == 100
    result = await ask(pool)
    assert 80 < result.error.retry_after <= 100
    assert sorted(result.attempts) == [("a", "skipped"), ("b", "skipped")]
    assert "RateLimitError (HTTP 429)" in str(result.error)
    assert "private" not in str(result.error)
    assert models.asked == ["a", "b"]


async def test_a_pool_whose_circuits_are_open_is_passed_over(models, abc, ask):
    models.play(a=fails(), b=fails())
    route = abc({"name": "pool", "balance": ["a", "b"]}, {"name": "route", "fallback": ["pool", "c"]}).get("route")
    await answers(route, 5)
    assert (await ask(route)).attempts == [("c", "ok")]


async def test_a_member_that_lacks_a_capability_is_skipped_for_that_call_alone(balance, ask):
    pool = balance(["a", "b"], a={"capabilities": {"sampling": False}})
    assert (await ask(pool, temperature=0)).attempts == [("a", "skipped"), ("b", "ok")]
    assert "a" in await answers(pool, 2)
