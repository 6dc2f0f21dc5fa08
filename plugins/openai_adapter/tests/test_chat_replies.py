"""Finish reasons, usage, tool calls and drift on Chat Completions."""

import pytest

from modelbay import (
    DriftError,
    EmptyResponseError,
    InvalidToolCallError,
    Message,
    ServerError,
    TextDelta,
    ToolCallDelta,
    TruncatedStreamError,
    Usage,
)
from modelbay.testing import Canned
from support.openai_replies import CHAT_USAGE, answer, chat_call, chat_reply, chat_stream, chunk, completion


@pytest.fixture
def read(vendor, model):
    def read(reply, provider="openai", **opts):
        vendor.play(reply)
        return answer(model(provider, api="chat", **opts), "stream" in reply.headers["content-type"])

    return read


def fragment(index, arguments, call_id=None, name=None):
    return {"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}}


def calls_of(response):
    return [(call.id, call.name, call.arguments) for call in response.tool_calls]


@pytest.mark.parametrize(
    ("raw", "reason"),
    [("stop", "stop"), ("length", "max_tokens"), ("content_filter", "safety"), ("repetition", "other")],
)
def test_finish_reasons(read, streaming, raw, reason):
    response = read(chat_reply(streaming, finish=raw))
    assert (response.text, response.finish_reason, response.raw_finish_reason) == ("Hi", reason, raw)
    assert response.model == "served"


def test_an_unknown_finish_reason_is_drift(read, streaming):
    with pytest.raises(DriftError) as caught:
        read(chat_reply(streaming, finish="melted"))
    assert (caught.value.partial.text, caught.value.partial.raw_finish_reason) == ("Hi", "melted")


@pytest.mark.parametrize("raw", ["error", "abort"])
def test_a_failed_turn_has_no_calls_to_run(read, streaming, raw):
    with pytest.raises(ServerError, match=raw) as caught:
        read(chat_reply(streaming, finish=raw, tool_calls=[chat_call()]))
    assert caught.value.falls_back and not caught.value.partial.tool_calls


def test_a_refusal_is_a_safety_stop(read, streaming):
    response = read(chat_reply(streaming, None, refusal="I cannot"))
    assert (response.text, response.finish_reason) == ("I cannot", "safety")


def test_a_safety_stop_needs_no_usage(read, streaming):
    assert read(chat_reply(streaming, None, "content_filter", usage=None)).finish_reason == "safety"


def test_reasoning_is_never_the_answer(read, streaming):
    reply = chat_reply(streaming, None, reasoning="Paris")
    with pytest.raises(EmptyResponseError) as caught:
        read(reply)
    assert caught.value.partial.reasoning == "Paris"
    assert read(reply, keys={"allow_empty": True}).text == ""


def test_reasoning_may_use_up_the_limit(read, streaming):
    usage = {"prompt_tokens": 9, "completion_tokens": 500, "completion_tokens_details": {"reasoning_tokens": 500}}
    response = read(chat_reply(streaming, "", "length", usage))
    assert (response.finish_reason, response.usage.reasoning_tokens) == ("max_tokens", 500)


@pytest.mark.parametrize("fields", [["reasoning"], ["reasoning_content"], ["reasoning", "reasoning_content"]])
def test_reasoning_is_read_once(read, streaming, fields):
    assert read(chat_reply(streaming, **dict.fromkeys(fields, "Hmm"))).reasoning == "Hmm"


def test_moved_text_is_drift_that_shows_keys_and_no_values(read):
    choice = {"message": {"role": "assistant", "output": "private"}, "finish_reason": "length"}
    with pytest.raises(DriftError, match=r"choices\[0\]\.message\.content .*keys seen: role, output") as caught:
        read(Canned.json({"choices": [choice], "usage": CHAT_USAGE}))
    assert "private" not in str(caught.value)


def test_text_that_moves_in_mid_stream_is_drift(read):
    with pytest.raises(DriftError, match="'output' may replace it"):
        read(chat_stream({"content": "Hel"}, {"output": "lo"}))


def test_calls_that_move_beside_text_are_drift(read, streaming):
    with pytest.raises(DriftError, match="tool_calls is missing"):
        read(chat_reply(streaming, invocations=[chat_call()]))


@pytest.mark.parametrize("value", ["bronze", 7, {"tier": "bronze"}, ["a"], [{"url": "u"}]], ids=str)
def test_new_metadata_beside_the_answer_is_ignored(read, value):
    new = {"trace": value}
    assert read(completion(**new)).text == "Hi"
    assert read(completion(None, tool_calls=[chat_call(**new)], **new)).tool_calls
    assert read(chat_stream({"role": "assistant", **new}, {"content": "Hi", **new}, new)).text == "Hi"


@pytest.mark.parametrize("choices", [None, [], "text", [None], [{"finish_reason": "stop"}], [{}, {}]], ids=str)
def test_unreadable_choices_are_drift(read, choices):
    with pytest.raises(DriftError):
        read(Canned.json({"choices": choices, "usage": CHAT_USAGE}))


@pytest.mark.parametrize(
    "choice",
    [
        {"index": 1, "delta": {"content": "Other"}},
        {"delta": {"content": 7}},
        {"delta": "text"},
        {"change": {"content": "lo"}},
        None,
    ],
    ids=str,
)
def test_a_strange_chunk_among_text_is_drift(read, choice):
    events = [chunk(content="Hel"), {"choices": [choice]}, chunk("stop") | {"usage": CHAT_USAGE}, "[DONE]"]
    with pytest.raises(DriftError):
        read(Canned.events(events))


@pytest.mark.parametrize(
    ("counts", "usage"),
    [
        ({}, Usage(124, 5)),
        ({"prompt_tokens_details": {"cached_tokens": 100, "cache_write_tokens": 20}}, Usage(124, 5, 100, None, 20)),
        ({"prompt_cache_hit_tokens": 100}, Usage(124, 5, 100)),
        ({"total_tokens": 129, "completion_tokens_details": {"reasoning_tokens": 3}}, Usage(124, 5, None, 3)),
        ({"total_tokens": 159, "completion_tokens_details": {"reasoning_tokens": 30}}, Usage(124, 35, None, 30)),
        ({"total_tokens": 199, "prompt_tokens_details": {"audio_tokens": 70}}, Usage(194, 5)),
    ],
)
def test_usage_counts_everything_on_each_side(read, streaming, counts, usage):
    assert read(chat_reply(streaming, usage={"prompt_tokens": 124, "completion_tokens": 5, **counts})).usage == usage


def test_running_totals_are_not_added_up_or_erased(read):
    first = {"prompt_tokens": 124, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 100}}
    last = {"prompt_tokens": 124, "completion_tokens": 2, "prompt_tokens_details": None}
    events = [chunk(content="H"), chunk(content="i") | {"usage": first}, chunk() | {"usage": last}]
    assert read(Canned.events([*events, chunk("stop") | {"usage": None}, "[DONE]"])).usage == Usage(124, 2, 100)


def test_missing_usage_is_unknown_or_else_drift(read, streaming):
    assert read(chat_reply(streaming, usage=None), "openai-compatible").usage is None
    with pytest.raises(DriftError, match="require_usage"):
        read(chat_reply(streaming, usage=None))


@pytest.mark.parametrize(
    "chunks",
    [
        [[fragment(0, "", "a", "f")], [fragment(1, '{"n"', "b", "g")], [fragment(0, '{"n":1}')], [fragment(1, ":2}")]],
        [[fragment(0, '{"n"', "a", "f"), fragment(1, '{"n"', "b", "g")], [fragment(0, ":1}"), fragment(1, ":2}")]],
        [[fragment(0, '{"n":1}', "a", "f")], [fragment(0, '{"n"', "b", "g")], [fragment(0, ":2}")]],
        [[fragment(0, '{"n"', "a", "f")], [fragment(0, ":1}", "a", "f")], [fragment(1, '{"n":2}', "b", "g")]],
        [[fragment(0, '{"n"', "a", "f")], [fragment(0, ":1}", "new")], [fragment(1, '{"n":2}', "b", "g")]],
        [[fragment(None, '{"n":1}', "a", "f"), fragment(None, {"n": 2}, "b", "g")]],
    ],
    ids=["interleaved", "shared chunk", "same index", "repeated id", "changing id", "no index"],
)
def test_fragments_make_two_intact_calls(read, chunks):
    response = read(chat_stream(*({"tool_calls": calls} for calls in chunks), finish="tool_calls"))
    assert calls_of(response) == [("a", "f", {"n": 1}), ("b", "g", {"n": 2})]


def test_text_and_arguments_are_streamed(vendor, model):
    deltas = [{"content": "On "}, {"content": "it"}, {"tool_calls": [fragment(0, "{", "a", "f")]}]
    vendor.play(chat_stream(*deltas, {"tool_calls": [fragment(0, "}")]}))
    *events, response = model(api="chat").stream("Hello")
    assert events == [
        TextDelta("On "),
        TextDelta("it"),
        ToolCallDelta(0, "a", "f", "{"),
        ToolCallDelta(0, "a", "f", "}"),
    ]
    assert response.finish_reason == "tool_calls"


@pytest.mark.parametrize("arguments", ["", None])
def test_no_arguments_are_an_empty_object_also_when_replayed(read, model, sent, streaming, arguments):
    response = read(chat_reply(streaming, None, "tool_calls", tool_calls=[chat_call(arguments=arguments)]))
    assert calls_of(response) == [("call_1", "weather", {})]
    history = [Message.user("Go"), response.message, Message.tool_result(response.tool_calls[0], "Done")]
    assert sent(model(api="chat"), history)["messages"][1]["tool_calls"][0]["function"]["arguments"] == "{}"


def test_cut_arguments_are_never_repaired(read, streaming):
    calls = [chat_call(arguments='{"path":"/tm')]
    with pytest.raises(InvalidToolCallError):
        read(chat_reply(streaming, None, "tool_calls", tool_calls=calls))
    response = read(chat_reply(streaming, None, "length", tool_calls=calls))
    assert (response.finish_reason, response.tool_calls) == ("max_tokens", ())


def test_a_repeated_stop_does_not_hide_the_limit(read):
    assert read(chat_stream({"content": "Hi", "finish": "length"})).finish_reason == "max_tokens"


@pytest.mark.parametrize(
    ("provider", "ending"),
    [
        ("openai", []),
        ("openai", [chunk("stop") | {"usage": CHAT_USAGE}]),
        ("openai-compatible", []),
        ("openai-compatible", [chunk("stop")]),
    ],
)
def test_a_stream_without_its_ending_is_truncated_unless_opted_out(read, provider, ending):
    reply = Canned.events([chunk(content="Hel"), *ending])
    with pytest.raises(TruncatedStreamError, match="require_terminal_event") as caught:
        read(reply, provider)
    assert caught.value.partial.text == "Hel"
    assert read(reply, "openai-compatible", require_terminal_event=False).finish_reason == "stop"


def test_a_compatible_stream_is_whole_once_it_has_a_finish_reason_and_usage(read):
    assert read(Canned.events([chunk("stop", content="Hi") | {"usage": CHAT_USAGE}]), "openai-compatible").text == "Hi"


def test_no_finish_reason_is_drift_unless_opted_out(read, streaming):
    with pytest.raises(DriftError, match="no finish reason"):
        read(chat_reply(streaming, finish=None), "openai-compatible")
    assert read(chat_reply(streaming, finish=""), "openai-compatible", require_terminal_event=False).text == "Hi"


def test_images_and_speech_are_kept(read, streaming):
    images = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,cG5n"}}]
    response = read(chat_reply(streaming, None, images=images, audio={"data": "UklGRg==", "transcript": "Hi"}))
    media = [(part.mime_type, part.data) for part in response.message.parts if hasattr(part, "mime_type")]
    assert (response.text, media) == ("Hi", [("image/png", b"png"), ("audio/wav", b"RIFF")])


def test_a_filtered_prompt_needs_no_output_count(model, vendor, streaming):
    vendor.play(chat_reply(streaming, None, "content_filter", {"prompt_tokens": 9, "total_tokens": 9}))
    response = answer(model(api="chat"), streaming)
    assert (response.finish_reason.value, response.usage) == ("safety", Usage(9))


def test_new_text_beside_a_filtered_answer_is_metadata(model, vendor):
    vendor.play(chat_reply(False, None, "content_filter", verdict="blocked"))
    assert model(api="chat").generate("Hi").finish_reason.value == "safety"


def test_a_reply_without_a_finish_reason_names_the_option_for_it(model, vendor, streaming):
    vendor.play(chat_reply(streaming, finish=""))
    with pytest.raises(DriftError, match="require_terminal_event: false"):
        answer(model("openai-compatible"), streaming)
    assert answer(model("openai-compatible", require_terminal_event=False), streaming).text == "Hi"
