"""Tools that the vendor runs, citations and log probabilities."""

import pytest

from modelbay import CapabilityError, Citation, CodeExecution, Message, TokenLogprob, VendorStep, WebSearch
from modelbay.testing import Canned
from support.openai_replies import CHAT_USAGE, answer, chat_reply, chunk, message_item, response_events, responses_reply
from support.openai_types import check_request

URL = "https://example.org/"
TOKEN = {"token": "Hi", "logprob": -0.5, "top_logprobs": [{"token": "Yo", "logprob": -2}]}
READ_TOKEN = TokenLogprob("Hi", -0.5, (TokenLogprob("Yo", -2.0),))


def steps(response):
    return [part for part in response.message.parts if isinstance(part, VendorStep)]


def test_the_responses_api_is_asked_for_steps_and_logprobs(model, vendor):
    vendor.play(
        responses_reply(False, message_item(content=[{"type": "output_text", "text": "Hi", "logprobs": [TOKEN]}]))
    )
    tools = [WebSearch(max_uses=2, allowed_domains=["example.org"]), CodeExecution()]
    assert model().generate("Hi", tools=tools, logprobs=1).logprobs == (READ_TOKEN,)
    body = check_request(vendor.requests[0].json)
    assert body["tools"][0] == {"type": "web_search", "filters": {"allowed_domains": ["example.org"]}}
    assert (body["tools"][1]["type"], body["max_tool_calls"], len(body["include"])) == ("code_interpreter", 2, 3)


@pytest.mark.parametrize(
    ("provider", "field", "expected"),
    [
        ("openrouter", "tools", [{"type": "openrouter:web_search", "parameters": {"excluded_domains": ["a.org"]}}]),
        ("perplexity", "search_domain_filter", ["-a.org"]),
        ("groq", "search_settings", {"exclude_domains": ["a.org"]}),
    ],
)
def test_each_vendor_gets_its_own_form_of_search(model, sent, provider, field, expected):
    llm = model(provider, "groq/compound")
    for _ in range(2):
        assert sent(llm, tools=[WebSearch(blocked_domains=["a.org"])], official=False)[field] == expected


def test_a_search_that_cannot_be_asked_for_is_refused(model):
    with pytest.raises(CapabilityError, match="blocked_domains"):
        model().generate("Hi", tools=[WebSearch(blocked_domains=["a.org"])])
    with pytest.raises(CapabilityError, match="api: responses"):
        model("xai").generate("Hi", tools=[WebSearch()])


def test_steps_are_typed_and_go_back_and_spans_index_the_whole_text(model, vendor, sent, streaming):
    action = {"type": "search", "query": "tides", "sources": [{"type": "url", "url": URL}]}
    search = {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": action}
    code = {"type": "code_interpreter_call", "id": "ci_1", "status": "failed", "container_id": "c", "code": "1/0"}
    code["outputs"] = [{"type": "logs", "logs": "Boom"}]
    cited = {"type": "url_citation", "url": URL, "title": "T", "start_index": 2, "end_index": 6}
    parts = [
        {"type": "output_text", "text": "Sé. "},
        {"type": "output_text", "text": "A tide.", "annotations": [cited]},
    ]
    vendor.play(responses_reply(streaming, message_item("🌊 "), search, code, message_item(content=parts)))
    llm = model()
    response = answer(llm, streaming, tools=[WebSearch(), CodeExecution()])
    (citation,) = response.citations
    assert (citation.url, response.text[citation.start : citation.end], response.usage.searches) == (URL, "tide", 1)
    assert [(step.tool, step.input, step.output, step.sources, step.is_error) for step in steps(response)] == [
        ("web_search", {"query": "tides"}, "", (Citation(url=URL),), False),
        ("code_execution", {"code": "1/0"}, "Boom", (), True),
    ]
    assert sent(llm, [Message.user("Hi"), response.message, Message.user("And?")])["input"][2:4] == [search, code]


def test_what_only_a_streams_deltas_have_is_kept(model, vendor):
    *events, done, end = response_events(message_item("Hi"))
    events[-1]["logprobs"] = [TOKEN]
    annotation = {"type": "url_citation", "url": URL}
    added = {"type": "response.output_text.annotation.added", "output_index": 0, "annotation": annotation}
    vendor.play(Canned.events([*events, added, done, end]))
    response = answer(model(), True, logprobs=1)
    assert (response.logprobs, response.citations) == ((READ_TOKEN,), (Citation(url=URL),))


def test_a_chat_stream_keeps_the_logprobs_and_sources_of_every_chunk(model, vendor):
    pieces = [chunk(content="Hi") for _ in range(3)]
    for piece in pieces[:2]:
        piece["choices"][0]["logprobs"] = {"content": [TOKEN]}
    pieces[2] |= {"citations": ["https://a.org", URL], "search_results": [{"url": URL, "title": "T", "snippet": "Q"}]}
    vendor.play(Canned.events([*pieces, chunk("stop") | {"usage": CHAT_USAGE}, "[DONE]"]))
    response = answer(model(api="chat"), True, logprobs=1)
    assert check_request(vendor.requests[0].json)["top_logprobs"] == 1
    assert response.logprobs == (READ_TOKEN, READ_TOKEN)
    assert response.citations == (Citation(url="https://a.org"), Citation(url=URL, title="T", quote="Q"))


def test_chat_annotations_steps_and_search_counts(model, vendor, streaming):
    spans = [{"start_index": 0, "end_index": end, "url": URL} for end in (2, 0)]
    started = {"index": 0, "type": "python", "arguments": '{"code": "1"}'}
    message = {
        "annotations": [{"type": "url_citation", "url_citation": span} for span in spans],
        "executed_tools": [started, started | {"output": "1"}],
    }
    vendor.play(chat_reply(streaming, usage=CHAT_USAGE | {"server_tool_use": {"web_search_requests": 2}}, **message))
    response = answer(model("openai-compatible"), streaming)
    assert response.citations == (Citation(url=URL, start=0, end=2), Citation(url=URL))
    assert [(step.tool, step.input, step.output) for step in steps(response)] == [
        ("code_execution", {"code": "1"}, "1")
    ]
    assert response.usage.searches == 2


def test_together_has_the_old_form_of_logprobs(model, vendor):
    logprobs = {"tokens": ["Hi"], "token_logprobs": [-0.5], "top_logprobs": [{"Yo": -2}]}
    choice = {"message": {"content": "Hi"}, "finish_reason": "stop", "logprobs": logprobs}
    vendor.play(Canned.json({"choices": [choice], "usage": CHAT_USAGE}))
    assert model("together").generate("Hi", logprobs=2).logprobs == (READ_TOKEN,)
    assert vendor.requests[0].json["logprobs"] == 2
