"""Embeddings, rerank and token counts."""

import struct
from base64 import b64encode

import pytest
from openai.types import EmbeddingCreateParams
from pydantic import TypeAdapter

from modelbay import CallError, CapabilityError, ContextLengthError, DriftError, Usage, WebSearch
from modelbay.testing import Canned
from support.openai_types import check_count_request

TOO_LONG = Canned.json({"error": {"message": "This model's maximum context length is 8192 tokens"}}, 400)


def vectors(*items):
    data = [{"index": index, "embedding": embedding} for index, embedding in items]
    return Canned.json({"data": data, "model": "real", "usage": {"prompt_tokens": 5, "total_tokens": 5}})


@pytest.mark.parametrize("provider", ["openai", "azure", "openai-compatible"])
def test_vectors_are_asked_for_as_base64_and_put_in_order(model, vendor, provider):
    vendor.play(vectors((1, b64encode(struct.pack("<2f", 0, 1)).decode()), (0, [1, 0.0])))
    result = model(provider, "text-embedding-3-small").embed(["a", "b"], dimensions=2)
    assert (list(result), result.usage, result.model) == ([[1, 0], [0, 1]], Usage(5, 0), "real")
    body = vendor.requests[0].json
    assert TypeAdapter(EmbeddingCreateParams).validate_python(body).keys() == body.keys()
    assert (body["input"], body["encoding_format"], body["dimensions"]) == (["a", "b"], "base64", 2)


def test_a_dated_azure_version_embeds_at_the_deployment(model, vendor):
    vendor.play(vectors((0, [1])))
    result = model("azure", "mine", api_version="2024-10-21", base_model="text-embedding-3-small").embed("a")
    assert "/deployments/mine/embeddings" in vendor.requests[0].path
    assert result.space == "text-embedding-3-small"


@pytest.mark.parametrize(
    "items", [[(0, [1]), (0, [1])], [(1, [1]), (2, [1])], [(0, [1]), (1, "?")], [(0, [1]), (1, None)], [(0, [1])]]
)
def test_a_reply_without_one_vector_for_each_text_is_drift(model, vendor, items):
    vendor.play(vectors(*items))
    with pytest.raises(DriftError):
        model("openai", "any").embed(["a", "b"])


def test_an_error_inside_a_200_is_the_vendors_error(model, vendor):
    vendor.play(Canned.json({"error": {"message": "No such provider", "code": 400}}))
    with pytest.raises(CallError, match="No such provider"):
        model("openai-compatible", "any").embed("a")


def test_a_long_text_is_cut_only_when_asked(model, vendor):
    llm = model("openai", "any")
    vendor.play(TOO_LONG)
    with pytest.raises(ContextLengthError):
        llm.embed("x" * 400)
    vendor.play(TOO_LONG, vectors((0, [1])))
    assert len(llm.embed("x" * 400, truncate=True)) == 1
    assert vendor.requests[-1].json["input"] == ["x" * 300]


def test_a_query_gets_the_prefix_that_its_model_wants(model, vendor):
    vendor.play(vectors((0, [1])))
    model("together", "nomic-ai/nomic-embed-text-v1.5").embed("tides", purpose="query")
    assert vendor.requests[0].json["input"] == ["search_query: tides"]


def test_rerank_on_a_server_like_coheres(model, vendor):
    llm = model("openai-compatible")
    results = [{"index": 0, "relevance_score": 0}, {"index": 1, "relevance_score": 0.9}]
    vendor.play(Canned.json({"results": results, "meta": {"billed_units": {"search_units": 1}}}))
    ranking = llm.rerank("q", ["a", "b"], top_n=5)
    assert ([result.index for result in ranking.results], ranking.usage.searches) == ([1, 0], 1)
    assert (vendor.requests[0].path, vendor.requests[0].json["top_n"]) == ("/v1/rerank", 2)
    vendor.play(Canned.json({"results": [{"index": 0, "points": 1}]}))
    with pytest.raises(DriftError, match="relevance_score"):
        llm.rerank("q", ["a"])


def test_tokens_are_counted_only_where_the_server_can(model, vendor):
    vendor.play(Canned.json({"input_tokens": 7}))
    assert model().count_tokens("Hi", tools=[WebSearch()], output=int, max_tokens=20) == 7
    assert check_count_request(vendor.requests[0].json).keys() == {"model", "input", "tools", "text"}
    vendor.play(Canned.json({"error": "Not Found"}, 404))
    for llm in (model(api="chat"), model("openai-compatible", api="responses")):
        with pytest.raises(CapabilityError, match="count"):
            llm.count_tokens("Hi")
