"""The named vendors, and what the profile table says of them."""

import datetime
from importlib.metadata import distribution

import pytest

import modelbay
from modelbay import FinishReason, Media, Message, Tool, ToolCall, ToolResult, Usage
from modelbay.testing import Canned
from support.openai_replies import CHAT_USAGE, answer, chat_call, chat_reply, chunk, completion, entry, say

NAMED = sorted(distribution("modelbay-openai").entry_points.names - {"openai", "azure", "openai-compatible"})
TOOL = Tool("weather", "", {"type": "object", "properties": {}})
LOOP = [
    Message.user("Hi"),
    Message.assistant(ToolCall("call_1", "weather", {})),
    Message.tool(ToolResult("call_1", "x")),
]


@pytest.mark.parametrize("provider", NAMED)
def test_a_key_is_all_that_a_vendor_needs(boot, model, vendor, provider, streaming):
    needed = {"ollama": {}, "databricks": {"base_url": "https://example.invalid", "api_key": "literal:k"}}
    alone = {"name": "m", "provider": provider, "target": "t", "opts": needed.get(provider, {"api_key": "literal:k"})}
    assert boot([alone]).get("m").primary.url(False).endswith("/chat/completions")
    if provider != "ollama":
        with pytest.raises(modelbay.CatalogError, match="api_key"):
            boot([alone | {"opts": {}}])
    vendor.play(say("Hi"))
    assert answer(model(provider), streaming).text == "Hi"


def test_mistral_gets_its_own_forms(model, sent):
    pdf = Media("application/pdf", b"%PDF-")
    body = sent(model("mistral"), [*LOOP, Message.user(pdf)], tools=[TOOL], seed=1, official=False)
    assert (body["random_seed"], len(body["messages"][2]["tool_call_id"])) == (1, 9)
    assert [message["role"] for message in body["messages"][2:]] == ["tool", "assistant", "user"]
    assert body["messages"][-1]["content"][0]["type"] == "document_url"


def test_an_option_and_an_entrys_profile_win_over_the_table(model, sent):
    llm = model("mistral", short_call_ids=False, keys={"profile": {"setting_names": {"top_k": "options.k"}}})
    body = sent(llm, LOOP, top_k=3, official=False)
    assert (body["messages"][2]["tool_call_id"], body["options"]) == ("call_1", {"k": 3})


def test_deepseek_gets_reasoning_with_every_call_and_a_switch_to_turn_it_off(model, sent):
    body = sent(model("deepseek"), LOOP, tools=[TOOL], reasoning_effort="none", official=False)
    assert (body["messages"][1]["reasoning_content"], body["thinking"]) == ("", {"type": "disabled"})
    assert "reasoning_effort" not in body


def test_a_renamed_setting_is_left_out_where_it_has_no_meaning(model, sent):
    names = {"stop": "options.stop", "reasoning_effort": "reasoning.effort", "parallel_tool_calls": "parallel"}
    llm = model("deepseek", keys={"profile": {"setting_names": names}})
    body = sent(llm, stop=[], reasoning_effort="none", parallel_tool_calls=True, official=False)
    assert body.keys() == {"model", "messages", "thinking"}


def test_an_effort_that_the_model_lacks_is_refused(model):
    with pytest.raises(modelbay.CapabilityError, match="one of low, medium"):
        model("openai", "gpt-6.2-astra").generate("Hi", reasoning_effort="none")


def test_only_openai_has_openais_retirement_dates(model):
    dates = [model(provider, "gpt-5.1").primary.retirement_date() for provider in ("openai", "azure")]
    assert dates == [datetime.date(2027, 4, 1), None]


@pytest.mark.parametrize(
    "thought",
    [
        {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}], "signature": "S"},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm", "signature": "S"}]},
    ],
)
def test_reasoning_among_the_content_is_read_and_sent_back(model, vendor, sent, streaming, thought):
    llm, content = model("openai-compatible"), [thought, {"type": "text", "text": "Hi"}]
    vendor.play(chat_reply(streaming, content))
    response = answer(llm, streaming)
    assert (response.reasoning, response.text) == ("Hm", "Hi")
    history = [Message.user("Hi"), response.message, Message.user("And?")]
    assert sent(llm, history, official=False)["messages"][1]["content"] == content


def test_geminis_signature_finish_words_and_uncounted_thinking(model, vendor, sent, streaming):
    llm = model("openai-compatible")
    usage = CHAT_USAGE | {"total_tokens": 20}
    vendor.play(chat_reply(streaming, None, "tool_calls", usage, tool_calls=[chat_call()], thought_signature="S"))
    response = answer(llm, streaming, tools=[TOOL])
    assert response.usage == Usage(9, 11)
    assert sent(llm, [LOOP[0], response.message, LOOP[2]], official=False)["messages"][1]["thought_signature"] == "S"
    vendor.play(chat_reply(streaming, None, "content_filter: PROHIBITED_CONTENT"))
    assert answer(llm, streaming).finish_reason is FinishReason.SAFETY
    vendor.play(chat_reply(streaming, None, "function_call_filter: MALFORMED_FUNCTION_CALL"))
    with pytest.raises(modelbay.InvalidToolCallError):
        answer(llm, streaming)


def test_an_entrys_profile_accepts_a_new_finish_word(model, vendor):
    vendor.play(completion(finish="all_done"))
    assert model("groq", keys={"profile": {"finish_reasons": {"all_done": "stop"}}}).generate("Hi").text == "Hi"


def test_groqs_error_beside_a_piece_of_text_ends_the_stream(model, vendor):
    cut = chunk(content="lo") | {"x_groq": {"error": "over_capacity"}}
    vendor.play(Canned.events([chunk(content="Hel"), cut, chunk("stop") | {"usage": CHAT_USAGE}, "[DONE]"]))
    with pytest.raises(modelbay.ServerError, match="over_capacity"):
        answer(model("groq"), True)


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (429, {"code": "1008", "type": "insufficient_balance_error"}, modelbay.QuotaError),
        (429, {"code": "1310"}, modelbay.QuotaError),
        (429, {"code": "1302"}, modelbay.RateLimitError),
        (200, {"code": "cyber_policy"}, modelbay.PromptRefusedError),
        (403, {"message": "Your input was flagged"}, modelbay.PromptRefusedError),
        (400, {"message": "Incorrect API key provided"}, modelbay.AuthenticationError),
        (400, {"message": "Current length is 9 while limit is 8"}, modelbay.ContextLengthError),
        (400, {"message": "Invalid schema for function 'billing_lookup'"}, modelbay.InvalidRequestError),
        (498, {}, modelbay.ServerError),
    ],
)
def test_errors_are_told_apart_on_any_server(model, vendor, status, error, kind):
    vendor.play(Canned.json({"error": {"message": "No", **error}}, status))
    with pytest.raises(modelbay.CallError) as caught:
        model("openai-compatible").generate("Hi")
    assert type(caught.value) is kind


@pytest.mark.parametrize(
    ("provider", "target", "reply", "ready"),
    [
        ("openrouter", "a/b:nitro", Canned.json({"data": [{"id": "a/b"}]}), True),
        ("openrouter", "a/c", Canned.json({"data": [{"id": "a/b"}]}), False),
        ("deepseek", "an-alias", Canned.json({"data": []}), None),
        ("perplexity", "sonar", Canned.json({}, 404), None),
        ("openai", "any", Canned.json({"error": "Missing scopes: api.model.read."}, 403), None),
    ],
)
def test_a_probe_says_not_ready_only_when_it_knows(boot, vendor, provider, target, reply, ready):
    vendor.play(reply)
    assert boot([entry(vendor.url, provider, target)]).probe()[0].ready is ready
