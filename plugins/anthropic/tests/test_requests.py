import pytest

from modelbay import CapabilityError, InvalidRequestError, Media, Message, Tool, ToolCall, ToolResult
from support.anthropic_replies import text
from support.anthropic_types import faults_in

WEATHER = Tool("weather", "Looks it up.", {"type": "object", "properties": {"city": {"type": "string"}}})
CALL = ToolCall("toolu_1", "weather", {"city": "Oslo"})
MARK = {"type": "ephemeral"}


def test_only_what_is_set_or_required_is_sent(sent, vendor):
    messages = [{"role": "user", "content": [text("Hi")]}]
    assert sent() == {"model": "claude-sonnet-4-6", "max_tokens": 16000, "messages": messages}
    request = vendor.requests[0]
    assert (request.path, request.headers["x-api-key"]) == ("/v1/messages", "canary-123456")
    assert request.headers["anthropic-version"] == "2026-10-21"


def test_a_streamed_request_fits_the_sdk(claude, vendor):
    list(claude().stream("Hi", max_tokens=50, stop="END"))
    body = vendor.requests[0].json
    assert (body["stream"], body["max_tokens"], body["stop_sequences"], faults_in(body)) == (True, 50, ["END"], [])


@pytest.mark.parametrize(
    "change",
    [
        {"temperature": 1},
        {"max_tokens": "9"},
        {"messages": [{"role": "user", "content": [{**text(), "colour": "red"}]}]},
        {"messages": [{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": [{}]}]}]},
        {"tools": [{"name": "a", "input_schema": {}, "cache_control": {**MARK, "ttl": "2h"}}]},
    ],
)
def test_the_check_of_bodies_refuses_mistakes_at_any_depth(change):
    body = {"model": "m", "max_tokens": 9, "messages": []}
    assert not faults_in(body) and faults_in(body | change)


def test_leading_system_messages_merge_and_a_later_one_stays_in_place(sent):
    body = sent([Message.system("A"), Message.system("B"), Message.user("Hi"), Message.system("C"), Message.user("Go")])
    assert body["system"] == [text("A"), text("B")]
    assert body["messages"] == [{"role": "user", "content": [text("Hi"), text("<system>C</system>"), text("Go")]}]


def test_blank_text_and_empty_turns_are_left_out(sent):
    body = sent([Message.system(" "), Message.user("Hi", ""), Message.assistant(), Message.user("Go")])
    assert "system" not in body and body["messages"] == [{"role": "user", "content": [text("Hi"), text("Go")]}]


@pytest.mark.parametrize("prompt", [" ", [Message.system("A")], [Message.user("Hi"), Message.assistant(CALL)]])
def test_a_conversation_that_the_vendor_would_refuse_fails_locally(claude, vendor, prompt):
    with pytest.raises(InvalidRequestError):
        claude().generate(prompt)
    assert not vendor.requests


def test_media(sent):
    parts = [
        Media("image/png", b"\xfb\xff"),
        Media.from_url("https://example.com/a.jpg"),
        Media("application/pdf", b"%PDF", filename="a.pdf"),
        Media.from_url("https://example.com/a.pdf"),
        Media("text/csv; charset=utf-8", "é".encode()),
    ]
    pdf = {"type": "base64", "media_type": "application/pdf", "data": "JVBERg=="}
    assert sent(Message.user(*parts))["messages"][0]["content"] == [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "+/8="}},
        {"type": "image", "source": {"type": "url", "url": "https://example.com/a.jpg"}},
        {"type": "document", "source": pdf, "title": "a.pdf"},
        {"type": "document", "source": {"type": "url", "url": "https://example.com/a.pdf"}},
        {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "é"}},
    ]


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (Message.user(Media("audio/wav", b"x")), "audio/wav"),
        (Message.user(Media("image/tiff", b"x")), "image/tiff"),
        (Message.user(Media("image/png", url="gs://bucket/a.png")), "only http"),
        (Message.assistant(Media("image/png", b"x")), "assistant message"),
    ],
)
def test_media_that_the_protocol_cannot_carry_is_refused(claude, message, cause):
    with pytest.raises(CapabilityError, match=cause):
        claude("some-model").generate([Message.user("Hi"), message])


@pytest.mark.parametrize(
    ("options", "choice"),
    [
        ({}, None),
        ({"tool_choice": "required"}, {"type": "any"}),
        ({"tool_choice": "weather"}, {"type": "tool", "name": "weather"}),
        ({"tool_choice": "none", "parallel_tool_calls": False}, {"type": "none"}),
        ({"parallel_tool_calls": False}, {"type": "auto", "disable_parallel_tool_use": True}),
    ],
)
def test_tools_and_tool_choice(sent, options, choice):
    body = sent(tools=[WEATHER, Tool("now", parameters={}, strict=True)], **options)
    closed = {"type": "object", "properties": {}, "additionalProperties": False}
    assert body["tools"] == [
        {"name": "weather", "description": "Looks it up.", "input_schema": WEATHER.parameters},
        {"name": "now", "input_schema": closed, "strict": True},
    ]
    assert body.get("tool_choice") == choice


def test_parallel_results_open_one_turn_in_the_order_of_their_calls(sent):
    calls = [CALL.replace(id=name) for name in "abc"]
    picture = Media.from_url("https://example.com/a.png")
    results = [ToolResult("c", ""), ToolResult("b", "", is_error=True), ToolResult("a", "Sun", media=(picture,))]
    history = [Message.user("Hi"), Message.assistant(*calls), *map(Message.tool, results), Message.user("So?")]
    image = {"type": "image", "source": {"type": "url", "url": picture.url}}
    assert sent(history)["messages"][2]["content"] == [
        {"type": "tool_result", "tool_use_id": "a", "content": [text("Sun"), image]},
        {"type": "tool_result", "tool_use_id": "b", "content": "(no output)", "is_error": True},
        {"type": "tool_result", "tool_use_id": "c"},
        text("So?"),
    ]


def test_cache_marks_follow_the_marked_messages_and_the_whole_prompt(sent):
    body = sent([Message.system("A", cache=True), Message.user("B", cache=True), Message.user("C")], cache="long")
    hour = {"cache_control": {**MARK, "ttl": "1h"}}
    assert (body["system"], body["messages"][0]["content"]) == (
        [text("A") | hour],
        [text("B") | hour, text("C") | hour],
    )


def test_the_first_and_the_last_three_cache_marks_are_kept(sent):
    blocks = sent([Message.user(letter, cache=True) for letter in "ABCDEF"], cache="short")["messages"][0]["content"]
    assert [block["text"] for block in blocks if block.get("cache_control") == MARK] == ["A", "D", "E", "F"]


def test_extra_fields_merge_and_stay_with_their_provider(sent, claude):
    body = sent(extra={"anthropic": {"metadata": {"user_id": "u1"}}, "openai": {"store": True}})
    assert body["metadata"] == {"user_id": "u1"}
    with pytest.raises(InvalidRequestError, match="model"):
        claude().generate("Hi", extra={"anthropic": {"model": "another"}})


@pytest.mark.parametrize("setting", ["seed", "presence_penalty", "frequency_penalty"])
def test_a_setting_that_the_api_lacks_is_refused(claude, setting):
    with pytest.raises(CapabilityError, match=setting):
        claude().generate("Hi", **{setting: 1})


def test_extra_adds_tools_and_cannot_replace_the_conversation(sent, claude):
    search = {"type": "web_search_20250305", "name": "web_search"}
    body = sent(tools=[WEATHER], extra={"anthropic": {"tools": [search]}})
    assert [tool["name"] for tool in body["tools"]] == ["weather", "web_search"]
    for fields in ({"messages": []}, {"tools": search}):
        with pytest.raises(InvalidRequestError, match="`extra`"):
            claude().generate("Hi", tools=[WEATHER], extra={"anthropic": fields})
