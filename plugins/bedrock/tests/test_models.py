import pytest

from modelbay import CapabilityError, CatalogError, Media, Message, Tool, ToolCall
from support.bedrock_replies import answering, reply, text, tool_use

ARN = "arn:aws:bedrock:us-east-1:123456789012"
OPAQUE = f"{ARN}:application-inference-profile/a1b2c3"
HAIKU = "global.anthropic.claude-haiku-4-5-20251001-v1:0"
NOVA = "us.amazon.nova-2-lite-v1:0"
LLAMA = "us.meta.llama4-maverick-17b-instruct-v1:0"
BUDGET = {"thinking": {"type": "enabled", "budget_tokens": 2048}}
LOW = {"reasoning_effort": "low"}


@pytest.mark.parametrize(
    ("target", "options", "fields", "effort"),
    [
        (HAIKU, LOW, BUDGET, None),
        (f"{ARN}:inference-profile/{HAIKU}", {"reasoning_budget": 2048}, BUDGET, None),
        ("arn:aws:bedrock:us-east-1::foundation-model/anthropic.claude-sonnet-4-20250514-v1:0", LOW, BUDGET, None),
        ("us-gov.anthropic.claude-sonnet-4-6", LOW, {"thinking": {"type": "adaptive"}}, "low"),
        (NOVA, LOW, {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": "low"}}, None),
        (NOVA, {"reasoning_effort": "none", "top_k": 3}, {"inferenceConfig": {"topK": 3}}, None),
        ("openai.gpt-oss-120b-1:0", LOW, {"reasoning_effort": "low"}, None),
        ("openai.gpt-5.6", LOW, {"reasoning": {"effort": "low"}}, None),
        ("qwen.qwen3-32b-v1:0", {"reasoning_effort": "high"}, {"reasoning_config": "high"}, None),
        ("qwen.qwen3-32b-v1:0", {"reasoning_effort": "none"}, {"reasoning_config": "none"}, None),
        ("openai.gpt-oss-120b-1:0", {"reasoning_effort": "max"}, {"reasoning_effort": "high"}, None),
        ("us.openai.gpt-5.6-sol", {"reasoning_effort": "minimal"}, {"reasoning": {"effort": "low"}}, None),
        ("acme.big-v1:0", {"reasoning_effort": "minimal"}, None, "low"),
        (OPAQUE, LOW, None, "low"),
    ],
)
def test_each_family_gets_its_own_fields(sent, target, options, fields, effort):
    body = sent(target=target, **options)
    assert (body.get("additionalModelRequestFields"), body.get("outputConfig", {}).get("effort")) == (fields, effort)


def test_base_model_says_what_an_arn_serves(sent, bedrock):
    body = sent(target=OPAQUE, opts={"base_model": HAIKU}, **LOW)
    assert (body["additionalModelRequestFields"], body["inferenceConfig"]) == (BUDGET, {"maxTokens": 18048})
    with pytest.raises(CatalogError, match="`base_model` is a model's id"):
        bedrock(OPAQUE, {"base_model": "claude-haiku-4-5"})


@pytest.mark.parametrize(
    ("target", "options", "cause"),
    [
        (LLAMA, {"seed": 1}, "seed"),
        (LLAMA, {"temperature": 1.5}, "0 to 1"),
        (LLAMA, {"top_k": 3}, "top_k"),
        (LLAMA, {"reasoning_effort": "none"}, "none"),
        (LLAMA, {"parallel_tool_calls": False}, "parallel"),
        (OPAQUE, {"reasoning_budget": 2048}, "base_model"),
        (HAIKU, {"top_k": 40, "reasoning_budget": 2048}, "while it thinks"),
        ("openai.gpt-oss-120b-1:0", {"reasoning_effort": "none"}, "thinking off"),
        ("qwen.qwen3-32b-v1:0", {"stop": "END"}, "stop"),
        ("us.anthropic.claude-opus-4-7", {"temperature": 0}, "lacks sampling"),
        ("us.anthropic.claude-opus-5-5", {"tool_choice": "now"}, "forced"),
    ],
)
def test_what_the_model_cannot_serve_fails_locally(bedrock, vendor, target, options, cause):
    with pytest.raises(CapabilityError, match=cause):
        bedrock(target).generate("Hi", tools=[Tool("now")], **options)
    assert not vendor.requests


def test_a_capability_in_the_catalog_wins(bedrock, vendor):
    bedrock("us.anthropic.claude-opus-4-7", capabilities={"sampling": True}).generate("Hi", temperature=0)
    assert vendor.requests[0].json["inferenceConfig"]["temperature"] == 0


@pytest.mark.parametrize(
    ("target", "points"),
    [
        (HAIKU, [{"type": "default", "ttl": "1h"}]),
        (OPAQUE, [{"type": "default", "ttl": "1h"}]),
        ("us.anthropic.claude-3-7-sonnet-20250219-v1:0", [{"type": "default"}]),
        (NOVA, [{"type": "default"}]),
        ("anthropic.claude-3-haiku-20240307-v1:0", []),
        (LLAMA, []),
    ],
)
def test_a_model_gets_only_the_cache_point_that_it_takes(sent, target, points):
    assert sent(target=target, cache="long")["messages"][0]["content"][1:] == [{"cachePoint": p} for p in points]


@pytest.mark.parametrize("target", ["deepseek.v3.2", "us.deepseek.v3.2"])
def test_a_dot_in_a_version_does_not_make_the_maker_a_geography(bedrock, target):
    assert bedrock(target).primary.origin.endswith("/deepseek")


CSV, PDF = Media("text/csv", b"a,b"), Media("application/pdf", b"%PDF-")
CALL = ToolCall("c1", "now", {})


@pytest.mark.parametrize(
    ("target", "history", "kinds"),
    [
        (HAIKU, [Message.user("Sum up", CSV)], "text cachePoint document"),
        (HAIKU, [Message.user("Sum up", PDF)], "text document cachePoint"),
        (HAIKU, [Message.user("Sum up", cache=True), Message.user(CSV)], "text cachePoint document"),
        (NOVA, [Message.user("Sum up", PDF, Media("video/mp4", b"x"))], "text cachePoint document video"),
        (NOVA, [Message.user("Go"), Message.assistant(CALL), Message.tool_result(CALL, "ok")], "toolResult"),
    ],
)
def test_a_cache_point_stands_only_where_converse_takes_it(sent, target, history, kinds):
    content = sent(history, target, cache="short", tools=[Tool("now")])["messages"][-1]["content"]
    assert " ".join(kind for block in content for kind in block) == kinds


@pytest.mark.parametrize(
    ("target", "field"),
    [
        (HAIKU, "outputConfig"),
        ("us.anthropic.claude-fable-5", "toolConfig"),
        (NOVA, "toolConfig"),
        ("us.deepseek.r1-v1:0", "system"),
    ],
)
def test_output_takes_the_form_that_the_model_has(bedrock, vendor, ask, target, field):
    called = reply(tool_use("t1", "final_answer", value=[1, 2]), stop="tool_use")
    vendor.play(answering(called if field == "toolConfig" else reply(text("[1,2]"))))
    response = ask(bedrock(target), output=list[int])
    assert (response.value, response.text) == ([1, 2], "[1,2]")
    assert [key for key, value in vendor.requests[0].json.items() if "integer" in str(value)] == [field]


def test_a_profile_teaches_a_new_family_its_fields(bedrock, vendor):
    profile = {"effort_field": "mind.level", "top_k_field": "mind.k"}
    bedrock("acme.big-v1:0", profile=profile).generate("Hi", top_k=3, **LOW)
    assert vendor.requests[0].json["additionalModelRequestFields"] == {"mind": {"k": 3, "level": "low"}}
