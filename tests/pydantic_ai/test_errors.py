"""Failures, as pydantic-ai's fallbacks and retries see them, and the resolver."""

import pytest
from pydantic_ai import Agent
from pydantic_ai import exceptions as ai
from pydantic_ai.capabilities import ModelFallback, ResolveModelId, RetryOnModelErrors
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.test import TestModel as Stub

import modelbay
from modelbay.pydantic_ai import CatalogModel, CatalogResolver
from modelbay.testing import Answer, Canned, FakeLlm
from support.chat_vendor import entry, says


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (modelbay.RateLimitError("x", status=429, retry_after=0.001), ai.ModelRateLimitError),
        (modelbay.ServerError("x", status=500), ai.ModelServerError),
        (modelbay.CallTimeoutError("x", status=408), ai.ModelTimeoutError),
        (modelbay.TruncatedStreamError("x"), ai.ModelConnectionError),
        (modelbay.QuotaError("x", status=402), ai.ModelQuotaExceededError),
        (modelbay.ContextLengthError("x", status=400), ai.ModelContextWindowExceededError),
        (modelbay.AuthenticationError("x", status=401), ai.ModelAuthenticationError),
        (modelbay.ModelNotFoundError("x", status=404), ai.ModelNotFoundError),
        (modelbay.InvalidRequestError("x", status=400), ai.ModelRequestRejectedError),
        (modelbay.CapabilityError("x"), ai.ModelFeatureUnsupportedError),
        (modelbay.EmptyResponseError("x"), ai.ModelEmptyResponseError),
        (modelbay.DriftError("x"), ai.ModelInvalidResponseError),
        (modelbay.AllFailedError([modelbay.QuotaError("x"), modelbay.ServerError("x")]), ai.ModelServerError),
    ],
)
async def test_a_failure_has_its_category_and_falls_back(run, ours, theirs):
    model = CatalogModel(FakeLlm(ours))
    with pytest.raises(theirs) as caught:
        await run(Agent(model))
    assert type(caught.value.__cause__) is type(ours)
    assert (getattr(caught.value, "status_code", None), caught.value.retry_after) == (ours.status, ours.retry_after)
    assert (await run(Agent(FallbackModel(model, CatalogModel(FakeLlm("Backup")))))).output == "Backup"


async def test_a_refused_prompt_and_a_spent_budget_go_nowhere_else(boot, vendor, run, tmp_path):
    vendor.play(says("Hi"))
    budget = {"opts": {"file": "spend.db", "budgets": [{"per": "tag:customer", "usd": 0.000001, "period": "day"}]}}
    priced = entry("fast", vendor, price={"input": 100, "output": 100})
    spent = boot({"providers": {"openai-compatible": {}}, "plugins": {"budget": budget}, "models": [priced]})
    refusing, backup = FakeLlm(modelbay.PromptRefusedError("No", status=400)), FakeLlm("Backup")
    for llm, error in ((refusing, modelbay.PromptRefusedError), (spent.get("fast"), modelbay.QuotaError)):
        first, second = CatalogModel(llm, settings={"modelbay_tags": {"customer": "c"}}), CatalogModel(backup)
        for agent in (Agent(FallbackModel(first, second)), Agent(first, capabilities=[ModelFallback(second)])):
            with pytest.raises(error):
                await run(agent)
    assert backup.requests == vendor.requests == []


@pytest.mark.parametrize("in_fallback", [False, True])
async def test_the_agents_own_retry(boot, vendor, run, in_fallback):
    vendor.play(Canned.json({"error": {"message": "Busy"}}, 503), says("Back"))
    model = CatalogModel(boot([entry("fast", vendor)]).get("fast"))
    if in_fallback:
        model = FallbackModel(model, CatalogModel(FakeLlm("Unused")), fallback_on=ai.ModelQuotaExceededError)
    assert (await run(Agent(model, capabilities=[RetryOnModelErrors(initial_delay=0.001)]))).output == "Back"


async def test_a_timeout_is_for_one_model(run):
    slow = CatalogModel(FakeLlm(Answer("Late", delay=3600)), settings={"timeout": 0.01})
    assert (await run(Agent(FallbackModel(slow, CatalogModel(FakeLlm("Backup")))))).output == "Backup"


async def test_a_stream_that_breaks_is_an_error():
    agent = Agent(CatalogModel(FakeLlm(Answer("Half", modelbay.TruncatedStreamError("cut")))))
    with pytest.raises(ai.ModelConnectionError) as caught:
        async with agent.run_stream("Hi") as result:
            await result.get_output()
    assert caught.value.in_stream and caught.value.__cause__.partial.text == "Half"


@pytest.mark.parametrize("name", ["fsat", "test", "openai:gpt-5.4", "gateway/anthropic:claude-sonnet-4-6"])
async def test_a_name_outside_the_catalog_is_refused(boot, vendor, name):
    vendor.play(Canned.json({"error": {"message": "Busy"}}, 503))
    # The stub would answer any name that got past the resolver.
    capabilities = [ResolveModelId(lambda *_: Stub()), CatalogResolver(boot([entry("fast", vendor)]))]
    with pytest.raises(modelbay.UnknownModelError):
        Agent(name, capabilities=capabilities)
    agent = Agent("fast", capabilities=capabilities)
    with pytest.raises(modelbay.UnknownModelError):
        await agent.run("Hi", model=name)
    with agent.override(model=name), pytest.raises(modelbay.UnknownModelError):
        await agent.run("Hi")
    with pytest.raises(modelbay.UnknownModelError):
        await agent.run("Hi", capabilities=[ModelFallback(name)])


async def test_a_model_follows_a_reload_and_shows_no_secret(boot, vendor, run):
    vendor.play(says("Hi"))
    opts = {"api_key": "literal:canary-0123456789"}
    registry = boot([entry("fast", vendor, opts=opts), entry("smart", vendor)])
    model = CatalogModel(registry.get("fast"))
    assert model != CatalogModel(registry.get("smart"))
    assert not model.profile["supported_native_tools"]
    registry.reload([entry("fast", vendor, opts=opts, target="newer", capabilities={"web_search": True})])
    assert model.profile["supported_native_tools"]
    agent = Agent(model, capabilities=[CatalogResolver(registry)])
    result = await run(agent)
    assert result.response.model_name == "newer-001"
    assert "canary" not in repr((agent, model, CatalogResolver(registry), result.all_messages_json()))


@pytest.mark.parametrize("make", [CatalogModel, CatalogResolver])
def test_a_name_in_place_of_an_object(make):
    with pytest.raises(modelbay.UsageError, match="not str"):
        make("fast")
