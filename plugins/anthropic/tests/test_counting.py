from anthropic.types import MessageCountTokensParams

from modelbay import Tool, WebSearch
from modelbay.testing import Canned
from support.anthropic_types import faults_in


def test_the_prompt_is_counted_as_it_would_be_sent(claude, vendor):
    llm = claude(settings={"reasoning_effort": "low", "extra": {"claude": {"service_tier": "auto"}}})
    options = {"system": "Be brief", "tools": [Tool("files.read"), WebSearch()], "stop": "END"}
    llm.generate("Hi", **options)
    vendor.play(Canned.json({"input_tokens": 42}))
    assert llm.count_tokens("Hi", **options) == 42
    sent, counted = (request.json for request in vendor.requests)
    assert vendor.requests[1].path == "/v1/messages/count_tokens" and faults_in(counted, MessageCountTokensParams) == []
    assert counted.items() <= sent.items()
    assert sent.keys() - counted.keys() == {"max_tokens", "stop_sequences", "service_tier"}


def test_the_tool_that_carries_the_output_is_counted(claude, vendor):
    vendor.play(Canned.json({"input_tokens": 42}))
    claude().count_tokens("Hi", output=dict[str, int])
    assert vendor.requests[0].json["tools"][0]["name"] == "final_answer"
