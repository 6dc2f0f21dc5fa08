"""ADK's real runner, over HTTP to a loopback vendor."""

import asyncio
import json

import pytest
from google.adk.agents import LlmAgent, LoopAgent
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.sessions import InMemorySessionService
from google.adk.tools import LongRunningFunctionTool
from pydantic import BaseModel

from modelbay import DriftError, InvalidOutputError, ServerError
from modelbay.adk import CatalogLlm, install
from modelbay.testing import Canned
from support.adk_runs import content, run, text_of
from support.chat_vendor import calls, entry, says


@pytest.fixture(autouse=True)
def served(boot, vendor):
    registry = boot([entry("fast", vendor), entry("smart", vendor), {"name": "safe", "fallback": ["fast", "smart"]}])
    with install(registry):
        yield registry


def weather(city: str) -> dict:
    """The weather in a city."""
    return {"city": city, "degrees": 21}


class Verdict(BaseModel):
    refund: bool


async def test_text_arrives_in_fragments_and_then_whole(vendor, stream):
    vendor.play(says("Hel", "lo"))
    *fragments, whole = await run(LlmAgent(name="a", model="fast", instruction="Be brief."), "Hi", stream=stream)
    assert [(text_of(event), event.partial) for event in fragments] == [("Hel", True), ("lo", True)] * stream
    assert (text_of(whole), whole.finish_reason, whole.model_version) == ("Hello", "STOP", "real-fast-001")
    assert whole.is_final_response()
    assert whole.usage_metadata.model_dump(exclude_none=True) == {
        "prompt_token_count": 11,
        "cached_content_token_count": 4,
        "candidates_token_count": 5,
        "thoughts_token_count": 2,
        "total_token_count": 18,
    }
    system, user = vendor.requests[0].json["messages"]
    assert system["role"] == "system" and system["content"].startswith("Be brief.")
    assert user == {"role": "user", "content": "Hi"}


async def test_a_tool_loop(vendor, stream):
    vendor.play(calls("weather", city="Oslo"), says("It is ", "21."))
    events = await run(LlmAgent(name="a", model="fast", tools=[weather]), "Oslo?", stream=stream)
    first, second = (request.json for request in vendor.requests)
    declared = first["tools"][0]["function"]
    assert (declared["description"], declared["parameters"]["required"]) == ("The weather in a city.", ["city"])
    asked, answered = second["messages"][-2:]
    assert asked["tool_calls"][0]["id"] == answered["tool_call_id"] == "id_weather"
    assert json.loads(answered["content"]) == {"city": "Oslo", "degrees": 21}
    assert text_of(events[-1]) == "It is 21."


async def test_a_conversation_goes_on_past_a_long_running_call(vendor):
    def ask_manager() -> None:
        """Answers much later."""

    vendor.play(calls("ask_manager"), says("Not yet."))
    agent = LlmAgent(name="a", model="fast", tools=[LongRunningFunctionTool(ask_manager)])
    sessions = InMemorySessionService()
    await run(agent, "Ask", sessions=sessions)
    assert text_of((await run(agent, "Well?", sessions=sessions))[-1]) == "Not yet."
    sent = vendor.requests[1].json["messages"][-2:]
    assert [message["content"] for message in sent] == ['{"status":"no result yet"}', "Well?"]


async def test_an_output_schema_is_sent_and_checked(vendor, stream):
    agent = LlmAgent(name="a", model="fast", output_schema=Verdict, output_key="verdict")
    vendor.play(says('{"refund":', " true}"), says('{"refund": "perhaps"}'))
    assert (await run(agent, "Hi", stream=stream))[-1].actions.state_delta == {"verdict": {"refund": True}}
    assert vendor.requests[0].json["response_format"]["json_schema"]["schema"]["required"] == ["refund"]
    with pytest.raises(InvalidOutputError):
        await run(agent, "Hi", stream=stream)


async def test_an_output_schema_beside_tools(vendor):
    vendor.play(calls("weather", city="Oslo"), calls("set_model_response", refund=False))
    agent = LlmAgent(name="a", model="fast", output_schema=Verdict, tools=[weather])
    assert json.loads(text_of((await run(agent, "Hi"))[-1])) == {"refund": False}


async def test_a_route_falls_back_and_says_who_answered(vendor, stream):
    vendor.play(Canned.json({"error": {"message": "down"}}, 503), says("Here."))
    events = await run(LlmAgent(name="a", model="safe"), "Hi", stream=stream)
    assert events[-1].custom_metadata == {"modelbay": {"served_by": "smart", "raw_finish_reason": "stop"}}


async def test_errors_reach_the_caller_or_the_error_callback(vendor, stream):
    vendor.play(says("Hi", finish="melted"), Canned.json({"error": {"message": "down"}}, 503))
    with pytest.raises(DriftError):
        await run(LlmAgent(name="a", model="fast"), "Hi", stream=stream)

    def apologise(callback_context, llm_request, error):
        return LlmResponse(content=content("model", f"Sorry: {isinstance(error, ServerError)}"))

    events = await run(LlmAgent(name="a", model="fast", on_model_error_callback=apologise), "Hi", stream=stream)
    assert text_of(events[-1]) == "Sorry: True"


async def test_a_request_never_ends_with_the_models_own_turn(vendor):
    vendor.play(says("Again."))
    await run(LoopAgent(name="loop", max_iterations=2, sub_agents=[LlmAgent(name="a", model="fast")]), "Hi")
    assert [message["role"] for message in vendor.requests[1].json["messages"][1:]] == ["user", "assistant", "user"]


async def test_leaving_a_stream_closes_the_connection(vendor, served):
    vendor.play(Canned.events([{"choices": [{"index": 0, "delta": {"content": "Hel"}}]}], end="stall"))
    responses = CatalogLlm(served.get("fast")).generate_content_async(LlmRequest(), stream=True)
    assert text_of(await anext(responses)) == "Hel"
    await responses.aclose()
    async with asyncio.timeout(10):
        while not vendor.hung_up:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
