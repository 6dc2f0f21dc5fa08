import pytest

from modelbay import CapabilityError, ContextLengthError, DriftError, Tool, Usage
from modelbay.testing import Canned
from support.bedrock_checks import faults_in
from support.bedrock_replies import refusal

TITAN = "amazon.titan-embed-text-v2:0"
COHERE = "us.cohere.embed-v4:0"
NOVA = "amazon.nova-2-multimodal-embeddings-v1:0"
RERANKER = "cohere.rerank-v3-5:0"


def embedding(request):
    """Any maker's reply. A vector starts with the length of its text."""
    body = request.json
    nova = body.get("singleEmbeddingParams", {})
    width = body.get("dimensions") or body.get("output_dimension") or nova.get("embeddingDimension") or 2
    texts = body.get("texts") or [nova["text"]["value"] if nova else body["inputText"]]
    vectors = [[len(text)] + [1.0] * (width - 1) for text in texts]
    if "inputText" in body:
        return Canned.json({"embedding": vectors[0], "inputTextTokenCount": 3})
    listed = [{"embedding": vectors[0]}] if nova else {"float": vectors}
    return Canned.json({"embeddings": listed}, 200, {"X-Amzn-Bedrock-Input-Token-Count": str(3 * len(texts))})


@pytest.mark.parametrize(("target", "count", "requests"), [(TITAN, 3, 3), (NOVA, 3, 3), (COHERE, 100, 2)])
def test_texts_are_split_as_the_model_needs_and_come_back_in_order(bedrock, vendor, target, count, requests):
    vendor.play(embedding)
    result = bedrock(target).embed(["x" * length for length in range(1, count + 1)])
    assert [vector[0] for vector in result] == list(range(1, count + 1))
    assert (result.usage, result.space, len(vendor.requests)) == (
        Usage(3 * count, 0),
        target.removeprefix("us."),
        requests,
    )
    assert vendor.requests[0].path == f"/model/{target.replace(':', '%3A')}/invoke"


def nova(purpose, mode, **more):
    parameters = {"embeddingPurpose": purpose, "text": {"truncationMode": mode, "value": "Hi"}, **more}
    return {"taskType": "SINGLE_EMBEDDING", "singleEmbeddingParams": parameters}


def cohere(kind, mode, **more):
    return {"texts": ["Hi"], "input_type": kind, "truncate": mode, "embedding_types": ["float"], **more}


EVERYTHING = {"purpose": "query", "dimensions": 256, "truncate": True}


@pytest.mark.parametrize(
    ("target", "options", "body"),
    [
        (TITAN, EVERYTHING, {"inputText": "Hi", "dimensions": 256}),
        (COHERE, {}, cohere("search_document", "NONE")),
        (COHERE, EVERYTHING, cohere("search_query", "RIGHT", output_dimension=256)),
        ("cohere.embed-english-v3", {"truncate": True}, cohere("search_document", "END")),
        (NOVA, {}, nova("GENERIC_INDEX", "NONE")),
        (NOVA, EVERYTHING, nova("GENERIC_RETRIEVAL", "END", embeddingDimension=256)),
    ],
)
def test_each_maker_gets_its_own_body(bedrock, vendor, target, options, body):
    vendor.play(embedding)
    bedrock(target).embed(["Hi"], **options)
    assert vendor.requests[0].json == body


def test_a_long_text_is_cut_only_on_request(bedrock, vendor):
    too_long = refusal(400, "ValidationException", "Too many input tokens. Max input tokens: 8192")
    vendor.play(lambda request: too_long if len(request.json["inputText"]) > 30_000 else embedding(request))
    for length in (40_000, 60_000):
        with pytest.raises(ContextLengthError):
            bedrock(TITAN).embed(["x" * length])
    assert bedrock(TITAN).embed(["x" * 60_000], truncate=True)[0][0] == 28_125


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        (TITAN, "256, 512, 1024"),
        ("cohere.embed-english-v3", "always have 1024"),
        ("acme.big", "base_model"),
        ("amazon.nova-pro-v1:0", "lacks embed"),
    ],
)
def test_what_a_model_cannot_embed_fails_locally(bedrock, vendor, target, cause):
    with pytest.raises(CapabilityError, match=cause):
        bedrock(target).embed(["Hi"], dimensions=64)
    assert not vendor.requests


def ranking(request):
    """Two results to a page. A document's score is its length."""
    body = request.json
    assert request.path == "/rerank" and faults_in(body, "Rerank") == []
    texts = [source["inlineDocumentSource"]["textDocument"]["text"] for source in body["sources"]]
    best = sorted(range(len(texts)), key=lambda index: -len(texts[index]))
    at = int(body.get("nextToken", 0))
    results = [{"index": index, "relevanceScore": len(texts[index])} for index in best[at : at + 2]]
    return Canned.json({"results": results} | ({"nextToken": str(at + 2)} if at + 2 < len(texts) else {}))


def test_rerank_follows_pages_and_joins_batches(bedrock, vendor):
    vendor.play(ranking)
    llm = bedrock(RERANKER, {"region": "us-gov-west-1"}, profile={"rerank_batch_documents": 4})
    result = llm.rerank("Which?", ["x" * length for length in (1, 6, 2, 4, 5, 3)], top_n=3)
    assert [(ranked.index, ranked.score) for ranked in result.results] == [(1, 6), (4, 5), (3, 4)]
    assert len(vendor.requests) == len(result.attempts) == 3
    assert f"arn:aws-us-gov:bedrock:us-gov-west-1::foundation-model/{RERANKER}".encode() in vendor.requests[0].body


@pytest.mark.parametrize(
    "page",
    [
        {"results": [], "nextToken": "again"},
        {"results": [{"index": 0, "relevanceScore": 1}], "nextToken": "again"},
        {"results": [{"index": -1, "relevanceScore": 1}, {"index": 0, "relevanceScore": 1}]},
        {"results": [{"index": 0, "score": 1}]},
    ],
)
def test_a_wrong_ranking_is_drift(bedrock, vendor, page):
    vendor.play(Canned.json(page))
    with pytest.raises(DriftError):
        bedrock(RERANKER).rerank("Which?", ["a", "b"])


def test_tokens_are_counted_at_the_foundation_model(bedrock, vendor):
    vendor.play(Canned.json({"inputTokens": 42}))
    llm = bedrock("us.anthropic.claude-sonnet-4-6")
    assert llm.count_tokens("Hi", system="Be brief", tools=[Tool("now")], reasoning_effort="low") == 42
    (request,) = vendor.requests
    assert (
        request.path == "/model/anthropic.claude-sonnet-4-6/count-tokens"
        and faults_in(request.json, "CountTokens") == []
    )
    assert request.json["input"]["converse"].keys() == {
        "messages",
        "system",
        "toolConfig",
        "additionalModelRequestFields",
    }


def test_a_count_is_never_a_guess(bedrock, vendor):
    vendor.play(refusal(400, "ValidationException", "The provided model doesn't support counting tokens."))
    with pytest.raises(CapabilityError, match="counts no tokens"):
        bedrock().count_tokens("Hi")
    with pytest.raises(CapabilityError, match="native `output`"):
        bedrock().count_tokens("Hi", output=int)
