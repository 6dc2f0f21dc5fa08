"""A LangGraph agent's tool loop, on three vendors' wires and on a real server."""

import json

import pytest
from langchain.agents import create_agent
from langchain_core.load import dumps, loads
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, messages_from_dict, messages_to_dict
from langchain_core.vectorstores import InMemoryVectorStore
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

from modelbay.langchain import CatalogChatModel, CatalogEmbeddings
from support import anthropic_replies as claude
from support import chat_vendor, servers
from support import google_wire as gemini
from support import openai_replies as openai

pytestmark = pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")

TARGETS = {"gemini": "gemini-3-flash-preview", "openai": "gpt-5.4", "anthropic": "claude-sonnet-4-6"}
SIGNATURE = "c2lnbmVk"
QUESTION = {"messages": [("user", "What is the weather in Rome?")]}
THREAD = {"configurable": {"thread_id": "1"}}


def get_weather(city: str):
    """Weather in a city"""
    return {"Rome": "sunny", "Oslo": "cold", "Paris": "rainy"}[city]


def responding(*items):
    return lambda request: openai.responses_reply(request.json.get("stream"), *items)


TURNS = {
    "openai": (
        responding(
            openai.reasoning_item("Hmm", encrypted_content=SIGNATURE),
            openai.call_item(name="get_weather", arguments='{"city": "Rome"}'),
        ),
        responding(openai.message_item("Take a hat.")),
    ),
    "gemini": (
        gemini.saying(
            gemini.answer({"text": "Hmm", "thought": True}, gemini.call("get_weather", {"city": "Rome"}, SIGNATURE))
        ),
        gemini.saying(gemini.answer("Take a hat.")),
    ),
    "anthropic": (
        claude.answering(
            claude.message(
                claude.thinking("Hmm", SIGNATURE), claude.tool_use(name="get_weather", city="Rome"), stop="tool_use"
            )
        ),
        claude.answering(claude.message(claude.text("Take a hat."))),
    ),
}


@pytest.fixture
def registry(boot, vendor):
    opts = {"base_url": vendor.url, "api_key": "literal:made-up-0123456789"}
    return boot([{"name": name, "provider": name, "target": target, "opts": opts} for name, target in TARGETS.items()])


async def run(agent, how, question=QUESTION):
    """The conversation, as the agent's checkpoint has it."""
    if how == "invoke":
        agent.invoke(question, THREAD)
    else:
        assert [chunk async for chunk in agent.astream(question, THREAD, stream_mode="messages")]
    return agent.get_state(THREAD).values["messages"]


@pytest.mark.parametrize("version", ["v0", "v1"])
@pytest.mark.parametrize("how", ["invoke", "messages"])
@pytest.mark.parametrize("wire", TARGETS)
async def test_a_tool_loop_keeps_its_signatures(registry, vendor, wire, how, version):
    vendor.play(*TURNS[wire])
    model = CatalogChatModel(registry.get(wire), output_version=version)
    history = await run(create_agent(model, [get_weather, {"type": "web_search"}], checkpointer=InMemorySaver()), how)
    assert [message.text for message in history[1:]] == ["", "sunny", "Take a hat."]
    assert [block["type"] for block in history[1].content_blocks] == ["reasoning", "tool_call"]
    first, second = vendor.requests
    assert "search" in json.dumps(first.json["tools"]).lower()
    assert SIGNATURE.encode() in second.body and b"sunny" in second.body

    as_json = json.dumps(messages_to_dict(history))
    for saved in (history, loads(dumps(history), allowed_objects="messages"), messages_from_dict(json.loads(as_json))):
        model.invoke([*saved, HumanMessage("And now?")])
        assert SIGNATURE.encode() in vendor.requests[-1].body


@pytest.mark.parametrize("wire", ["openai", "gemini"])
def test_another_vendor_gets_no_reasoning(registry, vendor, wire):
    vendor.play(*TURNS["anthropic"], TURNS[wire][1])
    history = create_agent(CatalogChatModel(registry.get("anthropic")), [get_weather]).invoke(QUESTION)["messages"]
    CatalogChatModel(registry.get(wire)).invoke([*history, HumanMessage("And now?")])
    body = vendor.requests[-1].body
    assert b"sunny" in body and b"Hmm" not in body and SIGNATURE.encode() not in body


@pytest.mark.parametrize("native", [True, False])
def test_an_agent_gives_a_structured_response(boot, vendor, native):
    class Sky(BaseModel):
        sky: str

    vendor.play(chat_vendor.says('{"sky": "clear"}') if native else chat_vendor.calls("Sky", sky="clear"))
    llm = boot([chat_vendor.entry("fast", vendor, capabilities={"structured_output": native})]).get("fast")
    result = create_agent(CatalogChatModel(llm), response_format=Sky).invoke(QUESTION)
    assert result["structured_response"] == Sky(sky="clear")
    assert CatalogChatModel(llm).with_structured_output(Sky).invoke("Hello") == Sky(sky="clear")
    assert [("response_format" in request.json) for request in vendor.requests] == [native, native]


@pytest.mark.server
async def test_an_agent_answers_from_llama_server(boot):
    # So small a model calls a tool only after it has seen that done.
    shown = []
    for city in ("Rome", "Oslo"):
        shown += [
            HumanMessage(f"What is the weather in {city}?"),
            AIMessage("", tool_calls=[{"id": f"call_{city}", "name": "get_weather", "args": {"city": city}}]),
            ToolMessage(get_weather(city), tool_call_id=f"call_{city}"),
            AIMessage(f"It is {get_weather(city)} in {city}."),
        ]
    question = {"messages": [*shown, HumanMessage("What is the weather in Paris?")]}
    with servers.llama_server() as server:
        opts = {"base_url": server.url, "api_key": f"literal:{server.key}"}
        llm = boot([{"name": "fast", "provider": "local", "target": servers.MODEL, "opts": opts}]).get("fast")
        model = CatalogChatModel(llm, temperature=0, max_tokens=60)
        for how in ("invoke", "messages"):
            history = await run(create_agent(model, [get_weather], checkpointer=InMemorySaver()), how, question)
            assert history[-3].tool_calls[0]["args"] == {"city": "Paris"}
            assert "rainy" in history[-1].text and history[-1].usage_metadata["output_tokens"] > 0


@pytest.mark.server
def test_a_vector_store_searches_with_llama_server(boot):
    with servers.llama_encoder("minilm", "--embeddings") as server:
        entry = {"name": "vectors", "provider": "local", "target": "minilm", "opts": {"base_url": server.url}}
        embeddings = CatalogEmbeddings(boot([entry]).get("vectors"))
        store = InMemoryVectorStore.from_texts(["Cats purr.", "Rome is in Italy.", "Bread needs yeast."], embeddings)
        assert store.similarity_search("How do I bake?", k=1)[0].page_content == "Bread needs yeast."
