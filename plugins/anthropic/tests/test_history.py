import re

from modelbay import Message, Reasoning, Tool, ToolCall, VendorState, dump_messages, load_messages
from support.anthropic_replies import answering, message, text, thinking, tool_use
from support.anthropic_types import faults_in

CITATION = {"type": "web_search_result_location", "cited_text": "a", "encrypted_index": "b", "title": "c", "url": "d"}
TURN = [
    thinking("Let me see", "a+b/c=="),
    thinking("", "hidden+/"),
    {"type": "redacted_thinking", "data": "sealed+/"},
    {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "Oslo"}},
    {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []},
    text("It is far north.") | {"citations": [CITATION]},
    text("Checking."),
    tool_use("toolu_1", city="Oslo"),
    tool_use("toolu_2", "now"),
]


def test_a_turn_goes_back_unchanged_after_a_save_and_load(claude, vendor, ask):
    llm = claude()
    vendor.play(answering(message(*TURN, stop="tool_use")))
    first = ask(llm)
    history = [Message.user("Hi"), first.message, *(Message.tool_result(call, "ok") for call in first.tool_calls)]
    second = ask(llm, load_messages(dump_messages(history)), tools=[Tool("weather"), Tool("now")])
    assert not second.attempts[0].notes
    body = vendor.requests[1].json
    assert body["messages"][1] == {"role": "assistant", "content": TURN} and faults_in(body) == []
    assert (first.reasoning, first.text) == ("Let me see", "It is far north.Checking.")


def test_streamed_and_plain_answers_are_equal(claude, vendor):
    llm = claude()
    vendor.play(answering(message(*TURN, stop="tool_use")))
    assert llm.generate("Hi").replace(attempts=()) == list(llm.stream("Hi"))[-1].replace(attempts=())


def test_a_cache_mark_avoids_thinking_and_leaves_the_history_alone(claude, vendor):
    llm = claude()
    vendor.play(answering(message(*TURN[3:5], thinking(), stop="max_tokens")))
    history = [Message.user("Hi"), llm.generate("Hi").message]
    saved = dump_messages(history)
    llm.generate(history, cache="short")
    assert ["cache_control" in block for block in vendor.requests[1].json["messages"][1]["content"]] == [0, 1, 0]
    assert dump_messages(history) == saved


def test_thinking_that_was_cut_off_before_its_signature_is_not_sent_back(claude, vendor, ask):
    llm = claude()
    vendor.play(answering(message(thinking("Let me", ""), stop="max_tokens")))
    response = ask(llm, [Message.user("Hi"), ask(llm).message, Message.user("Go on")])
    assert "left out" in response.attempts[0].notes[0]
    assert vendor.requests[1].json["messages"] == [{"role": "user", "content": [text("Hi"), text("Go on")]}]


def test_a_conversation_from_elsewhere_loses_its_signatures_and_gets_valid_ids(claude, vendor):
    foreign = VendorState("anthropic@another.example", {"signature": "theirs"})
    calls = [ToolCall(call_id, "now", {}, foreign) for call_id in ("fn.lookup:0", "fn.lookup:1", "x" * 99)]
    turn = [Message.assistant(Reasoning("Hmm", foreign), *calls), *(Message.tool_result(call, "ok") for call in calls)]
    llm = claude()
    response = llm.generate([Message.user("Hi"), *turn, *turn])
    llm.generate([Message.user("Hi"), *turn])
    longer, shorter = (request.json for request in vendor.requests)
    blocks = [block for turn in longer["messages"][1:] for block in turn["content"]]
    ids = [block["id"] for block in blocks if block["type"] == "tool_use"]
    assert len(set(ids)) == 6 and all(re.fullmatch(r"[\w-]+", call_id) for call_id in ids)
    assert [block["tool_use_id"] for block in blocks if block["type"] != "tool_use"] == ids
    assert longer["messages"][:3] == shorter["messages"] and faults_in(longer) == []
    assert "another.example" in response.attempts[0].notes[0]
