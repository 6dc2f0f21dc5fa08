"""Reasoning and signatures go back to where they came from, and nowhere else."""

import re

import pytest

from modelbay import Message, Reasoning, ToolCall, VendorState, dump_messages, load_messages
from support.openai_replies import (
    answer,
    call_item,
    chat_call,
    chat_reply,
    chat_stream,
    message_item,
    reasoning_item,
    responses_reply,
    say,
)

SIGNATURE = "a+/b=="


@pytest.fixture
def turn(vendor):
    """The history after one reply and the results of its calls, once it has been saved and loaded."""

    def turn(llm, reply):
        vendor.play(reply)
        response = answer(llm, "stream" in reply.headers["content-type"])
        results = [Message.tool_result(call, "Sunny") for call in response.tool_calls]
        return load_messages(dump_messages([Message.user("Hello"), response.message, *results]))

    return turn


def test_responses_items_go_back_in_order(model, sent, turn, streaming):
    action = {"type": "search", "query": "Paris"}
    search = {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": action}
    output = [reasoning_item("Hmm", encrypted_content=SIGNATURE), search, message_item(phase="commentary")]
    call = call_item(namespace="tools")
    llm = model()
    _, *items, replayed, result = sent(llm, turn(llm, responses_reply(streaming, *output, call)))["input"]
    assert items == output
    assert replayed | {"status": "completed"} == call
    assert result["call_id"] == "call_1"


def test_reasoning_that_was_not_stored_stays_out_with_the_ids_that_refer_to_it(model, sent, turn):
    reply = responses_reply(False, reasoning_item("Hmm"), message_item(phase="final_answer"), call_item())
    llm, storing = model(), model(store=True)
    _, said, call, _ = sent(llm, turn(llm, reply))["input"]
    assert said == {"role": "assistant", "content": "Hi", "phase": "final_answer"} and "id" not in call
    assert sent(storing, turn(storing, reply))["input"][1]["id"] == "rs_1"


def test_reasoning_that_led_to_nothing_stays_out(model, sent, turn):
    ending = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    llm = model()
    history = turn(llm, responses_reply(False, reasoning_item(encrypted_content=SIGNATURE), call_item(), **ending))
    assert [item["role"] for item in sent(llm, [*history, Message.user("Go on")])["input"]] == ["user", "user"]


def test_plain_reasoning_text_goes_back(model, sent, turn, streaming):
    thought = reasoning_item(content=[{"type": "reasoning_text", "text": "Hmm"}])
    llm = model("openai-compatible", api="responses")
    history = turn(llm, responses_reply(streaming, thought, call_item()))
    assert history[1].parts[0].text == "Hmm" and sent(llm, history)["input"][1] == thought


@pytest.mark.parametrize(
    ("received", "option", "replayed"),
    [
        ("reasoning", "as-received", "reasoning"),
        ("reasoning_content", "as-received", "reasoning_content"),
        ("reasoning", "reasoning_content", "reasoning_content"),
        ("reasoning_content", "omit", None),
    ],
)
def test_chat_reasoning_goes_back_under_the_expected_name(model, sent, turn, streaming, received, option, replayed):
    llm = model("openai-compatible", reasoning_field=option)
    history = turn(llm, chat_reply(streaming, None, tool_calls=[chat_call()], **{received: "Hmm"}))
    thoughts = {replayed: "Hmm"} if replayed else {}
    wanted = {"role": "assistant", "content": None, "tool_calls": [chat_call()], **thoughts}
    assert sent(llm, history, official=False)["messages"][1] == wanted


def test_reasoning_details_are_joined_and_go_back_with_their_signatures(model, sent, turn):
    text = {"type": "reasoning.text", "index": 0}
    hidden = {"type": "reasoning.encrypted", "index": 1, "data": SIGNATURE}
    reply = chat_stream(
        {"reasoning": "H", "reasoning_details": [{**text, "text": "H"}]},
        {"reasoning": "mm", "reasoning_details": [{**text, "text": "mm"}]},
        {"reasoning_details": [{**text, "signature": SIGNATURE}]},
        {"content": "Hi"},
        {"reasoning_details": [hidden]},
    )
    llm = model("openai-compatible")
    history = turn(llm, reply)
    assert [part.text for part in history[1].parts] == ["Hmm", "Hi"]
    details = [{**text, "text": "Hmm", "signature": SIGNATURE}, hidden]
    assert sent(llm, history, official=False)["messages"][1]["reasoning_details"] == details


def test_thinking_parts_go_back_as_parts(model, sent, turn, streaming):
    content = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hmm"}]}, {"type": "text", "text": "Hi"}]
    llm = model("openai-compatible")
    assert sent(llm, turn(llm, chat_reply(streaming, content)), official=False)["messages"][1]["content"] == content


def test_a_calls_signature_goes_back_on_the_call(model, sent, turn, streaming):
    call = chat_call(extra_content={"google": {"thought_signature": SIGNATURE}})
    llm = model("openai-compatible")
    history = turn(llm, chat_reply(streaming, None, tool_calls=[call]))
    assert sent(llm, history, official=False)["messages"][1]["tool_calls"] == [call]


@pytest.mark.parametrize(
    "other", [{"provider": "azure"}, {"api": "chat"}, {"target": "other"}, {"provider": "openai-compatible"}], ids=str
)
def test_reasoning_from_elsewhere_is_left_out_and_reported(vendor, model, sent, turn, other):
    history = turn(model(), responses_reply(False, reasoning_item("Hmm", encrypted_content=SIGNATURE), call_item()))
    llm = model(**other)
    body = str(sent(llm, history))
    assert "call_1" in body and not any(trace in body for trace in (SIGNATURE, "Hmm", "rs_1", "fc_"))
    vendor.play(say("Hi"))
    assert "left out" in llm.generate(history).attempts[0].notes[0]
    assert SIGNATURE in dump_messages(history)


@pytest.mark.parametrize(
    ("opts", "valid"),
    [
        ({"api": "chat"}, r"[\w-]{1,40}"),
        ({"api": "responses"}, r"[\w-]{1,64}"),
        ({"provider": "openai-compatible"}, r"[\w-]{1,40}"),
        ({"provider": "openai-compatible", "short_call_ids": True}, r"[A-Za-z0-9]{9}"),
    ],
)
def test_foreign_ids_are_rewritten_stably_and_apart(model, sent, opts, valid):
    calls = [ToolCall(call_id, "f", {}) for call_id in ("fn.lookup:0", "x" * 41, "x" * 65, "x" * 66, "call_1")]
    foreign = Reasoning("Hmm", VendorState("elsewhere", {"signature": SIGNATURE}))
    history = [Message.user("Go"), Message.assistant(foreign, *calls), *(Message.tool_result(c, "") for c in calls)]
    llm = model(**opts)
    body = sent(llm, history)
    ids = re.findall(r"'(?:id|call_id|tool_call_id)': '(.*?)'", str(body))
    assert ids[:5] == ids[5:] and len(set(ids)) == 5
    assert all(re.fullmatch(valid, call_id) for call_id in ids)
    assert sent(llm, history) == body


@pytest.mark.parametrize("sealed", [{}, {"encrypted_content": "sealed"}])
def test_reasoning_that_cannot_go_back_is_noted(model, vendor, sealed):
    llm = model()
    vendor.play(responses_reply(False, reasoning_item("Hmm", **sealed), message_item()))
    response = llm.generate([Message.user("Hi"), llm.generate("Hi").message, Message.user("Go on")])
    assert bool(response.attempts[0].notes) is not bool(sealed)
