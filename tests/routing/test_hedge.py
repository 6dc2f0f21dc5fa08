import asyncio
import itertools

import pytest

import modelbay as mb
from modelbay.testing import Canned
from support.routes import ROLE, STALL, breaks_after, chunk, fails, result_of, says, until


@pytest.fixture(params=["catalog", "code"])
def hedge(request, abc):
    def hedge(names, after, **keys):
        registry = abc({"name": "route", "hedge": list(names), "hedge_after": after}, **keys)
        return registry.get("route") if request.param == "catalog" else mb.HedgeLlm(map(registry.get, names), after)

    return hedge


async def test_an_answer_before_the_delay_costs_one_request(models, hedge, ask):
    assert (await ask(hedge("ab", 30))).attempts == [("a", "ok")]
    assert models.asked == ["a"]


@pytest.mark.parametrize("slow", [STALL, breaks_after(end="stall")], ids=["silent", "role only"])
async def test_the_first_answer_wins_and_the_loser_is_closed_and_recorded(models, hedge, ask, slow):
    models.play(a=slow, b=says(delay=0.05))
    tasks = asyncio.all_tasks()
    result = await ask(hedge("ab", 0.02))
    assert result.response.text == "b"
    assert result.attempts == [("a", "cancelled"), ("b", "ok")]
    assert asyncio.all_tasks() == tasks
    await until(lambda: models.hung_up == ["a"])


async def test_members_start_one_delay_apart(models, hedge):
    models.play(a=STALL, b=STALL)
    attempts = (await hedge("abc", 0.05).agenerate("Hello")).attempts
    assert [attempt.outcome for attempt in attempts] == ["cancelled", "cancelled", "ok"]
    assert attempts[2].started - attempts[0].started >= 0.09


async def test_the_primary_may_still_win(models, hedge, ask):
    models.play(a=says(delay=0.1), b=STALL)
    assert (await ask(hedge("ab", 0))).attempts == [("a", "ok"), ("b", "cancelled")]


@pytest.mark.parametrize("quick", [fails(500), fails(401), says("")], ids=["500", "401", "blank"])
async def test_a_quick_error_or_blank_does_not_win(models, hedge, ask, quick):
    models.play(a=says(delay=0.15), b=quick)
    result = await ask(hedge("ab", 0))
    assert result.response.text == "a"


async def test_a_failure_starts_the_next_at_once(models, hedge, ask):
    models.play(a=fails())
    assert (await ask(hedge("ab", 1000))).attempts == [("a", "failed"), ("b", "ok")]


async def test_a_refused_prompt_is_not_hedged(models, hedge, ask):
    models.play(a=fails(400, code="content_filter"))
    assert type((await ask(hedge("ab", 1000))).error) is mb.PromptRefusedError
    assert models.asked == ["a"]


async def test_when_all_fail_the_causes_are_in_the_order_of_the_members(models, hedge, ask):
    models.play(a=fails(503, delay=0.05), b=fails(404))
    assert [error.status for error in (await ask(hedge("ab", 0))).error.errors] == [503, 404]


async def test_a_model_hedged_against_itself_has_one_budget(models, hedge, ask):
    models.play(a=fails(delay=0.05))
    assert isinstance((await ask(hedge("aa", 0, retries=2))).error, mb.AllFailedError)
    assert models.asked == ["a"] * 3


async def test_a_model_without_retries_can_be_hedged_against_itself(models, hedge, ask):
    models.play(a=[STALL, says()])
    assert sorted((await ask(hedge("aa", 0.02))).attempts) == [("a", "cancelled"), ("a", "ok")]


async def test_a_stream_belongs_to_the_first_output_even_if_that_then_fails(models, hedge):
    models.play(a=STALL, b=breaks_after("Hel", gap=0.02))
    result = await result_of(hedge("ab", 0), True)
    assert type(result.error) is mb.TruncatedStreamError
    assert result.shown == result.error.partial.text == "Hel"
    assert result.attempts == [("a", "cancelled"), ("b", "failed")]


async def test_the_loser_is_closed_while_the_winner_still_streams(models, hedge):
    endless = Canned.events([ROLE, chunk("on")], gap=0.01, delay=0.05)
    models.play(a=STALL, b=endless.but(chunks=itertools.cycle(endless.chunks)))
    stream = hedge("ab", 0).astream("Hello")
    assert await anext(stream) == mb.TextDelta("on")
    await until(lambda: models.hung_up == ["a"])
    await stream.aclose()
    await until(lambda: models.hung_up == ["a", "b"])


async def test_leaving_a_stream_that_was_never_hedged_closes_it(models, hedge):
    models.play(a=breaks_after("Hel", end="stall"))
    stream = hedge("ab", 1000).astream("Hello")
    assert await anext(stream) == mb.TextDelta("Hel")
    await stream.aclose()
    await until(lambda: models.hung_up == ["a"])


@pytest.mark.parametrize("times", [1, 4])
async def test_cancelling_the_call_ends_every_member(models, hedge, times):
    models.play(a=STALL, b=STALL)
    tasks = asyncio.all_tasks()
    call = asyncio.create_task(hedge("ab", 0).agenerate("Hello"))
    await until(lambda: len(models.asked) == 2)
    for _ in range(times):
        call.cancel()
        await asyncio.sleep(0)
    await asyncio.wait([call])
    assert call.cancelled()
    assert asyncio.all_tasks() == tasks
    await until(lambda: sorted(models.hung_up) == ["a", "b"])


async def test_a_hedge_that_loses_to_another_records_its_own_members(models, abc, ask):
    models.play(a=STALL, b=STALL)
    inner = {"name": "inner", "hedge": ["a", "b"], "hedge_after": 0}
    result = await ask(abc(inner, {"name": "outer", "hedge": ["inner", "c"], "hedge_after": 0.2}).get("outer"))
    assert result.attempts == [("a", "cancelled"), ("b", "cancelled"), ("c", "ok")]


async def test_a_bug_in_a_member_is_not_hidden(models, abc):
    models.play(a=STALL)
    registry = abc()
    with pytest.raises(ZeroDivisionError):
        await mb.HedgeLlm([registry.get("a"), mb.RouterLlm([registry.get("b")], lambda _: 1 / 0)], 0).agenerate("Hi")
