"""What is sent. The `sent` fixture has the official package's types check each body."""

import pytest
from pydantic import ValidationError

from modelbay import (
    CapabilityError,
    InvalidRequestError,
    LlmRequest,
    Media,
    Message,
    Tool,
    ToolCall,
    ToolResult,
)
from support.openai_replies import answer, say
from support.openai_types import check_request

WEATHER = Tool("weather", "The weather in a city.", {"type": "object", "properties": {"city": {"type": "string"}}})
CALL = ToolCall("call_1", "weather", {"city": "Paris"})
PNG = Media("image/png", data=b"png")
PDF = Media("application/pdf", data=b"pdf")
WAV = Media("audio/wav", data=b"wav")
USER = {"role": "user", "content": "Hello"}


@pytest.mark.parametrize(
    "body",
    [
        {"messages": [USER], "new": 1},
        {"messages": [{**USER, "new": 1}]},
        {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "u", "new": 1}}]}]},
        {"messages": [USER], "tools": [{"type": "function", "function": {"name": "f", "new": 1}}]},
        {"input": [{"role": "user", "content": [{"type": "input_text", "text": "t", "new": 1}]}]},
        {"input": [{"type": "reasoning", "id": "r", "summary": [{"type": "summary_text"}]}]},
    ],
)
def test_the_official_types_refuse_mistakes_at_any_depth(body):
    with pytest.raises(ValidationError):
        check_request({"model": "m", **body})


@pytest.mark.parametrize("provider", ["openai", "azure"])
def test_the_default_is_responses_with_nothing_stored_and_nothing_unasked(model, sent, provider):
    assert sent(model(provider)) == {"model": "some-model", "input": [USER], "store": False}


def test_chat_mentions_storage_only_where_it_is_known(model, sent):
    plain = {"model": "some-model", "messages": [USER]}
    assert sent(model("openai", api="chat")) == {**plain, "store": False}
    assert sent(model("openai-compatible")) == sent(model("azure", api="chat", store=None)) == plain
    assert sent(model("openai-compatible", api="responses"))["store"] is False
    assert sent(model("openai", store=True))["store"] is True


def test_a_stream_asks_for_usage_unless_told_not_to(vendor, model):
    vendor.play(say("Hi"))
    for llm in (model(api="chat"), model(api="chat", stream_usage=False), model()):
        answer(llm, True)
    bodies = [check_request(request.json) for request in vendor.requests]
    assert [body.get("stream_options") for body in bodies] == [{"include_usage": True}, None, None]
    assert all(body["stream"] for body in bodies)


@pytest.mark.parametrize(
    ("provider", "opts", "field"),
    [
        ("openai", {}, "max_output_tokens"),
        ("openai", {"api": "chat"}, "max_completion_tokens"),
        ("azure", {"api": "chat"}, "max_completion_tokens"),
        ("azure", {"api": "chat", "max_tokens_field": "max_tokens"}, "max_tokens"),
        ("openai-compatible", {}, "max_tokens"),
    ],
)
def test_the_output_limit_is_sent_under_one_name(model, sent, provider, opts, field):
    body = sent(model(provider, **opts), max_tokens=50)
    assert {key: value for key, value in body.items() if key.startswith("max_")} == {field: 50}


def test_chat_settings(model, sent):
    settings = {"temperature": 0.0, "top_p": 0.5, "seed": 1, "presence_penalty": 0.1, "frequency_penalty": 0.2}
    settings |= {"stop": ["END"], "reasoning_effort": "low"}
    assert sent(model(api="chat"), **settings).items() >= settings.items()


@pytest.mark.parametrize(
    ("api", "setting"),
    [
        ("chat", {"top_k": 3}),
        ("chat", {"reasoning_budget": 100}),
        ("responses", {"stop": ["END"]}),
        ("responses", {"seed": 1}),
        ("responses", {"presence_penalty": 0.5}),
    ],
)
def test_a_setting_that_the_api_lacks_fails_locally(vendor, model, api, setting):
    with pytest.raises(CapabilityError, match=next(iter(setting))):
        model(api=api).generate("Hello", **setting)
    assert not vendor.requests


def test_responses_asks_for_encrypted_reasoning_where_there_is_some(model, sent):
    wanted = ["reasoning.encrypted_content"]
    body = sent(model(reasoning_summary="auto"), reasoning_effort="high")
    assert (body["reasoning"], body["include"]) == ({"effort": "high", "summary": "auto"}, wanted)
    assert sent(model("openai", "gpt-5-mini"))["include"] == wanted
    assert "include" not in sent(model("openai", "gpt-4.1", reasoning_summary="auto"))


def test_no_reasoning_is_not_mentioned_to_a_model_that_has_none(model, sent, api):
    assert "reasoning" not in str(sent(model("openai", "gpt-4o", api=api), reasoning_effort="none"))


def test_system_messages_keep_their_order_and_place(model, sent):
    messages = [Message.system("A"), Message.system("B"), Message.user("Hi"), Message.system("C")]
    turns = [("system", "A"), ("system", "B"), ("user", "Hi"), ("system", "C")]
    assert [tuple(item.values()) for item in sent(model(), messages)["input"]] == turns
    assert [tuple(item.values()) for item in sent(model(api="chat"), messages)["messages"]] == turns
    merged = sent(model("openai-compatible"), messages)["messages"]
    assert [tuple(item.values()) for item in merged] == [("system", "A\n\nB"), *turns[2:]]


@pytest.mark.parametrize("choice", ["auto", "none", "required", "weather"])
def test_tools_and_the_choice_among_them(model, sent, choice):
    options = {"tools": [WEATHER], "tool_choice": choice, "parallel_tool_calls": False}
    function = {"name": "weather", "description": WEATHER.description, "parameters": WEATHER.parameters}
    chat, responses = sent(model(api="chat"), **options), sent(model(), **options)
    assert chat["tools"] == [{"type": "function", "function": function}]
    assert responses["tools"] == [{"type": "function", "strict": False, **function}]
    assert chat["parallel_tool_calls"] is responses["parallel_tool_calls"] is False
    forced = [{"type": "function", "function": {"name": choice}}, {"type": "function", "name": choice}]
    assert [chat["tool_choice"], responses["tool_choice"]] == (forced if choice == "weather" else [choice, choice])


def test_chat_sends_no_tool_settings_without_tools(model, sent):
    assert "tool" not in str(sent(model(api="chat"), tool_choice="none", parallel_tool_calls=True))


def test_results_say_that_they_failed_and_carry_media(model, sent):
    second = ToolCall("call_2", "photo", {})
    results = Message.tool(ToolResult("call_2", "Taken", media=(PNG,)), ToolResult("call_1", "No city", is_error=True))
    history = [Message.user("Go"), Message.assistant(CALL, second), results]
    _, turn, failed, taken, attached = sent(model(api="chat"), history)["messages"]
    assert [call["function"]["arguments"] for call in turn["tool_calls"]] == ['{"city":"Paris"}', "{}"]
    assert (failed["tool_call_id"], failed["content"], taken["content"]) == ("call_1", "Error: No city", "Taken")
    assert (attached["role"], [part["type"] for part in attached["content"]]) == ("user", ["text", "image_url"])
    *_, failed, taken = sent(model(), history)["input"]
    assert failed == {"type": "function_call_output", "call_id": "call_1", "output": "Error: No city"}
    assert [part["type"] for part in taken["output"]] == ["input_text", "input_image"]


@pytest.mark.parametrize("history", [[Message.assistant(CALL)], [Message.tool_result(CALL, "Sunny")]])
def test_a_missing_or_orphan_result_fails_locally(vendor, model, api, history):
    with pytest.raises(InvalidRequestError, match="call_1"):
        model(api=api).generate([Message.user("Go"), *history])
    assert not vendor.requests


def test_chat_media(model, sent):
    message = Message.user("See", PNG, Media.from_url("https://example.com/a.png"), WAV, PDF)
    assert sent(model(api="chat"), message)["messages"][0]["content"] == [
        {"type": "text", "text": "See"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,cG5n"}},
        {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}},
        {"type": "input_audio", "input_audio": {"data": "d2F2", "format": "wav"}},
        {"type": "file", "file": {"filename": "document.pdf", "file_data": "data:application/pdf;base64,cGRm"}},
    ]


def test_responses_media(model, sent):
    message = Message.user(PNG, PDF.replace(filename="a.pdf"), Media.from_url("https://example.com/b.pdf"))
    assert sent(model(), message)["input"][0]["content"] == [
        {"type": "input_image", "image_url": "data:image/png;base64,cG5n", "detail": "auto"},
        {"type": "input_file", "filename": "a.pdf", "file_data": "data:application/pdf;base64,cGRm"},
        {"type": "input_file", "file_url": "https://example.com/b.pdf"},
    ]


def test_responses_audio(model, sent):
    part = {"type": "input_audio", "audio_url": "data:audio/wav;base64,d2F2"}
    history = [Message.user("Go"), Message.assistant(CALL), Message.tool(ToolResult("call_1", "", media=(WAV,)))]
    assert sent(model(), history)["input"][-1]["output"][-1] == part
    # The official types have this part in a user's message for websockets only.
    assert sent(model(), Message.user(WAV), official=False)["input"][0]["content"] == [part]


@pytest.mark.parametrize(
    ("api", "message"),
    [
        ("chat", Message.user(Media.from_url("https://example.com/a.pdf"))),
        ("chat", Message.user(Media.from_url("https://example.com/a.wav"))),
        ("chat", Message.user(Media("audio/ogg", data=b"ogg"))),
        ("chat", Message.user(Media("video/mp4", data=b"mp4"))),
        ("chat", Message.assistant(PNG)),
        ("responses", Message.user(Media.from_url("https://example.com/a.wav"))),
        ("responses", Message.assistant(PNG)),
    ],
)
def test_media_that_the_api_cannot_carry_fails_locally(vendor, model, api, message):
    with pytest.raises(CapabilityError):
        model(api=api).generate(message)
    assert not vendor.requests


def test_a_compatible_server_is_offered_more_kinds_of_media(model, sent):
    message = Message.user(Media.from_url("https://example.com/a.mp4"), Media("audio/ogg", data=b"ogg"))
    video, audio = sent(model("openai-compatible"), message, official=False)["messages"][0]["content"]
    assert (video["video_url"], audio["input_audio"]["format"]) == ({"url": "https://example.com/a.mp4"}, "ogg")


@pytest.mark.parametrize(
    ("target", "api", "fields"),
    [
        ("gpt-4o", "chat", {}),
        ("gpt-4.1-2025-04-14", "chat", {"prompt_cache_retention": "24h"}),
        ("gpt-5.2", "responses", {"prompt_cache_retention": "24h"}),
        ("gpt-5.6", "responses", {"prompt_cache_options": {"ttl": "12h"}}),
        ("gpt-6", "chat", {}),
    ],
)
def test_long_caching_is_asked_for_as_the_model_takes_it(model, sent, target, api, fields):
    body = sent(model("openai", target, api=api), cache="long", cache_key="k")
    assert {key: value for key, value in body.items() if "cache" in key} == {"prompt_cache_key": "k", **fields}


def test_cache_marks_go_only_to_models_that_take_them(model, sent, api):
    result = Message.tool(ToolResult("call_1", "Sunny"), cache=True)
    history = [Message.system("Rules", cache=True), Message.user("Go"), Message.assistant(CALL), result]
    assert str(sent(model("openai", "gpt-5.6", api=api), history)).count("prompt_cache_breakpoint") == 2
    assert "cache" not in str(sent(model("openai", "gpt-5.2", api=api), history))
    assert "cache" not in str(sent(model("openai-compatible", api=api), history, cache="long", cache_key="k"))


def test_cache_control_for_gateways(model, sent):
    history = [Message.system("Rules", cache=True), Message.user("Go")]
    body = sent(model("openai-compatible", cache_control=True), history, cache="long", official=False)
    marks = [message["content"][-1]["cache_control"] for message in body["messages"]]
    assert marks == [{"type": "ephemeral", "ttl": "1h"}] * 2


def test_extra_fields_reach_their_provider_alone(model, sent):
    extra = {"openai": {"text": {"verbosity": "low"}, "metadata": {"model": "a label"}}, "azure": {"user": "u"}}
    body = sent(model(), extra=extra, output={"type": "object", "properties": {}}, reply="{}")
    assert (set(body["text"]), body["metadata"], "user" in body) == (
        {"format", "verbosity"},
        {"model": "a label"},
        False,
    )


def test_extra_tools_join_the_requests_own(model, sent):
    request = LlmRequest([Message.user("Go")], [WEATHER], extra={"openai": {"tools": [{"type": "web_search"}]}})
    assert [tool["type"] for tool in sent(model(), request)["tools"]] == ["function", "web_search"]


@pytest.mark.parametrize(
    "fields",
    [
        {"model": "other"},
        {"MODEL": "other"},
        {"models": ["other"]},
        {"fallbacks": ["other"]},
        {"preset": "other"},
        {"providerOptions": {"gateway": {"models": ["other"]}}},
        {"tools": [{"type": "image_generation", "model": "other"}]},
        {"n": 2},
        {"N": 2},
        {"n_cmpl": 2},
        {"stream": True},
        {"background": True},
        {"messages": []},
    ],
    ids=str,
)
@pytest.mark.parametrize("scope", ["openai-compatible", "m"])
def test_extra_cannot_pick_a_model_or_several_answers(vendor, model, fields, scope):
    with pytest.raises(InvalidRequestError, match="`extra` may not set"):
        model("openai-compatible").generate("Hello", extra={scope: fields})
    assert not vendor.requests


def test_an_empty_list_of_stop_sequences_asks_for_nothing(model, sent, api):
    assert "stop" not in sent(model(api=api), stop=[])
