from base64 import b64decode

import pytest

from modelbay import Message, ToolCall, dump_messages
from modelbay.testing import Canned
from support.google_wire import answer, call, saying

HELLO = Message.user("Hello")
SIGNED = answer({"text": "Hm", "thought": True}, call("f", {}, "c2lnbmVk", id="fn.lookup:0"))


def chat_reply(message, reason):
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": reason}
    return Canned.json({"choices": [choice], "usage": usage})


def with_results(*history):
    return [*history, *(Message.tool_result(tool_call, "ok") for tool_call in history[-1].tool_calls)]


def is_placeholder(part):
    return b64decode(part.get("thoughtSignature", "")) == b"skip_thought_signature_validator"


def test_a_conversation_goes_to_openai_and_back(model, vendor, sent):
    pytest.importorskip("modelbay_openai")
    gemini, openai = model("gemini-3-flash"), model("gpt-4.1", "openai", {"api": "chat"})
    calls = [{"id": f"call_{n}", "type": "function", "function": {"name": "g", "arguments": "{}"}} for n in (1, 2)]
    vendor.play(saying(SIGNED), chat_reply({"content": None, "tool_calls": calls}, "tool_calls"), saying(answer("End")))
    history = with_results(HELLO, gemini.generate("Hello").message)

    response = openai.generate(history)
    _, turn, result = vendor.requests[-1].json["messages"]
    assert turn["tool_calls"][0]["id"] == result["tool_call_id"] != "fn.lookup:0"
    assert b"c2lnbmVk" not in vendor.requests[-1].body and b"Hm" not in vendor.requests[-1].body

    assert gemini.generate(with_results(*history, response.message)).text == "End"
    _, own, _, foreign, results = sent()["contents"]
    assert own["parts"] == SIGNED["candidates"][0]["content"]["parts"]
    assert [is_placeholder(part) for part in foreign["parts"]] == [True, False]
    assert len(results["parts"]) == 2 and b"call_1" not in vendor.requests[-1].body


def test_vertex_is_not_sent_the_gemini_apis_signatures(model, vendor, sent):
    gemini, vertex = model("gemini-3-flash"), model("gemini-3-flash", "vertex")
    vendor.play(saying(SIGNED))
    history = with_results(HELLO, gemini.generate("Hello").message)
    response = vertex.generate(history)
    (part,) = sent()["contents"][1]["parts"]
    assert is_placeholder(part) and part["functionCall"] == {"name": "f", "args": {}}
    assert "left out" in response.attempts[0].notes[0]
    assert "c2lnbmVk" in dump_messages(history)


@pytest.mark.parametrize(
    ("target", "demanded"), [("gemini-3-pro", True), ("gemini-flash-latest", True), ("gemini-2.5-flash", False)]
)
def test_the_placeholder_goes_only_to_models_that_demand_signatures(model, sent, target, demanded):
    model(target).generate(with_results(HELLO, Message.assistant("Wait", ToolCall("x" * 41, "f", {}))))
    assert [is_placeholder(part) for part in sent()["contents"][1]["parts"]] == [False, demanded]
