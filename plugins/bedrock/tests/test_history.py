import re

import pytest

from modelbay import Message, Tool, ToolCall, dump_messages, load_messages
from support.bedrock_checks import faults_in
from support.bedrock_replies import answering, reasoning, reply, text, tool_use

TOOLS = [Tool("weather"), Tool("now")]
TURN = [
    reasoning("Let me see", "a+b/c=="),
    reasoning("", "hidden+/"),
    {"reasoningContent": {"redactedContent": "sealed+/"}},
    {"toolUse": {"toolUseId": "s1", "name": "nova_grounding", "input": {"query": "Oslo"}, "type": "server_tool_use"}},
    {"toolResult": {"toolUseId": "s1", "content": [text("Found")], "status": "success"}},
    text("Checking."),
    tool_use("t1", city="Oslo"),
    tool_use("t2", "now"),
]


def history_after(response):
    return [Message.user("Hi"), response.message, *(Message.tool_result(call, "ok") for call in response.tool_calls)]


def test_a_turn_goes_back_unchanged_after_a_save_and_load(bedrock, vendor, ask):
    llm = bedrock()
    vendor.play(answering(reply(*TURN, stop="tool_use")))
    first = ask(llm)
    ask(llm, load_messages(dump_messages(history_after(first))), tools=TOOLS)
    body = vendor.requests[1].json
    assert body["messages"][1] == {"role": "assistant", "content": TURN} and faults_in(body) == []
    assert [call.id for call in first.tool_calls] == ["t1", "t2"]


def test_streamed_and_plain_answers_are_equal(bedrock, vendor):
    llm = bedrock()
    vendor.play(answering(reply(*TURN, stop="tool_use")))
    assert llm.generate("Hi").replace(attempts=()) == list(llm.stream("Hi"))[-1].replace(attempts=())


def test_reasoning_does_not_cross_to_another_maker_at_the_same_host(bedrock, vendor):
    vendor.play(answering(reply(*TURN, stop="tool_use")))
    response = bedrock("us.amazon.nova-pro-v1:0").generate(history_after(bedrock().generate("Hi")), tools=TOOLS)
    assert vendor.requests[1].json["messages"][1]["content"] == TURN[5:]
    assert "/anthropic were left out" in response.attempts[0].notes[0]


@pytest.mark.parametrize(
    ("target", "kept"),
    [("moonshot.kimi-k2-thinking", True), ("us.deepseek.r1-v1:0", False), ("anthropic.claude-sonnet-4-6", False)],
)
def test_unsigned_reasoning_goes_back_to_the_models_that_take_it(bedrock, vendor, target, kept):
    llm = bedrock(target)
    vendor.play(answering(reply(reasoning(signature=None), text())))
    response = llm.generate([*history_after(llm.generate("Hi")), Message.user("Go on")])
    assert bool(response.attempts[0].notes) is not kept
    assert vendor.requests[1].json["messages"][1]["content"] == [reasoning(signature=None)] * kept + [text()]


def test_ids_from_elsewhere_are_rewritten_in_call_and_result(sent):
    calls = [ToolCall(call_id, "now", {}) for call_id in ("fn.lookup:0", "x" * 65, "a|b")]
    history = [Message.user("Hi"), Message.assistant(*calls), *(Message.tool_result(call, "ok") for call in calls)]
    _, asked, answered = sent(history, tools=TOOLS)["messages"]
    ids = [block["toolUse"]["toolUseId"] for block in asked["content"]]
    assert ids == [block["toolResult"]["toolUseId"] for block in answered["content"]]
    assert len(set(ids)) == 3 and all(re.fullmatch(r"\w{9}", call_id) for call_id in ids)
    kimis = sent(history, "moonshot.kimi-k2-thinking", tools=TOOLS)["messages"][1]["content"]
    assert kimis[0]["toolUse"]["toolUseId"] == "fn.lookup:0"
