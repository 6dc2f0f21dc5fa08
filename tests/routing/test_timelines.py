"""Which member a route asks, and when."""

import asyncio

import pytest

import modelbay as mb
from modelbay.testing import Answer, FakeLlm
from support.stage import BAD_KEY, BUSY, DOWN, SILENT, SPENT

REFUSED = mb.PromptRefusedError("no")


@pytest.mark.parametrize(
    ("usual", "timeline"),
    [
        ({}, "a@0 b@8 c@9"),
        ({"b": 0.1}, "a@0 b@8 c@9"),
        ({"b": 0.1, "c": 0.1}, "a@0 b@10.8 c@11.1"),  # the first may be slow and healthy
        ({"a": 1, "b": 0.1, "c": 2}, "a@0 b@8 c@8.5"),
        ({"a": 1, "b": 1, "c": 4}, "a@0 b@6 c@6"),  # the last needs more time
        ({"a": 1, "c": 10}, "a@0 b@3 c@3"),
        ({"a": 7}, "a@0 b@8.85 c@9.64"),  # the first is within its usual time
        ({"a": 9}, "a@0 b@10.5 c@10.88"),
        ({"a": 20}, "a@0 b@8 c@9"),
    ],
)
def test_the_next_member_starts_in_time_beside_a_silent_one(stage, usual, timeline):
    stage.teach(**usual)
    stage.play(a=SILENT, b=SILENT, c=SILENT)
    assert stage.call(mb.FallbackLlm([stage.a, stage.b, stage.c]), timeout=12).timeline == timeline


def test_an_inner_route_is_left_the_time_of_its_slowest_member(stage):
    stage.teach(a=1, b=1, c=4)
    stage.play(a=SILENT)
    route = mb.FallbackLlm([stage.a, mb.BalanceLlm([stage.b, stage.c])])
    assert stage.call(route, timeout=12).timeline == "a@0 b@6 c@6"


@pytest.mark.parametrize(("usual", "waits"), [({}, [1, 2, 4, 8, 16, 16]), ({"a": 4}, [5.1, 10.2, 20.4])])
@pytest.mark.parametrize("nested", [False, True])
def test_each_overtaken_trial_gets_twice_the_time_until_one_is_answered(stage, usual, waits, nested):
    stage.teach(**usual)
    stage.play(c=mb.QuotaError("spent", retry_after=3000))
    stage.call(stage.c)
    route = mb.FallbackLlm([mb.FallbackLlm([stage.a, stage.c]) if nested else stage.a, stage.b])
    for _ in range(2):
        stage.play(a=[SPENT, SILENT])
        stage.call(stage.a)
        for seconds in waits:
            stage.wait(10.1)
            assert stage.call(route).timeline == f"a@0 b@{seconds}"
        stage.teach(a=usual.get("a", 0))


def test_with_every_circuit_open_a_pause_is_kept_and_a_stream_is_not_held_back(stage):
    stage.play(a=mb.RateLimitError("no", retry_after=60), b=[SPENT, Answer("Hel", DOWN)])
    route = mb.FallbackLlm([stage.a, stage.b])
    stage.call(route)
    result = stage.call(route, streamed=True)
    assert (result.attempts, result.shown) == ([("b", "failed")], "Hel")


@pytest.mark.parametrize(
    ("build", "scripts", "timeline"),
    [
        (lambda s: mb.FallbackLlm([s.a, s.b]), {"b": REFUSED}, "a@0 b@0"),
        (lambda s: mb.HedgeLlm([s.a, s.b], 1), {"b": 20}, "a@0 b@0"),
        (lambda s: mb.HedgeLlm([s.a, s.b, s.c], 1), {"b": 20, "c": BAD_KEY}, "a@0 b@0 c@1"),
        (lambda s: mb.FallbackLlm([mb.FallbackLlm([s.a, s.b]), s.c]), {"b": BAD_KEY, "c": BAD_KEY}, "a@0 b@0 c@0 a@5"),
    ],
)
def test_a_member_that_made_way_is_asked_again_only_when_all_others_have_failed(staged, build, scripts, timeline):
    stage = staged(a={"retries": 1})
    stage.play(a=[BUSY, 0], **scripts)
    assert stage.call(build(stage)).timeline == timeline


def test_a_full_queue_in_code_is_tried_once_more_when_the_others_have_failed(stage):
    stage.play(b=BAD_KEY)
    route = mb.FallbackLlm([mb.LimitedLlm(stage.a, mb.Limits(requests_per_minute=1)), stage.b])
    stage.call(route)
    assert stage.call(route, timeout=30).attempts == [("a", "skipped"), ("b", "failed"), ("a", "skipped")]
    assert stage.call(route, timeout=90).timeline == "b@0 a@61"


def test_which_error_stands_for_several(stage):
    stage.play(a=Answer(mb.InvalidRequestError("late"), delay=5), b=REFUSED, c=BAD_KEY, d=DOWN)
    assert type(stage.call(mb.HedgeLlm([stage.a, stage.b], 1)).error) is mb.PromptRefusedError
    assert type(stage.call(mb.FallbackLlm([stage.c, stage.d])).error) is mb.AllFailedError


@pytest.mark.parametrize(
    ("build", "step", "causes"),
    [
        (mb.FallbackLlm, SILENT, ["silence"]),
        (mb.FallbackLlm, mb.CapabilityError("cannot"), []),
        (lambda members: mb.HedgeLlm(members, 1), SILENT, []),
        (lambda members: mb.HedgeLlm(members, 1), DOWN, ["ServerError"]),
    ],
)
def test_only_a_fallback_that_tells_of_trouble_is_logged(stage, caplog, build, step, causes):
    stage.play(a=step)
    stage.call(build([stage.a, stage.b]), timeout=12)
    assert [message.split()[-1] for message in caplog.messages] == causes


@pytest.mark.parametrize(
    ("scripts", "timeout", "timeline", "seconds"),
    [
        ({"a": DOWN, "b": BAD_KEY}, None, "a@0 b@0 a@1 a@3", 3),
        ({"a": DOWN, "b": BAD_KEY}, 2.5, "a@0 b@0 a@1", 1),
        ({"a": BAD_KEY, "b": BAD_KEY}, None, "a@0 b@0", 0),
        ({"a": mb.ServerError("busy", retry_after=2), "b": BUSY}, None, "a@0 b@0 a@2 a@4", 4),
    ],
)
def test_a_retry_of_a_route_waits_only_where_that_can_help(stage, scripts, timeout, timeline, seconds):
    stage.play(**scripts)
    result = stage.call(mb.RetryLlm(mb.FallbackLlm([stage.a, stage.b]), backoff=1), timeout=timeout)
    assert (result.timeline, result.seconds) == (timeline, seconds)


def test_a_retry_in_code_leaves_a_long_wait_to_another_member_and_shares_tries_with_a_hedge(stage):
    stage.play(a=DOWN, c=DOWN)
    assert stage.call(mb.FallbackLlm([mb.RetryLlm(stage.a, 5, backoff=1), stage.b])).timeline == "a@0 a@1 b@1"
    stage.play(c=Answer(DOWN, delay=0.2))
    retry = mb.RetryLlm(stage.c, 2, backoff=1)
    assert stage.call(mb.HedgeLlm([retry, retry], 0.1)).timeline == "c@0 c@0.1 c@2.2"


def test_a_retry_in_code_has_a_budget_that_answers_fill(stage):
    retry = mb.RetryLlm(stage.a, 100, backoff=0)
    for _ in range(5):
        stage.call(retry)
    stage.play(a=DOWN)
    assert [len(stage.call(retry).attempts) for _ in range(2)] == [1 + 13, 1]


def test_a_route_lacks_only_what_all_its_members_lack(staged):
    stage = staged(
        a={"capabilities": {"tools": True, "image": False, "pdf": False, "embed": False}},
        b={"capabilities": {"tools": False, "pdf": False}},
    )
    route = mb.FallbackLlm([stage.a, stage.b], name="both")
    assert (route.capabilities.tools, route.capabilities.image, route.capabilities.pdf) == (True, None, False)
    assert (route.name, route.space, mb.Wrapper(stage.a, name="one").space) == ("both", "b", "a")


@pytest.mark.parametrize("kind", [mb.AuthenticationError, ValueError])
async def test_an_adapters_secret_is_in_no_error_of_a_call_or_a_probe(kind):
    secret = "hunter2-hunter2"

    class Leaky(FakeLlm):
        def values_to_redact(self):
            return [secret]

        async def probe(self):
            raise mb.AuthenticationError(f"not {secret}")

    route = mb.Wrapper(Leaky(kind(f"not {secret}")))
    for error in await asyncio.gather(route.probe(), route.agenerate("Hi"), return_exceptions=True):
        assert isinstance(error, Exception) and secret not in str(error)


def test_a_member_that_is_spent_or_deferred_is_no_alternative_on_a_second_path(staged):
    stage = staged(a={"retries": 1}, b={"retries": 1})
    route = mb.FallbackLlm([stage.a, stage.b, mb.Wrapper(stage.a)])
    stage.play(a=BAD_KEY, b=[BUSY, 0])
    assert stage.call(route).attempts == [("a", "failed"), ("b", "failed"), ("b", "ok")]
    stage.play(a=[BUSY, 0], c=0)
    assert stage.call(mb.FallbackLlm([stage.a, mb.Wrapper(stage.a), stage.c])).timeline == "a@0 c@0"


def test_a_request_that_a_limited_model_cannot_take_does_not_queue_for_it(staged):
    stage = staged(a={"capabilities": {"tools": False}})
    stage.play(a=10)
    llm = mb.LimitedLlm(stage.a, mb.Limits(concurrency=1))
    stage.start(llm)
    result = stage.call(llm, tools=[mb.Tool("look")])
    assert (type(result.error), result.seconds) == (mb.CapabilityError, 0)


def test_a_routers_function_has_until_the_earlier_of_the_two_timeouts(staged):
    async def own_timeout(request):
        raise TimeoutError("its own")

    stage = staged(a={"timeout": 10})
    router = mb.RouterLlm([stage.a], lambda request: asyncio.sleep(SILENT), name="auto")
    for timeout, ending in (5, ("caller", 5)), (20, ("total", 10)):
        result = stage.call(router, timeout=timeout)
        assert (result.error.phase, result.seconds, result.error.source) == (*ending, "auto")
    with pytest.raises(TimeoutError, match="its own"):
        stage.call(mb.RouterLlm([stage.a], own_timeout))


def test_a_caller_who_leaves_while_the_loser_of_a_race_ends_is_still_cancelled(stage):
    class SlowToEnd(FakeLlm):
        async def complete(self, request, call):
            try:
                await asyncio.sleep(SILENT)
            finally:
                await asyncio.sleep(5)

    call = stage.start(mb.HedgeLlm([SlowToEnd(), stage.b], 1))
    stage.wait(2)
    call.cancel()
    stage.wait(1)
    assert not call.done()
    stage.wait(5)
    assert call.cancelled()
