import pytest

from modelbay import CapabilityError, InvalidRequestError, Media, Message, Tool
from support.google_wire import answer, call, saying

WEATHER = Tool("weather", "Look it up.", {"type": "object", "properties": {"city": {"type": "string"}}})


def test_what_is_not_set_is_not_sent(model, sent, ask):
    ask(model(), cache="long", cache_key="k")
    assert sent() == {"contents": [{"role": "user", "parts": [{"text": "Hello"}]}]}


def test_settings(model, sent):
    settings = {"temperature": 0, "top_p": 0.5, "top_k": 3, "seed": 7, "presence_penalty": 1, "frequency_penalty": 1}
    model(provider="vertex").generate("Hello", max_tokens=50, stop="END", **settings)
    assert sent()["generationConfig"] == {
        "maxOutputTokens": 50,
        "temperature": 0,
        "topP": 0.5,
        "topK": 3,
        "seed": 7,
        "presencePenalty": 1,
        "frequencyPenalty": 1,
        "stopSequences": ["END"],
    }


def test_system_messages_are_gathered_in_order(model, sent):
    messages = [Message.system("A"), Message.system("B"), Message.user("1"), Message.assistant("2")]
    model().generate([*messages, Message.system("C"), Message.user("3")])
    assert sent()["systemInstruction"] == {"parts": [{"text": "A"}, {"text": "B"}, {"text": "C"}]}
    assert [turn["role"] for turn in sent()["contents"]] == ["user", "model", "user"]


def test_system_text_alone_is_refused(model):
    with pytest.raises(InvalidRequestError, match="add a user message"):
        model().generate([Message.system("A")])


def test_a_tool_message_without_results_is_refused(model):
    with pytest.raises(InvalidRequestError, match="tool message"):
        model().generate([Message.user("Hello"), Message.tool()])


def test_a_tool_name_that_gemini_refuses_is_translated_and_back(model, vendor, ask):
    llm = model()
    vendor.play(lambda sent: saying(answer(call(sent.json["tools"][0]["functionDeclarations"][0]["name"])))(sent))
    assert ask(llm, tools=[Tool("1 odd/name")]).tool_calls[0].name == "1 odd/name"
    assert b"odd/name" not in vendor.requests[0].body


def test_an_entrys_profile_corrects_the_table(model, vendor, sent):
    profile = {"thinking": {"max": "XHIGH"}, "takes_penalties": True, "finish_reasons": {"ALL_DONE": "stop"}}
    llm = model(profile=profile)
    vendor.play(saying(answer("hi", finish="ALL_DONE")))
    assert llm.generate("Hello", reasoning_effort="max", presence_penalty=1).finish_reason == "stop"
    assert sent()["generationConfig"]["thinkingConfig"]["thinkingLevel"] == "XHIGH"


def test_early_gemma_gets_system_text_in_its_first_turn(model, sent):
    model("gemma-3n-e4b-it").generate("Hello", system="Be brief.")
    assert sent() == {"contents": [{"role": "user", "parts": [{"text": "Be brief.\n\n"}, {"text": "Hello"}]}]}
    model("gemma-4-31b-it").generate("Hello", system="Be brief.", tools=[WEATHER])
    assert sent().keys() == {"contents", "systemInstruction", "tools"}


def test_media(model, sent):
    media = [
        Media("image/png", b"\xfb\xff"),
        Media.from_url("gs://bucket/report.pdf"),
        Media("audio/wav", url="data:audio/wav;base64,AAAA"),
    ]
    model().generate(Message.user("Look", *media))
    assert sent()["contents"][0]["parts"] == [
        {"text": "Look"},
        {"inlineData": {"mimeType": "image/png", "data": "+/8="}},
        {"fileData": {"mimeType": "application/pdf", "fileUri": "gs://bucket/report.pdf"}},
        {"inlineData": {"mimeType": "audio/wav", "data": "AAAA"}},
    ]


@pytest.mark.parametrize(
    ("choice", "strict", "config"),
    [
        (None, None, None),
        ("auto", None, {"mode": "AUTO"}),
        (None, True, {"mode": "VALIDATED"}),
        ("none", True, {"mode": "NONE"}),
        ("required", None, {"mode": "ANY"}),
        ("weather", None, {"mode": "ANY", "allowedFunctionNames": ["weather"]}),
    ],
)
def test_tool_choice(model, sent, choice, strict, config):
    model().generate("Hello", tools=[WEATHER.replace(strict=strict)], tool_choice=choice, parallel_tool_calls=True)
    declaration = {"name": "weather", "description": "Look it up.", "parametersJsonSchema": WEATHER.parameters}
    assert sent()["tools"] == [{"functionDeclarations": [declaration]}]
    assert sent().get("toolConfig") == (config and {"functionCallingConfig": config})


@pytest.mark.parametrize(
    ("target", "settings", "config"),
    [
        ("gemini-2.5-flash", {"reasoning_effort": "low"}, {"includeThoughts": True, "thinkingBudget": 1024}),
        ("gemini-2.5-pro", {"reasoning_effort": "max"}, {"includeThoughts": True, "thinkingBudget": 32768}),
        ("gemini-2.5-flash", {"reasoning_effort": "none"}, {"thinkingBudget": 128}),
        ("gemini-3-flash", {"reasoning_budget": 0}, {"thinkingBudget": 0}),
        ("gemini-3.5-flash-lite", {"reasoning_effort": "none"}, {"thinkingLevel": "MINIMAL"}),
        ("gemini-3.8-flash", {"reasoning_effort": "max"}, {"includeThoughts": True, "thinkingLevel": "HIGH"}),
        ("gemma-4-31b-it", {"reasoning_effort": "medium"}, {"includeThoughts": True, "thinkingLevel": "HIGH"}),
        ("gemini-2.5-flash", {"reasoning_budget": -1}, {"includeThoughts": True, "thinkingBudget": -1}),
        ("gemini-2.0-flash", {"reasoning_effort": "none"}, None),
        ("gemini-3-flash", {"reasoning_effort": "minimal"}, {"includeThoughts": True, "thinkingLevel": "MINIMAL"}),
        ("gemini-4-neon", {"reasoning_effort": "xhigh"}, {"includeThoughts": True, "thinkingLevel": "XHIGH"}),
        ("never-heard-of", {"reasoning_effort": "high"}, {"includeThoughts": True, "thinkingLevel": "HIGH"}),
    ],
)
def test_thinking(model, sent, target, settings, config):
    model(target).generate("Hello", **settings)
    assert sent().get("generationConfig") == (config and {"thinkingConfig": config})


@pytest.mark.parametrize(
    ("target", "options", "named"),
    [
        ("gemma-3-27b-it", {"tools": [WEATHER]}, "tools"),
        ("gemma-3-27b-it", {"output": {"type": "object"}}, "structured_output"),
        ("gemini-2.0-flash", {"reasoning_effort": "low"}, "reasoning"),
        ("gemini-3.5-flash", {"temperature": 0.2}, "sampling"),
        ("gemini-4-argon", {"top_k": 2}, "sampling"),
        ("gemini-2.5-pro", {"reasoning_effort": "none"}, "cannot turn thinking off"),
        ("gemini-3.8-flash", {"reasoning_effort": "minimal"}, "no minimal"),
        ("gemini-2.5-flash", {"reasoning_effort": "low", "reasoning_budget": 9}, "not both"),
        ("gemini-2.5-flash", {"tools": [WEATHER], "parallel_tool_calls": False}, "parallel"),
        ("gemini-3.1-pro-preview", {"reasoning_effort": "minimal"}, "no minimal"),
        ("gemma-4-31b-it", {"reasoning_budget": 1024}, "reasoning_budget"),
        ("gemini-3.8-flash", {"presence_penalty": 0.5}, "presence_penalty"),
    ],
)
def test_what_the_model_cannot_do_fails_locally(model, vendor, target, options, named):
    with pytest.raises(CapabilityError, match=named):
        model(target).generate("Hello", **options)
    assert not vendor.requests


@pytest.mark.parametrize(
    ("target", "provider", "stated", "options"),
    [
        ("gemini-3.5-flash", "vertex", {}, {"temperature": 0.2}),
        ("gemini-9-ultra", "gemini", {}, {"temperature": 0.2, "reasoning_effort": "minimal", "tools": [WEATHER]}),
        ("gemini-3.5-flash", "gemini", {"sampling": True}, {"temperature": 0.2}),
        ("gemma-3-27b-it", "gemini", {"tools": True}, {"tools": [WEATHER]}),
        ("gemini-2.5-pro", "gemini", {"reasoning": True}, {"reasoning_effort": "none"}),
    ],
)
def test_unknown_models_and_stated_capabilities_leave_it_to_the_vendor(model, sent, target, provider, stated, options):
    model(target, provider, capabilities=stated).generate("Hello", **options)
    assert len(sent()) > 1


def test_extra_fields_reach_their_provider_alone(model, sent):
    fields = {"cachedContent": "cachedContents/1", "tools": [{"googleSearch": {}}]}
    extra = {"gemini": {**fields, "generationConfig": {"seed": 1}}, "vertex": {"labels": {"a": "b"}}}
    model().generate("Hello", tools=[WEATHER], max_tokens=9, extra=extra)
    body = sent()
    assert [list(tool) for tool in body["tools"]] == [["functionDeclarations"], ["googleSearch"]]
    assert body["generationConfig"] == {"maxOutputTokens": 9, "seed": 1}
    assert body["cachedContent"] == "cachedContents/1" and "labels" not in body


@pytest.mark.parametrize("fields", [{"contents": []}, {"generationConfig": {"candidateCount": 2}}])
def test_extra_cannot_break_the_reply(model, fields):
    with pytest.raises(InvalidRequestError, match="may not set"):
        model().generate("Hello", extra={"gemini": fields})


def test_generated_media_is_read_and_sent_back(model, vendor, sent, ask):
    image = {"inlineData": {"mimeType": "image/png", "data": "-_8"}, "thoughtSignature": "c2ln"}
    vendor.play(saying(answer(image)))
    llm = model()
    response = ask(llm)
    assert response.message.parts[0].data == b"\xfb\xff"
    llm.generate([Message.user("Draw"), response.message, Message.user("Again")])
    assert sent()["contents"][1]["parts"] == [image | {"inlineData": {"mimeType": "image/png", "data": "+/8="}}]
