"""What is retried and what falls back: a primary with two retries, and a healthy fallback."""

import socket

import pytest

import modelbay as mb
from modelbay.testing import Canned
from support.routes import ROLE, STALL, USAGE, breaks_after, chunk, fails, result_of, says

pytestmark = pytest.mark.usefixtures("waits")

ROUTE = {"name": "route", "fallback": ["a", "b"]}
TOOL = mb.Tool(name="look", description="Looks.", parameters={"type": "object", "properties": {}})


def either(document, *events):
    return lambda request: Canned.events(events) if request.json.get("stream") else Canned.json(document)


def message(finish="stop", **fields):
    choice = {"index": 0, "message": {"role": "assistant", **fields}, "finish_reason": finish}
    return {"choices": [choice], "usage": USAGE}


OVERLOADED = {"error": {"message": "overloaded", "code": 503}}
BAD = {"error": {"message": "no such parameter", "code": 400}}

RETRIED = {
    "reset": (Canned(end="reset"), "ConnectionFailedError"),
    "hang-up": (Canned(end="cut"), "ConnectionFailedError"),
    "408": (fails(408), "CallTimeoutError"),
    "429": (fails(429), "RateLimitError"),
    "429 that mentions quota": (fails(429, "Quota exceeded for requests per minute"), "RateLimitError"),
    "429 that mentions tokens": (fails(429, "Too many tokens, please wait"), "RateLimitError"),
    "500": (fails(500), "ServerError"),
    "503": (fails(503), "ServerError"),
    "529": (fails(529), "ServerError"),
    "520 from a CDN": (Canned([b"<html>Unknown error</html>"], 520), "ServerError"),
    "5xx inside a 200": (either(OVERLOADED, ROLE, OVERLOADED), "ServerError"),
    "empty": (says(""), "EmptyResponseError"),
}
ONLY_FALLS_BACK = {
    "renamed field": (either(message(output="hi"), chunk(output="hi"), chunk(finish="stop"), "[DONE]"), "DriftError"),
    "unknown finish reason": (says("", finish="melted"), "DriftError"),
    "no usage": (says("", usage=None), "DriftError"),
    "HTML": (Canned([b"<html>Welcome</html>"]), "ProtocolError"),
    "quota": (fails(429, code="insufficient_quota"), "QuotaError"),
    "low credit": (fails(400, "Your credit balance is too low"), "QuotaError"),
    "context": (fails(400, code="context_length_exceeded"), "ContextLengthError"),
    "model gone": (fails(404), "ModelNotFoundError"),
}
REJECTED = {
    "bad request": (fails(400), "InvalidRequestError"),
    "too long, in unknown words": (fails(422, "das ist zu lang"), "InvalidRequestError"),
    "overlong id": (fails(400, "tool_call_id: string too long, maximum length 40"), "InvalidRequestError"),
    "400 inside a 200": (either(BAD, ROLE, BAD), "InvalidRequestError"),
    "401": (fails(401), "AuthenticationError"),
    "403": (fails(403), "AuthenticationError"),
}


@pytest.fixture
def route(abc):
    return abc(ROUTE, retries=2, require_usage=True).get("route")


def errors_of(result):
    return [attempt.error_type for attempt in result.response.attempts]


@pytest.mark.parametrize("case", RETRIED)
async def test_retried_and_then_falls_back(models, route, ask, case):
    reply, error = RETRIED[case]
    models.play(a=reply)
    result = await ask(route)
    assert result.response.text == "b"
    assert models.asked == ["a", "a", "a", "b"]
    assert errors_of(result) == [error] * 3 + [None]


@pytest.mark.parametrize("case", ONLY_FALLS_BACK | REJECTED)
async def test_falls_back_without_a_retry(models, route, ask, case):
    reply, error = (ONLY_FALLS_BACK | REJECTED)[case]
    models.play(a=reply)
    result = await ask(route)
    assert result.response.text == "b"
    assert models.asked == ["a", "b"]
    assert errors_of(result) == [error, None]


@pytest.mark.parametrize("case", REJECTED)
async def test_when_all_reject_a_request_the_caller_gets_the_first_error(models, route, ask, case):
    reply, error = REJECTED[case]
    models.play(a=reply, b=fails(400, "the second opinion"))
    result = await ask(route)
    assert (type(result.error).__name__, result.error.source) == (error, "a")
    assert result.attempts == [("a", "failed"), ("b", "failed")]


async def test_a_rejected_request_goes_to_no_replica_of_the_same_model(models, abc, ask):
    models.play(a=fails(400, "no such parameter"))
    route = abc({"name": "route", "fallback": ["a", "b", "c"]}, b={"target": "a"}).get("route")
    assert (await ask(route)).attempts == [("a", "failed"), ("b", "skipped"), ("c", "ok")]
    assert models.asked == ["a", "c"]


async def test_a_rejected_request_goes_to_the_same_model_on_another_account(models, abc, ask):
    models.play(a=[fails(400, "kein Guthaben"), says()])
    route = abc(ROUTE, b={"target": "a", "opts": {"api_key": "literal:other"}}).get("route")
    assert (await ask(route)).attempts == [("a", "failed"), ("b", "ok")]


async def test_a_refused_prompt_goes_nowhere_else(models, route, ask):
    models.play(a=fails(400, code="content_filter"))
    assert type((await ask(route)).error) is mb.PromptRefusedError
    assert models.asked == ["a"]


async def test_a_request_found_malformed_locally_goes_nowhere_else(models, route, ask):
    result = await ask(route, [mb.Message.tool(mb.ToolResult("no-such-call", "sunny"))])
    assert type(result.error) is mb.InvalidRequestError
    assert (len(result.attempts), models.asked) == (1, [])


@pytest.mark.parametrize(("raw", "reason"), [("length", "max_tokens"), ("content_filter", "safety")])
@pytest.mark.parametrize("text", ["", "Half"])
async def test_a_limit_or_a_safety_stop_is_an_answer(models, route, ask, raw, reason, text):
    models.play(a=says(text, finish=raw))
    response = (await ask(route)).response
    assert (response.finish_reason, response.text, models.asked) == (reason, text, ["a"])


async def test_a_refused_connection(abc, ask):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        opts = {"base_url": f"http://127.0.0.1:{unused.getsockname()[1]}/v1"}
        result = await ask(abc(ROUTE, a={"opts": opts, "retries": 2}).get("route"))
    assert errors_of(result) == ["ConnectionFailedError"] * 3 + [None]


async def test_a_server_that_goes_quiet_is_retried_only_if_there_is_no_other(models, abc, ask):
    models.play(a=breaks_after(end="stall"))
    registry = abc(ROUTE, a={"timeout": {"idle": 0.05}, "retries": 2})
    assert errors_of(await ask(registry.get("route"))) == ["CallTimeoutError", None]
    assert (await ask(registry.get("a"))).attempts == [("a", "failed")] * 3


async def test_the_total_timeout_covers_the_retries_but_not_the_fallback(models, abc, ask):
    models.play(a=STALL)
    result = await ask(abc(ROUTE, a={"timeout": 0.1, "retries": 2}).get("route"))
    assert errors_of(result) == ["CallTimeoutError", None]


@pytest.mark.parametrize("end", ["finish", "cut"])
async def test_a_stream_that_ends_after_only_role_and_ping_events(models, route, end):
    stream = Canned.events([ROLE], end=end)
    models.play(a=stream.but(chunks=[b": ping\n\n", *stream.chunks]))
    events = [event async for event in route.astream("Hello")]
    assert events[:-1] == [mb.TextDelta("b")]
    assert [attempt.error_type for attempt in events[-1].attempts] == ["TruncatedStreamError"] * 3 + [None]


async def test_an_unusable_tool_call(models, route):
    call = {"id": "1", "type": "function", "function": {"name": "look", "arguments": '{"path":"/tm'}}
    models.play(a=Canned.json(message("tool_calls", content=None, tool_calls=[call])))
    result = await result_of(route, False, tools=[TOOL])
    assert errors_of(result) == ["InvalidToolCallError"] * 3 + [None]


async def test_a_missing_capability_is_skipped_with_its_reason(models, abc, ask):
    route = abc(ROUTE, a={"capabilities": {"tools": False, "image": False}, "retries": 2}).get("route")
    picture = mb.Message("user", (mb.Text("What is it?"), mb.Media("image/png", b"png")))
    for result, lacking in [(await ask(route, tools=[TOOL]), "tools"), (await ask(route, picture), "image")]:
        assert result.attempts == [("a", "skipped"), ("b", "ok")]
        assert f"lacks {lacking}" in result.response.attempts[0].error
    assert models.asked == ["b", "b"]
    assert models.vendor.requests[0].json["tools"][0]["function"]["name"] == "look"


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (breaks_after("Hel", "lo"), mb.TruncatedStreamError),
        (Canned.events([chunk("Hello"), OVERLOADED]), mb.ServerError),
        (says("Hello", finish="melted"), mb.DriftError),
    ],
)
@pytest.mark.parametrize("kind", ["fallback", "balance", "hedge"])
async def test_nothing_replaces_what_the_caller_has_seen(models, abc, kind, reply, error):
    models.play(a=reply)
    route = {"name": "route", kind: ["a", "b"], **({"hedge_after": 30} if kind == "hedge" else {})}
    result = await result_of(mb.RetryLlm(abc(route, retries=2).get("route"), 5), True)
    assert type(result.error) is error
    assert result.shown == result.error.partial.text == "Hello"
    assert models.asked == ["a"]
