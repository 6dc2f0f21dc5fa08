"""Unchanged agents with Google's own settings and tools, on three vendors' wires."""

import json

import pytest
from google.adk.agents import LiveRequestQueue, LlmAgent
from google.adk.code_executors import BuiltInCodeExecutor
from google.adk.planners import BuiltInPlanner
from google.adk.sessions import InMemorySessionService
from google.adk.tools import google_search, url_context
from google.genai import types

from modelbay import InvalidRequestError, Message, Text
from modelbay.adk import CatalogLlm, install, refusal
from modelbay.testing import Canned
from support import google_wire as gemini
from support import openai_replies as openai
from support.adk_runs import ask, content, run, runner, text_of
from support.search_turns import CLAIM, PAGE, TARGETS, anthropic_turns, gemini_turns, openai_turns

OFF = {"category": "HARM_CATEGORY_DANGEROUS_CONTENT", "threshold": "OFF"}


@pytest.fixture
def served(boot, vendor):
    opts = {"base_url": vendor.url, "api_key": "literal:made-up-0123456789"}
    targets = TARGETS | {"vertex": "gemini-3.8-flash"}
    entries = [{"name": f"on-{p}", "provider": p, "target": t, "opts": opts, "retries": 0} for p, t in targets.items()]
    registry = boot([*entries, {"name": "safe", "fallback": ["on-vertex", "on-gemini", "on-openai"]}])
    with install(registry):
        yield registry


def weather(city: str) -> dict:
    """The weather in a city."""
    return {"city": city, "degrees": -3}


@pytest.mark.parametrize(
    ("provider", "turns", "tool"),
    [
        ("gemini", gemini_turns, "googleSearch"),
        ("openai", openai_turns, "web_search"),
        ("anthropic", anthropic_turns, "web_search"),
    ],
)
async def test_an_agent_with_search_runs_a_tool_loop(served, vendor, stream, provider, turns, tool):
    vendor.play(*turns(stream))
    agent = LlmAgent(name="a", model=f"on-{provider}", tools=[google_search, weather])
    final = (await run(agent, "Weather up north?", stream=stream))[-1]
    assert agent.canonical_model.model == TARGETS[provider]
    first, second = (request.body.decode() for request in vendor.requests)
    assert tool in json.dumps(json.loads(first)["tools"]) and '"s1"' in second and "-3" in second
    grounding = final.grounding_metadata
    (support,) = grounding.grounding_supports
    assert text_of(final).encode()[support.segment.start_index : support.segment.end_index].decode() == CLAIM
    assert grounding.grounding_chunks[support.grounding_chunk_indices[0]].web.uri == PAGE["url"]
    assert (grounding.web_search_queries, final.citation_metadata.citations[0].uri) == (["snow"], PAGE["url"])


async def test_a_grounded_answer_starts_with_its_text_and_has_the_search_suggestions(served, vendor):
    metadata = {"webSearchQueries": ["snow"], "searchEntryPoint": {"renderedContent": "<div>"}}
    vendor.play(gemini.saying(gemini.answer("Snow", groundingMetadata=metadata)))
    final = (await run(LlmAgent(name="a", model="on-gemini", tools=[google_search, url_context]), "Hi"))[-1]
    assert vendor.requests[0].json["tools"] == [{"googleSearch": {}}, {"urlContext": {}}]
    assert (final.content.parts[0].text, final.grounding_metadata.search_entry_point.rendered_content) == (
        "Snow",
        "<div>",
    )


async def test_code_that_ran_is_shown_and_goes_back_as_it_came(served, vendor, stream):
    parts = [
        {"executableCode": {"code": "print(4)", "language": "PYTHON"}, "thoughtSignature": "c2ln"},
        {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "4"}},
        {"text": "Four"},
    ]
    vendor.play(gemini.saying(gemini.answer(*parts)))
    agent, sessions = (
        LlmAgent(name="a", model="on-gemini", code_executor=BuiltInCodeExecutor()),
        InMemorySessionService(),
    )
    code, output, _ = (await run(agent, "2+2?", stream=stream, sessions=sessions))[-1].content.parts
    assert (code.executable_code.code, output.code_execution_result.output) == ("print(4)", "4")
    await run(agent, "Sure?", sessions=sessions)
    body = vendor.requests[-1].json
    assert (body["tools"], body["contents"][1]["parts"]) == ([{"codeExecution": {}}], parts)


async def test_code_that_ran_under_another_adapter_is_retold(fake):
    await ask(fake, content("model", types.Part(executable_code={"code": "1"})), content("user", "Hi"))
    assert fake.requests[0].messages[0] == Message.assistant(Text("\n```python\n1\n```\n"))


async def test_googles_settings_reach_the_members_that_take_them(served, vendor):
    down = Canned.json({"error": {"message": "down"}}, 503)
    vendor.play(down, down, openai.responses_reply(False, openai.message_item()))
    config = types.GenerateContentConfig(safety_settings=[OFF], labels={"team": "x"}, cached_content="c")
    planner = BuiltInPlanner(thinking_config=types.ThinkingConfig(include_thoughts=True))
    await run(LlmAgent(name="a", model="safe", generate_content_config=config, planner=planner), "Hi")
    vertex, api, other = (request.json for request in vendor.requests)
    assert gemini.check_body(vertex) == api | {"labels": {"team": "x", "adk_agent_name": "a"}}
    assert (api["safetySettings"], api["cachedContent"]) == ([OFF], "c")
    assert api["generationConfig"] == {"thinkingConfig": {"includeThoughts": True}}
    assert other.keys().isdisjoint({"safetySettings", "labels", "cachedContent", "generationConfig"})


async def test_a_live_agent_has_search_and_its_camera_interrupts_nothing(served, vendor):
    heard = []

    async def session(socket):
        heard.append(await socket.receive_json())
        await socket.send_json({"setupComplete": {}})
        heard.append(await socket.receive_json())
        await socket.send_json({"serverContent": {"turnComplete": True}})
        await socket.receive()

    vendor.websocket, queue = session, LiveRequestQueue()
    queue.send_realtime(types.Blob(mime_type="image/jpeg", data=b"ab"))
    agent = LlmAgent(name="a", model="on-gemini", tools=[google_search])
    async for event in runner(agent).run_live(user_id="u", session_id="s", live_request_queue=queue):
        if event.turn_complete:
            queue.close()
    assert (heard[0]["setup"]["tools"], list(heard[1]["realtimeInput"])) == ([{"googleSearch": {}}], ["video"])


async def test_a_tool_that_a_member_would_go_without_is_refused(served, vendor):
    with pytest.raises(InvalidRequestError, match="urlContext"):
        await run(LlmAgent(name="a", model="safe", tools=[url_context]), "Hi")
    assert not vendor.requests


async def test_an_instance_keeps_its_entry_although_the_catalog_has_its_real_name(boot, vendor):
    opts = {"base_url": vendor.url, "api_key": "literal:made-up-0123456789"}
    fast = {"name": "fast", "provider": "gemini", "target": "gemini-x", "opts": opts, "settings": {"seed": 7}}
    chosen = {"chosenCandidates": [{"token": "Hi", "logProbability": -0.5}]}
    vendor.play(gemini.saying(gemini.answer("Hi", logprobsResult=chosen)))
    with install(registry := boot([fast, {"name": "gemini-x", "provider": "gemini", "target": "other", "opts": opts}])):
        config = types.GenerateContentConfig(response_logprobs=True)
        for model in ("fast", CatalogLlm(registry.get("fast"))):
            final = (await run(LlmAgent(name="a", model=model, generate_content_config=config), "Hi"))[-1]
            assert (vendor.requests[-1].json["generationConfig"]["seed"], final.avg_logprobs) == (7, -0.5)


@pytest.mark.parametrize(
    ("model", "agent", "cause"),
    [
        ("on-gemini", {"generate_content_config": {"safety_settings": [OFF]}, "tools": [{"name": "a.b"}]}, None),
        ("on-openai", {"generate_content_config": {"safety_settings": [OFF]}, "output_schema": {"name": "a.B"}}, None),
        ("safe", {"generate_content_config": {"temperature": 0}, "tools": [{"name": "google_search"}]}, None),
        ("on-vertex", {"generate_content_config": {"temperature": 0}}, "sampling"),
        ("on-openai", {"generate_content_config": {"cached_content": "c"}}, "cached_content"),
        ("on-gemini", {"generate_content_config": {"candidate_count": 2}}, "candidate_count"),
        ("on-gemini", {"generate_content_config": {"safety": 1}}, "generate_content_config.safety"),
        ("on-gemini", {"generate_content_config": {"system_instruction": "Hi"}}, "instruction"),
        ("on-anthropic", {"tools": [{"name": "url_context"}]}, "urlContext"),
    ],
)
def test_what_a_run_would_refuse_is_found_without_one(served, vendor, model, agent, cause):
    found = refusal(agent, served.get(model))
    assert (cause in found if cause else found is None) and not vendor.requests
