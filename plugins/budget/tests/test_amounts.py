"""What is reserved, and what a refusal says. Every token costs a dollar unless a test says otherwise."""

import contextlib
import datetime
import re

import pytest

import modelbay as mb
from modelbay.testing import Answer, FakeLlm

PRICE = {"input": 1e6, "output": 1e6, "search": 1e6}
TOOL, CALL = mb.Tool("look"), mb.ToolCall("id", "look", {})
IMAGE = mb.Media("image/png", b"x" * 9000)
RESULT = mb.Message("tool", (mb.ToolResult("id", "abc", media=[IMAGE]),))
#: A message of two bytes, and one token of output.
HI = 16 + 2 + 1


@pytest.fixture
def fake(boot, catalog):
    """Boots a catalog in which `a` is a fake, and gives that."""

    def fake(*script, price=PRICE, **options):
        return boot(catalog(keys={"price": price}, **options), override={"a": FakeLlm(*script)}).get("a")

    return fake


def may_cost(method, *arguments, **options):
    with pytest.raises(mb.QuotaError) as refused:
        method(*arguments, **options)
    return float(re.search(r"may cost \$([\d,]+\.\d+)", str(refused.value))[1].replace(",", ""))


@pytest.mark.parametrize(
    ("prompt", "options", "tokens"),
    [
        ("Hi", {}, HI),
        ("Hi", {"max_tokens": 8}, HI + 7),
        ("Hi", {"tools": [TOOL]}, HI + 600 + len(TOOL.to_json())),
        ("Hi", {"output": (schema := mb.OutputSchema.of({"type": "object"}))}, HI + 600 + len(schema.to_json())),
        ("Hi", {"tools": [mb.WebSearch()]}, HI + 10 * 11_000),
        ("Hi", {"tools": [mb.WebSearch(max_uses=2)]}, HI + 2 * 11_000),
        ([mb.Message.user("Hi", IMAGE)], {}, HI + 5000),
        ([mb.Message.user("Hi", mb.Media("audio/wav", b"x" * 9))], {}, HI + 5009),
        ([mb.Message.user("Hi", mb.Media("audio/wav", b"x" * 300_000))], {}, HI + 200_000),
        ([mb.Message.user("Hi", mb.Media("text/csv", b"x" * 300_000))], {}, HI + 300_000),
        ([mb.Message.user("Hi", mb.Media("video/mp4", url="https://example.com/a"))], {}, HI + 200_000),
        ([mb.Message.user("Hi"), mb.Message.assistant(CALL), RESULT], {}, HI + 32 + len(CALL.to_json()) + 5005),
    ],
)
def test_every_part_of_a_request_is_reserved_for(fake, prompt, options, tokens):
    assert may_cost(fake(usd=0).generate, prompt, **{"max_tokens": 1, **options}) == tokens


@pytest.mark.parametrize(("cache", "dollars"), [(None, 2 * 18 + 1), ("long", 3 * 18 + 1)])
def test_input_is_reserved_at_the_price_of_a_cache_write(fake, cache, dollars):
    llm = fake(usd=0, price=PRICE | {"cache_write": 2e6, "long_cache_write": 3e6})
    assert may_cost(llm.generate, "Hi", max_tokens=1, cache=cache) == dollars


def test_other_operations_reserve_for_their_input_and_counting_is_free(fake):
    llm = fake(budgets=[{"per": "tag:customer", "usd": 0, "period": "day"}])
    assert llm.count_tokens("two words") == 2
    assert may_cost(llm.embed, ["Hi", "you"], tags={"customer": "c"}) == 4 + 5
    by_tokens, by_search = fake(usd=0, price={"input": 1e6}), fake(usd=0, price={"input": 0, "search": 1000})
    assert may_cost(by_tokens.rerank, "Hi", ["one", "three"]) == 21 + 23
    assert [may_cost(by_search.rerank, "Hi", texts) for texts in (["a"] * 100, ["a"] * 101, ["a" * 50_000])] == [
        1,
        2,
        2,
    ]


def test_what_is_free_needs_no_store_and_what_is_nearly_free_does(fake, tmp_path):
    assert fake("a", usd=0, price={"input": 0, "output": 0}).generate("Hi").text == "a"
    assert not (tmp_path / "spend.db").exists()
    assert may_cost(fake(usd=0, price={"input": 1e-9, "output": 0}).generate, "Hi") == 0


@pytest.mark.parametrize(("usage", "spent"), [(mb.Usage(30, 1), 31), (mb.Usage(3), HI)])
def test_a_charge_may_pass_the_budget_and_half_a_count_is_not_trusted(boot, catalog, books, usage, spent):
    registry = boot(catalog(usd=HI, keys={"price": PRICE}), override={"a": FakeLlm(Answer("Hi", usage=usage))})
    registry.get("a").generate("Hi", max_tokens=1)
    assert books(registry) == {"support": (spent, 0)}


@pytest.mark.parametrize(("usd", "sent"), [(9000, [5096]), (2018, [2000]), (1274, [1256]), (1273, [])])
def test_an_open_ended_answer_gets_its_tokens_on_top_of_input_and_reasoning(fake, usd, sent):
    asked = []
    budgets = [{"per": "all", "usd": 10_000, "period": "day"}, {"per": "owner", "usd": usd, "period": "day"}]
    llm = fake(lambda request: asked.append(request.max_tokens) or "a", budgets=budgets)
    with contextlib.suppress(mb.QuotaError):
        llm.generate("Hi", reasoning_budget=1000)
    assert asked == sent


@pytest.mark.parametrize(
    ("periods", "today", "hours"),
    [(["day"], "2030-01-30", 12), (["month"], "2030-11-29", 36), (["day", "month"], "2030-12-30", 36)],
)
def test_a_refusal_gives_the_time_until_every_spent_budget_is_renewed(fake, monkeypatch, periods, today, hours):
    for module in ("_wrapper", "_books"):
        monkeypatch.setattr(
            f"modelbay_budget.{module}.utc_now", lambda: datetime.datetime.fromisoformat(f"{today}T12Z")
        )
    exact = {"per": "all", "usd": HI, "period": "month"}
    llm = fake(budgets=[exact, *({"per": "owner", "usd": 0, "period": period} for period in periods)])
    with pytest.raises(mb.QuotaError) as refused:
        llm.generate("Hi", max_tokens=1)
    assert refused.value.retry_after == hours * 3600


def test_a_refusal_for_reservations_alone_gives_no_time_and_is_logged_once(fake, caplog):
    llm = fake(Answer("Hel", "lo", gap=1000), usd=HI)
    next(stream := llm.stream("Hi", max_tokens=1))
    for _ in range(2):
        with pytest.raises(mb.QuotaError, match=r"\$19.00 is reserved for other calls") as refused:
            llm.generate("Hi", max_tokens=1)
    stream.close()
    assert (refused.value.retry_after, caplog.text.count("a call is refused")) == (None, 1)


@pytest.mark.parametrize(("usd", "outcomes"), [(100, [["ok"]]), (0, [[]])])
def test_an_outer_wrappers_hook_runs_too_and_always_hears_of_the_end(fake, usd, outcomes):
    async def before_attempt(adapter, request):
        return request, lambda attempts: heard.append([attempt.outcome for attempt in attempts])

    class Outer(mb.Wrapper):
        async def run(self, request, call):
            return await self.inner.run(request, call.derive(before_attempt=before_attempt))

    heard = []
    with contextlib.suppress(mb.QuotaError):
        Outer(fake("a", usd=usd)).generate("Hi", max_tokens=1)
    assert heard == outcomes


def test_a_model_whose_output_is_free_gets_no_max_tokens(fake):
    llm = fake(lambda request: str(request.max_tokens), usd=100, price={"input": 1e6, "output": 0})
    assert llm.generate("Hi").text == "None"
