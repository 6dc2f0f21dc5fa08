"""What the `local` provider adds to Chat Completions."""

import pytest

import modelbay
from modelbay import Media, Message, ReasoningDelta, TextDelta, Tool
from modelbay.testing import Canned
from support.openai_replies import answer, chat_call, chat_reply, chat_stream, chunk, entry, say
from support.openai_types import check_request

both_modes = pytest.mark.parametrize("streaming", [False, True])
OPTIONAL = {"type": "object", "properties": {"a": {"type": "integer"}}, "additionalProperties": True}


@pytest.fixture
def model(vendor, boot):
    return lambda **opts: boot([entry(vendor.url, "local", "smol", **opts)]).get("m")


def test_no_option_is_needed(boot):
    llm = boot([{"name": "m", "provider": "local", "target": "smol"}]).get("m").primary
    assert (llm.url(False), llm.auth_headers()) == ("http://127.0.0.1:8000/v1/chat/completions", {})


@both_modes
@pytest.mark.parametrize("fields", [["reasoning"], ["reasoning_content"], ["reasoning", "reasoning_content"]])
def test_reasoning_is_read_once_and_goes_back_under_both_names(vendor, model, streaming, fields):
    vendor.play(chat_reply(streaming, None, tool_calls=[chat_call()], **dict.fromkeys(fields, "Hmm")), say("Sunny"))
    llm = model()
    response = answer(llm, streaming)
    llm.generate([Message.user("Hello"), response.message, Message.tool_result(response.tool_calls[0], "Sun")])
    turn = vendor.requests[1].json["messages"][1]
    assert response.reasoning == turn["reasoning"] == turn["reasoning_content"] == "Hmm"


def test_the_earlier_shape_streams_each_delta_once(vendor, model):
    vendor.play(chat_stream({"reasoning_content": "H"}, {"reasoning_content": "mm"}, {"content": "Hi"}).but(gap=0.005))
    assert list(model().stream("Hello"))[:-1] == [ReasoningDelta("H"), ReasoningDelta("mm"), TextDelta("Hi")]


def test_drift_names_both_versions(vendor, model):
    vendor.play(Canned.json({"outputs": []}))
    with pytest.raises(modelbay.DriftError, match=r"vllm-chat 2: .*vllm-chat 1: "):
        model().generate("Hello")


@pytest.mark.parametrize("nested", [True, False])
@pytest.mark.parametrize("in_stream", [False, True])
@pytest.mark.parametrize(
    ("status", "message", "kind"),
    [
        (400, "This model's maximum context length is 2048 tokens", modelbay.ContextLengthError),
        (400, "The prompt is longer than the maximum model length of 2048", modelbay.ContextLengthError),
        (400, "temperature must be non-negative", modelbay.InvalidRequestError),
        (404, "The model `smol` does not exist", modelbay.ModelNotFoundError),
        (501, "Not implemented", modelbay.UnavailableError),
        (503, "The queue is full", modelbay.ServerError),
    ],
)
def test_both_error_shapes(vendor, model, nested, in_stream, status, message, kind):
    error = {"message": message, "type": "SomeError", "param": None, "code": status}
    body = {"error": error} if nested else {"object": "error", **error}
    vendor.play(Canned.events([chunk(content="Hel"), body, "[DONE]"]) if in_stream else Canned.json(body, status))
    with pytest.raises(modelbay.CallError, match=message) as caught:
        answer(model(), in_stream)
    assert type(caught.value) is kind


@both_modes
def test_cache_writes_are_counted(vendor, model, streaming):
    details = {"cached_tokens": 100, "created_cache_tokens": 20}
    vendor.play(
        chat_reply(streaming, usage={"prompt_tokens": 124, "completion_tokens": 5, "prompt_tokens_details": details})
    )
    assert answer(model(), streaming).usage == modelbay.Usage(124, 5, 100, None, 20)


def test_extra_sampling_comes_from_options_settings_and_extra(vendor, model):
    vendor.play(say("Hi"))
    llm = model(min_p=0.1, repetition_penalty=1.1, chat_template_kwargs={"enable_thinking": False})
    llm.generate("Hello", max_tokens=50, top_k=20, reasoning_budget=64, cache_key="k", extra={"local": {"min_p": 0.2}})
    assert vendor.requests[0].json == {
        "model": "smol",
        "messages": [{"role": "user", "content": "Hello"}],
        "max_tokens": 50,
        "top_k": 20,
        "thinking_token_budget": 64,
        "min_p": 0.2,
        "repetition_penalty": 1.1,
        "chat_template_kwargs": {"enable_thinking": False},
    }


@pytest.mark.parametrize("opts", [{"min_p": 2}, {"repitition_penalty": 1.1}])
def test_wrong_sampling_options_fail_the_boot(model, opts):
    with pytest.raises(modelbay.CatalogError, match=next(iter(opts))):
        model(**opts)


def test_strict_schemas_are_sent_as_they_are(vendor, model):
    vendor.play(say("{}"))
    output = modelbay.OutputSchema(OPTIONAL, strict=True)
    assert model().generate("Hello", output=output, tools=[Tool("f", "", OPTIONAL, strict=True)]).value == {}
    body = check_request(vendor.requests[0].json)
    assert body["response_format"]["json_schema"]["schema"] == body["tools"][0]["function"]["parameters"] == OPTIONAL


def test_media(vendor, model):
    vendor.play(say("Hi"))
    media = [Media(kind, data=b"x") for kind in ("image/png", "audio/wav", "audio/ogg", "video/mp4")]
    model().generate(Message.user(*media))
    kinds = [part["type"] for part in vendor.requests[0].json["messages"][0]["content"]]
    assert kinds == ["image_url", "input_audio", "audio_url", "video_url"]
    with pytest.raises(modelbay.CapabilityError, match="pdf"):
        model().generate(Message.user(Media("application/pdf", data=b"x")))


async def test_there_are_no_live_sessions(model):
    with pytest.raises(modelbay.CapabilityError, match="no live sessions"):
        await model().connect().__aenter__()


@pytest.mark.parametrize(
    ("served", "ready", "detail"),
    [
        ([{"id": "big"}, {"id": "smol"}], True, "lists the model"),
        ([{"id": "smol.gguf", "aliases": ["smol"]}], True, "lists the model"),
        ([{"id": "big"}, {"id": "bigger"}], False, "does not list 'smol'; it serves big, bigger"),
    ],
)
def test_the_probe_finds_the_target_or_lists_what_is_served(vendor, boot, served, ready, detail):
    vendor.play(Canned.json({"data": served}))
    (result,) = boot([entry(vendor.url, "local", "smol")]).probe()
    assert result.ready is ready and detail in result.detail


def test_vllm_counts_the_messages_itself(model, vendor):
    vendor.play(Canned.json({"count": 2, "tokens": [5, 6], "max_model_len": 2048}))
    assert model(chat_template_kwargs={"a": 1}).count_tokens("Hi", temperature=0) == 2
    (request,) = vendor.requests
    assert (request.path, request.json.keys()) == ("/tokenize", {"model", "messages", "chat_template_kwargs"})
