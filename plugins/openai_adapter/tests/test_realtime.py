"""Live sessions against a scripted websocket. The official types check every frame that is sent."""

import asyncio
from base64 import b64decode, b64encode

import pytest

from modelbay import (
    AudioDelta,
    CallTimeoutError,
    CapabilityError,
    DriftError,
    InputTranscript,
    Interrupted,
    InvalidRequestError,
    Media,
    Message,
    RateLimitError,
    TextDelta,
    Tool,
    ToolCall,
    ToolResult,
    TruncatedStreamError,
    TurnComplete,
    Usage,
)
from support.openai_replies import KEY, call_item, message_item
from support.openai_types import check_live_event

CREATED = {"type": "response.created"}
CLOSE = "close"
MINUTE_OF_SPEECH = bytes(60 * 48000)


def text(delta, kind="output_text"):
    return {"type": f"response.{kind}.delta", "delta": delta}


def audio(data):
    return {**text(b64encode(data).decode(), "output_audio"), "item_id": "item_1", "content_index": 0}


def done(*output, status="completed", **details):
    usage = {"input_tokens": 9, "output_tokens": 4, "input_token_details": {"cached_tokens": 2}}
    response = {"status": status, "status_details": details or None, "output": output, "usage": usage}
    return {"type": "response.done", "response": response}


def error(code, message="Told"):
    return {"type": "error", "error": {"type": "invalid_request_error", "code": code, "message": message}}


@pytest.fixture
def serve(vendor):
    """Takes (cue, events) pairs: each time that the next cue arrives, sends its events. Returns the client's frames."""

    def serve(*script, opening=({"type": "session.updated"},)):
        steps, frames = [("session.update", opening), *script], []

        async def converse(socket):
            await socket.send_json({"type": "session.created"})
            async for message in socket:
                frames.append(message.json())
                if steps and frames[-1]["type"] == steps[0][0]:
                    for event in steps.pop(0)[1]:
                        await (socket.close() if event == CLOSE else socket.send_json(event))

        vendor.websocket = converse
        served.append(frames)
        return frames

    served = []
    yield serve
    for frames in served:
        for frame in frames:
            check_live_event(frame)


async def until_turn(live):
    events = []
    async for event in live:
        events.append(event)
        if isinstance(event, TurnComplete):
            break
    return events


def kinds(frames):
    return [frame["type"] for frame in frames[1:]]


@pytest.mark.parametrize(
    ("provider", "opts", "header"),
    [("openai", {}, "authorization"), ("azure", {"api_version": "2024-10-21"}, "api-key")],
)
async def test_a_text_turn(vendor, model, serve, provider, opts, header):
    frames = serve(("response.create", [CREATED, text("H"), text("i"), done(message_item()), CLOSE]))
    async with model(provider, "a&b", **opts).connect(system="Be brief", max_tokens=50, reasoning_effort="low") as live:
        await live.send("Hello", Media("image/png", data=b"png"))
        *deltas, turn = [event async for event in live]
    assert deltas == [TextDelta("H"), TextDelta("i")]
    assert (turn.response.text, turn.response.finish_reason, turn.response.usage) == ("Hi", "stop", Usage(9, 4, 2))
    assert vendor.requests[0].path == "/v1/realtime?model=a%26b" and KEY in vendor.requests[0].headers[header]
    stated = {"instructions": "Be brief", "max_output_tokens": 50, "reasoning": {"effort": "low"}}
    assert frames[0]["session"].items() >= stated.items()
    assert [part["type"] for part in frames[1]["item"]["content"]] == ["input_text", "input_image"]


async def test_a_spoken_turn_that_the_caller_ends(model, serve):
    heard = "conversation.item.input_audio_transcription"
    spoken = message_item(content=[{"type": "output_audio", "transcript": "Hi"}])
    events = [
        {"type": f"{heard}.delta", "item_id": "a", "delta": "Hel"},
        {"type": f"{heard}.completed", "item_id": "a", "transcript": "Hel"},
        {"type": f"{heard}.completed", "item_id": "b", "transcript": "lo"},
    ]
    frames = serve(("response.create", [*events, CREATED, audio(b"pcm"), done(spoken)]))
    async with model().connect(modality="audio", voice="marin", transcribe_input=True, detect_turns=False) as live:
        await live.send_audio(b"speech")
        await live.end_audio()
        *events, _ = await until_turn(live)
    assert events == [*map(InputTranscript, ["Hel", "lo"]), AudioDelta(b"pcm", "audio/pcm;rate=24000"), TextDelta("Hi")]
    assert kinds(frames) == ["input_audio_buffer.append", "input_audio_buffer.commit", "response.create"]
    assert b64decode(frames[1]["audio"]) == b"speech"
    settings = frames[0]["session"]["audio"]
    assert settings["input"]["turn_detection"] is None and settings["output"]["voice"] == "marin"


@pytest.mark.parametrize(("law", "silence"), [("audio/pcmu", b"\xff"), ("audio/pcma", b"\xd5")])
async def test_the_vendor_is_sent_silence_to_end_a_turn_that_it_detects(model, serve, law, silence):
    frames = serve(("input_audio_buffer.append", [CLOSE]))
    async with model().connect(extra={"openai": {"audio": {"input": {"format": {"type": law}}}}}) as live:
        await live.end_audio()
        assert (live.input_audio_type, await until_turn(live)) == (law, [])
    assert b64decode(frames[1]["audio"]) == silence * 8000


async def test_the_model_goes_on_once_every_call_is_answered(model, serve):
    frames = serve(
        ("response.create", [CREATED, done(call_item("a"), call_item("b"))]),
        ("response.create", [CREATED, done(message_item("Sunny")), CLOSE]),
    )
    turns = []
    async with model().connect(tools=[Tool("weather", "Looks it up.")]) as live:
        await live.send("Weather?")
        async for event in live:
            if isinstance(event, ToolCall):
                await live.send_tool_results(ToolResult.of(event, event.arguments["city"], is_error=event.id == "b"))
            elif isinstance(event, TurnComplete):
                turns.append(event.response.finish_reason)
    assert turns == ["tool_calls", "stop"]
    assert [frame.get("item", {}).get("output") for frame in frames[3:]] == ["Paris", "Error: Paris", None]


async def test_history_is_seeded_with_ids_that_fit(model, serve):
    frames = serve(("response.create", [CLOSE]))
    call = ToolCall("x" * 33, "weather", {})
    history = [Message.system("Rules"), Message.assistant("On it", call), Message.tool_result(call, "Sunny")]
    async with model().connect() as live:
        await live.send_messages(history)
        await until_turn(live)
    _, said, called, answered = [frame["item"] for frame in frames[1:-1]]
    assert said["content"] == [{"type": "output_text", "text": "On it"}]
    assert called["call_id"] == answered["call_id"] != call.id


async def test_a_second_message_waits_for_the_first_answer(model, serve):
    frames = serve(
        ("conversation.item.create", []),
        ("conversation.item.create", [CREATED, done(message_item("One"))]),
        ("response.create", [CREATED, done(message_item("Two")), CLOSE]),
    )
    async with model().connect() as live:
        await live.send("First")
        await live.send("Second")
        assert [event.text async for event in live if isinstance(event, TextDelta)] == ["One", "Two"]
    assert kinds(frames).count("response.create") == 2


async def test_a_request_that_crosses_the_vendors_own_response_is_made_again(model, serve):
    serve(
        ("response.create", [CREATED, error("conversation_already_has_active_response"), done(message_item("One"))]),
        ("response.create", [CREATED, done(message_item("Two")), CLOSE]),
    )
    async with model().connect() as live:
        await live.send("Hello")
        assert [event.text async for event in live if isinstance(event, TextDelta)] == ["One", "Two"]


async def test_speaking_over_the_model_cuts_what_it_remembers_saying(model, serve):
    barge_in = {"type": "input_audio_buffer.speech_started"}
    frames = serve(
        (
            "response.create",
            [barge_in, CREATED, text("Once", "output_audio_transcript"), audio(MINUTE_OF_SPEECH), barge_in],
        ),
        ("conversation.item.truncate", [done(call_item(), status="cancelled", reason="turn_detected")]),
    )
    async with model().connect(modality="audio") as live:
        await live.send("A story")
        events = await until_turn(live)
    assert [type(event) for event in events] == [TextDelta, AudioDelta, Interrupted, TurnComplete]
    response = events[-1].response
    assert (response.text, response.raw_finish_reason, response.tool_calls) == ("Once", "cancelled:turn_detected", ())
    assert frames[-1]["item_id"] == "item_1" and frames[-1]["audio_end_ms"] < 60_000


async def test_an_interrupt_that_comes_too_late_is_harmless(model, serve):
    serve(("response.cancel", [CREATED, error("response_cancel_not_active"), done(message_item())]))
    async with model().connect() as live:
        await live.send("Hello")
        await live.interrupt()
        assert (await until_turn(live))[-1].response.text == "Hi"


@pytest.mark.parametrize(("reason", "finish"), [("max_output_tokens", "max_tokens"), ("content_filter", "safety")])
async def test_an_incomplete_turn_has_no_calls(model, serve, reason, finish):
    serve(("response.create", [CREATED, done(call_item(arguments="{"), status="incomplete", reason=reason)]))
    async with model().connect() as live:
        await live.send("Hello")
        assert [event.response.finish_reason for event in await until_turn(live)] == [finish]


@pytest.mark.parametrize(
    ("events", "kind"),
    [
        ([error("invalid_value", f"Told {KEY}")], InvalidRequestError),
        ([CREATED, done(status="failed", error={"code": "rate_limit_exceeded", "message": "Told"})], RateLimitError),
        ([CREATED, done(message_item(), status="melted")], DriftError),
        ([CREATED, done(message_item(content=[{"type": "output_text", "words": "Hi"}]))], DriftError),
        ([{"type": "response.output_audio.delta", "delta": "?a"}], DriftError),
    ],
)
async def test_the_session_outlives_an_error(model, serve, events, kind):
    serve(
        ("response.create", events + [done()] * (events[0] != CREATED)),
        ("response.create", [done(message_item()), CLOSE]),
    )
    async with model().connect() as live:
        await live.send("Hello")
        with pytest.raises(kind) as caught:
            await until_turn(live)
        await live.send("Again")
        assert TextDelta("Hi") in [event async for event in live]
    assert KEY not in str(caught.value) and caught.value.__context__ is None


async def test_a_close_in_mid_turn_is_truncation(model, serve):
    serve(("response.create", [CREATED, text("Hel"), CLOSE]))
    async with model().connect() as live:
        await live.send("Hello")
        with pytest.raises(TruncatedStreamError) as caught:
            await until_turn(live)
    assert caught.value.partial.text == "Hel"


async def test_refused_or_unconfirmed_settings_fail_the_connect(model, serve):
    serve(opening=[error("invalid_value")])
    with pytest.raises(InvalidRequestError, match="Told"):
        await model().connect().__aenter__()
    serve(opening=[])
    with pytest.raises(CallTimeoutError):  # the same limit covers the handshake, which must fit on a busy machine
        await asyncio.wait_for(model(keys={"timeout": {"idle": 2}}).connect().__aenter__(), 30)


@pytest.mark.parametrize(
    ("target", "options", "kind"),
    [
        ("gpt-4.1", {}, CapabilityError),
        ("gpt-realtime", {"temperature": 0.5}, CapabilityError),
        ("gpt-realtime", {"tools": [Tool("f", strict=True)]}, CapabilityError),
        ("gpt-realtime", {"extra": {"openai": {"model": "other"}}}, InvalidRequestError),
        ("gpt-realtime", {"extra": {"openai": {"audio": {"input": {"format": "pcm16"}}}}}, InvalidRequestError),
    ],
)
async def test_what_cannot_be_served_fails_before_connecting(vendor, model, target, options, kind):
    with pytest.raises(kind):
        await model("openai", target).connect(**options).__aenter__()
    assert not vendor.requests
