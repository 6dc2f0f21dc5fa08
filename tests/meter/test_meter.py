import datetime
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from modelbay import CallError, Embeddings, Meter, Policy, Price, Ranked, Ranking, Totals, Usage, UsageError, Wrapper
from modelbay._meter import Ledger, LoggedAttempt, LoggedCall
from modelbay.testing import Answer, Canned, FakeLlm
from support import acme

PRICE = {"input": 1_000_000, "output": 10_000_000}


def metered(meter, usage, model="fake", **policy):
    return FakeLlm(Answer("Hi", usage=usage), model=model).configure(Policy(**policy), observers=[meter])


def test_totals_by_name_model_owner_and_tenant(boot_acme, vendor):
    vendor.play(acme.either)
    catalog = [
        acme.entry(vendor, owner="support", price=PRICE),
        acme.entry(vendor, name="{tenant}/own", tenants=["a", "b"], target="acme-2"),
        {"name": "default", "alias": "fast", "owner": "sales"},
    ]
    registry = boot_acme(catalog, observers=[meter := Meter()])
    for name in ("fast", "default", "a/own"):
        registry.get(name).generate("Hi")
    list(registry.get("fast").stream("Hi"))
    assert meter.total() == Totals(calls=4, attempts=4, input_tokens=12, output_tokens=8, cost=69, without_price=1)
    assert {name: t.calls for name, t in meter.by("name").items()} == {"fast": 2, "default": 1, "a/own": 1}
    assert {model: t.cost for model, t in meter.by("model").items()} == {"acme-1": 69, "acme-2": None}
    assert {owner: t.cost for owner, t in meter.by("owner").items()} == {"support": 46, "sales": 23, None: None}
    assert list(meter.by("tenant", "provider")) == [(None, "acme"), ("a", "acme")]
    with pytest.raises(UsageError, match="not by 'team'"):
        meter.by("team")


def test_a_failed_attempt_that_used_tokens_is_charged_to_its_own_model(boot_acme, vendor):
    vendor.play(acme.answer(""), acme.answer())
    spare = acme.entry(vendor, name="spare", target="acme-2", price={"input": 0, "output": 0})
    catalog = [acme.entry(vendor, price=PRICE), spare, {"name": "safe", "fallback": ["fast", "spare"]}]
    boot_acme(catalog, observers=[meter := Meter()]).get("safe").generate("Hi")
    assert meter.by("name", "model") == {
        ("safe", "acme-1"): Totals(attempts=1, input_tokens=3, output_tokens=2, cost=23),
        ("safe", "acme-2"): Totals(calls=1, attempts=1, input_tokens=3, output_tokens=2, cost=0),
    }


def test_no_usage_is_unknown_and_never_zero(boot_acme, vendor):
    vendor.play(acme.answer(usage=None))
    registry = boot_acme([acme.entry(vendor, price=PRICE, require_usage=False)], observers=[meter := Meter()])
    registry.get("fast").generate("Hi")
    assert meter.total() == Totals(calls=1, attempts=1, without_usage=1)


@pytest.mark.parametrize(("status", "without_usage"), [(429, 0), (400, 0), (500, 1)])
def test_only_a_request_that_was_turned_down_surely_used_nothing(boot_acme, vendor, status, without_usage):
    vendor.play(Canned.json({"error": {"message": "no"}}, status))
    with pytest.raises(CallError):
        boot_acme([acme.entry(vendor)], observers=[meter := Meter()]).get("fast").generate("Hi")
    assert meter.total() == Totals(calls=1, failed_calls=1, attempts=1, without_usage=without_usage)


@pytest.mark.parametrize(
    ("outcome", "error_type", "without_usage"),
    [
        ("cancelled", None, 1),
        ("failed", "TruncatedStreamError", 1),
        ("failed", "RateLimitError", 1),
        ("failed", "InvalidOutputError", 0),
    ],
)
def test_the_running_counts_of_a_stream_that_broke_off_are_a_lower_bound(outcome, error_type, without_usage):
    names = {"provider": "p", "model": "m", "outcome": outcome}
    attempt = LoggedAttempt(**names, error_type=error_type, input_tokens=100, output_tokens=2)
    ledger, at = Ledger(), datetime.datetime.now(datetime.UTC)
    ledger.add(LoggedCall(**names, v=1, at=at, name="fast", seconds=0, attempts=[attempt]))
    assert (ledger.total().output_tokens, ledger.total().without_usage) == (2, without_usage)


def test_the_loser_of_a_hedge_may_have_been_billed(boot_acme, vendor):
    vendor.play(lambda request: Canned(end="stall") if "acme-1" in request.path else acme.answer())
    hedge = {"name": "quick", "hedge": ["fast", "spare"], "hedge_after": 0.01}
    catalog = [acme.entry(vendor), acme.entry(vendor, name="spare", target="acme-2"), hedge]
    boot_acme(catalog, observers=[meter := Meter()]).get("quick").generate("Hi")
    assert meter.by("model")["acme-1"] == Totals(attempts=1, without_usage=1)


@pytest.mark.parametrize(("price", "cost"), [(Price(10, 100), 1.1), (Price(10, 100, 1, 20), 0.76)])
def test_cache_reads_and_writes_have_their_own_prices(price, cost):
    usage = Usage(100_000, 1000, cached_tokens=60_000, cache_write_tokens=20_000, reasoning_tokens=500)
    metered(meter := Meter(), usage, price=price).generate("Hi")
    assert meter.total().cost == pytest.approx(cost)


@pytest.mark.parametrize(
    ("provider", "model", "policy", "cost"),
    [
        ("openai", "gpt-4.1-mini", {}, 0.000_41),
        ("vertex", "gemini-2.5-flash", {}, 0.000_415),
        ("openai", "gpt-4.1-mini", {"price": Price(1, 0)}, 0.001),
        ("openai", "never-heard-of", {}, None),
        ("openai-compatible", "gpt-4.1-mini", {}, None),
        ("local", "gpt-4.1-mini", {}, None),
    ],
)
def test_list_prices_fill_in_for_the_catalog(provider, model, policy, cost):
    pytest.importorskip("genai_prices")
    metered(meter := Meter(), Usage(1000, 100, 500), model, provider=provider, **policy).generate("Hi")
    assert (meter.total().cost, meter.total().without_price) == (pytest.approx(cost), cost is None)


def test_list_prices_can_be_turned_off():
    metered(meter := Meter(list_prices=False), Usage(1, 1), "gpt-4.1-mini", provider="openai").generate("Hi")
    assert meter.total().cost is None


def test_threads_lose_no_call():
    llm = metered(meter := Meter(), Usage(1, 2))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: (llm.generate("Hi"), meter.total()), range(200)))
    assert (meter.total().calls, meter.total().output_tokens) == (200, 400)


def test_made_up_names_take_bounded_memory_and_still_count():
    ledger, at = Ledger(), datetime.datetime.now(datetime.UTC)
    for name in map(str, range(60_000)):
        ledger.add(LoggedCall(v=1, at=at, name=name, provider="p", model=name, outcome="ok", seconds=0, attempts=[]))
    names = ledger.by(["name"])
    assert (len(names), names["(other)",].calls, ledger.total().calls) == (50_001, 10_000, 60_000)


def test_totals_by_tag():
    llm = metered(meter := Meter(), Usage(1, 0), price=Price(1e6))
    for tags in ({"customer": "a", "feature": "x"}, {"feature": "x", "customer": "a"}, {"customer": "b"}, None):
        llm.generate("Hi", tags=tags)
    assert {customer: t.cost for customer, t in meter.by("tag:customer").items()} == {"a": 2, "b": 1, None: 1}
    assert list(meter.by("tag:customer", "tag:feature")) == [("a", "x"), ("b", None), (None, None)]


def add_tagged(ledger, all_tags):
    names = {"provider": "p", "model": "m", "outcome": "ok"}
    at, attempts = datetime.datetime.now(datetime.UTC), [LoggedAttempt(**names, input_tokens=1, cost=1)]
    for tags in all_tags:
        ledger.add(LoggedCall(**names, v=2, at=at, name="n", seconds=0, tags=tags, attempts=attempts))
    return ledger


def test_a_tag_with_endless_values_takes_bounded_memory_and_spoils_no_other(monkeypatch):
    monkeypatch.setattr("modelbay._meter._ledger.MAX_TAGGED_GROUPS", 200)
    all_tags = [{"customer": str(number % 20), "request": str(number)} for number in range(5000)]
    ledger = add_tagged(Ledger(), all_tags)
    assert [totals.cost for totals in ledger.by(["tag:customer"]).values()] == [250] * 20
    requests = ledger.by(["tag:request"])
    assert len(requests) <= 200 and requests["(other)",].calls == 5001 - len(requests)
    assert len(add_tagged(Ledger(["tag:request"]), all_tags).by(["tag:request"])) == 5000


def test_endless_tag_names_are_bounded_too_and_never_give_a_wrong_sum(monkeypatch):
    monkeypatch.setattr("modelbay._meter._ledger.MAX_TAGGED_GROUPS", 40)
    ledger = add_tagged(Ledger(), [{f"name{number}": "x"} for number in range(500)])
    assert ledger.total().cost == 500
    with pytest.raises(UsageError, match="too many kinds of tags"):
        ledger.by(["tag:name499"])


class Versatile(FakeLlm):
    async def embed_batch(self, request, call):
        return Embeddings.of([[1.0]] * len(request.texts), Usage(len(request.texts)))

    async def rank_documents(self, request, call):
        return Ranking((Ranked(0, 1.0),), Usage(searches=1))

    async def count_input_tokens(self, request, call):
        return 5


def test_embedding_in_batches_reranking_and_counting():
    policy = Policy(price=Price(input=1e6, search=2000))
    llm = Versatile().configure(policy, observers=[meter := Meter()])
    llm.embed(["text"] * 100)
    llm.rerank("query", ["text"])
    llm.count_tokens("text")
    assert meter.total() == Totals(calls=3, attempts=4, input_tokens=100, output_tokens=0, searches=1, cost=102)


def test_an_answer_from_a_wrapper_costs_nothing():
    llm = metered(meter := Meter(), Usage(1, 1), price=Price(1, 1))
    stored = FakeLlm("Hi").generate("Hi")

    class Remembering(Wrapper):
        async def run(self, request, call):
            return stored

    Remembering(llm).generate("Hi")
    assert meter.total() == Totals(calls=1, cost=0)


def test_a_refused_connection_used_nothing(boot_acme, vendor):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        entry = acme.entry(vendor, {"base_url": f"http://127.0.0.1:{closed.getsockname()[1]}"})
        with pytest.raises(CallError):
            boot_acme([entry], observers=[meter := Meter()]).get("fast").generate("Hi")
    assert meter.total() == Totals(calls=1, failed_calls=1, attempts=1)


@pytest.mark.parametrize(
    ("provider", "model", "usage", "cost"),
    [
        ("anthropic", "claude-haiku-4-5", Usage(1000, 0, cache_write_tokens=1000, long_cache_write_tokens=1000), 0.002),
        ("anthropic", "claude-haiku-4-5", Usage(0, 0, searches=3), 0.03),
        ("groq", "openai/gpt-oss-120b", Usage(0, 0, searches=3), None),
    ],
)
def test_list_prices_of_long_cache_writes_and_searches(provider, model, usage, cost):
    pytest.importorskip("genai_prices")
    metered(meter := Meter(), usage, model, provider=provider).generate("Hi")
    assert meter.total().cost == pytest.approx(cost)


@pytest.mark.parametrize(
    "target",
    [
        "groq:openai/gpt-oss-120b",
        "mistral:mistral-large-latest",
        "deepseek:deepseek-chat",
        "openrouter:openai/gpt-oss-120b",
        "xai:grok-4",
        "together:openai/gpt-oss-120b",
        "fireworks:accounts/fireworks/models/gpt-oss-120b",
        "cerebras:gpt-oss-120b",
        "perplexity:sonar",
        "moonshot:kimi-k2.5",
        "zai:glm-5",
    ],
)
def test_named_vendors_have_list_prices(target):
    pytest.importorskip("genai_prices")
    provider, model = target.split(":")
    metered(meter := Meter(), Usage(1000, 100), model, provider=provider).generate("Hi")
    assert meter.total().cost > 0


FORKER = """
import os, threading, modelbay, modelbay.testing
meter = modelbay.Meter(list_prices=False)
llm = modelbay.testing.FakeLlm("Hi").configure(modelbay.Policy(), observers=[meter])
llm.generate("Hi")
inside = threading.Event()
class Stalling(str):
    def startswith(self, prefix):
        inside.set()
        threading.Event().wait()
threading.Thread(target=meter.by, args=[Stalling("name")], daemon=True).start()
inside.wait()
if not os.fork():
    llm.generate("Hi")
    os._exit(meter.total().calls)
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_during_a_query_counts_its_own_calls():
    assert subprocess.run([sys.executable, "-c", FORKER], capture_output=True, text=True).stdout == "1\n"
