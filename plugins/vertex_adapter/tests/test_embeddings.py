"""Embeddings and token counts. Our requests are compared with those that google-genai sends to the same vendor."""

import pytest
from google import genai
from google.genai import types
from google.oauth2.credentials import Credentials

from modelbay import CapabilityError, ContextLengthError, DriftError, Tool, Usage
from modelbay.testing import Canned
from support.google_wire import check_body, failure


def embedding(request):
    """Answers any method. A vector starts with the length of its text, and a token is two characters."""
    body, method = request.json, request.path.rpartition(":")[2]
    if method == "countTokens":
        return Canned.json({"totalTokens": len(body["contents"][0]["parts"][0]["text"]) // 2})
    if method == "predict":
        items = [{"values": [len(one["content"]), 0], "statistics": {"token_count": 2.0}} for one in body["instances"]]
        return Canned.json({"predictions": [{"embeddings": item} for item in items]})
    items = [{"values": [len(one["content"]["parts"][0]["text"]), 0]} for one in body.get("requests", [body])]
    if method == "embedContent":
        return Canned.json({"embedding": items[0], "usageMetadata": {"promptTokenCount": 2}})
    return Canned.json({"embeddings": items})


def without_roles(node):
    if isinstance(node, dict):
        return {key: without_roles(value) for key, value in node.items() if key != "role"}
    return list(map(without_roles, node)) if isinstance(node, list) else node


@pytest.mark.parametrize(
    ("provider", "target", "texts", "usage"),
    [
        ("gemini", "gemini-embedding-001", ["a", "bb"], None),
        ("vertex", "gemini-embedding-001", ["a", "bb"], None),
        ("vertex", "gemini-embedding-001", ["a"], Usage(2, 0)),
        ("vertex", "text-embedding-005", ["a", "bb"], Usage(4, 0)),
    ],
)
def test_each_method_sends_what_the_sdk_does(model, vendor, provider, target, texts, usage):
    llm = model(target, provider)
    vendor.play(embedding)
    result = llm.embed(texts, purpose="query", dimensions=2)
    assert (list(result), result.usage, result.space) == ([[1, 0]] * len(texts), usage, target)
    config = {"task_type": "RETRIEVAL_QUERY", "output_dimensionality": 2}
    access = {"vertexai": False, "api_key": "made-up"}
    if provider == "vertex":
        config["auto_truncate"] = False
        access = {"vertexai": True, "project": "acme", "location": "global", "credentials": Credentials("made-up")}
    options = types.HttpOptions(base_url=vendor.url, api_version=llm.primary.options.api_version)
    with genai.Client(http_options=options, **access) as client:
        client.models.embed_content(model=target, contents=texts, config=config)
    ours, theirs = vendor.requests
    assert (ours.path, without_roles(ours.json)) == (theirs.path, without_roles(theirs.json))


@pytest.mark.parametrize(
    ("provider", "target", "requests"),
    [("gemini", "gemini-embedding-001", 2), ("vertex", "text-embedding-005", 1), ("vertex", "e5-maas", 120)],
)
def test_texts_are_split_by_the_methods_limit_and_keep_their_order(model, vendor, provider, target, requests):
    llm = model(target, provider)
    vendor.play(embedding)
    assert [vector[0] for vector in llm.embed(["x" * size for size in range(1, 121)])] == list(range(1, 121))
    assert len(vendor.requests) == requests and b"RETRIEVAL_DOCUMENT" in vendor.requests[0].body


def test_the_second_generation_takes_its_task_as_a_prefix(model, vendor):
    llm = model("gemini-embedding-2")
    vendor.play(embedding)
    assert len(llm.embed(["a", "b"], purpose="query")) == 2
    first, _ = vendor.requests[0].json["requests"]
    assert (first["content"]["parts"], first.get("taskType")) == ([{"text": "task: search result | query: a"}], None)


def test_a_text_that_the_gemini_api_would_cut_is_refused(model, vendor):
    llm, texts = model("gemini-embedding-001"), ["short", "x" * 4000, "x" * 5000]
    vendor.play(embedding)
    with pytest.raises(ContextLengthError, match="2,500 tokens") as caught:
        llm.embed(texts)
    assert caught.value.failed_inputs == (2,)
    vendor.requests.clear()
    assert (len(llm.embed(texts, truncate=True)), len(vendor.requests)) == (3, 1)


@pytest.mark.parametrize(
    "reply",
    [
        Canned.json({"embedding": {"values": [1]}, "truncated": True}),
        Canned.json(failure(400, "INVALID_ARGUMENT", "The input token count is 2500, but the limit is 2048"), 400),
    ],
)
def test_a_text_that_is_too_long_for_vertex(model, vendor, reply):
    llm = model("gemini-embedding-001", "vertex")
    vendor.play(reply)
    with pytest.raises(ContextLengthError):
        llm.embed("long")


@pytest.mark.parametrize("reply", [[], {}, {"embeddings": [{"values": [1]}]}, {"embeddings": [{"moved": [1]}] * 2}])
def test_missing_vectors_are_drift(model, vendor, reply):
    llm = model("gemini-embedding-001")
    vendor.play(Canned.json(reply))
    with pytest.raises(DriftError):
        llm.embed(["a", "b"])


def test_a_chat_model_does_not_embed(model):
    with pytest.raises(CapabilityError, match="embed"):
        model().embed("a")


@pytest.mark.parametrize("provider", ["gemini", "vertex"])
def test_the_system_text_and_tools_are_counted(model, vendor, provider):
    llm = model(provider=provider)
    vendor.play(Canned.json({"totalTokens": 42}))
    assert llm.count_tokens("Hello", system="Be brief.", tools=[Tool("f")]) == 42
    (request,) = vendor.requests
    body = request.json
    if provider == "gemini":
        body = body["generateContentRequest"]
        assert body.pop("model") == "models/gemini-3-flash-preview"
    assert request.path.endswith(":countTokens")
    assert check_body(body).keys() == {"contents", "systemInstruction", "tools"}
