"""ADK's live runner, through the Realtime adapter, to a loopback websocket."""

import asyncio
from base64 import b64decode, b64encode

import pytest
from google.adk.agents import LiveRequestQueue, LlmAgent, RunConfig
from google.adk.sessions import InMemorySessionService
from google.genai import types

from modelbay import CallError, CapabilityError, InvalidRequestError
from modelbay.adk import CatalogLlm, install
from support.adk_runs import content, runner, text_of

TEXT = RunConfig(response_modalities=[types.Modality.TEXT])
MANUAL = {"automatic_activity_detection": {"disabled": True}}
PCM = "audio/pcm;rate=24000"


def turn(*events, output=()):
    done = {"status": "completed", "output": list(output), "usage": {"input_tokens": 3, "output_tokens": 2}}
    return [{"type": "response.created"}, *events, {"type": "response.done", "response": done}]


def delta(kind, text):
    return {"type": f"response.output_{kind}.delta", "delta": text}


class Realtime:
    """Plays one of `turns` for each response that it is asked for."""

    def __init__(self):
        self.turns = []
        self.heard = []
        self.sessions = InMemorySessionService()
        self.queue = LiveRequestQueue()

    async def __call__(self, socket):
        await socket.send_json({"type": "session.created"})
        async for message in socket:
            self.heard.append(event := message.json())
            if event["type"] == "session.update":
                await socket.send_json({"type": "session.updated"})
            for reply in self.turns.pop(0) if event["type"] == "response.create" else ():
                await socket.send_json(reply)

    def of(self, kind):
        return [event for event in self.heard if event["type"] == kind]

    async def run(self, agent, config, until=lambda event: event.turn_complete):
        events = []
        async with asyncio.timeout(60):
            async for event in runner(agent, self.sessions).run_live(
                user_id="u", session_id="s", live_request_queue=self.queue, run_config=config
            ):
                events.append(event)
                if until(event):
                    self.queue.close()
        self.queue = LiveRequestQueue()
        return events


@pytest.fixture
def live(boot, vendor):
    vendor.websocket = Realtime()
    opts = {"base_url": f"{vendor.url}/v1", "api_key": "literal:test-key"}
    with install(boot([{"name": "voice", "provider": "openai", "target": "gpt-realtime", "opts": opts}])):
        yield vendor.websocket


def agent(**fields):
    return LlmAgent(name="a", model="voice", instruction="Be brief.", **fields)


async def test_text_turns_are_stored_and_become_the_next_sessions_history(live):
    live.turns = [turn(delta("text", "Hel"), delta("text", "lo")), turn(delta("text", "Yes"))]
    live.queue.send_content(content("user", "Hi"))
    events = await live.run(agent(), TEXT)
    assert [(text_of(e), e.partial) for e in events] == [("Hel", True), ("lo", True), ("Hello", None), ("", None)]
    assert (events[-1].usage_metadata.total_token_count, events[-1].finish_reason) == (5, "STOP")
    settings = live.of("session.update")[0]["session"]
    assert settings["instructions"].startswith("Be brief.") and settings["output_modalities"] == ["text"]

    live.heard.clear()
    live.queue.send_content(content("user", "Still there?"))
    await live.run(agent(), TEXT)
    said = [event["item"]["content"][0]["text"] for event in live.of("conversation.item.create")]
    assert (said, len(live.of("response.create"))) == (["Hi", "Hello", "Still there?"], 1)


async def test_a_tool_runs_within_one_turn(live):
    def add(a: int, b: int) -> int:
        return a + b

    call = {"type": "function_call", "call_id": "c1", "name": "add", "arguments": '{"a": 1, "b": 2}'}
    live.turns = [turn(output=[call]), turn(delta("text", "Three"))]
    live.queue.send_content(content("user", "1 + 2?"))
    events = await live.run(agent(tools=[add]), TEXT)
    result = live.of("conversation.item.create")[-1]["item"]
    assert (result["call_id"], result["output"]) == ("c1", '{"result":3}')
    assert text_of(events[-2]) == "Three"
    assert [bool(event.turn_complete) for event in events if event.usage_metadata] == [False, True]


async def test_speech_in_both_directions(live):
    heard = {"type": "conversation.item.input_audio_transcription.completed", "transcript": "Hi"}
    live.turns = [turn(heard, delta("audio", b64encode(b"\1\2").decode()), delta("audio_transcript", "Hello"))]
    live.queue.send_activity_start()
    live.queue.send_realtime(types.Blob(data=b"\3\4", mime_type="audio/PCM; rate=24000"))
    live.queue.send_realtime(types.Blob(data=b"frame", mime_type="image/jpeg"))
    live.queue.send_activity_end()
    voice = {"voice_config": {"prebuilt_voice_config": {"voice_name": "marin"}}}
    events = await live.run(agent(), RunConfig(speech_config=voice, realtime_input_config=MANUAL))

    audio = live.of("session.update")[0]["session"]["audio"]
    assert (audio["output"]["voice"], audio["input"]["turn_detection"]) == ("marin", None)
    assert b64decode(live.of("input_audio_buffer.append")[0]["audio"]) == b"\3\4"
    assert live.of("conversation.item.create")[0]["item"]["content"][0]["type"] == "input_image"
    assert [e.content.parts[0].inline_data for e in events if e.content] == [types.Blob(data=b"\1\2", mime_type=PCM)]
    stored = (await live.sessions.get_session(app_name="app", user_id="u", session_id="s")).events
    transcripts = [(e.author, t.text) for e in stored if (t := e.input_transcription or e.output_transcription)]
    assert transcripts == [("user", "Hi"), ("a", "Hello")]


async def test_an_interruption_keeps_what_was_said(live):
    live.turns = [[{"type": "response.created"}, delta("text", "Once"), {"type": "input_audio_buffer.speech_started"}]]
    live.queue.send_content(content("user", "A story"))
    events = await live.run(agent(), TEXT, until=lambda event: event.interrupted)
    assert (text_of(events[-2]), events[-2].partial, events[-1].interrupted) == ("Once", None, True)


async def test_audio_at_another_rate_ends_the_run_with_the_cause(live):
    live.queue.send_realtime(types.Blob(data=b"\0\0", mime_type="audio/pcm"))
    with pytest.raises(InvalidRequestError, match=f"takes {PCM}, not 'audio/pcm'"):
        await live.run(agent(), RunConfig())
    assert not live.of("input_audio_buffer.append")


async def test_a_vendors_error_ends_the_run(live):
    live.turns = [[{"type": "error", "error": {"type": "server_error", "message": "melted"}}]]
    live.queue.send_content(content("user", "Hi"))
    with pytest.raises(CallError, match="melted"):
        await live.run(agent(), TEXT)


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"session_resumption": {}}, "session_resumption"),
        ({"speech_config": {"language_code": "de"}}, "language_code"),
        ({"realtime_input_config": {"automatic_activity_detection": {"silence_duration_ms": 1}}}, "silence_duration"),
        ({"input_audio_transcription": {"language_codes": ["de"]}}, "language_codes"),
    ],
)
async def test_settings_with_no_translation_are_errors(live, vendor, config, named):
    with pytest.raises(InvalidRequestError, match=named):
        await live.run(agent(), RunConfig(**config))
    assert not vendor.requests


async def test_a_model_without_live_sessions_says_so(fake):
    with pytest.raises(CapabilityError, match="no live sessions"):
        await Realtime().run(LlmAgent(name="a", model=CatalogLlm(fake)), TEXT)
