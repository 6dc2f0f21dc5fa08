"""Agents on three vendors' wires, and on a real llama-server."""

import json
from typing import Literal

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, ModelMessagesTypeAdapter, NativeOutput, PromptedOutput, ToolOutput, UsageLimits
from pydantic_ai import messages as ai
from pydantic_ai.capabilities import WebSearch
from pydantic_ai.exceptions import UsageLimitExceeded

from modelbay.pydantic_ai import CatalogModel, CatalogResolver
from modelbay.testing import Canned
from support import anthropic_replies as claude
from support import google_wire as gemini
from support import openai_replies as openai
from support.search_turns import CLAIM, PAGE, SEARCH_TURNS, TARGETS
from support.servers import MODEL, llama_server

SIGNATURE = "c2lnbmVk"
ARGUMENTS = {"city": "Paris"}


class Place(BaseModel):
    city: Literal["Paris", "Rome"]


def weather(city: str) -> dict:
    """Weather in a city"""
    return {"degrees": -3}


@pytest.fixture
def agent(boot, vendor):
    common = {"opts": {"base_url": vendor.url, "api_key": "literal:made-up-0123456789"}, "retries": 0}
    entries = [{"name": f"on-{name}", "provider": name, "target": target, **common} for name, target in TARGETS.items()]
    entries += [
        {"name": "unforced", "provider": "anthropic", "target": "x", "profile": {"forced_tools": False}, **common},
        {"name": "route", "fallback": ["on-anthropic", "unforced"]},
        {"name": "thinker", "alias": "on-anthropic", "settings": {"reasoning_budget": 2000}},
    ]
    resolver = CatalogResolver(boot(entries))
    return lambda name, capabilities=(), **options: Agent(name, capabilities=[resolver, *capabilities], **options)


def says(provider, stream, text):
    if provider == "openai":
        return openai.responses_reply(stream, openai.message_item(text))
    if provider == "gemini":
        return gemini.saying(gemini.answer(text))
    return claude.answering(claude.message(claude.text(text)))


def thinks_and_calls(provider, stream, tool):
    if provider == "openai":
        thought = openai.reasoning_item("Hmm", encrypted_content=SIGNATURE)
        return openai.responses_reply(stream, thought, openai.call_item(name=tool))
    if provider == "gemini":
        return gemini.saying(gemini.answer({"text": "Hmm", "thought": True}, gemini.call(tool, ARGUMENTS, SIGNATURE)))
    blocks = claude.thinking("Hmm", SIGNATURE), claude.tool_use(name=tool, **ARGUMENTS)
    return claude.answering(claude.message(*blocks, stop="tool_use"))


@pytest.mark.parametrize("provider", TARGETS)
async def test_a_tool_loop_keeps_its_signatures_through_json(agent, vendor, run, stream, provider):
    vendor.play(thinks_and_calls(provider, stream, "weather"), says(provider, stream, "Cold"))
    asked = agent(f"on-{provider}", tools=[weather], instructions="Be brief.")
    result = await run(asked)
    history = ModelMessagesTypeAdapter.validate_json(result.all_messages_json())
    assert (result.output, history[1].thinking, result.usage.requests) == ("Cold", "Hmm", 2)
    await run(asked, "And now?", message_history=history)
    for request in vendor.requests[1:]:
        assert all(word in request.body.decode() for word in (SIGNATURE, "-3", "Be brief."))

    other = "gemini" if provider == "openai" else "openai"
    vendor.play(says(other, stream, "Moved"))
    assert (await run(asked, message_history=history, model=f"on-{other}")).output == "Moved"
    assert SIGNATURE not in vendor.requests[-1].body.decode()


@pytest.mark.parametrize("provider", TARGETS)
async def test_search_goes_back_as_it_came_and_is_cited(agent, vendor, run, stream, provider):
    vendor.play(*SEARCH_TURNS[provider](stream))
    result = await run(agent(f"on-{provider}", [WebSearch()], tools=[weather]))
    assert '"s1"' in vendor.requests[1].body.decode()
    assert result.all_messages()[1].native_tool_calls[0][0].tool_name == "web_search"
    (part,) = [part for part in result.response.parts if part.part_kind == "text" and part.citations]
    (citation,) = part.citations
    assert (part.content[citation.anchor.start : citation.anchor.end], citation.sources[0].url) == (CLAIM, PAGE["url"])
    assert result.output.endswith(CLAIM)
    if stream:
        assert PAGE["url"] in repr([event.delta for event in run.events if event.event_kind == "part_delta"])


@pytest.mark.parametrize("provider", TARGETS)
@pytest.mark.parametrize("mode", [ToolOutput, NativeOutput, PromptedOutput])
async def test_output_modes(agent, vendor, run, stream, provider, mode):
    as_tool = mode is ToolOutput
    vendor.play(
        thinks_and_calls(provider, stream, "final_result") if as_tool else says(provider, stream, json.dumps(ARGUMENTS))
    )
    assert (await run(agent(f"on-{provider}", output_type=mode(Place)))).output == Place(city="Paris")
    (request,) = vendor.requests
    assert "Rome" in request.body.decode() and ("tools" in request.json) == as_tool


@pytest.mark.parametrize(
    ("name", "settings", "choice"),
    [
        ("on-anthropic", {}, "any"),
        ("on-anthropic", {"modelbay_reasoning_budget": 2000}, "auto"),
        ("unforced", {}, "auto"),
        ("route", {}, "auto"),
        ("thinker", {}, "auto"),
    ],
)
async def test_an_output_tool_is_forced_only_where_every_model_allows_it(agent, vendor, name, settings, choice):
    vendor.play(thinks_and_calls("anthropic", False, "final_result"))
    assert (await agent(name, output_type=Place).run("Hi", model_settings=settings)).output.city == "Paris"
    assert vendor.requests[0].json.get("tool_choice", {"type": "auto"}) == {"type": choice}


async def test_the_vendors_count_stops_a_request_that_is_too_long(agent, vendor):
    vendor.play(Canned.json({"input_tokens": 500}))
    limits = UsageLimits(input_tokens_limit=100, count_tokens_before_request=True)
    with pytest.raises(UsageLimitExceeded, match="500"):
        await agent("on-anthropic", tools=[weather]).run("Hi", usage_limits=limits)
    (request,) = vendor.requests
    assert request.path.endswith("count_tokens") and request.json["tools"][0]["name"] == "weather"


@pytest.fixture(scope="module")
def llama():
    with llama_server() as server:
        yield server


@pytest.mark.server
async def test_a_real_llama_server(boot, llama, run):
    opts = {"base_url": llama.url, "api_key": f"literal:{llama.key}"}
    registry = boot([{"name": "fast", "provider": "local", "target": MODEL, "opts": opts}])
    model = CatalogModel(registry.get("fast"), settings={"temperature": 0, "max_tokens": 60})
    question = "What is the capital of France?"
    assert "Paris" in (await run(Agent(model), question)).output
    assert (await run(Agent(model, output_type=NativeOutput(Place)), question)).output.city == "Paris"

    # So small a model calls a tool only after it has seen that done.
    history = []
    for city, sky in (("Rome", "sunny"), ("Oslo", "cold")):
        history += [
            ai.ModelRequest.user_text_prompt(f"What is the weather in {city}?"),
            ai.ModelResponse([ai.ToolCallPart("get_weather", {"city": city}, city)]),
            ai.ModelRequest([ai.ToolReturnPart("get_weather", sky, city)]),
            ai.ModelResponse([ai.TextPart(f"It is {sky} in {city}.")]),
        ]

    def get_weather(city: str):
        """Weather in a city"""
        return {"Paris": "rainy"}[city]

    result = await run(Agent(model, tools=[get_weather]), "What is the weather in Paris?", message_history=history)
    assert "rainy" in result.output and result.usage.tool_calls == 1
