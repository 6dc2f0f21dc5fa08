"""Embeddings, rerank and token counts on the shared call path, with an adapter whose vectors name their texts."""

import asyncio
import math

import numpy as np
import pytest

import modelbay as mb
from modelbay.testing import FakeLlm, isolated_registry


class Numbers(mb.BaseLlm):
    """The text "7" has the vector [7, 1]. `damage` changes a batch's vectors, or raises."""

    def __init__(self, model="numbers", damage=lambda request, vectors: vectors):
        super().__init__(model)
        self.damage = damage
        self.batches = []
        self.in_flight = [0]

    async def embed_batch(self, request, call):
        self.batches.append(request.texts)
        self.in_flight.append(self.in_flight[-1] + 1)
        await asyncio.sleep(0.002 * (len(self.batches) % 3))
        self.in_flight.append(self.in_flight[-1] - 1)
        if "long" in request.texts:
            raise mb.ContextLengthError("too long", status=400)
        vectors = [[float(text.split()[-1]), 1.0] for text in request.texts]
        return mb.Embeddings.of(self.damage(request, vectors), mb.Usage(len(vectors), 0))

    async def rank_documents(self, request, call):
        ranked = [mb.Ranked(index, float(text)) for index, text in enumerate(request.documents)]
        return mb.Ranking(tuple(self.damage(request, ranked)))

    async def count_input_tokens(self, request, call):
        return self.damage(request, len(request.messages) + (request.max_tokens or 0))


def down(request, result):
    raise mb.AuthenticationError("revoked", status=401)


def entry(name, **keys):
    return {"name": name, "provider": "fake", "target": name, "profile": {"embedding_batch_texts": 3}, **keys}


def only(llm, observers=(), **keys):
    return isolated_registry([entry("a", **keys)], fakes={"a": llm}, observers=observers).get("a")


TEXTS = [str(number) for number in range(40)]


def test_any_number_of_texts_come_back_in_order_as_one_buffer_and_one_record():
    fake, meter = Numbers(), mb.Meter(list_prices=False)
    result = only(fake, [meter], price={"input": 1e6}).embed(iter(TEXTS))
    assert (len(result), result[-1], result.space, result.name) == (40, [39, 1], "numbers", "a")
    array = np.asarray(result)
    assert (array[:, 0].tolist(), array.dtype) == (list(range(40)), np.float32)
    assert np.shares_memory(array, np.asarray(result))
    assert (max(map(len, fake.batches)), max(fake.in_flight)) == (3, 4)
    assert (result.usage.input_tokens, result.cost, meter.total().calls, meter.total().cost) == (40, 40, 1, 40)


def test_batches_are_split_by_tokens_too_and_prefixes_are_added():
    fake = Numbers()
    llm = only(fake, profile={"embedding_batch_tokens": 100, "query_prefix": "q: "})
    llm.embed(["語" * 60 + " 1"] * 3, purpose="query")
    assert [len(batch) for batch in fake.batches] == [1, 1, 1]
    assert fake.batches[0][0].startswith("q: 語")


def test_no_texts_cost_no_request():
    fake = Numbers()
    assert (len(only(fake).embed([])), only(fake).rerank("q", []).results, fake.batches) == (0, (), [])


@pytest.mark.parametrize("texts", [["1", ""], ["1", [2]], b"1", None])
def test_what_is_no_text_is_refused_before_any_request(texts):
    with pytest.raises(mb.InvalidRequestError, match="texts"):
        only(Numbers()).embed(texts)


def test_a_text_that_is_too_long_is_named_and_the_others_are_kept():
    with pytest.raises(mb.ContextLengthError, match=r"Too long: input 4, 30; split it") as caught:
        only(Numbers()).embed([text if text not in ("4", "30") else "long" for text in TEXTS])
    assert caught.value.failed_inputs == (4, 30)
    assert [vector[0] for vector in caught.value.partial] == [n for n in range(40) if n not in (4, 30)]


def test_an_outage_stops_the_batches_and_keeps_what_was_paid_for():
    fake = Numbers(damage=lambda request, vectors: down(request, vectors) if "12" in request.texts else vectors)
    with pytest.raises(mb.AuthenticationError) as caught:
        only(fake).embed(TEXTS * 10)
    kept = [index % 40 for index in range(400) if index not in caught.value.failed_inputs]
    assert [vector[0] for vector in caught.value.partial] == kept
    assert len(kept) == 3 * (len(fake.batches) - 1) < 40


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda vectors: vectors[1:], "1 vectors for 2 texts"),
        (lambda vectors: [vectors[0], [math.nan, 1]], "NaN"),
        (lambda vectors: [vectors[0], [-math.inf, 1]], "NaN"),
        (lambda vectors: [vectors[0], [0, -0.0]], "all zeros"),
        (lambda vectors: [vectors[0], [1]], "different lengths"),
        (lambda vectors: [vectors[0], [None, 1]], "no list of numbers"),
    ],
)
def test_a_wrong_vector_is_drift(damage, words):
    with pytest.raises(mb.DriftError, match=words):
        only(Numbers(damage=lambda request, vectors: damage(vectors))).embed(["1", "2"])


def test_shortened_vectors_are_normalised_and_ignored_dimensions_are_an_error():
    assert math.hypot(*only(Numbers()).embed("7", dimensions=2)[0]) == pytest.approx(1)
    with pytest.raises(mb.DriftError, match="ignored `dimensions`"):
        only(Numbers()).embed("7", dimensions=1)


@pytest.mark.parametrize("route", [{"fallback": list("abc")}, {"balance": list("abc")}])
def test_a_route_never_mixes_vector_spaces(route):
    fakes = {"a": Numbers("small", down), "b": Numbers("large"), "c": Numbers("small-on-azure")}
    entries = [entry("a"), entry("b"), entry("c", space="small"), {"name": "route", **route}]
    llm = isolated_registry(entries, fakes=fakes).get("route")
    assert {llm.embed(TEXTS).space for _ in range(3)} == {"small"}
    assert fakes["b"].batches == []
    assert llm.embed("1", space="large").attempts[-1].name == "b"
    with pytest.raises(mb.AllFailedError, match="cannot be compared with those in 'other'"):
        llm.embed("1", space="other")


async def test_limits_hold_for_the_batches_of_one_call():
    fake = Numbers()
    assert len(await only(fake, limits={"concurrency": 2}).aembed(TEXTS)) == 40
    assert max(fake.in_flight) == 2


def test_rerank_gives_the_best_first():
    assert only(Numbers()).rerank("q", ["1", "9", "5"], top_n=2).results == (mb.Ranked(1, 9), mb.Ranked(2, 5))


@pytest.mark.parametrize("last", [[], [mb.Ranked(0, 1)], [mb.Ranked(2, 1)], [mb.Ranked(1, math.nan)]])
def test_a_wrong_ranking_is_drift(last):
    with pytest.raises(mb.DriftError):
        only(Numbers(damage=lambda request, ranked: [ranked[0], *last])).rerank("q", ["1", "2"])


def test_tokens_are_counted_with_the_entrys_settings_and_never_guessed():
    assert only(Numbers(), settings={"max_tokens": 10}).count_tokens("Hi", system="Be brief") == 12
    with pytest.raises(mb.CapabilityError, match="no way to count"):
        mb.BaseLlm("plain").count_tokens("Hi")


@pytest.mark.parametrize("asked", [{"tools": [mb.WebSearch()]}, {"logprobs": 1}, {"citations": True}])
def test_an_adapter_that_has_never_heard_of_a_feature_is_not_sent_it(asked):
    with pytest.raises(mb.CapabilityError, match="the model lacks"):
        mb.BaseLlm("plain").generate("Hi", **asked)


class Continues(mb.BaseLlm):
    async def complete(self, request, call):
        reply = self.new_reply(call)
        reply.text("One")
        await call.next_request(mb.Usage(10, 1))
        reply.text(", two")
        reply.usage = mb.Usage(25, 3)
        reply.finish("end", mb.FinishReason.STOP)
        return reply.build()


def test_each_request_of_a_continued_answer_is_an_attempt_and_counts_under_the_limits():
    llm = only(Continues("parts"), limits={"requests_per_minute": 3})
    response = llm.generate("Hi")
    assert [attempt.usage for attempt in response.attempts] == [mb.Usage(10, 1), mb.Usage(15, 2)]
    assert response.usage == mb.Usage(25, 3)
    with pytest.raises(mb.RateLimitError) as caught:
        llm.generate("Hi", timeout=5)
    assert (caught.value.code, caught.value.partial.text) == ("limits", "One")


def test_a_retry_tells_the_model_what_was_wrong_with_its_output():
    fake = FakeLlm('{"n": "x"}', '{"n": 1}')
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    assert only(fake, retries=1).generate("Hi", output=schema).value == {"n": 1}
    _, answer, correction = fake.requests[1].messages
    assert answer.text == '{"n": "x"}' and "$.n: breaks the rule 'type'" in correction.text
