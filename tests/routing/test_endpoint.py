"""The edges of one endpoint's breaker, retries, timeouts and limits."""

import asyncio

import pytest

import modelbay as mb
from modelbay.testing import Answer, FakeLlm
from support.routes import breaks_after
from support.stage import BAD_KEY, BUSY, DOWN, SILENT, SPENT
from support.threads import Caller

STOPS = Answer("Hel", "lo", gap=SILENT)
STEPS = {".": 0, "x": DOWN, "c": Answer("Hel", DOWN), "e": "", "k": BAD_KEY, "b": BUSY, "q": SPENT}
STEPS["r"] = mb.InvalidRequestError("no", status=400)


@pytest.mark.parametrize(
    ("calls", "circuit", "failure_rate"),
    [
        ("", "closed", 0),
        ("xx.xxx", "closed", 5 / 6),
        ("x." * 9 + "k", "open", 10 / 19),
        ("x." * 9 + "..x", "closed", 9 / 20),
        ("c.c.c", "closed", 3 / 5),
        ("c.c.c.x", "open", 4 / 7),
        ("xxxxx" + ".x" * 5, "closed", 5 / 10),
        ("rrrrr", "closed", 0),
        ("b", "closed", 1),
        ("q", "open", 1),
        ("qe", "closed", 0),
    ],
)
def test_what_opens_and_closes_a_circuit(stage, calls, circuit, failure_rate):
    for call in calls:
        stage.play(a=STEPS[call])
        stage.call(stage.a, streamed=True)
    assert (stage.health.circuit, stage.health.failure_rate) == (circuit, failure_rate)


def test_calls_from_before_a_circuit_opened_or_closed_do_not_change_it(stage):
    for steps, state in [([Answer(SPENT, delay=1), 2], ("open", 0.5)), ([1, Answer(DOWN, delay=2)], ("closed", 0))]:
        stage.play(a=steps)
        stage.start(stage.a)
        stage.call(stage.a)
        assert (stage.health.circuit, stage.health.failure_rate) == state


@pytest.mark.parametrize(
    ("limits", "step", "streamed", "timeout", "ending"),
    [
        ({}, SILENT, True, 0.4, ("caller", 0.4, 0)),
        ({}, SILENT, True, 0.6, ("caller", 0.6, 1)),
        ({}, STOPS, True, 9, ("caller", 9, 0)),
        ({"idle": 3}, SILENT, True, 9, ("idle", 3, 1)),
        ({"total": 0.3}, STOPS, True, 9, ("total", 0.3, 1)),
        ({"total": 0.3}, SILENT, False, 9, ("total", 0.3, 1)),
        ({"first_output": 20}, SILENT, True, 9, ("caller", 9, 1)),
        ({"first_output": 2}, SILENT, True, 9, ("first_output", 2, 1)),
        ({"first_output": 2, "idle": 3}, SILENT, False, 9, ("caller", 9, 1)),
        ({"first_output": 2, "idle": 3}, STOPS, True, 9, ("idle", 3, 1)),
    ],
)
def test_which_timeout_ends_a_call_and_whether_it_counts_as_a_failure(staged, limits, step, streamed, timeout, ending):
    stage = staged(a={"timeout": limits})
    stage.play(a=step)
    result = stage.call(stage.a, streamed, timeout=timeout)
    assert (result.error.phase, result.seconds, stage.health.failure_rate) == ending


def test_silence_is_no_failure_while_other_calls_are_answered(stage):
    stage.play(a=[1, SILENT])
    stage.start(stage.a)
    assert stage.call(stage.a, timeout=9).error and stage.health.failure_rate == 0


@pytest.mark.parametrize(
    ("usual", "calls", "step", "seconds"),
    [
        ([], 5, SILENT, 120),
        ([0.1], 5, SILENT, 15),
        ([3, 1], 5, SILENT, 30),
        ([], 4, SILENT, None),
        ([], 5, STOPS, None),
    ],
)
def test_an_endpoint_hangs_once_five_calls_have_shown_nothing_for_long(stage, usual, calls, step, seconds):
    for latency in usual:
        stage.teach(a=latency)
    stage.play(a=[step, SILENT])
    for _ in range(calls):
        stage.wait(1)
        stage.start(stage.a, streamed=True)
    stage.wait((seconds or 200) - 0.1)
    assert stage.health.circuit == "closed"
    stage.wait(0.2)
    assert stage.health.circuit == ("open" if seconds else "closed")


@pytest.mark.parametrize(
    ("answers", "pause", "error", "retries"),
    [
        (0, 0, mb.RateLimitError("no"), 20),
        (0, 0, BUSY, 20),
        (0, 0, mb.RateLimitError("no", retry_after=1), 52),
        (0, 0, mb.EmptyResponseError("no"), 52),
        (20, 0, DOWN, 34),
        (20, 5, DOWN, 25),
    ],
)
def test_the_retry_budget_of_a_burst(staged, answers, pause, error, retries):
    stage = staged(a={"retries": 1})
    for _ in range(answers):
        stage.call(stage.a)
    stage.wait(pause)
    stage.play(a=error)
    calls = [stage.start(stage.a) for _ in range(52)]
    stage.wait(10)
    assert sum(len(call.result().attempts) - 1 for call in calls) == retries


@pytest.mark.parametrize(
    ("steps", "timeline", "seconds"),
    [
        ([Answer(DOWN, delay=4)], "a@0 a@4.25 a@8.75", 10),
        ([mb.CallTimeoutError("the vendor's own"), 0], "a@0 a@0.25", 0.25),
        ([DOWN] * 3 + [mb.RateLimitError("no", retry_after=1)], "a@0 a@0.25 a@0.75 a@1.75 b@1.75", 1.75),
    ],
)
def test_retries_in_a_route_share_the_entrys_timeout(staged, steps, timeline, seconds):
    stage = staged(a={"retries": 5, "timeout": 10})
    stage.play(a=steps)
    result = stage.call(mb.FallbackLlm([stage.a, stage.b]))
    assert (result.timeline.removesuffix(" b@10"), result.seconds) == (timeline, seconds)


def test_a_queued_call_turns_away_if_the_circuit_has_opened_and_may_come_back(staged):
    stage = staged(a={"limits": {"concurrency": 1}})
    stage.play(a=[Answer(SPENT, delay=1), 0], b=BAD_KEY)
    stage.start(stage.a)
    assert stage.call(mb.FallbackLlm([stage.a, stage.b])).timeline == "a@0 b@1 a@1"


@pytest.mark.parametrize(
    ("first", "timeout", "seconds", "retry_after"),
    [(1, 4, 0, 3), (SILENT, 4, 0, 3.75), (Answer(DOWN, delay=0.9), 3.5, 3.5, None), (1, 5.3, 5, None)],
)
def test_a_queue_that_recent_calls_show_to_be_too_long_is_not_joined(staged, first, timeout, seconds, retry_after):
    stage = staged(a={"limits": {"concurrency": 2}})
    stage.wait(100)
    stage.play(a=[first, 1])
    stage.call(stage.a, timeout=1.25)
    for _ in range(8):
        stage.start(stage.a)
    result = stage.call(stage.a, timeout=timeout)
    assert (result.seconds, result.error and result.error.retry_after) == (seconds, retry_after)


@pytest.mark.parametrize(
    ("step", "tokens"),
    [
        (Answer("Hi", usage=mb.Usage(3, 4)), 7),
        (DOWN, 2),
        (SILENT, 52),
        (Answer("Hel", DOWN), 52),
        (mb.CapabilityError("cannot"), 0),
    ],
)
def test_the_tokens_that_a_call_leaves_in_the_window(staged, step, tokens):
    stage, store = staged(a={"settings": {"max_tokens": 50}}), mb.LocalLimitStore()
    stage.play(a=step)
    stage.call(mb.LimitedLlm(stage.a, mb.Limiter(mb.Limits(tokens_per_minute=100), store, "a")), timeout=1)
    assert (store.counted("a"), store.counted("b")) == ((1, tokens), (0, 0))


def test_a_call_waits_for_just_the_tokens_that_it_needs_and_keeps_no_slot_if_refused(staged):
    stage = staged(a={"limits": {"tokens_per_minute": 100, "concurrency": 1}})
    stage.play(a=Answer("Hi", usage=mb.Usage(0, 30), delay=10))
    for _ in range(3):
        stage.call(stage.a, max_tokens=28)
    refused = stage.call(stage.a, max_tokens=39, timeout=20)
    assert (refused.seconds, refused.error.retry_after) == (8, 33)
    assert stage.call(stage.a, max_tokens=39).timeline == "a@33"


@pytest.mark.parametrize("limits", [{"concurrency": 1}, {"requests_per_minute": 1}])
def test_a_queue_has_an_end(staged, monkeypatch, limits):
    monkeypatch.setattr("modelbay._calls._limiter.MAX_QUEUED", 3)
    stage = staged(a={"limits": limits})
    stage.play(a=10)
    for _ in range(4):
        stage.start(stage.a)
    assert "3 calls already wait" in str(stage.call(stage.a).error)


def test_warming_up_takes_the_callers_time_and_not_the_entrys(stage):
    class Cold(FakeLlm):
        async def warm_up(self):
            await asyncio.sleep(1000)

    assert stage.call(Cold("a")).seconds == 1000
    result = stage.call(Cold("a"), timeout=5)
    assert (result.seconds, result.error.phase, result.attempts) == (5, "caller", [("fake", "skipped")])


@pytest.mark.parametrize("kind", [mb.QuotaError, mb.RateLimitError])
def test_a_pause_is_reported_as_the_kind_of_error_that_asked_for_it(stage, kind):
    stage.play(a=kind("no", retry_after=60), b=BAD_KEY)
    stage.call(stage.a)
    refusal = next(e for e in stage.call(mb.FallbackLlm([stage.a, stage.b])).error.errors if e.source == "a")
    assert (type(refusal), refusal.retry_after) == (kind, 60)
    assert (stage.health.last_failure, stage.health.queued) == (kind.__name__, 0)


def test_an_open_circuit_names_its_latest_failure(stage):
    stage.play(a=[SPENT, DOWN])
    stage.call(stage.a)
    stage.call(stage.a)
    assert stage.health.last_failure == "ServerError"


def test_a_call_whose_circuit_opens_leaves_its_retries_until_the_others_have_failed(staged):
    stage = staged(a={"retries": 1})
    stage.play(a=[Answer(DOWN, delay=2), Answer(SPENT, delay=1), 0], b=BAD_KEY)
    routed = stage.start(mb.FallbackLlm([stage.a, stage.b]))
    stage.call(stage.a)
    stage.wait(5)
    assert routed.result().attempts == [("a", "failed"), ("b", "failed"), ("a", "ok")]


def test_a_call_that_gets_its_slot_too_late_is_not_sent_and_frees_it(staged):
    stage = staged(a={"limits": {"concurrency": 1}})
    stage.play(a=10)
    stage.start(stage.a)
    late = stage.call(stage.a, timeout=15)
    assert (late.attempts, late.seconds) == ([("a", "skipped")], 10)
    assert stage.call(stage.a).timeline == "a@0"


def test_a_waiter_whose_loop_has_closed_does_not_hold_up_the_next(stage):
    stage.play(a=10)
    llm = mb.LimitedLlm(stage.a, mb.Limits(concurrency=1))
    stage.start(llm)
    stage.wait(1)
    gone = Caller(llm).advance()
    gone.call._log_destroy_pending = False
    gone.loop.close()
    assert stage.call(llm, timeout=100).timeline == "a@9"


def test_a_timeout_of_the_warm_up_itself_is_not_swallowed(stage):
    class Broken(FakeLlm):
        async def warm_up(self):
            raise TimeoutError("its own")

    with pytest.raises(TimeoutError, match="its own"):
        stage.call(Broken("a"), timeout=5)


@pytest.mark.parametrize("name", ["a", "outer"])
async def test_a_loop_that_stalls_past_the_deadline_still_gives_what_had_arrived(models, abc, skip, name):
    models.play(a=breaks_after("Hel", end="stall"))
    routes = [{"name": "inner", "fallback": ["a", "b"]}, {"name": "outer", "fallback": ["inner", "c"]}]
    stream = abc(*routes).get(name).astream("Hi", timeout=20)
    assert (await anext(stream)).text == "Hel"
    skip(25)
    with pytest.raises(mb.CallTimeoutError) as caught:
        await anext(stream)
    assert caught.value.partial.text == "Hel"
    assert [attempt.outcome for attempt in caught.value.attempts] == ["failed"]
