import pytest
from google.adk.agents import LlmAgent
from google.adk.planners import BuiltInPlanner, PlanReActPlanner
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.genai import types

from modelbay import (
    FinishReason,
    LlmResponse,
    Media,
    Message,
    Opaque,
    Policy,
    Reasoning,
    Text,
    ToolCall,
    Usage,
    VendorState,
)
from modelbay.adk import CatalogLlm
from modelbay.testing import Answer, Canned
from support.adk_runs import ask, content, run, text_of
from support.chat_vendor import entry, says


def state(word):
    return VendorState("vendor@host", {"signature": f"{word}+/=é"})


SIGNED = Message.assistant(
    Reasoning("Let me look.", state("a")),
    Reasoning("", state("b")),
    Opaque(state("c")),
    Text("Looking.", state("d")),
    Media("image/png", b"\xff\xfe", state=state("e")),
    Media("image/png", url="gs://bucket/a.png"),
    ToolCall("id-1", "look", {"where": "up"}, state("f")),
    Text("", state("g")),
)


def look(where: str) -> str:
    return "sky"


@pytest.mark.parametrize("hide", [False, True])
async def test_a_signed_turn_survives_a_session_on_disk(fake, tmp_path, stream, hide):
    fake.play(LlmResponse(SIGNED, FinishReason.TOOL_CALLS, usage=Usage(1, 1)), "Sky.")
    planner = BuiltInPlanner(thinking_config=types.ThinkingConfig(include_thoughts=not hide))
    agent = LlmAgent(name="a", model=CatalogLlm(fake), tools=[look], planner=planner)
    events = []
    sessions = SqliteSessionService(str(tmp_path / "sessions.db"))  # It reads the file anew for each turn.
    for prompt in ("Look", "Again"):
        events += await run(agent, prompt, stream=stream, sessions=sessions)
    assert [request.messages[2] for request in fake.requests[1:]] == [SIGNED, SIGNED]
    thoughts = {part.text for event in events for part in event.content.parts if part.thought and part.text}
    assert thoughts == (set() if hide else {"Let me look."})


async def test_reasoning_stays_reasoning_when_a_planner_clears_the_flag(fake):
    turn = Message.assistant(Reasoning("Hm.", state("a")), ToolCall("1", "look", {"where": "up"}))
    fake.play(LlmResponse(turn, FinishReason.TOOL_CALLS, usage=Usage(1, 1)), "Sky.")
    await run(LlmAgent(name="a", model=CatalogLlm(fake), tools=[look], planner=PlanReActPlanner()), "Look")
    assert fake.requests[1].messages[2] == turn


async def test_thoughts_and_signatures_of_other_adapters_reach_no_vendor(boot, vendor):
    vendor.play(says("Hi"))
    earlier = content(
        "model",
        types.Part(text="unsigned thought", thought=True),
        types.Part(text="signed thought", thought=True, thought_signature=b"\1"),
        types.Part(text="Answer", thought_signature=b"\2"),
    )
    await ask(boot([entry("fast", vendor)]).get("fast"), content("user", "Hi"), earlier, content("user", "More"))
    assert vendor.requests[0].json["messages"][1] == {"role": "assistant", "content": "Answer"}


async def test_fragments_share_nothing(fake):
    fake.play(Answer(Reasoning("Hm"), "A", "B"))
    thought, first, second, _ = await ask(fake, stream=True)
    first.content.parts[0].thought = True
    assert [r.model_dump(exclude_unset=True) for r in (thought, second)] == [
        {"partial": True, "content": {"role": "model", "parts": [{"text": "Hm", "thought": True}]}},
        {"partial": True, "content": {"role": "model", "parts": [{"text": "B"}]}},
    ]


@pytest.mark.parametrize(("ours", "theirs"), [("max_tokens", "MAX_TOKENS"), ("safety", "SAFETY"), ("other", "OTHER")])
async def test_an_early_stop_is_an_error_code_only_without_an_answer(fake, ours, theirs):
    fake.play(Answer("Half", finish_reason=ours), Answer(Reasoning("Hm"), finish_reason=ours))
    [cut], [empty] = await ask(fake), await ask(fake)
    assert (text_of(cut), cut.finish_reason, cut.error_code) == ("Half", theirs, None)
    assert (empty.finish_reason, empty.error_code) == (theirs, theirs)
    assert ours in empty.error_message


async def test_an_allowed_empty_answer_is_no_error_and_unknown_usage_stays_unknown(fake, stream):
    fake.configure(Policy(allow_empty=True, require_usage=False))
    fake.play(LlmResponse(Message.assistant(), FinishReason.STOP))
    events = await run(LlmAgent(name="a", model=CatalogLlm(fake)), "Hi", stream=stream)
    assert not any(event.error_code or event.usage_metadata for event in events)


async def test_cache_writes(fake):
    fake.play(Answer("Hi", usage=Usage(10, 1, cache_write_tokens=6)))
    assert (await ask(fake))[0].cache_creation_token_count == 6


async def test_a_gemini_signature_goes_back_unchanged(boot, vendor):
    def reply(part):
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        usage = {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2}
        return Canned.json({"candidates": [candidate], "usageMetadata": usage})

    call = {"functionCall": {"name": "look", "args": {"where": "up"}}, "thoughtSignature": "ab+/cw=="}
    vendor.play(reply(call), reply({"text": "Sky."}))
    opts = {"base_url": vendor.url, "api_key": "literal:test-key"}
    llm = boot([{"name": "g", "provider": "gemini", "target": "gemini-3-flash", "opts": opts}]).get("g")
    await run(LlmAgent(name="a", model=CatalogLlm(llm), tools=[look]), "Look")
    assert vendor.requests[1].json["contents"][1]["parts"][0]["thoughtSignature"] == "ab+/cw=="
