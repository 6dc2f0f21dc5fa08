import pytest
from google.genai import types

import modelbay
from modelbay import DriftError, EmptyResponseError, FinishReason, TruncatedStreamError, Usage
from modelbay.testing import Canned
from support.google_wire import USAGE, answer, call, chunk, saying

THOUGHT = {"text": "Paris", "thought": True}
ERRORS = {
    "MALFORMED_FUNCTION_CALL": (modelbay.InvalidToolCallError, True),
    "UNEXPECTED_TOOL_CALL": (modelbay.InvalidToolCallError, True),
    "MALFORMED_RESPONSE": (modelbay.ServerError, True),
    "MISSING_THOUGHT_SIGNATURE": (modelbay.InvalidRequestError, False),
    "PUP_LIMITED_DISABLED": (modelbay.UnavailableError, False),
}


def test_every_reason_in_the_sdk_is_known(model, vendor):
    llm = model()
    for reason in {reason.value for reason in types.FinishReason} - ERRORS.keys():
        vendor.play(saying(answer("hi", finish=reason)))
        assert llm.generate("Hello").raw_finish_reason == reason


def test_an_unknown_reason_is_drift(model, vendor, ask):
    llm = model()
    vendor.play(saying(answer("hi", finish="melted")))
    with pytest.raises(DriftError) as caught:
        ask(llm)
    assert (caught.value.partial.text, caught.value.partial.raw_finish_reason) == ("hi", "melted")


@pytest.mark.parametrize("reason", ERRORS)
def test_reasons_that_are_errors(model, vendor, ask, reason):
    llm = model()
    vendor.play(saying(answer(call("rm", {}), finish=reason, finishMessage="Because")))
    with pytest.raises(ERRORS[reason][0], match=rf"\({reason}\): Because") as caught:
        ask(llm)
    assert caught.value.retryable is ERRORS[reason][1]
    assert not caught.value.partial.tool_calls and caught.value.partial.usage == Usage(10, 5)


@pytest.mark.parametrize(("raw", "reason"), [("SAFETY", "safety"), ("MAX_TOKENS", "max_tokens"), ("OTHER", "other")])
def test_an_abnormal_ending_runs_no_calls(model, vendor, ask, raw, reason):
    llm = model()
    vendor.play(saying(answer(call("rm", {}), finish=raw)))
    response = ask(llm)
    assert (response.finish_reason, response.raw_finish_reason, response.tool_calls) == (reason, raw, ())


@pytest.mark.parametrize(
    ("counts", "usage"), [({"promptTokenCount": 7, "totalTokenCount": 7}, Usage(7, 0)), ({"trafficType": "X"}, None)]
)
def test_a_blocked_prompt(model, vendor, ask, counts, usage):
    llm = model()
    vendor.play(saying({"promptFeedback": {"blockReason": "OTHER"}, "usageMetadata": counts}))
    response = ask(llm)
    assert (response.finish_reason, response.raw_finish_reason, response.usage) == (FinishReason.SAFETY, "OTHER", usage)


@pytest.mark.parametrize("parts", [(), ("",), (THOUGHT,)])
def test_a_stop_without_an_answer(model, vendor, ask, parts):
    strict, lenient = model(), model(allow_empty=True)
    vendor.play(saying(answer(*parts)))
    with pytest.raises(EmptyResponseError) as caught:
        ask(strict)
    assert caught.value.partial.reasoning == ("Paris" if THOUGHT in parts else "")
    assert ask(lenient).text == ""


def test_thinking_uses_up_the_limit(model, vendor, ask):
    llm = model()
    counts = {"promptTokenCount": 10, "thoughtsTokenCount": 500, "totalTokenCount": 510}
    vendor.play(saying(answer(finish="MAX_TOKENS", usage=counts, content={"role": "model"})))
    response = ask(llm)
    assert (response.finish_reason, response.usage) == (FinishReason.MAX_TOKENS, Usage(10, 500, None, 500))


def test_a_call_and_then_an_empty_stop(model, vendor):
    llm = model()
    vendor.play(Canned.events([chunk(call("weather")), answer("")]))
    response = list(llm.stream("Hello"))[-1]
    assert response.finish_reason is FinishReason.TOOL_CALLS and len(response.message.parts) == 1


@pytest.mark.parametrize(
    "events", [[chunk("He", usage=USAGE), chunk("l")], [answer("He"), chunk("l")]], ids=["no stop", "went on after it"]
)
def test_a_stream_without_a_last_reason_is_truncated(model, vendor, events):
    llm = model()
    vendor.play(Canned.events(events))
    with pytest.raises(TruncatedStreamError) as caught:
        list(llm.stream("Hello"))
    assert (caught.value.partial.text, caught.value.partial.usage) == ("Hel", Usage(10, 5))


def test_a_continuation_is_followed_up(model, vendor, sent, ask):
    llm = model(settings={"extra": {"gemini": {"labels": {"a": "b"}}}})
    vendor.play(
        saying(answer("One ", call("first"), finish="CONTINUATION", continuationToken="dG9rMQ==")),
        saying(answer("two ", finish="CONTINUATION", continuationToken="dG9rMg==")),
        saying(answer("three", call("second"))),
    )
    response = ask(llm)
    assert (response.text, response.usage, len(response.message.parts)) == ("One two three", Usage(30, 15), 4)
    assert [tool_call.name for tool_call in response.tool_calls] == ["first", "second"]
    assert [attempt.usage for attempt in response.attempts] == [Usage(10, 5)] * 3
    assert sent() == vendor.requests[0].json | {"continuationToken": "dG9rMg=="}


@pytest.mark.parametrize("end", [{}, {"end": "cut"}])
@pytest.mark.parametrize(("counts", "usage"), [(USAGE, Usage(20, 10)), (None, Usage(10, 5))])
def test_a_stream_that_breaks_at_a_checkpoint_is_resumed(model, vendor, sent, end, counts, usage):
    llm = model()
    first = Canned.events([chunk("One ", usage=counts, continuationToken="dG9r")]).but(**end)
    vendor.play(first, saying(answer("two")))
    *deltas, response = llm.stream("Hello")
    assert ("".join(delta.text for delta in deltas), response.text, response.usage) == ("One two", "One two", usage)
    assert sent()["continuationToken"] == "dG9r"


@pytest.mark.parametrize(("after", "requests"), [([chunk("more")], 1), ([], 2)], ids=["output after it", "no progress"])
def test_a_checkpoint_that_would_repeat_output_is_not_used(model, vendor, after, requests):
    llm = model()
    vendor.play(Canned.events([chunk("One "), chunk(continuationToken="dG9r"), *after]))
    with pytest.raises(TruncatedStreamError):
        list(llm.stream("Hello"))
    assert len(vendor.requests) == requests


def test_a_checkpoint_token_ends_nothing(model, vendor):
    llm = model()
    vendor.play(Canned.events([chunk("One ", continuationToken="dG9r"), answer("two")]))
    assert list(llm.stream("Hello"))[-1].text == "One two" and len(vendor.requests) == 1


@pytest.mark.parametrize(("token", "requests"), [({}, 1), ({"continuationToken": "c2FtZQ=="}, 2)])
def test_a_continuation_that_leads_nowhere_is_a_length_ending(model, vendor, token, requests):
    llm = model()
    vendor.play(saying(answer("x", finish="CONTINUATION", **token)))
    assert llm.generate("Hello").finish_reason is FinishReason.MAX_TOKENS and len(vendor.requests) == requests


def test_a_failed_continuation_keeps_what_came_before(model, vendor, ask):
    llm = model()
    vendor.play(saying(answer("One", finish="CONTINUATION", continuationToken="dG9r")), Canned([b"down"], 503))
    with pytest.raises(modelbay.ServerError) as caught:
        ask(llm)
    assert (caught.value.partial.text, caught.value.partial.usage) == ("One", Usage(10, 5))
