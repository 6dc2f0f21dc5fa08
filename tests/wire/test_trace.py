"""Request ids, traces, tags and profiles, on a made-up vendor."""

import asyncio
import json

import pytest

import modelbay as mb
from modelbay.testing import Canned
from modelbay.wire import Profile, ProfileTable
from support import acme

HEADERS = {"X-Request-Id": "req-1", "cf-ray": "ray-1", "x-ratelimit-remaining-tokens": "99", "set-cookie": "a=b"}


def test_responses_errors_and_attempts_say_what_to_take_to_the_vendor(acme_llm, vendor):
    refusal = Canned.json({"error": {"message": "no", "param": "seed"}}, 400, {"request-id": f"req-{acme.KEY}"})
    vendor.play(acme.answer().but(headers=HEADERS), refusal)
    llm = acme_llm(price={"input": 1e6, "output": 2e6})
    response = llm.generate("Hi")
    assert (response.request_id, response.status) == ("req-1", 200)
    assert response.rate_limits == {"x-ratelimit-remaining-tokens": "99"}
    assert response.cost == response.attempts[0].cost == response.usage.input_tokens + 2 * response.usage.output_tokens
    with pytest.raises(mb.InvalidRequestError) as caught:
        llm.generate("Hi")
    for failed in (caught.value, caught.value.attempts[0]):
        assert (failed.request_id, failed.status, failed.param) == ("req-***", 400, "seed")


def test_an_unknown_cost_is_never_zero(acme_llm, vendor):
    vendor.play(acme.answer())
    assert acme_llm().generate("Hi").cost is None
    assert acme_llm(price={"input": 1}).generate("Hi").cost is None


def test_a_trace_has_every_exchange_and_no_secret(acme_llm, vendor):
    key = acme.KEY.encode()
    echo = Canned([b'{"error": {"message": "bad ' + key[:5], key[5:] + b'"}}'], 503, HEADERS, gap=0.01)
    vendor.play(echo, acme.stream("Hi"))
    llm = acme_llm(retries=1)
    with mb.trace() as exchanges:
        *_, response = llm.stream("Hi")
    list(llm.stream("Not traced"))
    failed, served = exchanges
    assert (failed.response.status, failed.response.body) == (503, b'{"error": {"message": "bad ***"}}')
    assert failed.response.headers["set-cookie"] == "***"
    assert served.request.body == vendor.requests[1].body
    assert b"[DONE]" in served.response.body and response.text
    assert acme.KEY not in repr(exchanges)


async def test_a_trace_has_no_other_tasks_calls(acme_llm, vendor):
    vendor.play(acme.answer().but(delay=0.02))
    llm = acme_llm()

    async def traced(prompt):
        with mb.trace() as exchanges:
            await llm.agenerate(prompt)
        return [prompt in exchange.request.body.decode() for exchange in exchanges]

    assert await asyncio.gather(traced("first"), traced("second")) == [[True], [True]]


def test_a_dry_run_sends_nothing(acme_llm, vendor):
    with mb.trace(dry_run=True) as exchanges, pytest.raises(mb.NotSentError):
        acme_llm(retries=2).generate("Hello")
    assert ([exchange.response for exchange in exchanges], vendor.requests) == ([None], [])
    assert "Hello" in json.dumps(json.loads(exchanges[0].request.body))


def test_tags_reach_observers_and_no_vendor(boot_acme, vendor):
    records = []

    class Recorder(mb.Observer):
        on_call = staticmethod(records.append)

    vendor.play(acme.answer(), acme.stream("Hi"))
    llm = boot_acme([acme.entry(vendor)], observers=[Recorder()]).get("fast")
    llm.generate("Hi", tags={"customer": "c-17"})
    list(llm.stream("Hi", tags={"customer": "c-18"}))
    assert [record.tags for record in records] == [{"customer": "c-17"}, {"customer": "c-18"}]
    assert not any("customer" in f"{request.body} {request.headers}" for request in vendor.requests)


@pytest.mark.parametrize(
    "tags", [["a"], {"a b": "c"}, {"a": 17}, {"a": "x" * 257}, {"a": "\ud800"}, {str(n): "x" for n in range(17)}]
)
def test_tags_past_their_bounds_are_refused(acme_llm, tags):
    with pytest.raises(mb.UsageError, match="tag"):
        acme_llm().generate("Hi", tags=tags)


def test_the_drift_error_of_a_finish_word_gives_the_line_that_accepts_it(acme_llm, vendor):
    vendor.play(Canned.json({"text": "Hi", "finish": "all_done", "usage": {"in": 1, "out": 1}}))
    with pytest.raises(mb.DriftError, match=r"`profile: \{finish_reasons: \{all_done: stop\}\}`"):
        acme_llm().generate("Hi")
    assert acme_llm(profile={"finish_reasons": {"all_done": "stop"}}).generate("Hi").finish_reason == "stop"


def test_a_profile_classifies_errors_and_its_mistakes_fail_the_boot(acme_llm, vendor):
    vendor.play(Canned.json({"error": {"message": "Kein Guthaben"}}, 429))
    with pytest.raises(mb.QuotaError):
        acme_llm(profile={"errors": [{"kind": "quota", "phrases": ["kein guthaben"]}]}).generate("Hi")
    with pytest.raises(mb.CatalogError, match="Did you mean 'finish_reasons'"):
        acme_llm(profile={"finish_reason": {}})


def test_later_rows_and_then_the_entry_win(tmp_path):
    (tmp_path / "table.toml").write_text("""
        [[rows]]
        source = "a"
        finish_reasons = {end = "stop"}
        errors = [{kind = "server", statuses = [400]}]
        [[rows]]
        source = "b"
        models = ["big-*"]
        except_models = ["*-mini"]
        providers = ["acme"]
        finish_reasons = {long = "max_tokens"}
        errors = [{kind = "quota", codes = ["poor"]}]
    """)
    table = ProfileTable(Profile, tmp_path / "table.toml")
    profile = table.lookup("BIG-1", "acme", {"finish_reasons": {"end": "other"}})
    assert profile.finish_reasons == {"end": "other", "long": "max_tokens"}
    assert [rule.kind for rule in profile.errors] == ["quota", "server"]
    assert table.lookup("big-mini", "acme") == table.lookup("big-1", "other") == table.lookup("small", "acme")
