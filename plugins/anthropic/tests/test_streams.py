import json

import pytest

from modelbay import (
    CallTimeoutError,
    DriftError,
    FinishReason,
    InvalidToolCallError,
    ProtocolError,
    ReasoningDelta,
    ServerError,
    TextDelta,
    ToolCall,
    ToolCallDelta,
    TruncatedStreamError,
    Usage,
)
from modelbay.testing import Canned
from support.anthropic_replies import (
    around,
    delta,
    error,
    events_of,
    message,
    start,
    streamed,
    text,
    thinking,
    tool_use,
)

OPENING = (start(0, text("")), delta(0, "text_delta", text="Hel"))


@pytest.fixture
def stream(claude, vendor):
    def stream(events, **keys):
        llm = claude(**keys)
        vendor.play(events if isinstance(events, Canned) else streamed(events))
        return list(llm.stream("Hi"))

    return stream


def fragment(index, written):
    return delta(index, "input_json_delta", partial_json=written)


def test_deltas_come_in_order_before_the_response(stream):
    *deltas, response = stream(events_of(message(thinking("ab"), text("cd"), tool_use(a=1), stop="tool_use")))
    assert deltas[:4] == [ReasoningDelta("a"), ReasoningDelta("b"), TextDelta("c"), TextDelta("d")]
    assert deltas[4:] == [ToolCallDelta(0, "toolu_1", "weather", piece) for piece in ("", '{"a"', ": 1}")]
    assert response.tool_calls == (ToolCall("toolu_1", "weather", {"a": 1}),)


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_one_byte_at_a_time_with_any_line_ending(stream, ending):
    words = "é\u2028\x85 data: [DONE]"
    body = b"\xef\xbb\xbf: ping\n\nretry: 500\n\n" + b"".join(streamed(events_of(message(text(words)))).chunks)
    assert stream(Canned([bytes([byte]) for byte in body.replace(b"\n", ending)]))[-1].text == words


def test_fragments_of_two_calls_may_interleave(stream):
    events = [start(0, tool_use("a")), start(1, tool_use("b")), fragment(1, '{"n":'), fragment(0, '{"n":')]
    response = stream(around(*events, fragment(0, "0}"), fragment(1, "1}"), stop="tool_use"))[-1]
    assert [(call.id, call.arguments) for call in response.tool_calls] == [("a", {"n": 0}), ("b", {"n": 1})]


def test_two_calls_at_one_index_are_two_calls(stream):
    events = [start(0, tool_use("a")), fragment(0, '{"n":0}'), start(0, tool_use("b")), fragment(0, '{"n":1}')]
    assert [call.arguments for call in stream(around(*events, stop="tool_use"))[-1].tool_calls] == [{"n": 0}, {"n": 1}]


def test_a_call_without_fragments_keeps_the_input_that_it_began_with(stream):
    events = [start(0, tool_use("a")), fragment(0, ""), start(1, tool_use("b", n=1))]
    assert [call.arguments for call in stream(around(*events, stop="tool_use"))[-1].tool_calls] == [{}, {"n": 1}]


def test_arguments_that_are_cut_off_are_never_repaired_or_run(stream):
    events = [start(0, tool_use()), fragment(0, '{"path":"/tm')]
    with pytest.raises(InvalidToolCallError):
        stream(around(*events, stop="tool_use"))
    response = stream(around(*events, stop="max_tokens"))[-1]
    assert (response.finish_reason, response.tool_calls) == (FinishReason.MAX_TOKENS, ())


def test_a_turn_may_arrive_whole_in_its_first_event(stream):
    events = [{"type": "message_start", "message": message(tool_use(n=1), stop="tool_use")}, {"type": "message_stop"}]
    response = stream(events)[-1]
    assert (response.tool_calls[0].arguments, response.usage) == ({"n": 1}, Usage(10, 5))


def test_a_later_count_replaces_an_earlier_one_and_a_null_does_not(stream):
    events = around(*OPENING, usage={"input_tokens": 4, "cache_read_input_tokens": 100})
    events[-2]["usage"] = {"input_tokens": 6, "cache_read_input_tokens": None, "output_tokens": 7}
    assert stream(events)[-1].usage == Usage(106, 7, cached_tokens=100)


def test_the_opening_output_count_never_stands_for_the_last(stream):
    events = around(*OPENING)
    del events[-2]["usage"]
    with pytest.raises(DriftError, match="output_tokens"):
        stream(events)


@pytest.mark.parametrize("kept", [4, 5])
def test_a_stream_without_its_last_event_is_truncated(stream, kept):
    with pytest.raises(TruncatedStreamError) as raised:
        stream(around(*OPENING)[:kept])
    assert raised.value.partial.text == "Hel"


def test_an_error_event_is_classified_by_its_type(stream):
    with pytest.raises(ServerError, match="Overloaded") as raised:
        stream(around(*OPENING, error("overloaded_error", "Overloaded")))
    assert (raised.value.status, raised.value.partial.text) == (529, "Hel")


def test_broken_json_is_never_skipped(stream):
    chunks = streamed(around(*OPENING)).chunks
    with pytest.raises(ProtocolError):
        stream(Canned([*chunks[:4], b'data: {"type":\n\n', *chunks[4:]]))


def test_pings_do_not_put_off_the_timeout_for_first_output(stream):
    with pytest.raises(CallTimeoutError) as raised:
        stream(streamed([{"type": "ping"}] * 1000, gap=0.01), timeout={"first_output": 0.1})
    assert raised.value.phase == "first_output"


def test_new_events_and_deltas_beside_the_answer_are_ignored(stream):
    new = [{"type": "progress", "percent": 5}, delta(0, "confidence_delta", level="high")]
    assert stream(around(*OPENING, *new))[-1].text == "Hel"


@pytest.mark.parametrize(
    "events",
    [
        [*OPENING, delta(0, "words_delta", text="lo")],
        [*OPENING, delta(0, "text_delta", words="lo")],
        [*OPENING, delta(0, "text_delta", text="lo") | {"type": "block_delta"}],
        [start(0, text("")), delta(0, "words_delta", words="Hello")],
        [start(0, tool_use()), delta(0, "arguments_delta", json='{"n":1}')],
        [*OPENING, fragment(1, '{"n":1}')],
        [*OPENING, {"type": "content_block_stop", "index": 1}],
        [*OPENING, *around(*OPENING)[:4]],
        [*OPENING, {"type": "error", "problem": "Overloaded"}],
    ],
)
def test_a_stream_that_may_have_lost_part_of_the_answer_is_drift(stream, events):
    with pytest.raises(DriftError):
        stream(around(*events))


def test_large_arguments_arrive_whole(stream):
    written = json.dumps({"file": "x" * 1_000_000})
    fragments = [fragment(0, written[at : at + 1000]) for at in range(0, len(written), 1000)]
    response = stream(around(start(0, tool_use()), *fragments, stop="tool_use"))[-1]
    assert response.tool_calls[0].arguments == json.loads(written)


@pytest.mark.parametrize("fragment", ["", '{"path": "/t'])
@pytest.mark.parametrize("kind", ["tool_use", "server_tool_use"])
def test_a_withdrawn_block_is_neither_parsed_nor_run(claude, vendor, kind, fragment):
    events = around(
        start(0, tool_use() | {"type": kind}),
        delta(0, "input_json_delta", partial_json=fragment),
        {"type": "content_block_stop", "index": 0, "incomplete": True},
        start(0, {"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}}),
        start(1, text("Answer")),
    )
    vendor.play(streamed(events))
    response = list(claude().stream("Hi"))[-1]
    assert (response.text, response.finish_reason, response.tool_calls, response.steps) == ("Answer", "stop", (), ())


def test_done_ends_a_stream_that_has_its_stop_reason(claude, vendor):
    llm, events = claude(), events_of(message(text()))
    vendor.play(Canned.events([*events[:-1], "[DONE]"]), Canned.events([*events[:-2], "[DONE]"]))
    assert list(llm.stream("Hi"))[-1].text == "Hello"
    with pytest.raises(DriftError):
        list(llm.stream("Hi"))
