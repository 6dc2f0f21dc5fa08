import asyncio
import contextlib
import datetime
import json
import sqlite3

import pytest

from modelbay import (
    CallError,
    CatalogError,
    FallbackLlm,
    InvalidRequestError,
    LiveSession,
    NotSentError,
    QuotaError,
    TurnComplete,
    Usage,
    WebSearch,
    Wrapper,
    trace,
)
from modelbay.testing import Answer, Canned, FakeLlm
from support.routes import STALL, breaks_after, fails, says

PER_CUSTOMER = [{"per": "tag:customer", "usd": 4, "period": "day", "usd_for": {"big": 6}}]


def answers(llm, **options):
    """How many calls it answers before a budget is spent."""
    for count in range(20):
        try:
            llm.generate("Hi", max_tokens=2, **options)
        except QuotaError:
            return count
    pytest.fail("no budget was ever spent")


def test_a_spent_budget_warns_first_outlasts_a_restart_and_goes_to_no_fallback(boot, catalog, models, store, caplog):
    document = catalog(
        {"name": "safe", "fallback": ["a", "free"]}, models.entry("free", price={"input": 0}), store=store
    )
    with boot(document) as registry:
        assert answers(registry.get("a")) == 5
    assert caplog.text.count("has reached 80%: $8.00 of $10.00") == 1
    with pytest.raises(QuotaError, match=r"owner 'support' .* has \$0.00 left of \$10.00") as refused:
        boot(document).get("safe").generate("Hi", max_tokens=2)
    assert (refused.value.code, models.asked) == ("budget", ["a"] * 5) and refused.value.retry_after > 0


def test_a_call_must_fit_every_budget_and_takes_from_all_or_none(boot, catalog, store):
    llm = boot(catalog(budgets=[*PER_CUSTOMER, {"per": "all", "usd": 12, "period": "month"}], store=store)).get("a")
    assert [answers(llm, tags={"customer": name}) for name in ("small", "big", "late")] == [2, 3, 1]


def test_a_new_day_has_a_new_budget(boot, catalog, monkeypatch):
    llm = boot(
        catalog(budgets=[{"per": "owner", "usd": 4, "period": "day"}, {"per": "owner", "usd": 6, "period": "month"}])
    ).get("a")
    counts = []
    for day in ("2030-12-30T23:59Z", "2030-12-31T00:00Z", "2031-01-01T00:00Z"):
        monkeypatch.setattr("modelbay_budget._wrapper.utc_now", lambda day=day: datetime.datetime.fromisoformat(day))
        counts.append(answers(llm))
    assert counts == [2, 1, 2]


def test_a_call_without_the_tag_is_refused_unless_the_budget_is_optional(boot, catalog, models, ask):
    with pytest.raises(InvalidRequestError, match="needs that tag"):
        ask(boot(catalog(budgets=PER_CUSTOMER)).get("a"))
    assert ask(boot(catalog(budgets=[PER_CUSTOMER[0] | {"optional": True}])).get("a")).text == "a"
    assert len(models.asked) == 1


def test_names_without_an_owner_share_one_budget_and_an_alias_pays_for_itself(boot, catalog, books):
    registry = boot(catalog({"name": "sales", "alias": "a", "owner": "sales"}, keys={"owner": None}))
    assert [answers(registry.get(name)) for name in ("a", "b", "sales")] == [5, 0, 5]
    assert books(registry) == {"": (10, 0), "sales": (10, 0)}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"keys": {"price": None}}, "there is no price for 'a'"),
        ({"file": "absent/spend.db"}, "does not exist"),
        ({"budgets": [{"per": "customer", "usd": 1, "period": "day"}]}, "as in tag:customer"),
        ({"budgets": PER_CUSTOMER * 2}, "the same `per` and `period`"),
        ({"usd": -1}, "usd"),
    ],
)
def test_mistakes_fail_the_boot(boot, catalog, changes, message):
    with pytest.raises(CatalogError, match=message):
        boot(catalog(**changes))


def test_a_request_that_the_price_does_not_cover_is_refused(boot, catalog):
    with pytest.raises(InvalidRequestError, match="cannot price this request"):
        boot(catalog()).get("a").generate("Hi", tools=[WebSearch()])


@pytest.mark.parametrize(
    ("usd", "keys", "sent"),
    [(9000, {}, 4096), (300, {}, 300), (255, {}, None), (9000, {"settings": {"max_tokens": 5000}}, 5000)],
)
def test_an_open_ended_request_gets_a_limit_that_the_budget_can_pay_for(boot, catalog, vendor, usd, keys, sent):
    with contextlib.suppress(QuotaError):
        boot(catalog(usd=usd, keys=keys)).get("a").generate("Hi")
    assert [request.json["max_tokens"] for request in vendor.requests] == ([sent] if sent else [])


def test_text_of_many_tokens_cannot_overshoot(boot, catalog):
    llm = boot(catalog(usd=2500, keys={"price": {"input": 1_000_000, "output": 0}})).get("a")
    assert llm.generate("a" * 1000).text == "a"
    with pytest.raises(QuotaError):
        llm.generate("\U0001f980" * 1000)


@pytest.mark.parametrize(
    ("reply", "spent"),
    [
        (says(), 2),
        (says(""), 2),
        (says(usage=None), 5),
        (breaks_after("Hel"), 5),
        (STALL, 5),
        (fails(504), 5),
        (fails(503), 0),
        (fails(429), 0),
        (fails(400), 0),
        (fails(408), 0),
        (fails(200, code=503), 0),
    ],
)
def test_what_a_request_is_charged(boot, catalog, models, books, ask, reply, spent):
    models.play(a=reply)
    registry = boot(catalog(keys={"timeout": 1} if reply is STALL else {}))
    with contextlib.suppress(CallError):
        ask(registry.get("a"), max_tokens=5)
    assert books(registry) == {"support": (spent, 0)}


def test_a_stream_that_is_left_is_charged_its_estimate(boot, catalog, models, books):
    models.play(a=breaks_after("Hel", end="stall"))
    registry = boot(catalog())
    next(events := registry.get("a").stream("Hi", max_tokens=5))
    events.close()
    assert books(registry) == {"support": (5, 0)}


def test_each_retry_reserves_anew(boot, catalog, models, books):
    models.play(a=breaks_after("Hel"))
    registry = boot(catalog(keys={"retries": 5}))
    with pytest.raises(QuotaError):
        registry.get("a").generate("Hi", max_tokens=5)
    assert (models.asked, books(registry)) == (["a", "a"], {"support": (10, 0)})


def test_a_fallback_may_use_what_the_failed_member_had_reserved(boot, catalog, models, books):
    models.play(a=fails())
    registry = boot(catalog({"name": "safe", "fallback": ["a", "b"]}))
    assert registry.get("safe").generate("Hi", max_tokens=10).text == "b"
    assert books(registry) == {"support": (2, 0)}


@pytest.mark.parametrize(("usd", "winner", "spent"), [(10, "b", 7), (9, "a", 2)])
def test_a_hedge_pays_for_its_loser_and_starts_none_that_it_cannot_pay(
    boot, catalog, models, books, usd, winner, spent
):
    models.play(a=STALL if winner == "b" else says(delay=0.3))
    registry = boot(catalog({"name": "quick", "hedge": ["a", "b"], "hedge_after": 0.1}, usd=usd))
    assert registry.get("quick").generate("Hi", max_tokens=5).text == winner
    assert books(registry) == {"support": (spent, 0)}


def test_a_wrapper_in_code_may_say_who_pays(boot, catalog, books):
    class Paid(Wrapper):
        async def run(self, request, call):
            return await self.inner.run(request, call.derive(owner="search"))

    registry = boot(catalog())
    Paid(FallbackLlm([registry.get("a"), registry.get("b")])).generate("Hi", max_tokens=2)
    assert books(registry) == {"search": (2, 0)}


def test_optional_budgets_apply_to_the_calls_that_have_a_value(boot, catalog, models, books):
    entry = models.entry("{tenant}/a", target="a", tenants=["x"], price={"input": 0, "output": 1_000_000})
    budgets = [{"per": per, "usd": 4, "period": "day", "optional": True} for per in ("tenant", "all")]
    registry = boot(catalog(entry, {"name": "other", "alias": "x/a"}, budgets=budgets))
    assert (answers(registry.get("other")), books(registry)) == (2, {"x": (4, 0), "": (4, 0)})


def test_a_cache_hit_and_a_dry_run_are_free(boot, catalog, books):
    document = catalog({"name": "kept", "alias": "a", "wrap": [{"cache": {"ttl": 60}}]}, usd=2)
    document["plugins"]["cache"] = {}
    registry = boot(document)
    with trace(dry_run=True), pytest.raises(NotSentError):
        registry.get("a").generate("Hi", max_tokens=2)
    assert [registry.get("kept").generate("Hi", max_tokens=2).cost for _ in range(3)] == [2, 0, 0]
    assert books(registry) == {"support": (2, 0)}


def test_a_reload_applies_a_new_amount_to_what_is_spent(boot, catalog, tmp_path):
    registry = boot(catalog())
    assert answers(llm := registry.get("a")) == 5
    (tmp_path / "catalog.yaml").write_text(json.dumps(catalog(usd=14)))
    registry.reload()
    assert answers(llm) == 2


def test_embeddings_are_charged(boot, catalog, models, books):
    models.play(a=Canned.json({"data": [{"index": 0, "embedding": [1.0]}], "usage": {"prompt_tokens": 3}}))
    registry = boot(catalog(keys={"price": {"input": 1_000_000}}))
    registry.get("a").embed("Hello")
    with pytest.raises(QuotaError):
        registry.get("a").embed("Hello, world")
    assert books(registry) == {"support": (3, 0)}


async def test_callers_that_leave_while_they_reserve_are_charged_nothing(boot, catalog, books, tmp_path):
    registry = boot(catalog(usd=100))
    await registry.get("a").agenerate("Hi", max_tokens=2)
    with contextlib.closing(sqlite3.connect(tmp_path / "spend.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        calls = [registry.get("a").agenerate("Hi", max_tokens=2, timeout=0.05) for _ in range(20)]
        assert all(isinstance(error, CallError) for error in await asyncio.gather(*calls, return_exceptions=True))
    assert books(registry) == {"support": (2, 0)}


class Talker(FakeLlm):
    """Notes the methods of its session that are called."""

    @contextlib.asynccontextmanager
    async def open_live(self, config):
        response = await FakeLlm(Answer("Hi", usage=Usage(0, 2))).agenerate("Hi")

        def noting(name):
            return lambda *arguments, **keywords: asyncio.sleep(0, self.requests.append(name))

        async def receive(self):
            yield TurnComplete(response)

        methods = {name: noting(name) for name in LiveSession.__abstractmethods__} | {"receive": receive}
        yield type("Session", (LiveSession,), methods | {"input_audio_type": "audio/odd"})()


async def test_live_sessions_are_refused_or_else_pay_for_each_turn(boot, catalog, books):
    with pytest.raises(InvalidRequestError, match="live_turn_usd"):
        async with boot(catalog(), override={"a": Talker()}).get("a").connect():
            pass
    registry = boot(catalog(live_turn_usd=3), override={"a": Talker()})
    async with registry.get("a").connect() as session:
        await session.send("Hi")
        assert len([event async for event in session]) == 1
        await session.send_audio(b"..")
        await session.send_audio(b"..")
        await session.send("Hi")
        with pytest.raises(QuotaError):
            await session.send("Hi")
    assert books(registry) == {"support": (8, 0)}


@pytest.mark.parametrize(
    ("method", "arguments", "spent"),
    [
        ("send_messages", [[]], 5),
        ("send_audio", [b".."], 5),
        ("end_audio", [], 5),
        ("send_tool_results", [], 5),
        ("interrupt", [], 2),
    ],
)
async def test_what_may_start_a_turn_reserves_and_is_passed_on(boot, catalog, books, method, arguments, spent):
    registry = boot(
        catalog(live_turn_usd=3, budgets=[PER_CUSTOMER[0] | {"usd": 5}]), override={"a": (talker := Talker())}
    )
    with pytest.raises(InvalidRequestError, match="needs that tag"):
        await registry.get("a").connect().__aenter__()
    async with registry.get("a").connect(tags={"customer": "c"}) as session:
        assert len([event async for event in session]) == 1  # a turn that the model began
        await getattr(session, method)(*arguments)
    assert (talker.requests, session.input_audio_type, books(registry)) == ([method], "audio/odd", {"c": (spent, 0)})


def test_the_command_shows_what_is_left(boot, catalog, store, command):
    registry = boot(catalog(budgets=PER_CUSTOMER, store=store))
    registry.get("a").generate("Hi", max_tokens=2, tags={"customer": "c:\x1b[2J"})
    registry.close()
    assert [line.split()[2:] for line in command().splitlines()] == [
        ["USD", "SPENT", "RESERVED", "LEFT", "VALUE"],
        ["4.000000", "2.000000", "0.000000", "2.000000", "c:\\x1b[2J"],
        ["6.000000", "0.000000", "0.000000", "6.000000", "big"],
    ]
    assert [(row["value"], row["left"]) for row in command("new", "--json")] == [("new", 4)]
