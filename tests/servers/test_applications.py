"""The same application code on real engines. Only the catalog differs."""

import asyncio
import json
from contextlib import ExitStack
from typing import Literal

import pytest
from pydantic import BaseModel, ConfigDict

import modelbay
from modelbay import FinishReason, Message, TextDelta, Tool, ToolCall, ToolCallDelta
from support.servers import MODEL, TOOL_TEMPLATE, llama_server, model_folder, vllm_server

pytestmark = pytest.mark.server

QUESTION = "What is the capital of France?"
SERVERS = ["llama-server", pytest.param("vllm", marks=pytest.mark.vllm)]
on_servers = pytest.mark.parametrize("entry", SERVERS, indirect=True, scope="module")
on_all = pytest.mark.parametrize("entry", [*SERVERS, "embedded"], indirect=True, scope="module")
both_ways = pytest.mark.parametrize("streamed", [False, True], ids=["plain", "streamed"])


class Place(BaseModel):
    model_config = ConfigDict(extra="forbid")

    city: Literal["Paris", "Rome"]


def get_weather(city: str):
    """Weather in a city"""
    return {"Rome": "sunny", "Oslo": "cold", "Paris": "rainy"}[city]


@pytest.fixture(scope="module")
def entry(request):
    with ExitStack() as stack:
        if request.param == "embedded":
            where = {
                "provider": "embedded",
                "target": str(model_folder()),
                "opts": {"chat_template": str(TOOL_TEMPLATE)},
            }
        else:
            server = stack.enter_context(vllm_server() if request.param == "vllm" else llama_server())
            opts = {"base_url": server.url, "api_key": f"literal:{server.key}"}
            where = {"provider": "local", "target": MODEL, "opts": opts}
        yield {"name": "fast", **where, "settings": {"temperature": 0, "max_tokens": 60}}


@pytest.fixture
def llm(boot, entry):
    return boot([entry]).get("fast")


def ask(llm, prompt, streamed, **options):
    if not streamed:
        return llm.generate(prompt, **options)
    *deltas, response = llm.stream(prompt, **options)
    assert "".join(delta.text for delta in deltas if isinstance(delta, TextDelta)) == response.text
    for call in response.tool_calls:
        fragments = [delta.arguments for delta in deltas if isinstance(delta, ToolCallDelta) and delta.id == call.id]
        assert json.loads("".join(fragments)) == call.arguments
    return response


@on_all
@both_ways
def test_an_answer(llm, streamed):
    response = ask(llm, QUESTION, streamed, max_tokens=12)
    assert "Paris" in response.text
    assert response.name == "fast"
    assert response.usage.input_tokens > 7 and 0 < response.usage.output_tokens <= 12


@on_all
async def test_async_calls_at_once(llm):
    async def streamed():
        return [event async for event in llm.astream(QUESTION, max_tokens=3)][-1]

    for response in await asyncio.gather(llm.agenerate(QUESTION, max_tokens=3), streamed()):
        assert (response.finish_reason, response.usage.output_tokens) == (FinishReason.MAX_TOKENS, 3)


@on_all
@both_ways
def test_structured_output(llm, streamed):
    assert ask(llm, f"{QUESTION} Answer in JSON.", streamed, output=Place).value.city in ("Paris", "Rome")


@on_all
@both_ways
def test_a_two_step_tool_loop(llm, streamed):
    # So small a model calls a tool only after it has seen that done.
    history = []
    for city in ("Rome", "Oslo"):
        example = ToolCall(f"call_{city}", "get_weather", {"city": city})
        history += [
            Message.user(f"What is the weather in {city}?"),
            Message.assistant(example),
            Message.tool_result(example, get_weather(city)),
            Message.assistant(f"It is {get_weather(city)} in {city}."),
        ]
    history.append(Message.user("What is the weather in Paris?"))
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    tools = [Tool("get_weather", get_weather.__doc__, schema)]

    first = ask(llm, history, streamed, tools=tools)
    [call] = first.tool_calls
    assert (first.finish_reason, call.name, call.arguments) == (
        FinishReason.TOOL_CALLS,
        "get_weather",
        {"city": "Paris"},
    )

    history += [first.message, Message.tool_result(call, get_weather(**call.arguments))]
    second = ask(llm, history, streamed, tools=tools)
    assert "rainy" in second.text and not second.tool_calls
    assert second.usage.input_tokens > first.usage.input_tokens


@on_all
@both_ways
def test_a_prompt_past_the_context(llm, streamed):
    with pytest.raises(modelbay.ContextLengthError):
        ask(llm, "hello " * 9000, streamed)


@on_servers
def test_a_wrong_key(boot, entry):
    llm = boot([{**entry, "opts": {**entry["opts"], "api_key": "literal:wrong-key"}}]).get("fast")
    with pytest.raises(modelbay.AuthenticationError):
        llm.generate(QUESTION)


@on_servers
async def test_the_probe_says_what_is_served(boot, entry):
    registry = boot([entry, {**entry, "name": "other", "target": "absent"}])
    assert await registry.get("fast").probe()
    with pytest.raises(modelbay.ModelNotFoundError, match=MODEL):
        await registry.get("other").probe()
