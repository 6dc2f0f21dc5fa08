"""llama.cpp's server speaks the Messages API too, so it is a real peer that we did not write."""

import pytest

from modelbay import Message, Tool, ToolCall
from support.servers import MODEL, llama_server

pytestmark = pytest.mark.server

WEATHER = Tool(
    "weather", parameters={"type": "object", "properties": {"city": {"enum": ["Oslo"]}}, "required": ["city"]}
)


@pytest.fixture(scope="module")
def server():
    with llama_server() as server:
        yield server


@pytest.fixture
def llm(claude, server):
    opts = {"base_url": server.url.removesuffix("/v1"), "api_key": f"literal:{server.key}"}
    return claude(MODEL, opts, settings={"temperature": 0, "max_tokens": 48})


def test_text_and_usage(llm, ask):
    response = ask(llm, "Say hello.", max_tokens=4)
    assert response.text.strip() and 0 < response.usage.output_tokens <= 4 < response.usage.input_tokens


def test_a_call_after_a_result(llm, ask):
    earlier = ToolCall("toolu_1", "weather", {"city": "Oslo"})
    question = Message.user("What is the weather in Oslo?")
    history = [question, Message.assistant(earlier), Message.tool_result(earlier, "Sun"), Message.assistant("Sun.")]
    response = ask(llm, [*history, question], tools=[WEATHER], tool_choice="required")
    assert [(call.name, call.arguments) for call in response.tool_calls[:1]] == [("weather", {"city": "Oslo"})]


def test_the_count_is_what_the_request_then_uses(llm):
    options = {"system": "Be brief.", "tools": [WEATHER], "max_tokens": 1}
    assert llm.count_tokens("Say hello.", **options) == llm.generate("Say hello.", **options).usage.input_tokens
