"""Embeddings, rerank and token counts on real llama-server, which answers many a mistake with a 200 or a 500."""

import pytest

import modelbay
from support.servers import llama_encoder, llama_server

pytestmark = pytest.mark.server

LONG = "word " * 900


def serve(server):
    entry = {"name": "m", "provider": "local", "target": "any", "opts": {"base_url": server.url}}
    with server, modelbay.load([entry]) as registry:
        yield registry.get("m")


@pytest.fixture(scope="module")
def embedder():
    yield from serve(llama_encoder("minilm", "--embeddings"))


@pytest.fixture(scope="module")
def reranker():
    yield from serve(llama_encoder("reranker", "--reranking"))


@pytest.fixture(scope="module")
def generator():
    yield from serve(llama_server(key=None))


def test_ignored_dimensions_are_an_error(embedder):
    with pytest.raises(modelbay.DriftError, match="ignored `dimensions`"):
        embedder.embed("Hi", dimensions=64)


def test_one_long_text_is_named_and_the_others_keep_their_vectors(embedder):
    with pytest.raises(modelbay.ContextLengthError) as caught:
        embedder.embed(["Hi", LONG, "Bye"])
    assert (caught.value.failed_inputs, len(caught.value.partial)) == ((1,), 2)
    assert len(embedder.embed(["Hi", LONG, "Bye"], truncate=True)) == 3


def test_nothing_and_an_empty_text_never_reach_the_server(embedder):
    assert len(embedder.embed([])) == 0
    with pytest.raises(modelbay.InvalidRequestError, match="empty"):
        embedder.embed(["Hi", ""])


def test_a_rerankers_junk_is_no_vector(reranker):
    for text in ("Hi", "Cats purr.", "a b c " * 40):
        with pytest.raises(modelbay.DriftError):
            reranker.embed(text)


def test_a_server_without_the_flag_says_so(embedder, generator):
    with pytest.raises(modelbay.UnavailableError, match="--embeddings"):
        generator.embed("Hi")
    with pytest.raises(modelbay.UnavailableError, match="--reranking"):
        embedder.rerank("Hi", ["Bye"])


def test_rerank_puts_the_answer_first(reranker):
    documents = ["Cats purr.", "Paris is the capital of France.", "France borders Spain."]
    ranking = reranker.rerank("What is the capital of France?", documents, top_n=2)
    assert [result.index for result in ranking.results] == [1, 2]
    assert ranking.usage.input_tokens > 0
    with pytest.raises(modelbay.ContextLengthError):
        reranker.rerank("Hi", [LONG])


@pytest.mark.parametrize("tools", [[], [modelbay.Tool("tide", "The tide.", {"type": "object", "properties": {}})]])
def test_the_count_is_what_the_call_uses(generator, tools):
    response = generator.generate("Hi", system="Be brief.", tools=tools, max_tokens=1, logprobs=None if tools else 1)
    assert generator.count_tokens("Hi", system="Be brief.", tools=tools) == response.usage.input_tokens
