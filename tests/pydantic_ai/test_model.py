"""What reaches the model, and what comes back."""

import asyncio
from decimal import Decimal

import pydantic_ai as ai
import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, UserError
from pydantic_ai.capabilities import NativeTool
from pydantic_ai.direct import model_request_stream
from pydantic_ai.messages import sanitize_messages
from pydantic_ai.models import ModelRequestParameters, override_allow_model_requests
from pydantic_ai.settings import ToolOrOutput

import modelbay
from modelbay import Media, Message, Opaque, Reasoning, Text, ToolCall, Usage, VendorState
from modelbay.pydantic_ai import CatalogModel
from modelbay.testing import Answer
from support import chat_vendor

PNG = ai.BinaryContent(b"\x89PNG", media_type="image/png")
ASKED = [ai.ModelRequest.user_text_prompt("Hi")]


class Count(BaseModel):
    n: int


def one() -> int:
    return 1


def two() -> int:
    return 2


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"temperature": 0, "stop_sequences": ["x"], "top_k": 3}, {"temperature": 0, "stop": ("x",), "top_k": 3}),
        ({}, {"cache": None, "reasoning_effort": None}),
        ({"thinking": "high", "cache": "1h"}, {"reasoning_effort": "high", "cache": "long"}),
        ({"thinking": False, "cache": True}, {"reasoning_effort": "none", "cache": "short"}),
        ({"cache": {"messages": False}}, {"messages": (Message.system("Brief", cache=True), Message.user("Hi"))}),
        ({"modelbay_extra": {"fast": {"a": 1}}, "request_timeout": 60}, {"extra": {"fast": {"a": 1}}}),
    ],
)
async def test_settings(model, fake, run, settings, expected):
    await run(Agent(model, instructions="Brief"), model_settings=settings)
    assert {name: getattr(fake.requests[0], name) for name in expected} == expected


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"model_settings": {"logit_bias": {"1": 1}}}, "logit_bias"),
        ({"model_settings": {"extra_headers": {"a": "b"}}}, "extra_headers"),
        ({"model_settings": {"max_retries": 2}}, "max_retries"),
        ({"model_settings": {"openai_store": True}}, "openai_store"),
        ({"capabilities": [NativeTool(ai.WebSearchTool(external_web_access=False))]}, "external_web_access"),
        ({"capabilities": [NativeTool(ai.WebSearchTool(allowed_domains=[]))]}, "allowed_domains"),
        ({"user_prompt": [ai.UploadedFile("file-1", "openai")]}, "UploadedFile"),
    ],
)
async def test_what_cannot_be_honoured_is_named(model, fake, options, named):
    with pytest.raises(UserError, match=named):
        await Agent(model).run(**{"user_prompt": "Hi", **options})
    assert fake.requests == []


async def test_no_url_is_fetched(model, vendor):
    with pytest.raises(UserError, match="force_download"):
        await Agent(model).run([ai.ImageUrl(f"{vendor.url}/a.png", force_download="allow-local")])
    with pytest.raises(UserError, match="media_type"):
        await Agent(model).run([ai.DocumentUrl(f"{vendor.url}/a")])
    assert vendor.requests == []


@pytest.mark.parametrize(
    ("choice", "output", "offered", "sent"),
    [
        ("none", str, ["one", "two"], "none"),
        ("none", Count, ["final_result"], "required"),
        (["two"], str, ["two"], "required"),
        (ToolOrOutput(["one"]), [str, Count], ["one", "final_result"], None),
    ],
)
async def test_tool_choice(model, fake, choice, output, offered, sent):
    fake.play("Done" if output is str else ToolCall("1", "final_result", {"n": 1}))
    await Agent(model, tools=[one, two], output_type=output, model_settings=lambda _: {"tool_choice": choice}).run("Hi")
    assert ([tool.name for tool in fake.requests[0].tools], fake.requests[0].tool_choice) == (offered, sent)


async def test_media_cache_points_and_tool_failures(model, fake, vendor, run):
    def photo():
        return ["Taken", PNG]

    def broken():
        raise ai.ModelRetry("Not so")

    fake.play(Answer(ToolCall("1", "photo", {}), ToolCall("2", "broken", {})), "Done")
    prompt = ["See", PNG, ai.CachePoint(), ai.ImageUrl(f"{vendor.url}/a.webp")]
    await run(Agent(model, tools=[photo, broken], system_prompt="First", instructions="Second"), prompt)
    image = Media("image/png", data=PNG.data)
    *opening, _, taken, failed = fake.requests[1].messages
    assert opening == [
        Message.system("First"),
        Message.system("Second"),
        Message.user("See", image, cache=True),
        Message.user(Media("image/webp", url=f"{vendor.url}/a.webp")),
    ]
    assert taken.parts[0].media == (image,) and "Taken" in taken.parts[0].content
    assert failed.parts[0].is_error and "Not so" in failed.parts[0].content


async def test_every_part_goes_back_as_it_came_unless_a_client_sent_it(model, fake, run):
    state = VendorState("vendor", {"signature": "c2ln"})
    said = Message.assistant(
        Opaque(state), Reasoning("", state), Media("image/png", data=PNG.data, state=state), Text("Hi", state)
    )
    fake.play(modelbay.LlmResponse(said, modelbay.FinishReason.STOP, usage=Usage(1, 1)))
    history = ai.ModelMessagesTypeAdapter.validate_json((await run(Agent(model))).all_messages_json())
    await run(Agent(model), message_history=history)
    assert fake.requests[1].messages[1] == said
    await run(Agent(model), message_history=sanitize_messages(history, strip_provider_part_state=True))
    assert "c2ln" not in fake.requests[2].to_json()


async def test_usage_cost_and_tags(boot, vendor, run):
    records = []
    observer = modelbay.Observer()
    observer.on_call = records.append
    vendor.play(chat_vendor.says("Hi", " there"))
    entry = chat_vendor.entry("fast", vendor, price={"input": 1, "output": 2})
    model = CatalogModel(boot([entry], observers=[observer]).get("fast"))
    response = (await run(Agent(model), model_settings={"modelbay_tags": {"customer": "c-17"}})).response
    usage = response.usage
    assert (usage.input_tokens, usage.output_tokens, usage.cache_read_tokens) == (11, 7, 4)
    assert (usage.cost, response.model_name, response.finish_reason) == (Decimal("0.000025"), "real-fast-001", "stop")
    assert records[0].tags == {"customer": "c-17"} and b"c-17" not in vendor.requests[0].body


async def test_native_output_uses_the_agents_own_retries(model, fake, run):
    fake.play('{"n": "many"}', '```json\n{"n": 3}\n```')
    result = await run(Agent(model, output_type=ai.NativeOutput(Count)))
    assert (result.output.n, result.usage.requests) == (3, 2)


async def test_a_call_from_a_turn_that_was_cut_off_is_not_run(model, fake, run):
    ran = []
    fake.play(Answer(ToolCall("1", "note", {}), finish_reason="max_tokens"))
    with pytest.raises(ai.exceptions.OutputTokenLimitExceeded):
        await run(Agent(model, tools=[ai.Tool(lambda: ran.append(1), name="note")]))
    assert ran == []


async def test_text_and_output_stream_as_they_arrive(model, fake):
    async with Agent(model).run_stream("Hi") as result:
        assert [text async for text in result.stream_text(delta=True, debounce_by=None)] == ["Hello", " there"]
    fake.play(Answer(Reasoning("Hmm"), ToolCall("1", "final_result", {"n": 3})))
    async with Agent(model, output_type=Count).run_stream("Hi") as result:
        assert [output async for output in result.stream_output(debounce_by=None)][-1] == Count(n=3)


async def test_another_task_can_cancel_a_stream_that_waits(model, fake):
    fake.play(Answer("One", "Two", gap=3600))
    before = asyncio.all_tasks()
    async with model_request_stream(model, ASKED) as stream:
        cancelling = asyncio.create_task(stream.cancel())
        async for _ in stream:
            pass
        await cancelling
    assert (stream.get().text, stream.get().state, asyncio.all_tasks()) == ("One", "interrupted", before)


@pytest.mark.parametrize("gap", [0, 3600])
async def test_a_cancelled_run_ends_quietly(model, fake, gap):
    fake.play(Answer("One", "Two", "Three", gap=gap))
    async with Agent(model).run_stream("Hi") as result:
        async for _ in result.stream_text(debounce_by=None):
            await result.cancel()
    assert (result.response.text, result.response.state) == ("One", "interrupted")


async def test_a_history_from_one_of_pydantic_ais_own_models(model, fake):
    parts = [ai.CompactionPart("Summary", provider_name="anthropic"), ai.TextPart("Hello")]
    await Agent(model).run("Hi", message_history=[*ASKED, ai.ModelResponse(parts, provider_name="anthropic")])
    assert fake.requests[0].messages[1] == Message.assistant("Summary", "Hello")


async def test_leaving_a_stream_ends_the_call(model, fake):
    fake.play(Answer("One", "Two", gap=3600))
    before = asyncio.all_tasks()
    async with model_request_stream(model, ASKED) as stream:
        pass
    assert (stream.get().state, asyncio.all_tasks()) == ("incomplete", before)


def test_blocking_runs_and_the_switch_for_tests(model):
    with asyncio.Runner():  # `run_sync` would leave a loop of its own open
        assert Agent(model).run_sync("Hi").output == "Hello there"
        with override_allow_model_requests(False), pytest.raises(RuntimeError, match="not allowed"):
            Agent(model).run_sync("Hi")


async def test_a_vendor_that_cannot_count(boot, vendor):
    model = CatalogModel(boot([chat_vendor.entry("fast", vendor, capabilities={"count_tokens": False})]).get("fast"))
    with pytest.raises(NotImplementedError, match="count"):
        await model.count_tokens(ASKED, None, ModelRequestParameters())
