import json
import traceback
from typing import Literal

import pytest
from google.genai import types
from pydantic import BaseModel

import modelbay
from modelbay import (
    AudioDelta,
    FinishReason,
    InputTranscript,
    Interrupted,
    Message,
    ReasoningDelta,
    TextDelta,
    Tool,
    ToolResult,
    TurnComplete,
    Usage,
)
from support.google_tokens import key_file
from support.google_wire import check_live_message

LIVE = "gemini-3.1-flash-live-preview"
HEAR = object()
DONE = {"serverContent": {"turnComplete": True}}
CALLS = {"toolCall": {"functionCalls": [{"id": "a", "name": "f", "args": {"x": 1}}, {"id": "b", "name": "g"}]}}


def content(**fields):
    return {"serverContent": fields}


def says(*parts):
    return content(modelTurn={"parts": list(parts)})


@pytest.fixture
def serve(vendor):
    """Confirms a session, then sends each step or, at HEAR, waits for a message. Returns what the client sent."""

    def serve(*steps, close=(1000, b""), greeting=({"setupComplete": {}},)):
        heard = []

        async def session(socket):
            for step in (HEAR, *greeting, *steps):
                if step is HEAR:
                    heard.append(await socket.receive_json())
                else:
                    await socket.send_bytes(json.dumps(step).encode())
            await socket.close(code=close[0], message=close[1])

        vendor.websocket = session
        return heard

    return serve


async def turn(live):
    events = []
    async for event in live:
        events.append(event)
        if isinstance(event, TurnComplete):
            break
    return events


def shown(frame):
    return str(frame.locals)


def checked(heard):
    return list(map(check_live_message, heard))


async def test_a_spoken_turn(model, vendor, serve):
    heard = serve(
        HEAR,
        HEAR,
        content(inputTranscription={"text": "Hi"}),
        {"newNotice": {"level": 1}},
        content(newMetadata={"level": 1}),
        says({"text": "Hm", "thought": True}, {"inlineData": {"mimeType": "audio/pcm;rate=24000", "data": "AAE="}}),
        content(outputTranscription={"text": "Hello"}),
        DONE | {"usageMetadata": {"promptTokenCount": 3, "responseTokenCount": 4, "totalTokenCount": 7}},
    )
    options = {"system": "Be brief.", "voice": "Kore", "tools": [Tool("f")], "max_tokens": 9}
    async with model(LIVE).connect(modality="audio", transcribe_input=True, **options) as live:
        await live.send_audio(b"\0\1")
        await live.end_audio()
        *events, end = [event async for event in live]
    audio = AudioDelta(b"\0\1", "audio/pcm;rate=24000")
    assert events == [InputTranscript("Hi"), ReasoningDelta("Hm"), audio, TextDelta("Hello")]
    assert (end.response.text, end.response.finish_reason, end.response.usage) == ("Hello", "stop", Usage(3, 4))
    setup, speech, silence = checked(heard)
    assert setup["setup"]["model"] == f"models/{LIVE}"
    assert setup["setup"].keys() >= {
        "systemInstruction",
        "tools",
        "inputAudioTranscription",
        "outputAudioTranscription",
    }
    assert setup["setup"]["generationConfig"].keys() == {"responseModalities", "speechConfig", "maxOutputTokens"}
    assert speech == {"realtimeInput": {"audio": {"mimeType": "audio/pcm;rate=16000", "data": "AAE="}}}
    assert silence == {"realtimeInput": {"audioStreamEnd": True}}
    (request,) = vendor.requests
    assert request.path == "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"
    assert request.headers["x-goog-api-key"] == "canary-key-123"


async def test_text_on_vertex_with_a_token(model, vendor, serve, tokens, tmp_path):
    key_file(tmp_path, tokens.url)
    counts = {"promptTokenCount": 3, "candidatesTokenCount": 4, "totalTokenCount": 7}
    heard = serve(HEAR, HEAR, says({"text": "Alice"}), DONE | {"usageMetadata": counts})
    async with model(LIVE, "vertex", {"access_token": None, "credentials": "file:key.json"}).connect() as live:
        await live.send_messages([Message.user("I am Alice"), Message.assistant("Hi")], respond=False)
        await live.send("Who am I?")
        delta, end = await turn(live)
    assert (delta, end.response.usage) == (TextDelta("Alice"), Usage(3, 4))
    setup, history, question = checked(heard)
    assert setup["setup"]["model"] == f"projects/acme/locations/global/publishers/google/models/{LIVE}"
    assert [message["clientContent"]["turnComplete"] for message in (history, question)] == [False, True]
    assert vendor.requests[0].path == "/ws/google.cloud.aiplatform.v1beta1.LlmBidiService/BidiGenerateContent"
    assert vendor.requests[0].headers["authorization"] == "Bearer issued-token-1"


async def test_the_caller_marks_its_own_turns(model, serve):
    heard = serve(HEAR, HEAR, HEAR, HEAR)
    async with model(LIVE).connect(detect_turns=False) as live:
        await live.send_audio(b"ab")
        await live.send_audio(b"cd")
        await live.end_audio()
        await turn(live)
    setup, *rest = checked(heard)
    assert setup["setup"]["realtimeInputConfig"] == {"automaticActivityDetection": {"disabled": True}}
    assert [key for message in rest for key in message["realtimeInput"]] == [
        *("activityStart", "audio", "audio", "activityEnd")
    ]


async def test_tool_results_go_together(model, serve):
    heard = serve(CALLS, HEAR, says({"text": "Done"}), DONE)
    async with model(LIVE).connect() as live:
        first, second, end = await turn(live)
        assert (first.arguments, end.response.finish_reason) == ({"x": 1}, FinishReason.TOOL_CALLS)
        with pytest.raises(modelbay.InvalidRequestError, match="no open call"):
            await live.send_tool_results(ToolResult("c", "?"))
        await live.send_tool_results(ToolResult(first.id, "ok"))
        await live.send_tool_results(ToolResult.of(second, "broke", is_error=True))
        assert (await turn(live))[-1].response.text == "Done"
    assert checked(heard)[1]["toolResponse"]["functionResponses"] == [
        {"id": "a", "name": "f", "response": {"output": "ok"}},
        {"id": "b", "name": "g", "response": {"error": "broke"}},
    ]


COUNTS = {"usageMetadata": {"promptTokenCount": 3, "responseTokenCount": 4, "totalTokenCount": 7}}
AT_WORK = content(turnComplete=True, interactionStatus="IN_PROGRESS") | COUNTS


@pytest.mark.parametrize(
    ("target", "between", "text"),
    [
        ("gemini-live-2.5-flash", [content(generationComplete=True), DONE | COUNTS], "Foggy"),
        ("gemini-3.8-live-extended-thinking", [says({"text": "Hm. "}), AT_WORK], "Hm. Foggy"),
    ],
)
async def test_a_turn_does_not_end_before_its_answer(model, serve, target, between, text):
    serve(CALLS, HEAR, *between, says({"text": "Foggy"}), DONE | COUNTS)
    async with model(target, "vertex").connect() as live:
        *calls, _ = await turn(live)
        await live.send_tool_results(*(ToolResult.of(call, "fog") for call in calls))
        response = (await turn(live))[-1].response
    assert (response.text, response.usage) == (text, Usage(6, 8))


class Place(BaseModel):
    kind: Literal["city", "town"]


class Trip(BaseModel):
    to: Place | None
    days: Literal[1, 2]


@pytest.mark.parametrize(("effort", "behavior"), [("minimal", "BLOCKING"), ("low", None)])
async def test_tools_are_declared_in_the_form_that_sessions_read(model, serve, effort, behavior):
    heard = serve()
    async with model("gemini-4-live").connect(tools=[Trip], reasoning_effort=effort):
        pass
    (declaration,) = checked(heard)[0]["setup"]["tools"][0]["functionDeclarations"]
    place = {
        "type": "OBJECT",
        "required": ["kind"],
        "properties": {"kind": {"type": "STRING", "enum": ["city", "town"]}},
    }
    assert declaration.get("behavior") == behavior
    assert declaration["parameters"]["properties"] == {
        "to": place | {"nullable": True},
        "days": {"type": "INTEGER", "description": "One of [1, 2]."},
    }


async def test_a_recursive_tool_is_refused(model):
    tool = Tool("f", parameters={"type": "object", "properties": {"next": {"$ref": "#"}}})
    with pytest.raises(modelbay.CapabilityError, match="recursive"):
        async with model(LIVE).connect(tools=[tool]):
            pass


async def test_a_frame_goes_as_video(model, serve):
    heard = serve(HEAR)
    async with model(LIVE).connect() as live:
        await live.send_frame(modelbay.Media("image/jpeg", b"ab"))
        await turn(live)
    assert checked(heard)[1] == {"realtimeInput": {"video": {"mimeType": "image/jpeg", "data": "YWI="}}}


async def test_a_cancelled_call_is_not_waited_for(model, serve):
    heard = serve(CALLS, {"toolCallCancellation": {"ids": ["b"]}}, HEAR)
    async with model(LIVE).connect() as live:
        first, second, _ = await turn(live)
        await live.send_tool_results(ToolResult.of(first, "ok"))
        assert await turn(live) == [Interrupted(("b",))]
        await live.send_tool_results(ToolResult.of(second, "late"))
    assert [response["id"] for response in heard[1]["toolResponse"]["functionResponses"]] == ["a"]


async def test_an_interruption(model, serve):
    heard = serve(says({"text": "Once"}), HEAR, content(interrupted=True), DONE)
    async with model(LIVE).connect() as live:
        await live.interrupt()
        _, interrupted, end = await turn(live)
    assert (interrupted, end.response.text, end.response.finish_reason) == (Interrupted(), "Once", FinishReason.OTHER)
    assert checked(heard)[1] == {"clientContent": {"turnComplete": False}}


async def test_every_ending_in_the_sdk_is_known(model, serve):
    reasons = [reason.value for reason in types.TurnCompleteReason if reason.value != "MALFORMED_FUNCTION_CALL"]
    serve(*(content(turnComplete=True, turnCompleteReason=reason) for reason in reasons))
    async with model(LIVE).connect() as live:
        found = [event.response.finish_reason async for event in live]
    assert [found.count(reason) for reason in ("stop", "other", "safety")] == [1, 5, len(reasons) - 6]


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        (content(turnComplete=True, turnCompleteReason="MALFORMED_FUNCTION_CALL"), modelbay.InvalidToolCallError),
        (content(turnComplete=True, turnCompleteReason="melted"), modelbay.DriftError),
        ({"moved": {"turnComplete": True}, "usageMetadata": {}}, modelbay.DriftError),
        (content(moved=True), modelbay.DriftError),
        (content(moved={"text": "x"}), modelbay.DriftError),
        (content(outputTranscription={"moved": "x"}), modelbay.DriftError),
        (says({"moved": "x"}), modelbay.DriftError),
        (says(7), modelbay.DriftError),
        ({"error": {"code": 503, "message": "Not now, canary-key-123"}}, modelbay.ServerError),
    ],
)
async def test_an_error_carries_the_turn_so_far_and_leaves_the_session_open(model, serve, message, kind):
    serve(says({"text": "He"}), message, says({"text": "Next"}), DONE)
    async with model(LIVE).connect() as live:
        with pytest.raises(kind) as caught:
            await turn(live)
        frames = traceback.TracebackException.from_exception(caught.value, capture_locals=True).stack[2:]
        assert caught.value.partial.text == "He" and "canary" not in "".join([str(caught.value), *map(shown, frames)])
        assert (await turn(live))[-1].response.text == "Next"


@pytest.mark.parametrize(
    ("code", "kind"), [(1000, modelbay.TruncatedStreamError), (1011, modelbay.ConnectionFailedError)]
)
async def test_a_close_in_mid_turn(model, serve, code, kind):
    serve(says({"text": "He"}), close=(code, b"Going"))
    async with model(LIVE).connect() as live:
        with pytest.raises(kind) as caught:
            await turn(live)
    assert caught.value.partial.text == "He"


async def test_a_refused_setup(model, serve):
    serve(greeting=(), close=(1008, b"Not a live model, canary-key-123"))
    with pytest.raises(modelbay.InvalidRequestError, match=r"Not a live model, \*\*\*"):
        async with model().connect():
            pass


async def test_gemma_has_no_live_sessions(model):
    with pytest.raises(modelbay.CapabilityError, match="no live sessions"):
        async with model("gemma-3-27b-it").connect():
            pass


async def test_a_live_model_on_vertex_is_probed_with_a_session(model, serve):
    heard = serve()
    assert "live session" in await model(LIVE, "vertex").primary.probe()
    assert list(checked(heard)[0]) == ["setup"]
