import json
import random

import pytest

from modelbay import (
    CapabilityError,
    Citation,
    CodeExecution,
    DriftError,
    Message,
    TokenLogprob,
    Tool,
    VendorStep,
    WebSearch,
    dump_messages,
    load_messages,
)
from modelbay.testing import Canned
from support.google_wire import answer, chunk, grounded, saying, support, web

HELLO = Message.user("Hello")
TEXT = "Tōkyō 🗼 is big. Kyōto is old."
SEARCHED = grounded(["tokyo", "kyoto"], [web("a"), web("b"), web("c")], support(TEXT, "Kyōto is old.", 1, 0))


def steps(response):
    return [part for part in response.message.parts if isinstance(part, VendorStep)]


def cited(response):
    return [(c.title, None if c.start is None else response.text[c.start : c.end]) for c in response.citations]


def test_a_search_gives_a_step_citations_and_a_count(model, vendor, sent, ask):
    llm = model()
    vendor.play(saying(answer(TEXT, **SEARCHED)))
    response = ask(llm, tools=[WebSearch()])
    assert (sent()["tools"], sent().get("toolConfig")) == ([{"googleSearch": {}}], None)
    assert cited(response) == [("b", "Kyōto is old."), ("a", "Kyōto is old."), ("c", None)]
    (step,) = steps(response)
    assert (step.tool, step.input["queries"], response.usage.searches) == ("web_search", ["tokyo", "kyoto"], 2)
    assert step.sources[0] == Citation(url="https://a.example", title="a")
    llm.generate(load_messages(dump_messages([HELLO, response.message, HELLO])))
    assert sent()["contents"][1]["parts"] == [{"text": TEXT}]


def test_spans_count_characters_however_a_stream_is_cut(model, vendor):
    llm, rng = model(), random.Random(1)
    for _ in range(20):
        text = "".join(rng.choices("aé€🗼", k=30))
        start, cut, end = sorted(rng.sample(range(31), 3))
        segment = {"startIndex": len(text[:start].encode()), "endIndex": len(text[:end].encode())}
        metadata = grounded(["q"], [web("a")], {"segment": segment, "groundingChunkIndices": [0]})
        thought = chunk({"text": "ünrelated", "thought": True})
        vendor.play(Canned.events([thought, chunk(text[:cut]), answer(text[cut:], **metadata)]))
        (citation,) = list(llm.stream("Hello"))[-1].citations
        assert (citation.start, citation.end) == (start, end)


@pytest.mark.parametrize("later", [[web("b")], [web("a"), web("b")]], ids=["added", "repeated"])
def test_sources_may_be_spread_over_a_stream(model, vendor, later):
    llm = model()
    first = chunk("One. ", **grounded(["q"], [web("a")], support("One. ", "One.", 0)))
    vendor.play(Canned.events([first, answer("Two.", **grounded(["q"], later, support("One. Two.", "Two.", 1)))]))
    response = list(llm.stream("Hello"))[-1]
    assert (cited(response), response.usage.searches) == ([("a", "One."), ("b", "Two.")], 1)


@pytest.mark.parametrize(
    ("segment", "span"),
    [
        ({"partIndex": 2, "endIndex": 3}, (3, 5)),
        ({"startIndex": 5, "endIndex": 9, "text": "né!"}, (3, 6)),
        ({"endIndex": 3, "text": "absent"}, (None, None)),
        ({"endIndex": 2}, (None, None)),
        ({"startIndex": 4, "endIndex": 999}, (None, None)),
    ],
    ids=["in a part", "a byte off", "other text", "inside a character", "past the end"],
)
def test_a_span_is_right_or_unknown(model, vendor, segment, span):
    llm = model()
    metadata = grounded(["q"], [web("a")], {"segment": segment, "groundingChunkIndices": [0]})
    vendor.play(saying(answer("né ", {"text": "hm", "thought": True}, "né!", **metadata)))
    (citation,) = llm.generate("Hello").citations
    assert (citation.start, citation.end) == span


def test_each_request_of_a_continued_answer_has_its_own_sources(model, vendor, ask):
    llm = model()
    first, second = (grounded(["q"], [web(name)], support("Só.", "Só.", 0)) for name in "ab")
    vendor.play(
        saying(answer("Só.", finish="CONTINUATION", continuationToken="dG9r", **first)), saying(answer("Só.", **second))
    )
    response = ask(llm)
    assert ([(c.title, c.start) for c in response.citations], response.usage.searches) == ([("a", 0), ("b", 3)], 2)


@pytest.mark.parametrize("key", ["groundingMetadata", "groundingChunks", "groundingSupports", "groundingChunkIndices"])
def test_renamed_sources_are_drift(model, vendor, ask, key):
    llm = model()
    vendor.play(saying(json.loads(json.dumps(answer(TEXT, **SEARCHED)).replace(key, "moved"))))
    with pytest.raises(DriftError, match=key):
        ask(llm)


def test_a_search_beside_functions_is_one_step_that_goes_back_whole(model, vendor, sent, ask):
    llm, kind = model(), {"id": "1", "toolType": "GOOGLE_SEARCH_WEB"}
    parts = [
        {"toolCall": kind | {"args": {"queries": ["tokyo"]}}, "thoughtSignature": "c2ln"},
        {"toolResponse": kind | {"response": {}}},
        {"text": TEXT},
    ]
    vendor.play(saying(answer(*parts, **SEARCHED)))
    response = ask(llm, tools=[Tool("f"), WebSearch()], tool_choice="auto")
    assert sent()["toolConfig"] == {"includeServerSideToolInvocations": True}
    (step,) = steps(response)
    assert (step.input["query"], len(step.sources), response.usage.searches) == ("tokyo", 3, 2)
    llm.generate([HELLO, response.message, HELLO])
    assert sent()["contents"][1]["parts"] == parts and sent()["toolConfig"]


def test_code_and_its_result_are_one_step(model, vendor, sent):
    llm = model()
    parts = [
        *({"executableCode": {"id": name, "code": name, "language": "PYTHON"}} for name in "ab"),
        {"codeExecutionResult": {"id": "b", "outcome": "OUTCOME_FAILED", "output": "NameError"}},
        {"codeExecutionResult": {"id": "a", "outcome": "OUTCOME_OK", "output": "4"}},
        {"text": "Four"},
    ]
    vendor.play(Canned.events([*map(chunk, parts), answer("")]), saying(answer(*parts)))
    for response in (list(llm.stream("Hello"))[-1], llm.generate("Hello", tools=[CodeExecution()])):
        found = [(step.tool, step.input["code"], step.output, step.is_error) for step in steps(response)]
        assert found == [("code_execution", "a", "4", False), ("code_execution", "b", "NameError", True)]
    assert sent()["tools"] == [{"codeExecution": {}}]
    llm.generate([HELLO, response.message, HELLO])
    assert sent()["contents"][1]["parts"] == parts


def test_fetched_pages_and_recited_sources(model, vendor, ask):
    llm = model()
    pages = [{"retrievedUrl": "https://a.example", "urlRetrievalStatus": "URL_RETRIEVAL_STATUS_PAYWALL"}]
    recited = {"citationSources": [{"endIndex": 7, "uri": "https://b.example"}, {"endIndex": 2}]}
    vendor.play(saying(answer(TEXT, urlContextMetadata={"urlMetadata": pages}, citationMetadata=recited)))
    response = ask(llm)
    assert [(step.tool, step.is_error) for step in steps(response)] == [("url_context", True)]
    assert (cited(response), response.usage.searches) == ([(None, "Tōkyō")], None)


def test_only_vertex_blocks_domains(model, sent):
    model(provider="vertex").generate("Hello", tools=[Tool("f"), WebSearch(blocked_domains=["a.example"])])
    assert sent()["tools"][1] == {"googleSearch": {"excludeDomains": ["a.example"]}} and "toolConfig" not in sent()
    for limit in ({"blocked_domains": "a.example"}, {"allowed_domains": "a.example"}, {"max_uses": 1}):
        with pytest.raises(CapabilityError, match=next(iter(limit))):
            model().generate("Hello", tools=[WebSearch(**limit)])


def test_log_probabilities(model, vendor, sent):
    llm, hi, ho = model(), {"token": "Hi", "logProbability": -0.5}, {"token": "Ho", "logProbability": -2}
    first = chunk("Hi", logprobsResult={"chosenCandidates": [hi], "topCandidates": [{"candidates": [hi, ho]}]})
    vendor.play(Canned.events([first, answer("!", logprobsResult={"chosenCandidates": [{"token": "!"}]})]))
    top = (TokenLogprob("Hi", -0.5), TokenLogprob("Ho", -2))
    assert list(llm.stream("Hello", logprobs=2))[-1].logprobs == (TokenLogprob("Hi", -0.5, top), TokenLogprob("!", 0))
    assert sent()["generationConfig"] == {"responseLogprobs": True, "logprobs": 2}
