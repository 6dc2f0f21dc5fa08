import time
from email.utils import formatdate

import pytest

import modelbay as mb
from support.routes import STALL, fails, says


async def test_two_retries_by_default_make_three_requests(models, boot, ask, waits):
    entry = models.entry("a")
    del entry["retries"]
    models.play(a=fails(500, "the vendor's words"))
    result = await ask(boot([entry]).get("a"))
    assert models.asked == ["a"] * 3
    assert result.attempts == [("a", "failed")] * 3
    assert "the vendor's words" in str(result.error)
    assert len(waits) == 2


async def test_a_retry_that_works_shows_the_failure(models, abc, ask, waits):
    models.play(a=[fails(503), says()])
    result = await ask(abc(retries=2).get("a"))
    assert result.attempts == [("a", "failed"), ("a", "ok")]
    assert result.response.attempts[0].error == "HTTP 503: it broke"


async def test_the_back_off_doubles_up_to_a_ceiling_with_jitter(models, abc, waits):
    models.play(a=fails())
    with pytest.raises(mb.ServerError):
        await abc(retries=8).get("a").agenerate("Hello")
    assert all(most / 2 <= wait <= most for wait, most in zip(waits, [0.25, 0.5, 1, 2, 4, 8, 8, 8], strict=True))
    assert len(set(waits)) == 8


async def test_each_hint_is_waited_out(models, abc, ask, waits):
    date = formatdate(time.time() + 100, usegmt=True)
    hints = [fails(429, retry_after=hint) for hint in (1, 8, date)]
    models.play(a=[*hints, fails(429, "Please try again in 2.5s."), says()])
    assert (await ask(abc(retries=4).get("a"))).response.text == "a"
    assert all(
        least <= wait <= most for wait, least, most in zip(waits, (1, 8, 80, 2.5), (1.1, 8.8, 110, 2.75), strict=True)
    )


def test_a_hint_is_measured_at_the_vendor(models, abc):
    models.play(a=[fails(429, retry_after=0.4), says()])
    abc(retries=1).get("a").generate("Hello")
    first, second = models.vendor.requests
    assert second.at - first.at >= 0.4


@pytest.mark.parametrize("hint", ["-5", "soon", "nan", "inf", "Thu, 01 Jan 1970 00:00:00 GMT"])
async def test_a_useless_hint_means_the_normal_back_off(models, abc, waits, hint):
    models.play(a=[fails(429, retry_after=hint), says()])
    await abc(retries=1).get("a").agenerate("Hello")
    assert 0.125 <= waits[0] <= 0.25


@pytest.mark.parametrize(("keys", "options"), [({"timeout": 30}, {}), ({}, {"timeout": 30})])
async def test_a_hint_past_the_deadline_fails_at_once(models, abc, ask, waits, keys, options):
    models.play(a=fails(429, retry_after=60))
    result = await ask(abc(retries=2, **keys).get("a"), **options)
    assert (type(result.error), result.error.retry_after) == (mb.RateLimitError, 60)
    assert (models.asked, waits) == (["a"], [])


async def test_all_tries_share_one_deadline(models, abc, ask):
    models.play(a=[fails(), STALL])
    result = await ask(mb.RetryLlm(abc().get("a"), 50, backoff=0, timeout=0.3))
    assert result.error.phase == "total"
    assert "0.3 s" in str(result.error)
    assert len(result.attempts) <= 2


async def test_the_callers_timeout_ends_the_whole_route(models, abc, ask):
    models.play(a=STALL, b=STALL)
    result = await ask(abc({"name": "route", "fallback": ["a", "b"]}, retries=2).get("route"), timeout=0.05)
    assert result.error.phase == "caller"
    assert {outcome for _, outcome in result.attempts} <= {"failed", "cancelled"}


@pytest.mark.parametrize(("outer", "requests"), [(0, 3), (2, 3), (4, 5)])
async def test_nested_retries_take_the_largest_count_and_not_the_product(models, abc, ask, waits, outer, requests):
    models.play(a=fails(), b=fails())
    route = abc({"name": "route", "fallback": ["a", "b"]}, retries=2).get("route")
    await ask(mb.RetryLlm(mb.RetryLlm(route, outer), outer))
    assert (models.asked.count("a"), models.asked.count("b")) == (requests, requests)


async def test_a_model_that_two_paths_reach_has_its_tries_once(models, abc, ask, waits):
    models.play(a=fails(), b=fails())
    routes = [
        {"name": "left", "fallback": ["a", "b"]},
        {"name": "again", "alias": "a"},
        {"name": "right", "fallback": ["again", "b", "c"]},
        {"name": "both", "fallback": ["left", "right"]},
    ]
    assert (await ask(abc(*routes, retries=1).get("both"))).response.text == "c"
    assert models.asked == ["a", "a", "b", "b", "c"]


@pytest.mark.parametrize("reply", [fails(429, code="insufficient_quota"), fails(429, retry_after=60)])
async def test_an_outer_retry_leaves_out_a_model_that_must_not_be_asked_again(models, abc, waits, reply):
    models.play(a=reply, b=[fails(429, retry_after=0), says()])
    route = abc({"name": "route", "fallback": ["a", "b"]}).get("route")
    assert (await mb.RetryLlm(route).agenerate("Hello")).text == "b"
    assert models.asked == ["a", "b", "b"]
