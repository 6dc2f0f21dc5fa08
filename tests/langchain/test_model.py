"""Settings, tags, errors, reloads, and what a model shows of itself."""

import asyncio
import copy
import pickle
import subprocess
import sys

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware, ModelRetryMiddleware
from langchain_core import exceptions as host
from langchain_core.caches import InMemoryCache
from langchain_core.load import dumps, loads
from langchain_core.messages import HumanMessage
from langchain_core.runnables import ConfigurableField

import modelbay
from modelbay.langchain import FALLBACK_ERRORS, CatalogChatModel, CatalogEmbeddings
from modelbay.testing import Canned, FakeLlm
from support import chat_vendor, openai_replies

QUESTION = {"messages": ["Hello"]}


class Tags(modelbay.Observer):
    def __init__(self):
        self.seen = []

    def on_call(self, record):
        self.seen.append(dict(record.tags))


async def test_a_call_s_settings_win_over_the_model_s(call):
    fake = FakeLlm("Hi")
    await call(CatalogChatModel(fake, seed=1, top_k=2, stop=["a"], prompt_cache="long").bind(top_k=3), "Hi", stop=["b"])
    assert fake.requests == [
        modelbay.LlmRequest([modelbay.Message.user("Hi")], seed=1, top_k=3, stop=["b"], cache="long")
    ]


def test_a_used_model_can_be_configured_and_copied():
    fake = FakeLlm("Hi")
    model = CatalogChatModel(fake, seed=1)
    model.invoke("Hi")
    model.configurable_fields(seed=ConfigurableField("seed")).invoke("Hi", {"configurable": {"seed": 2}})
    copy.deepcopy(model).invoke("Hi")
    assert [request.seed for request in fake.requests] == [1, 2, 1]


@pytest.mark.parametrize(
    ("attempt", "named"),
    [
        (lambda fake: CatalogChatModel(fake, max_retries=2), "max_retries"),
        (lambda fake: CatalogChatModel("fast"), "registry"),
        (lambda fake: CatalogEmbeddings("vectors"), "registry.get"),
        (lambda fake: CatalogChatModel(fake).invoke("Hi", logit_bias={}), "logit_bias"),
        (lambda fake: CatalogChatModel(fake).invoke("Hi", model="other"), "other"),
        (lambda fake: CatalogChatModel(fake).invoke("Hi", modelbay_tags=["a"]), "modelbay_tags"),
        (lambda fake: CatalogChatModel(fake).bind_tools([{"type": "bash_1", "name": "bash"}]).invoke("Hi"), "bash_1"),
        (lambda fake: CatalogChatModel(fake).with_structured_output({}, method="guess"), "guess"),
    ],
)
def test_what_cannot_be_honoured_is_named(attempt, named):
    with pytest.raises(modelbay.ModelbayError, match=named):
        attempt(FakeLlm("Hi"))


@pytest.mark.parametrize("streaming", [None, True])
async def test_tags_come_from_the_model_the_run_and_the_call(call, streaming):
    tags = Tags()
    fake = FakeLlm("Hi").configure(modelbay.Policy(), observers=[tags])
    model = CatalogChatModel(fake, streaming=streaming, modelbay_tags={"a": "model", "b": "model"})
    config = {"metadata": {"modelbay_tags": {"b": "run", "c": "run"}}}
    await call(model, "Hi", config, modelbay_tags={"c": "call"})
    list(create_agent(model).stream(QUESTION, config, stream_mode="messages"))
    assert tags.seen == [{"a": "model", "b": "run", "c": "call"}, {"a": "model", "b": "run", "c": "run"}]


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (modelbay.RateLimitError("No", retry_after=3), host.ModelRateLimitError),
        (modelbay.ServerError("No"), host.ModelAPIError),
        (modelbay.QuotaError("No"), host.ModelAPIError),
        (modelbay.ContextLengthError("No"), host.ContextOverflowError),
        (modelbay.AuthenticationError("No"), host.ModelAuthenticationError),
        (modelbay.PromptRefusedError("No"), host.ModelRefusalError),
    ],
)
async def test_an_error_is_of_both_libraries(call, error, kind):
    with pytest.raises(kind, match="No") as caught:
        await call(CatalogChatModel(FakeLlm(error)), "Hi")
    for raised in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert isinstance(raised, kind) and isinstance(raised, type(error)) and raised.attempts
        assert (raised.is_retryable, raised.retry_after) == (error.retryable, error.retry_after)


GUARDS = {
    "fallbacks": lambda model, backup: model.with_fallbacks([backup]).invoke("Hi"),
    "bound fallbacks": lambda model, backup: model.bind(seed=1).bind(top_k=1).with_fallbacks([backup]).invoke("Hi"),
    "retry": lambda model, _: model.bind(seed=1).with_retry(wait_exponential_jitter=False).invoke("Hi"),
    "agent fallback": lambda model, backup: create_agent(
        model, middleware=[ModelFallbackMiddleware(backup, fallback_on=FALLBACK_ERRORS)]
    ).invoke(QUESTION)["messages"][-1],
    "agent retry": lambda model, _: create_agent(
        model, middleware=[ModelRetryMiddleware(initial_delay=0, on_failure="error")]
    ).invoke(QUESTION)["messages"][-1],
}


@pytest.mark.parametrize("guard", GUARDS.values(), ids=GUARDS)
def test_an_outage_is_passed_on_but_not_a_refusal_or_a_spent_budget(guard):
    backup = CatalogChatModel(FakeLlm("Second try"))
    assert guard(CatalogChatModel(FakeLlm(modelbay.ServerError("Down"), "Second try")), backup).text == "Second try"
    for error in (modelbay.PromptRefusedError("No"), modelbay.QuotaError("Spent", code="budget")):
        with pytest.raises(type(error)):
            guard(CatalogChatModel(FakeLlm(error, "Second try")), backup)


async def test_a_broken_stream_is_an_error_and_leaving_one_hangs_up(boot, vendor):
    opening = [openai_replies.chunk(content="Hi")]
    vendor.play(Canned.events(opening), Canned.events(opening, end="stall"))
    model = CatalogChatModel(boot([chat_vendor.entry("fast", vendor)]).get("fast"))
    with pytest.raises(host.IncompleteStreamError):
        list(model.stream("Hi"))
    assert next(model.stream("Hi")).text == "Hi"
    async for _ in model.astream("Hi"):
        break
    while len(vendor.hung_up) < 2:  # noqa: ASYNC110
        await asyncio.sleep(0.01)


def test_a_model_and_its_cache_follow_a_reload(boot, vendor):
    vendor.play(chat_vendor.says("Hi"))
    registry = boot([chat_vendor.entry("fast", vendor)])
    model = CatalogChatModel(registry.get("fast"), cache=InMemoryCache())
    model.invoke("Hi")
    model.invoke("Hi")
    registry.reload([chat_vendor.entry("fast", vendor, target="newer")])
    model.invoke("Hi")
    model.model_copy(update={"stop": ["a"]}).invoke("Hi")
    assert [request.json["model"] for request in vendor.requests] == ["real-fast", "newer", "newer"]


@pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")
def test_a_saved_model_has_a_name_and_no_key_or_address(boot, vendor):
    vendor.play(chat_vendor.says("Hi"))
    registry = boot([chat_vendor.entry("fast", vendor, opts={"api_key": "literal:canary-0123456789"})])
    model = CatalogChatModel("fast", registry=registry, seed=1)
    shown = f"{model!r} {dumps(model.bind(top_p=1))} {model.model_dump_json()} {model.asdict()}"
    assert "canary" not in shown and vendor.url not in shown
    trusted = {"allowed_objects": [CatalogChatModel], "valid_namespaces": ["modelbay"]}
    loads(dumps(model), secrets_map={"MODELBAY_CATALOG": registry}, **trusted).invoke("Hi")
    assert vendor.requests[0].json["seed"] == 1


def test_tokens_are_counted_by_the_model():
    assert CatalogChatModel(FakeLlm()).get_num_tokens_from_messages([HumanMessage("One two three")]) == 3


async def test_embeddings_say_their_purpose():
    fake = FakeLlm()
    embeddings = CatalogEmbeddings(fake, dimensions=8)
    assert embeddings.embed_documents(["cat"]) == await embeddings.aembed_documents(["cat"])
    assert len(embeddings.embed_query("cat")) == len(await embeddings.aembed_query("cat")) == 8
    assert embeddings.embed_documents([]) == []
    assert [request.purpose for request in fake.other_requests] == ["document", "document", "query", "query"]


def test_without_langchain_the_error_names_the_extra():
    code = "import sys; sys.modules['langchain_core'] = None; import modelbay.langchain"
    assert "`langchain` extra" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
