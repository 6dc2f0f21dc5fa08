import json

import pytest

from modelbay import (
    CallTimeoutError,
    DriftError,
    FinishReason,
    InvalidToolCallError,
    ProtocolError,
    ReasoningDelta,
    TextDelta,
    ToolCallDelta,
    TruncatedStreamError,
    Usage,
)
from support.bedrock_replies import (
    around,
    delta,
    event_frame,
    events_of,
    frame,
    reasoning,
    reply,
    start,
    streamed,
    text,
    tool_use,
)

HEL = delta(0, text="Hel")


@pytest.fixture
def stream(bedrock, vendor):
    def stream(events, end="finish", **keys):
        llm = bedrock(**keys)
        vendor.play(streamed(events, end=end))
        return list(llm.stream("Hi"))

    return stream


def call(index, call_id="a"):
    return start(index, toolUse={"toolUseId": call_id, "name": "weather"})


def fragment(index, written):
    return delta(index, toolUse={"input": written})


def test_deltas_come_in_order_before_the_response(stream):
    deltas = stream(events_of(reply(reasoning("ab"), text("é\u2028"), tool_use("t", a=1), stop="tool_use")))[:-1]
    assert deltas[:3] == [ReasoningDelta("ab"), TextDelta("é"), TextDelta("\u2028")]
    assert deltas[3:] == [ToolCallDelta(0, "t", "weather", piece) for piece in ("", '{"a"', ": 1}")]


def test_fragments_may_interleave_or_be_absent(stream):
    events = [call(0, "a"), call(1, "b"), call(2, "c"), fragment(1, '{"n":'), fragment(0, '{"n":')]
    response = stream(around(*events, fragment(0, "0}"), fragment(1, "1}"), stop="tool_use"))[-1]
    assert {call.id: call.arguments for call in response.tool_calls} == {"a": {"n": 0}, "b": {"n": 1}, "c": {}}


def test_arguments_that_are_cut_off_are_never_repaired_or_run(stream):
    events = [call(0), fragment(0, '{"path":"/tm')]
    with pytest.raises(InvalidToolCallError):
        stream(around(*events, stop="tool_use"))
    response = stream(around(*events, stop="max_tokens"))[-1]
    assert (response.finish_reason, response.tool_calls) == (FinishReason.MAX_TOKENS, ())


def test_usage_may_come_before_the_stop(stream):
    *events, stop, metadata = around(HEL)
    assert stream([*events, metadata, stop])[-1].usage == Usage(10, 5)


@pytest.mark.parametrize("events", [around(HEL)[:2], around(HEL)[:3], [HEL, event_frame(*HEL)[:-1]], [HEL, b"\0"]])
def test_a_stream_that_ends_early_is_truncated(stream, events):
    with pytest.raises(TruncatedStreamError) as raised:
        stream(events)
    assert raised.value.partial.text == "Hel"


def test_a_stall_is_an_idle_timeout(stream):
    with pytest.raises(CallTimeoutError) as raised:
        stream([HEL], end="stall", timeout={"idle": 0.1})
    assert raised.value.phase == "idle"


def test_broken_json_is_never_skipped(stream):
    with pytest.raises(ProtocolError):
        stream(around(HEL, frame({":message-type": "event", ":event-type": "contentBlockDelta"}, b'{"delta":')))


def test_new_events_and_keys_beside_the_answer_are_ignored(stream):
    assert stream(around(HEL, ("progress", {"percent": 5}), delta(0, text="lo", level="high")))[-1].text == "Hello"


@pytest.mark.parametrize(
    "events",
    [
        [delta(0, words="lo")],
        [delta(0, text=5)],
        [("blockDelta", HEL[1])],
        [delta(1, reasoningContent={"thought": "Hmm"})],
        [start(1, functionCall={"name": "a"})],
        [call(1), delta(1, toolUse={"json": '{"n":1}'})],
        [fragment(1, '{"n":1}')],
        [start(1, image={"format": "png"})],
    ],
)
def test_a_stream_that_may_have_lost_part_of_the_answer_is_drift(stream, events):
    with pytest.raises(DriftError):
        stream(around(HEL, *events))


def test_large_arguments_arrive_whole(stream):
    arguments = {"file": "x" * 1_000_000}
    response = stream(around(call(0), fragment(0, json.dumps(arguments)), stop="tool_use"))[-1]
    assert response.tool_calls[0].arguments == arguments
