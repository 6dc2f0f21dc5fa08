"""The bypass tests only resolve names. No client of any vendor is built."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm, FallbackModel, LLMRegistry
from google.adk.models import registry as adk_registry

from modelbay import LlmRegistry, ServerError, UnknownModelError, UsageError
from modelbay.adk import CatalogLlm, GateError, install
from modelbay.testing import FakeLlm
from support.adk_runs import run, text_of

OUTSIDE = [
    "gemini-3.8-flash",
    "gemini:anything",
    "Gemini:fast",
    "litellm:openai/gpt-4o",
    "named:fast",
    "openai/gpt-4o",
    "cerebras/llama",
    "claude-sonnet-4-5",
    "gpt-4o",
    "projects/p/locations/l/endpoints/e",
    "fast\n",
]


class Stranger(BaseLlm):
    @classmethod
    def supported_models(cls):
        return ["stranger-.*", "fast", ".*"]

    async def generate_content_async(self, llm_request, stream=False):
        yield


@pytest.fixture(autouse=True)
def _own_patterns(monkeypatch):
    monkeypatch.setattr(adk_registry, "_llm_registry_dict", dict(adk_registry._llm_registry_dict))
    yield
    LLMRegistry.resolve.cache_clear()


def state():
    return [vars(LLMRegistry)["resolve"], vars(LLMRegistry)["new_llm"], LlmAgent._default_model]


@pytest.mark.parametrize("name", OUTSIDE)
def test_a_name_outside_the_catalog_fails_by_every_route(registry, name):
    with install(registry):
        for resolve in (
            LLMRegistry.resolve,
            LLMRegistry().resolve,
            LLMRegistry.new_llm,
            lambda name: LLMRegistry.resolve("fast")(model=name),
            lambda name: LlmAgent(name="a", model=name).canonical_model,
            lambda name: LlmAgent(name="a", model=name).canonical_live_model,
        ):
            with pytest.raises(UnknownModelError, match="only the catalog's names") as raised:
                resolve(name)
            assert isinstance(raised.value, ValueError)


def test_litellm_is_never_asked(registry, monkeypatch):
    monkeypatch.setattr(adk_registry, "_resolve_litellm_provider", lambda name: Stranger)
    assert LLMRegistry.resolve("cerebras/llama") is Stranger
    with install(registry), pytest.raises(UnknownModelError):
        LLMRegistry.resolve("cerebras/llama")


def test_patterns_registered_later_count_only_after_undo(registry):
    with install(registry):
        LLMRegistry.register(Stranger)
        assert isinstance(LLMRegistry.new_llm("fast"), CatalogLlm)
        for name in ("stranger-1", "stranger:x"):
            with pytest.raises(UnknownModelError):
                LLMRegistry.new_llm(name)
    assert LLMRegistry.resolve("stranger-1") is Stranger


@pytest.mark.parametrize("attribute", ["canonical_model", "canonical_live_model"])
def test_no_model_is_an_error_even_where_a_prefix_covers_the_default_of_adk(attribute):
    registry = LlmRegistry()
    registry.register("gemini-*", lambda name: pytest.fail(f"{name} was built"))
    with install(registry), pytest.raises(UnknownModelError, match="names no model"):
        getattr(LlmAgent(name="a"), attribute)


@pytest.mark.parametrize(("live", "expected"), [(None, "Hello there"), ("smart", "From smart")])
async def test_defaults_come_from_the_catalog(registry, live, expected):
    with install(registry, default="fast", default_live=live):
        agent = LlmAgent(name="a")
        texts = [
            text_of((await run(agent.clone({"model": model}), "Hi"))[-1]) for model in ("", agent.canonical_live_model)
        ]
        assert texts == ["Hello there", expected]


def test_wrong_defaults_fail_at_once(registry):
    before = state()
    with pytest.raises(UnknownModelError, match="Did you mean 'fast'"):
        install(registry, default="fsat")
    with pytest.raises(UsageError, match="needs `default` too"):
        install(registry, default_live="fast")
    assert state() == before


def test_installations_nest_and_are_undone_in_order(registry):
    before = state()
    with install(registry) as outer:
        inner = install(LlmRegistry())
        with pytest.raises(UnknownModelError):
            LLMRegistry.resolve("fast")
        with pytest.raises(UsageError, match="undo that one first"):
            outer.undo()
        inner.undo()
        inner.undo()
        assert LLMRegistry.new_llm("fast").model == "fake"
    assert state() == before
    assert LlmAgent._default_live_model == LlmAgent.DEFAULT_LIVE_MODEL


@pytest.mark.parametrize("attribute", ["canonical_model", "canonical_live_model"])
def test_an_adk_that_goes_round_the_gate_is_refused(registry, monkeypatch, attribute):
    before = state()
    monkeypatch.setattr(LlmAgent, attribute, property(lambda agent: Stranger(model="x")))
    with pytest.raises(GateError, match=f"google-adk 2.*{attribute} of an agent with no model gave Stranger"):
        install(registry)
    assert state() == before


def test_an_adk_with_a_resolver_of_its_own_for_agents_is_refused(registry, monkeypatch):
    other = SimpleNamespace(new_llm=lambda name: LLMRegistry.new_llm(name) if ":" not in name else Stranger(model=name))
    monkeypatch.setattr("google.adk.agents.llm_agent.LLMRegistry", other)
    with pytest.raises(GateError, match="'gemini:anything' gave Stranger"):
        install(registry)


def test_an_adk_without_the_expected_parts_is_refused(registry, monkeypatch):
    monkeypatch.delattr(LLMRegistry, "new_llm")
    with pytest.raises(GateError, match=r"has no LLMRegistry\.new_llm"):
        install(registry)


async def test_a_name_with_a_colon_stays_whole(registry):
    with install(registry):
        events = await run(LlmAgent(name="a", model="ollama/qwen:7b"), "Hi")
    assert text_of(events[-1]) == "From ollama/qwen:7b"


async def test_the_fallback_model_of_adk_takes_catalog_names(registry, fake):
    fake.play(ServerError("down", status=503))
    with install(registry):
        events = await run(LlmAgent(name="a", model=FallbackModel(models=["fast", "smart"])), "Hi")
    assert text_of(events[-1]) == "From smart"


def switch_to(name):
    def callback(callback_context, llm_request):
        llm_request.model = name

    return callback


async def test_a_callback_may_switch_models_only_within_the_catalog(registry, fake):
    with install(registry):
        events = await run(LlmAgent(name="a", model="fast", before_model_callback=switch_to("smart")), "Hi")
        assert text_of(events[-1]) == "From smart"
        with pytest.raises(UnknownModelError):
            await run(LlmAgent(name="a", model="fast", before_model_callback=switch_to("elsewhere")), "Hi")
    assert not fake.requests


async def test_an_instance_needs_no_installation_and_survives_copies():
    agent = LlmAgent(name="a", model=CatalogLlm(FakeLlm("Hello")))
    for copy in (agent, agent.clone(), agent.model_copy(deep=True)):
        assert text_of((await run(copy, "Hi"))[-1]) == "Hello"
    with pytest.raises(UsageError, match="this instance is 'fake'"):
        await run(agent.clone({"before_model_callback": switch_to("smart")}), "Hi")
    with pytest.raises(UsageError, match=r"registry\.get"):
        CatalogLlm("fast")


def test_without_adk_the_import_names_the_extra():
    program = "import sys; sys.modules['google.adk'] = None; import modelbay.adk"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "modelbay.adk needs google-adk; install modelbay with its `adk` extra" in result.stderr
