import pytest

from modelbay import (
    DriftError,
    EmptyResponseError,
    InvalidOutputError,
    InvalidToolCallError,
    Media,
    ProtocolError,
    Text,
    Usage,
)
from modelbay.testing import Canned
from support.bedrock_replies import USAGE, answering, reasoning, reply, text, tool_use


@pytest.mark.parametrize(
    ("raw", "reason"),
    [
        ("end_turn", "stop"),
        ("stop_sequence", "stop"),
        ("max_tokens", "max_tokens"),
        ("model_context_window_exceeded", "max_tokens"),
        ("guardrail_intervened", "safety"),
        ("content_filtered", "safety"),
    ],
)
def test_finish_reasons(bedrock, vendor, ask, raw, reason):
    vendor.play(answering(reply(text(), stop=raw)))
    response = ask(bedrock())
    assert (response.finish_reason, response.raw_finish_reason, response.text) == (reason, raw, "Hello")


@pytest.mark.parametrize(
    ("raw", "kind"),
    [
        ("melted", DriftError),
        ("malformed_tool_use", InvalidToolCallError),
        ("malformed_model_output", InvalidOutputError),
    ],
)
def test_an_unknown_or_failed_ending_is_an_error_with_no_call_to_run(bedrock, vendor, ask, raw, kind):
    vendor.play(answering(reply(text("hi"), tool_use(), stop=raw)))
    with pytest.raises(kind) as raised:
        ask(bedrock())
    partial = raised.value.partial
    assert (partial.text, partial.raw_finish_reason, partial.tool_calls, partial.usage) == ("hi", raw, (), Usage(10, 5))
    assert raised.value.falls_back


def test_reasoning_is_never_promoted_to_the_answer(bedrock, vendor, ask):
    vendor.play(answering(reply(reasoning("Paris"), text(""))))
    with pytest.raises(EmptyResponseError) as raised:
        ask(bedrock())
    assert raised.value.partial.reasoning == "Paris"
    assert ask(bedrock(allow_empty=True)).text == ""


def test_input_includes_the_cache(bedrock, vendor, ask):
    cache = {"cacheReadInputTokens": 100, "cacheWriteInputTokens": 20}
    vendor.play(answering(reply(text(), usage={"inputTokens": 4, "outputTokens": 7, "totalTokens": 131, **cache})))
    assert ask(bedrock()).usage == Usage(124, 7, cached_tokens=100, cache_write_tokens=20)


def test_missing_usage_is_drift_or_unknown_and_never_zero(bedrock, vendor, ask):
    vendor.play(answering(reply(text(), usage={})))
    with pytest.raises(DriftError, match="usage"):
        ask(bedrock())
    assert ask(bedrock(require_usage=False)).usage is None


def test_cited_text_and_images_are_part_of_the_answer(bedrock, vendor, ask):
    cited = {"citationsContent": {"content": [text("Oslo")], "citations": [{"title": "Atlas"}]}}
    image = {"image": {"format": "png", "source": {"bytes": "+/8="}}}
    vendor.play(answering(reply(cited, image, {"citationsContent": {"citations": [{}]}}, text("."))))
    assert ask(bedrock()).message.parts == (Text("Oslo"), Media("image/png", b"\xfb\xff"), Text("."))


def test_a_safety_stop_needs_no_counts_unless_they_moved(bedrock, vendor, ask):
    llm, blocked = bedrock(), reply(stop="guardrail_intervened", usage={})
    vendor.play(answering(blocked))
    assert ask(llm).finish_reason == "safety"
    vendor.play(Canned.json(blocked | {"usage": None, "tokens": USAGE}))
    with pytest.raises(DriftError, match="'tokens' may replace it"):
        llm.generate("Hi")


@pytest.mark.parametrize("key", ["type", "kind"])
def test_a_tool_that_the_vendor_runs_is_no_call(bedrock, vendor, ask, key):
    vendor.play(answering(reply({"toolUse": tool_use()["toolUse"] | {key: "server_tool_use"}}, text())))
    assert ask(bedrock()).tool_calls == ()


def test_new_metadata_beside_the_answer_is_ignored(bedrock, vendor):
    new = {"tier": "bronze", "hops": 2, "route": {"a": 1}}
    blocks = [reasoning() | new, text() | new, {"toolUse": tool_use()["toolUse"] | new} | new]
    vendor.play(Canned.json(reply(*blocks, stop="tool_use", usage=USAGE | new) | new))
    response = bedrock().generate("Hi")
    assert (response.text, response.usage, len(response.tool_calls)) == ("Hello", Usage(10, 5), 1)


@pytest.mark.parametrize(
    ("document", "named"),
    [
        (reply(text(), {"words": "classified"}), r"content\[\] is of no known kind \(keys seen: words\)"),
        (reply(text(), {"citationsContent": {"spans": [text("classified")]}}), "citationsContent.content"),
        (reply({"reasoningContent": {"thought": "classified"}}, text()), "reasoningText is missing"),
        (reply({"toolUse": {"toolUseId": "a", "name": "b", "args": {}}}, stop="tool_use"), "toolUse.input"),
        (reply(text(), usage={**USAGE, "totalTokens": 105, "cacheHits": 90}), "totalTokens"),
        (reply(text()) | {"output": None}, "output is missing"),
        (reply("classified"), "unexpected form"),
    ],
)
def test_drift_names_the_place_and_no_value(bedrock, vendor, document, named):
    vendor.play(Canned.json(document))
    with pytest.raises(DriftError, match=named) as raised:
        bedrock().generate("Hi")
    assert "classified" not in str(raised.value)


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", b""])
def test_a_page_or_nothing_is_a_protocol_error(bedrock, vendor, ask, body):
    vendor.play(Canned([body]))
    with pytest.raises(ProtocolError):
        ask(bedrock())


def test_a_blocked_prompt_needs_no_output_count(bedrock, vendor, ask):
    vendor.play(answering(reply(stop="guardrail_intervened", usage={"inputTokens": 10})))
    response = ask(bedrock())
    assert (response.finish_reason.value, response.usage) == ("safety", Usage(10))


def test_long_cache_writes_are_counted(bedrock, vendor, ask):
    details = [{"ttl": "5m", "inputTokens": 10}, {"ttl": "1h", "inputTokens": 20}]
    vendor.play(answering(reply(text(), usage=USAGE | {"cacheWriteInputTokens": 30, "cacheDetails": details})))
    assert ask(bedrock()).usage == Usage(40, 5, cache_write_tokens=30, long_cache_write_tokens=20)


def test_claudes_count_of_thinking_tokens_is_asked_for_and_read(bedrock, vendor):
    passed_on = {"usage": {"output_tokens_details": {"thinking_tokens": 3}}}
    vendor.play(Canned.json(reply(reasoning(), text()) | {"additionalModelResponseFields": passed_on}))
    assert bedrock().generate("Hi", reasoning_effort="low").usage == Usage(10, 5, reasoning_tokens=3)
    assert vendor.requests[0].json["additionalModelResponseFieldPaths"] == ["/usage/output_tokens_details"]
