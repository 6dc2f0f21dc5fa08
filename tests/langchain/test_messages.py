"""What reaches the model, and what comes back."""

from base64 import b64encode

import pytest
from langchain_core.exceptions import ModelRefusalError, OutputParserException
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.runnables import aadd, add
from pydantic import BaseModel

import modelbay
from modelbay import Citation, Media, Message, Reasoning, ToolCall, ToolResult, Usage, VendorState, VendorStep
from modelbay.langchain import CatalogChatModel
from modelbay.testing import Answer, FakeLlm
from support import chat_vendor, google_wire, openai_replies

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
PDF, WAV = b"%PDF-1.7", b"RIFF\0\0\0\0WAVEfmt "
PNG64, PDF64, WAV64 = (b64encode(data).decode() for data in (PNG, PDF, WAV))
URL = "https://a.example/thing"
CALLED = AIMessage("", tool_calls=[{"id": "1", "name": "look", "args": {}}])


class City(BaseModel):
    name: str


@pytest.mark.parametrize(
    ("block", "media"),
    [
        ({"type": "image", "base64": PNG64, "mime_type": "image/png"}, Media("image/png", PNG)),
        ({"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG64}"}}, Media("image/png", PNG)),
        ({"type": "image_url", "image_url": URL}, Media("image/jpeg", url=URL)),
        (
            {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG64}},
            Media("image/png", PNG),
        ),
        ({"type": "image", "url": URL}, Media("image/jpeg", url=URL)),
        ({"type": "video", "url": URL, "mime_type": "video/mp4"}, Media("video/mp4", url=URL)),
        ({"type": "audio", "base64": WAV64, "mime_type": "audio/wav"}, Media("audio/wav", WAV)),
        ({"type": "input_audio", "input_audio": {"data": WAV64, "format": "wav"}}, Media("audio/wav", WAV)),
        ({"type": "file", "base64": PDF64}, Media("application/pdf", PDF)),
        (
            {"type": "file", "file": {"filename": "a.pdf", "file_data": f"data:application/pdf;base64,{PDF64}"}},
            Media("application/pdf", PDF, filename="a.pdf"),
        ),
        ({"type": "text-plain", "text": "Hé", "title": "a"}, Media("text/plain", "Hé".encode(), filename="a")),
    ],
)
def test_media_goes_in_questions_and_in_tool_results(block, media):
    fake = FakeLlm("Hi")
    CatalogChatModel(fake).invoke([HumanMessage(["See", block]), CALLED, ToolMessage([block], tool_call_id="1")])
    question, _, result = fake.requests[0].messages
    assert question == Message.user("See", media) and result.parts[0].media == (media,)


def test_roles_cache_marks_and_failed_tools():
    fake = FakeLlm("Hi")
    system = SystemMessage([{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}])
    failed = ToolMessage("No", tool_call_id="1", status="error")
    CatalogChatModel(fake).invoke([system, HumanMessage("Hi", name="u1"), CALLED, failed])
    assert fake.requests[0].messages == (
        Message.system("Be brief.", cache=True),
        Message.user("u1: ", "Hi"),
        Message.assistant(ToolCall("1", "look", {})),
        Message.tool(ToolResult("1", "No", is_error=True)),
    )


@pytest.mark.parametrize(
    ("block", "named"), [({"type": "hologram"}, "hologram"), ({"type": "file", "file_id": "f1"}, "file_id")]
)
def test_a_block_that_cannot_be_sent_is_named(block, named):
    with pytest.raises(modelbay.InvalidRequestError, match=named):
        CatalogChatModel(FakeLlm("Hi")).invoke([HumanMessage([block])])


def test_an_edit_wins_over_what_was_signed():
    fake = FakeLlm(Answer(Reasoning("Hmm"), "Card 4111"))
    model = CatalogChatModel(fake)
    redacted = model.invoke("Hi").model_copy(update={"content": "Card ****"})
    model.invoke(["Hi", redacted, "And?"])
    assert fake.requests[1].messages[1] == Message.assistant("Card ****")


def searching():
    source = Citation(url=URL, title="a")
    step = VendorStep(VendorState("fake", {}), "web_search", {"query": "snow"}, sources=(source,))
    return FakeLlm(Answer(Reasoning("Hmm"), step, "Yes, ", "it snows.", source))


def check_search(message):
    reasoning, text, search, found = message.content_blocks
    assert (reasoning["reasoning"], text["text"], message.text) == ("Hmm", "Yes, it snows.", "Yes, it snows.")
    assert text["annotations"] == [{"type": "citation", "url": URL, "title": "a", "start_index": 5, "end_index": 14}]
    assert (search["name"], search["args"], search["id"]) == ("web_search", {"query": "snow"}, found["tool_call_id"])
    assert found["extras"]["sources"][0]["url"] == URL


@pytest.mark.parametrize("version", ["v0", "v1"])
async def test_reasoning_searches_and_citations_are_standard_blocks(call, version):
    fake = searching()
    model = CatalogChatModel(fake, output_version=version).bind_tools([modelbay.WebSearch(max_uses=2)])
    message = await call(model, "Snow?")
    check_search(message)
    model.invoke(["Snow?", message, "Sure?"])
    assert fake.requests[1].vendor_tools == (modelbay.WebSearch(max_uses=2),)
    assert fake.requests[1].messages[1] == searching().generate("Snow?").message


@pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")
def test_an_event_stream_has_the_same_blocks():
    check_search(CatalogChatModel(searching()).bind(seed=1).stream_events("Snow?", version="v3").output)


async def test_a_picture_in_an_answer(call, boot, vendor):
    vendor.play(google_wire.saying(google_wire.answer("A", {"inlineData": {"mimeType": "image/png", "data": PNG64}})))
    opts = {"base_url": vendor.url, "api_key": "literal:made-up-0123456789"}
    llm = boot([{"name": "fast", "provider": "gemini", "target": "some-model", "opts": opts}]).get("fast")
    _, picture = (await call(CatalogChatModel(llm), "Draw")).content_blocks
    assert (picture["type"], picture["base64"]) == ("image", PNG64)


async def test_usage_and_cost(call, boot, vendor):
    vendor.play(chat_vendor.says("Hi", " there"))
    llm = boot([chat_vendor.entry("fast", vendor, price={"input": 1, "output": 2})]).get("fast")
    message = await call(CatalogChatModel(llm), "Hello")
    assert message.usage_metadata == {
        "input_tokens": 11,
        "output_tokens": 7,
        "total_tokens": 18,
        "input_token_details": {"cache_read": 4},
        "output_token_details": {"reasoning": 2},
    }
    wanted = {"model_name": "real-fast-001", "catalog_name": "fast", "finish_reason": "stop", "cost": 25e-6}
    assert message.content == "Hi there" and wanted.items() <= message.response_metadata.items()


def test_log_probabilities_and_unknown_usage():
    fake = FakeLlm(Answer(modelbay.TokenLogprob("Hi", -0.5), usage=Usage(input_tokens=3)))
    message = CatalogChatModel(fake, logprobs=0).invoke("Hello")
    assert message.response_metadata["logprobs"] == {"content": [{"token": "Hi", "logprob": -0.5, "top_logprobs": []}]}
    assert message.usage_metadata is None


async def test_a_call_that_was_cut_off_is_not_completed(call, boot, vendor):
    cut = [openai_replies.chat_call(name="delete", arguments='{"path": "/data')]
    vendor.play(lambda request: openai_replies.chat_reply(request.json.get("stream"), "", "length", tool_calls=cut))
    message = await call(CatalogChatModel(boot([chat_vendor.entry("fast", vendor)]).get("fast")), "Tidy up")
    assert (message.tool_calls, message.response_metadata["normalized_finish_reason"]) == ([], "length")


@pytest.mark.parametrize("schema", [City, City.model_json_schema()])
@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (Answer('{"name": "Par', finish_reason="max_tokens"), OutputParserException),
        (Answer(finish_reason="safety"), ModelRefusalError),
        (Answer('{"name": 7}'), modelbay.InvalidOutputError),
    ],
)
async def test_structured_output_is_whole_and_valid_or_an_error(schema, answer, error):
    model = CatalogChatModel(FakeLlm(answer))
    with pytest.raises(error):
        model.with_structured_output(schema).invoke("Hi")
    with pytest.raises(error):
        list(model.with_structured_output(schema).stream("Hi"))
    with_raw = model.with_structured_output(schema, include_raw=True)
    streamed = add(with_raw.stream("Hi")), await aadd(with_raw.astream("Hi"))
    for result in (with_raw.invoke("Hi"), await with_raw.ainvoke("Hi"), *streamed):
        assert result["parsed"] is None and result["parsing_error"] and result["raw"].text == "".join(answer.pieces)
