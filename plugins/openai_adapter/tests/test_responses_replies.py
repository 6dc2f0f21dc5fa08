"""Endings, items and drift on the Responses API."""

import pytest

from modelbay import (
    DriftError,
    EmptyResponseError,
    InvalidRequestError,
    InvalidToolCallError,
    PromptRefusedError,
    RateLimitError,
    ReasoningDelta,
    ServerError,
    TextDelta,
    ToolCallDelta,
    TruncatedStreamError,
    Usage,
)
from modelbay.testing import Canned
from support.openai_replies import (
    answer,
    call_item,
    message_item,
    reasoning_item,
    response,
    response_events,
    responses_reply,
)


@pytest.fixture
def read(vendor, model):
    def read(reply, **opts):
        vendor.play(reply)
        return answer(model(**opts), "stream" in reply.headers["content-type"])

    return read


def incomplete(reason):
    return {"status": "incomplete", "incomplete_details": {"reason": reason}}


@pytest.mark.parametrize(
    ("ending", "reason", "raw"),
    [
        ({}, "tool_calls", "completed"),
        (incomplete("max_output_tokens"), "max_tokens", "incomplete:max_output_tokens"),
        (incomplete("content_filter"), "safety", "incomplete:content_filter"),
        (incomplete("steered"), "other", "incomplete:steered"),
        (incomplete(None), "other", "incomplete"),
        ({"status": "cancelled"}, "other", "cancelled"),
    ],
)
def test_only_a_normal_ending_keeps_its_calls(read, streaming, ending, reason, raw):
    found = read(responses_reply(streaming, message_item(), call_item(), **ending))
    assert (found.text, found.finish_reason, found.raw_finish_reason, found.model) == ("Hi", reason, raw, "served")
    assert [call.id for call in found.tool_calls] == (["call_1"] if reason == "tool_calls" else [])


@pytest.mark.parametrize("ending", [{"status": "melted"}, {"status": "queued"}, incomplete("melted")])
def test_an_unknown_ending_is_drift(read, streaming, ending):
    with pytest.raises(DriftError) as caught:
        read(responses_reply(streaming, message_item(), **ending))
    assert caught.value.partial.text == "Hi" and ending["status"] in caught.value.partial.raw_finish_reason


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("server_error", ServerError),
        ("rate_limit_exceeded", RateLimitError),
        ("bio_policy", PromptRefusedError),
        ("image_content_policy_violation", PromptRefusedError),
        ("invalid_prompt", InvalidRequestError),
        ("failed_to_download_image", InvalidRequestError),
    ],
)
def test_a_failed_response_is_an_error_despite_the_200(read, streaming, code, kind):
    with pytest.raises(kind, match="It broke"):
        read(responses_reply(streaming, status="failed", error={"code": code, "message": "It broke"}))


def test_a_refusal_is_a_safety_stop(read, streaming):
    found = read(responses_reply(streaming, message_item(content=[{"type": "refusal", "refusal": "No"}]), usage=None))
    assert (found.text, found.finish_reason) == ("No", "safety")


def test_reasoning_alone_is_empty_or_else_at_the_limit(read, streaming):
    with pytest.raises(EmptyResponseError) as caught:
        read(responses_reply(streaming, reasoning_item("Paris")))
    assert caught.value.partial.reasoning == "Paris"
    assert read(responses_reply(streaming, reasoning_item(), **incomplete("max_output_tokens"))).text == ""


def test_usage(read, streaming):
    usage = {"input_tokens": 124, "input_tokens_details": {"cached_tokens": 100, "cache_write_tokens": 20}}
    usage |= {"output_tokens": 35, "output_tokens_details": {"reasoning_tokens": 30}, "total_tokens": 159}
    assert read(responses_reply(streaming, message_item(), usage=usage)).usage == Usage(124, 35, 100, 30, 20)


def test_a_stream_gives_deltas_and_then_what_a_plain_call_gives(vendor, model):
    search = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
    thought = reasoning_item("Aa", "Bb", encrypted_content="a+/b")
    output = [thought, search, message_item(phase="commentary"), call_item(arguments="{}")]
    vendor.play(responses_reply(True, *output), responses_reply(False, *output))
    llm = model()
    *deltas, streamed = llm.stream("Hello")
    assert deltas == [
        *map(ReasoningDelta, ["A", "a", "\n\nB", "b"]),
        *map(TextDelta, "Hi"),
        *(ToolCallDelta(0, "call_1", "weather", piece) for piece in ["", "{", "}"]),
    ]
    assert streamed.replace(attempts=()) == llm.generate("Hello").replace(attempts=())


def test_interleaved_calls_stay_intact(read):
    events = response_events(call_item("a", arguments='{"n":1}'), call_item("b", arguments='{"n":2}'))
    mixed = [event for pair in zip(events[1:5], events[5:9], strict=True) for event in pair]
    found = read(Canned.events([*mixed, events[-1]]))
    assert [(call.id, call.arguments) for call in found.tool_calls] == [("a", {"n": 1}), ("b", {"n": 2})]


def without(events, *kinds):
    return [event for event in events if not event["type"].endswith(kinds)]


def by_id(event):
    named = {"item_id": ["msg_1", "fc_call_1"][event["output_index"]]} if "delta" in event else {}
    return {key: value for key, value in event.items() if key != "output_index"} | named


@pytest.mark.parametrize(
    "change",
    [
        lambda events: without(events, ".delta"),
        lambda events: without(events, ".done"),
        lambda events: events[-1:],
        lambda events: [*events[:-1], {"type": "response.completed", "response": response()}],
        lambda events: [{"type": "response.new", "delta": "?"}, *events],
        lambda events: list(map(by_id, events)),
    ],
    ids=["no deltas", "no finished items", "only the end", "empty end", "new event", "no positions"],
)
def test_servers_that_stream_differently(read, change):
    found = read(Canned.events(change(response_events(message_item(), call_item()))))
    assert (found.text, [call.arguments for call in found.tool_calls]) == ("Hi", [{"city": "Paris"}])


def test_deltas_that_disagree_with_the_item_are_drift(read):
    events = response_events(message_item("Hello"))
    with pytest.raises(DriftError, match="deltas"):
        read(Canned.events(events[:2] + events[3:]))


@pytest.mark.parametrize("item", [call_item(arguments='{"path":"/tm'), call_item(arguments="", status="incomplete")])
def test_an_unfinished_call_is_invalid(read, streaming, item):
    with pytest.raises(InvalidToolCallError):
        read(responses_reply(streaming, item))


@pytest.mark.parametrize(
    "item",
    [
        {"type": "custom_tool_call", "call_id": "c", "name": "f", "input": "x"},
        {"type": "mcp_approval_request", "id": "m"},
        message_item(type="reply"),
        message_item(content=[{"type": "output_video", "url": "u"}]),
    ],
    ids=lambda item: item["type"],
)
def test_an_item_that_cannot_be_handed_over_is_drift(read, item):
    with pytest.raises(DriftError):
        read(responses_reply(False, message_item(), item))


def test_a_generated_image_is_media(read, streaming):
    found = read(responses_reply(streaming, {"type": "image_generation_call", "id": "ig_1", "result": "cG5n"}))
    assert (found.message.parts[-1].mime_type, found.message.parts[-1].data) == ("image/png", b"png")


@pytest.mark.parametrize("ending", [[], ["[DONE]"]])
def test_a_stream_without_its_terminal_event_is_truncated_unless_opted_out(read, ending):
    reply = Canned.events(response_events(message_item())[:-1] + ending)
    with pytest.raises(TruncatedStreamError) as caught:
        read(reply)
    assert caught.value.partial.text == "Hi"
    assert read(reply, provider="openai-compatible", api="responses", require_terminal_event=False).text == "Hi"
