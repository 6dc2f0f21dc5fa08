import datetime

import pytest

from modelbay import CapabilityError, CatalogError, Media, Message, Settings, Tool
from modelbay_anthropic import Claude

OLD = {"api_version": "2023-06-01"}
SUMMARIZED = {"type": "adaptive", "display": "summarized"}


def budget(tokens):
    return {"type": "enabled", "budget_tokens": tokens}


@pytest.mark.parametrize(
    ("target", "options", "thinking", "effort", "max_tokens"),
    [
        ("claude-sonnet-4-5-20250929", {"reasoning_effort": "medium"}, budget(8192), None, 24192),
        ("claude-sonnet-4-20250514", {"reasoning_effort": "high", "max_tokens": 4000}, budget(3000), None, 4000),
        ("claude-opus-4-1", {"reasoning_effort": "max"}, budget(24000), None, 32000),
        ("claude-3-7-sonnet-latest", {"reasoning_budget": 2000}, budget(2000), None, 18000),
        ("claude-sonnet-4-6", {"reasoning_effort": "minimal"}, {"type": "adaptive"}, "low", 17024),
        ("claude-sonnet-4-6", {"reasoning_effort": "low", "reasoning_budget": 2000}, budget(2000), "low", 18000),
        ("claude-opus-4-7", {"reasoning_effort": "xhigh"}, SUMMARIZED, "xhigh", 48000),
        ("claude-opus-5", {"reasoning_effort": "none"}, {"type": "disabled"}, None, 16000),
        ("claude-sonnet-5-5", {"reasoning_budget": 0}, {"type": "between_tools"}, None, 16000),
        ("claude-3-5-haiku-latest", {"reasoning_effort": "none"}, None, None, 8192),
        ("claude-3-haiku-20240307", {}, None, None, 4096),
        ("gateway/Claude-Opus-4.1", {"reasoning_effort": "low"}, budget(2048), None, 18048),
        ("claude-opus-7", {"reasoning_effort": "high"}, {"type": "adaptive"}, "high", 32000),
        ("never-heard-of", {"reasoning_budget": 2000}, budget(2000), None, 18000),
    ],
)
def test_reasoning_takes_the_form_that_the_model_has(sent, target, options, thinking, effort, max_tokens):
    body = sent(target=target, **options)
    assert (body.get("thinking"), body.get("output_config", {}).get("effort")) == (thinking, effort)
    assert body["max_tokens"] == max_tokens


@pytest.mark.parametrize(
    ("target", "options", "cause"),
    [
        ("claude-opus-4-7", {"reasoning_budget": 2000}, "use `reasoning_effort`"),
        ("claude-haiku-4-5", {"reasoning_budget": 100}, "at least 1024"),
        ("claude-haiku-4-5", {"reasoning_effort": "low", "max_tokens": 1000}, "below `max_tokens`"),
        ("claude-haiku-4-5", {"reasoning_effort": "low", "reasoning_budget": 2000}, "not both"),
        ("claude-opus-4-6", {"reasoning_effort": "none", "reasoning_budget": 2000}, "disagree"),
        ("claude-opus-4-6", {"reasoning_effort": "xhigh"}, "xhigh"),
        ("claude-fable-5", {"reasoning_effort": "none"}, "thinking off"),
        ("claude-sonnet-5-6", {"reasoning_effort": "none"}, "thinking off"),
        ("claude-3-5-haiku-latest", {"reasoning_effort": "low"}, "lacks reasoning"),
        ("claude-sonnet-4-6", {"temperature": 0.2, "reasoning_effort": "low"}, "while it thinks"),
        ("claude-sonnet-4-6", {"top_p": 0.9, "reasoning_effort": "low"}, "while it thinks"),
        ("claude-haiku-4-5", {"top_k": 5, "reasoning_budget": 2000}, "while it thinks"),
        ("claude-opus-5-5", {"tool_choice": "required"}, "forced"),
        ("claude-mythos-5-1", {"tool_choice": "now"}, "forced"),
        ("claude-haiku-4-5", {"tool_choice": "now", "reasoning_effort": "low"}, "on a budget"),
        ("claude-opus-4-7", {"temperature": 0}, "lacks sampling"),
        ("claude-haiku-4-5", {"temperature": 0, "top_p": 0.5}, "not both"),
        ("claude-haiku-4-5", {"temperature": 1.5}, "0 to 1"),
    ],
)
def test_what_the_model_cannot_serve_fails_locally(claude, vendor, target, options, cause):
    with pytest.raises(CapabilityError, match=cause):
        claude(target, OLD).generate("Hi", tools=[Tool("now")], **options)
    assert not vendor.requests


@pytest.mark.parametrize("target", ["claude-sonnet-4-0", "never-heard-of"])
def test_only_a_request_with_sampling_goes_under_the_older_api_version(claude, vendor, ask, target):
    llm = claude(target, settings={"extra": {"claude": {"service_tier": "auto"}}})
    sampling = {"temperature": 0, "top_p": 0.5, "top_k": 3}
    assert ask(llm, **sampling).text == ask(llm).text == "Hello"
    assert [request.headers["anthropic-version"] for request in vendor.requests] == ["2023-06-01", "2026-10-21"]
    assert vendor.requests[0].json.items() >= {**sampling, "service_tier": "auto"}.items()


def test_a_pinned_version_is_never_changed(claude, vendor):
    with pytest.raises(CapabilityError, match="2026-10-21 of this API refuses `temperature`"):
        claude(opts={"api_version": "2026-10-21"}).generate("Hi", temperature=0)
    claude(opts=OLD).generate("Hi")
    assert [request.headers["anthropic-version"] for request in vendor.requests] == ["2023-06-01"]


def test_a_capability_in_the_catalog_wins(claude, vendor):
    claude("claude-opus-4-7", capabilities={"sampling": True}).generate("Hi", temperature=0.5)
    assert vendor.requests[0].json["temperature"] == 0.5
    with pytest.raises(CapabilityError, match="lacks image"):
        claude(capabilities={"image": False}).generate(Message.user(Media("image/png", b"x")))


@pytest.mark.parametrize("target", ["never-heard-of", "claude-opus-7", "claude-opus-5-10", "claude-opus-12"])
def test_nothing_is_assumed_of_an_unknown_model(claude, target):
    llm = claude(target)
    assert (llm.capabilities.sampling, llm.capabilities.audio) == (None, None)
    assert llm.generate("Hi", tools=[Tool("now")], tool_choice="now").text == "Hello"


async def test_there_are_no_live_sessions(claude):
    with pytest.raises(CapabilityError, match="no live sessions"):
        await claude().connect().__aenter__()


def test_an_entrys_profile_corrects_the_table(claude, vendor):
    llm = claude("claude-opus-5-6", profile={"forced_tools": True, "answer_tokens": 99, "efforts": {"max": "huge"}})
    llm.generate("Hi", tools=[Tool("now")], tool_choice="now", reasoning_effort="max")
    body = vendor.requests[0].json
    assert (body["max_tokens"], body["output_config"], body["tool_choice"]["name"]) == (
        48099,
        {"effort": "huge"},
        "now",
    )
    with pytest.raises(CatalogError, match="forced_tools"):
        claude(profile={"forced_tool": True})


def test_a_retirement_date_is_known_under_any_spelling(claude):
    assert claude("claude-opus-4-5-20251101").primary.retirement_date() == datetime.date(2027, 1, 22)
    assert claude("claude-opus-5-6").primary.retirement_date() is None


def test_another_host_can_ask_what_a_model_takes():
    model = Claude.named("us.anthropic.claude-3-5-haiku-20241022-v1:0")
    assert (model.line, model.since(3, 5), model.before(3, 7)) == ("haiku", True, True)
    assert (model.max_tokens(Settings()), model.capabilities().reasoning) == (8192, False)
    assert (Claude().max_tokens(Settings()), Claude().capabilities().web_search) == (16000, None)
