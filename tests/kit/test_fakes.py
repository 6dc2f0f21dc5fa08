"""The fake model and isolated registries, as an application's tests use them."""

import math

import pytest
from pydantic import BaseModel, Field

import modelbay
from modelbay import FinishReason, Reasoning, ReasoningDelta, TextDelta, ToolCall, ToolCallDelta, Usage
from modelbay.testing import Answer, FakeLlm, isolated_registry

CALL = ToolCall("c1", "lookup", {"id": 7})


def test_the_script_is_played_in_order_and_its_last_step_repeats():
    llm = FakeLlm(CALL, lambda request: request.messages[-1].text.upper())
    first = llm.generate("one", temperature=0.5)
    assert (first.tool_calls, first.finish_reason) == ((CALL,), FinishReason.TOOL_CALLS)
    assert [llm.generate(text).text for text in ("two", "three")] == ["TWO", "THREE"]
    assert [request.messages[0].text for request in llm.requests] == ["one", "two", "three"]
    assert llm.requests[0].temperature == 0.5
    llm.play("new")
    assert llm.generate("four").text == "new"


async def test_text_streams_word_by_word_and_loses_no_space():
    *deltas, response = [event async for event in FakeLlm(" Two  words\n").astream("Say three words")]
    assert deltas == [TextDelta(" Two"), TextDelta("  words"), TextDelta("\n")]
    assert (response.text, response.usage) == (" Two  words\n", Usage(3, 2))


def test_an_answer_sets_every_detail():
    llm = FakeLlm(Answer(Reasoning("hm"), "So", CALL, usage=Usage(9, 8)), Answer("Lo", finish_reason="max_tokens"))
    *deltas, response = llm.stream("Go")
    assert [type(delta) for delta in deltas] == [ReasoningDelta, TextDelta, ToolCallDelta]
    assert (response.reasoning, response.usage) == ("hm", Usage(9, 8))
    assert llm.generate("Go").finish_reason is FinishReason.MAX_TOKENS


def test_a_stream_can_break_after_output():
    events = FakeLlm(Answer("Hel", modelbay.ServerError("gone"))).stream("Go")
    assert next(events) == TextDelta("Hel")
    with pytest.raises(modelbay.ServerError) as caught:
        next(events)
    assert caught.value.partial.text == "Hel"


def test_the_rules_of_a_real_model_apply():
    class City(BaseModel):
        name: str

    assert FakeLlm('{"name": "Oslo"}').generate("Go", output=City).value == City(name="Oslo")
    with pytest.raises(modelbay.EmptyResponseError):
        FakeLlm("").generate("Go")
    with pytest.raises(modelbay.CallTimeoutError):
        FakeLlm(Answer("late", delay=30)).generate("Go", timeout=0.01)


@pytest.mark.parametrize(("script", "message"), [((), "no script"), ((["a", "b"],), "an Answer holds")])
def test_a_wrong_script_says_so(script, message):
    with pytest.raises(modelbay.UsageError, match=message):
        FakeLlm(*script).generate("Go")


def test_fakes_alone_make_a_registry():
    fake = FakeLlm(modelbay.RateLimitError("slow down"), "ok")
    with isolated_registry(fakes={"fast": fake}) as registry:
        with pytest.raises(modelbay.RateLimitError):
            registry.get("fast").generate("Go")
        assert registry.get("fast").generate("Go").name == "fast"
        with pytest.raises(modelbay.UnknownModelError):
            registry.get("slow")
    assert len(fake.requests) == 2


def test_a_catalog_routes_over_fakes_and_two_entries_may_share_one():
    catalog = """
    - {name: cold, provider: fake, target: one, retries: 0, settings: {temperature: 0}}
    - {name: warm, provider: fake, target: one, settings: {temperature: 1}}
    - {name: safe, fallback: [cold, warm]}
    """
    fake = FakeLlm(modelbay.ServerError("down"), "ok")
    with isolated_registry(catalog, fakes={"one": fake}) as registry:
        response = registry.get("safe").generate("Go")
    assert [(attempt.name, attempt.outcome) for attempt in response.attempts] == [("cold", "failed"), ("warm", "ok")]
    assert [request.temperature for request in fake.requests] == [0, 1]


def test_a_missing_fake_fails_the_boot():
    with pytest.raises(modelbay.CatalogError, match="`fakes` has no 'two'; it has one"):
        isolated_registry([{"name": "a", "provider": "fake", "target": "two"}], fakes={"one": FakeLlm("x")})


def test_a_value_is_said_as_json():
    class City(BaseModel):
        name: str = Field(alias="Name")

    llm = FakeLlm(City(Name="Oslo"), lambda request: [City(Name="Rome")])
    assert llm.generate("Hi", output=City).value.name == "Oslo"
    assert llm.generate("Hi", output=list[City]).value[0].name == "Rome"


def test_texts_that_share_words_are_near():
    documents = ["Ships leave the harbour at dawn", "Refunds take five days"]
    llm = FakeLlm(modelbay.QuotaError("Spent"), "Hi")
    with pytest.raises(modelbay.QuotaError):
        llm.embed("a")
    query, ships, refunds = llm.embed(["How long does a refund take?", *documents])
    assert math.dist(query, refunds) < math.dist(query, ships)
    assert FakeLlm().embed(documents)[0] == ships
    assert math.hypot(*llm.embed("?", dimensions=8)[0]) == pytest.approx(1)
    assert [result.index for result in llm.rerank("refund", documents).results] == [1, 0]
    assert llm.count_tokens("Two words") == llm.generate("Two words").usage.input_tokens == 2


def test_vendor_tools_citations_and_logprobs_are_scripted():
    step = modelbay.VendorStep(modelbay.VendorState("fake", {}), "web_search", {"query": "tide"})
    llm = FakeLlm(Answer(step, "It is ", modelbay.TokenLogprob("high", -0.1), modelbay.Citation(title="Tides")))
    response = llm.generate("Hi", tools=[modelbay.WebSearch()], logprobs=0)
    assert (response.steps[0].input, response.usage.searches) == ({"query": "tide"}, 1)
    assert response.citations == (modelbay.Citation(title="Tides", start=6, end=10),)
    assert [token.logprob for token in response.logprobs] == [0, -0.1]
    assert llm.generate("Hi").logprobs == ()
