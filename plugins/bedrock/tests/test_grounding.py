import pytest

from modelbay import CapabilityError, Citation, CodeExecution, DriftError, Media, Message, WebSearch
from modelbay.testing import Canned
from support.bedrock_checks import faults_in
from support.bedrock_replies import answering, reply, text

NOVA = "us.amazon.nova-2-lite-v1:0"


def step(name, arguments, item):
    use = {"toolUseId": name, "name": name, "input": arguments, "type": "server_tool_use"}
    return {"toolUse": use}, {"toolResult": {"toolUseId": name, "content": [item], "status": "success"}}


def test_novas_tools_give_steps_searches_and_citations(bedrock, vendor, ask):
    search = step("nova_grounding", {"query": "Oslo"}, text("[HIDDEN]"))
    code = step("nova_code_interpreter", {"snippet": "1/0"}, {"json": {"stdOut": "", "stdErr": "Zero", "exitCode": 1}})
    cited = {"citationsContent": {"citations": [{"location": {"web": {"url": "https://a.no/b", "domain": "a.no"}}}]}}
    vendor.play(answering(reply(*search, *code, text("Så: "), text("far north"), cited, text("."))))
    llm, tools = bedrock(NOVA), [WebSearch(), CodeExecution()]
    response = ask(llm, tools=tools)
    assert [(made.tool, made.input, made.output, made.is_error) for made in response.steps] == [
        ("web_search", {"query": "Oslo"}, "", False),
        ("code_execution", {"code": "1/0"}, "Zero", True),
    ]
    assert response.citations == (Citation(url="https://a.no/b", title="a.no", start=4, end=13),)
    assert response.usage.searches == 1

    history = [Message.user("Hi"), response.message, Message.user("And?")]
    llm.generate(history, tools=tools)
    llm.generate(history)
    _, with_tools, without = (request.json for request in vendor.requests)
    assert [tool["systemTool"]["name"] for tool in with_tools["toolConfig"]["tools"]] == [
        "nova_grounding",
        "nova_code_interpreter",
    ]
    assert with_tools["messages"][1]["content"][:4] == [*search, *code] and faults_in(with_tools) == []
    assert without["messages"][1]["content"][0] == text("Så: ")


def test_renamed_citations_are_drift_and_not_lost(bedrock, vendor):
    cited = {"content": [text("rose")], "sources": [{"sourceContent": [text("Q3")]}]}
    vendor.play(Canned.json(reply({"citationsContent": cited})))
    with pytest.raises(DriftError, match="'sources' may replace it"):
        bedrock().generate("Hi")


def test_documents_are_cited(bedrock, vendor, ask):
    source = {"sourceContent": [text("Q3")], "location": {"documentPage": {"documentIndex": 1, "start": 4, "end": 5}}}
    vendor.play(
        answering(reply(text("Sales "), {"citationsContent": {"content": [text("rose")], "citations": [source]}}))
    )
    prompt = Message.user("Sales?", Media("text/csv", b"a,b"), Media("application/pdf", b"%PDF-"))
    assert ask(bedrock(), prompt, citations=True).citations == (
        Citation(start=6, end=10, quote="Q3", document=1, page=4),
    )
    body = vendor.requests[0].json
    table, report = (block["document"] for block in body["messages"][0]["content"][1:])
    assert (table["format"], table["source"], report["citations"]) == ("txt", {"text": "a,b"}, {"enabled": True})
    assert faults_in(body) == []


@pytest.mark.parametrize(
    ("target", "options", "cause"),
    [
        ("us.anthropic.claude-sonnet-4-6", {"tools": [WebSearch()]}, "lacks web_search"),
        (NOVA, {"tools": [WebSearch(max_uses=1)]}, "max_uses"),
        (NOVA, {"citations": True}, "lacks citations"),
        ("us.anthropic.claude-sonnet-4-6", {"citations": True}, "cites only"),
    ],
)
def test_what_bedrock_lacks_is_refused(bedrock, target, options, cause):
    with pytest.raises(CapabilityError, match=cause):
        bedrock(target).generate(Message.user("Hi", Media("application/msword", b"x")), **options)
