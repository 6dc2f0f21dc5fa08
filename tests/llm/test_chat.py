"""Messages and tools in the chat-completions form."""

import json
from base64 import b64encode

import pytest
from openai.types.chat import ChatCompletionMessage

from modelbay import (
    Citation,
    InvalidRequestError,
    LlmRequest,
    Media,
    Message,
    Opaque,
    Reasoning,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    VendorState,
    VendorStep,
    from_chat,
    to_chat,
)
from modelbay.testing import FakeLlm

PNG = b"\x89PNG\r\n\x1a\n" + bytes(16)
PNG64 = b64encode(PNG).decode()
CALL = {"id": "c1", "type": "function", "function": {"name": "tide", "arguments": '{"port":"Brest"}'}}
TOOL = {"type": "function", "function": {"name": "tide", "description": "Tides.", "parameters": {"type": "object"}}}
PARTS = [
    {"type": "text", "text": "Look"},
    {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG64}"}},
    {"type": "image_url", "image_url": {"url": "https://example.com/photo"}},
    {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "mp3"}},
    {"type": "file", "file": {"file_data": "data:application/pdf;base64,JVBERi0=", "filename": "a.pdf"}},
    {"type": "file", "file": {"file_data": "https://example.com/film", "format": "video/mp4"}},
]
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": PARTS},
    {"role": "assistant", "content": None, "reasoning_content": "Hm.", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "High"},
    {"role": "assistant", "content": "It is high."},
]
STATE = VendorState("vendor", {"signature": "s"})
SIGNED = Message(
    "assistant",
    (
        Reasoning("Hm.", STATE),
        Opaque(STATE),
        Text("One. ", STATE),
        VendorStep(STATE, "web_search", {"query": "tide"}),
        Text("Two."),
        ToolCall("c1", "tide", {"port": "Brest"}, STATE),
    ),
    citations=(Citation(url="https://example.com", quote="high"),),
)


def test_a_model_takes_the_dicts_as_they_are():
    llm = FakeLlm("Hi")
    llm.generate(CHAT, tools=[TOOL], tool_choice={"type": "function", "function": {"name": "tide"}})
    request = llm.requests[0]
    assert [part.kind for part in request.messages[1].parts[1:]] == ["image", "image", "audio", "pdf", "video"]
    assert request.messages[2] == Message.assistant(Reasoning("Hm."), ToolCall("c1", "tide", {"port": "Brest"}))
    assert (request.tools, request.forced_tool) == ((Tool("tide", "Tides.", {"type": "object"}),), "tide")
    assert to_chat(request.messages) == CHAT
    assert request.tools[0].to_chat() == TOOL


def test_dicts_mix_with_messages_and_the_sdks_objects():
    said = ChatCompletionMessage(role="assistant", content=None, tool_calls=[CALL])
    given = [{"role": "developer", "content": "Be brief."}, Message.user("Hi"), said, said.model_dump()]
    call = Message.assistant(ToolCall("c1", "tide", {"port": "Brest"}))
    assert LlmRequest(given).messages == (Message.system("Be brief."), Message.user("Hi"), call, call)


@pytest.mark.parametrize(
    ("chat", "message"),
    [
        ({"content": "Hi", "name": "Ann"}, Message.user("Ann: ", "Hi")),
        ({"content": [{**PARTS[0], "cache_control": {"type": "ephemeral"}}]}, Message.user("Look", cache=True)),
        (
            {"content": [{"type": "image_url", "image_url": f"data:image/jpeg;base64,{PNG64}"}]},
            Message.user(Media("image/png", PNG)),
        ),
    ],
)
def test_common_variants_are_read(chat, message):
    llm = FakeLlm("Hi")
    llm.generate({"role": "user", **chat})
    assert llm.requests[0].messages == (message,)


def test_signatures_and_flags_survive_json():
    history = [Message.user("Hi", cache=True), SIGNED, Message.tool(ToolResult("c1", "No", is_error=True))]
    assert from_chat(json.loads(json.dumps(to_chat(history)))) == history
    plain = to_chat(history, signatures=False)
    assert "signature" not in json.dumps(plain)
    assert ChatCompletionMessage.model_validate(plain[1]).annotations[0].url_citation.end_index == len("One. Two.")


def test_an_edit_wins_over_the_signed_original():
    [edited] = from_chat([{**to_chat([SIGNED])[0], "content": "[removed]"}])
    assert edited.text == "[removed]"
    assert not any(part.state for part in edited.parts)


@pytest.mark.parametrize(
    ("message", "named"),
    [
        ({"role": "user", "content": "Hi", "colour": 1}, "colour"),
        ({"role": "user", "content": "Hi", "tool_calls": [CALL]}, "tool_calls"),
        ({"role": "robot", "content": "Hi"}, "robot"),
        ({"content": "Hi"}, "role"),
        ({"role": "user"}, "content"),
        ({"role": "user", "content": [{"type": "hologram"}]}, "hologram"),
        ({"role": "user", "content": [{"type": "file", "file": {"file_id": "f"}}]}, "file_id"),
        ({"role": "user", "content": [{"type": "image_url", "image_url": "data:image/png;base64,é"}]}, "base64"),
        ({"role": "system", "content": PARTS}, "Media"),
        ({"role": "tool", "content": "Hi"}, "tool_call_id"),
        ({"role": "assistant", "function_call": CALL["function"]}, "function_call"),
        ({"role": "assistant", "tool_calls": [{**CALL, "function": {"name": "f", "arguments": "{"}}]}, "c1"),
    ],
)
def test_a_wrong_message_is_named(message, named):
    with pytest.raises(InvalidRequestError, match=rf"messages\[1\].*{named}"):
        LlmRequest([CHAT[0], message])


def test_a_wrong_tool_is_named():
    with pytest.raises(InvalidRequestError, match="paramters"):
        LlmRequest(CHAT, tools=[{"type": "function", "function": {"name": "f", "paramters": {}}}])


def test_a_response_format_is_an_output():
    form = {"type": "json_schema", "json_schema": {"name": "n", "strict": True, "schema": {"type": "integer"}}}
    output = LlmRequest(CHAT, output=form).output
    assert (output.schema, output.name, output.strict) == ({"type": "integer"}, "n", True)
    assert FakeLlm('{"a": 1}').generate("Hi", output={"type": "json_object"}).value == {"a": 1}
