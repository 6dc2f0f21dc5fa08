import pytest

from modelbay import (
    CapabilityError,
    Citation,
    CodeExecution,
    DriftError,
    Media,
    Message,
    ServerError,
    Usage,
    WebSearch,
    dump_messages,
    load_messages,
)
from modelbay.testing import Canned
from support.anthropic_replies import USAGE, answering, around, delta, error, message, start, streamed, text
from support.anthropic_types import faults_in

URL = "https://example.com/oslo"
HIT = {"type": "web_search_result", "url": URL, "title": "Oslo", "encrypted_content": "x"}
CITED = {
    "type": "web_search_result_location",
    "url": URL,
    "title": "Oslo",
    "cited_text": "60°N",
    "encrypted_index": "y",
}
SEARCHED = USAGE | {"server_tool_use": {"web_search_requests": 1}}


def use(name="web_search", call_id="srv_1", **arguments):
    return {"type": "server_tool_use", "id": call_id, "name": name, "input": arguments}


def result(content, name="web_search", call_id="srv_1"):
    return {"type": f"{name}_tool_result", "tool_use_id": call_id, "content": content}


PAUSED = message(text("Søker. "), use(query="Oslo"), stop="pause_turn", usage=SEARCHED)
RESUMED = message(result([HIT]), text("It is "), text("far north") | {"citations": [CITED]}, usage=SEARCHED)


def test_the_tools_are_declared(sent):
    assert sent(tools=[WebSearch(max_uses=2, allowed_domains=["python.org"]), CodeExecution()])["tools"] == [
        {"type": "web_search_20250305", "name": "web_search", "max_uses": 2, "allowed_domains": ["python.org"]},
        {"type": "code_execution_20250825", "name": "code_execution"},
    ]
    with pytest.raises(CapabilityError, match="not both"):
        sent(tools=[WebSearch(allowed_domains=["a.org"], blocked_domains=["b.org"])])


def test_renamed_citations_are_drift_and_not_lost(claude, vendor):
    vendor.play(Canned.json(message(text("far north") | {"sources": [CITED]})))
    with pytest.raises(DriftError, match="'sources' may replace it"):
        claude().generate("Hi")
    vendor.play(streamed(around(start(0, text("far north")), delta(0, "sources_delta", citation=CITED))))
    with pytest.raises(DriftError, match="unknown type"):
        list(claude().stream("Hi"))


def test_a_paused_turn_goes_on_and_is_one_answer(claude, vendor, ask):
    vendor.play(answering(PAUSED), answering(RESUMED))
    response = ask(claude(), tools=[WebSearch()], max_tokens=100)
    assert (response.text, response.finish_reason) == ("Søker. It is far north", "stop")
    assert response.citations == (Citation(url=URL, title="Oslo", start=13, end=22, quote="60°N"),)
    (step,) = response.steps
    assert (step.tool, step.input, step.sources) == (
        "web_search",
        {"query": "Oslo"},
        (Citation(url=URL, title="Oslo"),),
    )
    assert response.usage == Usage(20, 10, searches=2)
    assert [attempt.usage for attempt in response.attempts] == [Usage(10, 5, searches=1)] * 2
    further = vendor.requests[1].json
    assert (further["messages"][1]["content"], further["max_tokens"], faults_in(further)) == (PAUSED["content"], 95, [])
    assert load_messages(dump_messages([response.message])) == [response.message]


@pytest.mark.parametrize(
    ("options", "requests", "reason"),
    [
        ({}, 3, "other"),
        ({"max_tokens": 10}, 2, "max_tokens"),
        ({"max_tokens": 1025, "reasoning_budget": 1024}, 1, "max_tokens"),
    ],
)
def test_a_turn_does_not_go_on_for_ever(claude, vendor, options, requests, reason):
    vendor.play(answering(PAUSED))
    response = claude(profile={"max_continuations": 2}).generate("Hi", **options)
    assert (len(vendor.requests), response.finish_reason) == (requests, reason)


def test_a_failure_after_a_pause_keeps_what_was_paid_for(claude, vendor):
    busy = error("overloaded_error", "Busy")
    vendor.play(answering(PAUSED), streamed(around(start(0, text("")), delta(0, "text_delta", text="It"), busy)))
    with pytest.raises(ServerError) as raised:
        list(claude().stream("Hi"))
    assert raised.value.partial.text == "Søker. It"
    assert [attempt.usage.input_tokens for attempt in raised.value.attempts] == [10, 10]


def test_interleaved_steps_keep_their_order_and_tell_their_results(claude, vendor, ask):
    ran = {"type": "bash_code_execution_result", "stdout": "4\n", "stderr": "", "return_code": 0, "content": []}
    refused = {"type": "web_search_tool_result_error", "error_code": "max_uses_exceeded"}
    shell = {"name": "bash_code_execution", "call_id": "srv_2"}
    turn = [use(query="a"), use(**shell, command="expr 2 + 2"), result(refused), result(ran, **shell), text()]
    vendor.play(answering(message(*turn)))
    llm = claude()
    response = ask(llm)
    assert [(step.tool, step.input, step.output, step.is_error) for step in response.steps] == [
        ("web_search", {"query": "a"}, "max_uses_exceeded", True),
        ("code_execution", {"code": "expr 2 + 2"}, "4\n", False),
    ]
    llm.generate([Message.user("Hi"), response.message, Message.user("And?")])
    assert vendor.requests[1].json["messages"][1]["content"] == turn


def test_only_a_turn_that_is_under_way_keeps_its_sandbox(claude, vendor):
    paused = message(use("bash_code_execution", command="ls"), stop="pause_turn") | {"container": {"id": "box_1"}}
    vendor.play(Canned.json(paused), answering(message(text())))
    llm = claude()
    response = llm.generate("Hi", tools=[CodeExecution()])
    llm.generate([Message.user("Hi"), response.message, Message.user("And?")], tools=[CodeExecution()])
    assert [request.json.get("container") for request in vendor.requests] == [None, "box_1", None]
    assert not any(faults_in(request.json) for request in vendor.requests)


def test_documents_are_cited(claude, vendor, ask):
    cited = {
        "type": "page_location",
        "cited_text": "Q3",
        "document_index": 1,
        "document_title": "b.pdf",
        "start_page_number": 4,
    }
    vendor.play(answering(message(text("Sales "), text("rose") | {"citations": [cited]})))
    files = [Media("text/csv", b"a,b"), Media("application/pdf", b"%PDF-", filename="b.pdf")]
    response = ask(claude(), Message.user("Sales?", *files), citations=True)
    assert response.citations == (Citation(title="b.pdf", start=6, end=10, quote="Q3", document=1, page=4),)
    body = vendor.requests[0].json
    assert [block["citations"] for block in body["messages"][0]["content"][1:]] == [{"enabled": True}] * 2
    assert faults_in(body) == []


@pytest.mark.parametrize("before", [[], [use(call_id="rewritten")]])
def test_a_result_whose_id_names_no_use_is_still_one_step(claude, vendor, before):
    vendor.play(answering(message(*before, result([HIT]), text())))
    (step,) = claude().generate("Hi").steps
    assert (step.tool, step.sources[0].url) == ("web_search", URL)
