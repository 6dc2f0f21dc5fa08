import pytest

from modelbay import CapabilityError, CatalogError, Tool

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
    assert vendor.requests[0].json["inferenceConfig"] == {"temperature": 0}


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
