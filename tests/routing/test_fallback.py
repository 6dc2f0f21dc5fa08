import copy
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

import modelbay as mb
from support.routes import Models, fails, says

ROUTE = {"name": "route", "fallback": ["a", "b"]}


class Recorder(mb.Observer):
    def __init__(self):
        self.records = []

    def on_call(self, record):
        self.records.append(record)


@pytest.fixture(params=["catalog", "code"])
def make(request, abc):
    def make(**keys):
        registry = abc(ROUTE, **keys)
        if request.param == "catalog":
            return registry.get("route")
        return mb.FallbackLlm([registry.get("a"), registry.get("b")], name="route")

    return make


async def test_a_healthy_primary_is_the_only_one_asked(models, make, ask):
    assert (await ask(make())).attempts == [("a", "ok")]
    assert models.asked == ["a"]


async def test_the_answer_names_the_route_the_model_and_the_failures(models, make, ask):
    models.play(a=fails(503, "down for repairs"))
    route = make(b={"target": "big-1", "owner": "support"})
    response = (await ask(route)).response
    assert (route.model, response.name, response.model) == ("a", "route", "big-1")
    failed, served = response.attempts
    assert (failed.name, failed.error_type, failed.error) == ("a", "ServerError", "HTTP 503: down for repairs")
    assert (served.name, served.model, served.owner, served.usage.total_tokens) == ("b", "big-1", "support", 5)


def test_blocking_calls_fall_back_too(models, make):
    models.play(a=fails())
    route = make()
    *deltas, response = route.stream("Hello")
    assert route.generate("Hello").text == response.text == "b"
    assert deltas == [mb.TextDelta("b")]


async def test_the_primary_is_tried_again_on_the_next_call(models, make, ask):
    models.play(a=[fails(), says()])
    route = make()
    assert [(await ask(route)).response.text for _ in range(2)] == ["b", "a"]


async def test_one_error_lists_every_cause_in_order(models, abc, ask):
    models.play(a=fails(500, "first"), b=fails(404, "second"), c=fails(429, "third", retry_after=7))
    result = await ask(abc(ROUTE, {"name": "outer", "fallback": ["route", "c"]}).get("outer"))
    assert str(result.error).splitlines() == [
        "every model failed:",
        "  ServerError: a: HTTP 500: first",
        "  ModelNotFoundError: b: HTTP 404: second. Check the entry's `target`, and the path of its `base_url`",
        "  RateLimitError: c: HTTP 429: third",
    ]
    assert [error.status for error in result.error.errors] == [500, 404, 429]
    assert result.error.retry_after == 7
    assert result.attempts == [("a", "failed"), ("b", "failed"), ("c", "failed")]


async def test_each_member_has_its_own_settings_headers_and_key(models, make, ask):
    models.play(a=fails())
    own = {
        "settings": {"temperature": 0.1, "seed": 1},
        "opts": {"api_key": "literal:key-a", "headers": {"x-team": "a"}},
    }
    await ask(make(a=own, b={"settings": {"temperature": 0.9}}), top_p=0.5, extra={"a": {"private": True}})
    first, second = models.vendor.requests
    assert (first.json["temperature"], first.json["top_p"], first.json["private"]) == (0.1, 0.5, True)
    assert (second.json["temperature"], second.json["top_p"]) == (0.9, 0.5)
    assert not {"seed", "private"} & second.json.keys()
    assert not {"authorization", "x-team"} & second.headers.keys()


async def test_what_one_attempt_rewrites_reaches_neither_the_next_nor_the_caller(models, boot, ask):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    history = [
        mb.Message.user("Hello"),
        mb.Message("assistant", (mb.ToolCall("fn.lookup:0", "look", {}),)),
        mb.Message("tool", (mb.ToolResult("fn.lookup:0", "sunny"),)),
    ]
    request = mb.LlmRequest(history, tools=[mb.Tool(name="look", description="", parameters=schema, strict=True)])
    before = request.to_json(), copy.deepcopy(schema)
    settings = {"extra": {"a": {"nested": {"x": 1}}}}
    first = models.entry("a", provider="openai", settings=settings, opts={"api": "chat", "api_key": "literal:k"})
    registry = boot([first, models.entry("b"), ROUTE])
    models.play(a=fails())
    await ask(registry.get("route"), request.replace(extra={"a": {"nested": {"y": 2}}}))
    await ask(registry.get("b"), request)
    rewritten, after_failure, direct = (received.json for received in models.vendor.requests)
    assert rewritten["tools"][0]["function"]["parameters"] != schema
    assert after_failure == direct
    assert (request.to_json(), schema) == before
    assert registry.get("a").policy.settings.extra == {"openai": {"nested": {"x": 1}}}


async def test_observers_hear_once_of_the_whole_call(models, boot, ask):
    models.play(a=fails())
    recorder = Recorder()
    registry = boot([models.entry("a"), models.entry("b"), ROUTE], observers=[recorder])
    await ask(registry.get("route"))
    await ask(mb.FallbackLlm([registry.get("a"), registry.get("b")]))
    assert [(r.name, r.model, len(r.attempts)) for r in recorder.records] == [("route", "b", 2), ("a+b", "b", 2)]


@pytest.mark.parametrize(
    "route",
    [
        {"fallback": ["a", "b"]},
        {"fallback": ["inner", "b"]},
        {"balance": ["a", "b"]},
        {"hedge": ["a", "b"], "hedge_after": 100},
    ],
)
async def test_nobody_sits_through_a_long_back_off_with_another_model_at_hand(models, abc, ask, waits, route):
    models.play(a=fails(429, retry_after=30))
    registry = abc({"name": "inner", "alias": "a"}, {"name": "route", **route}, retries=2)
    assert (await ask(registry.get("route"))).attempts == [("a", "failed"), ("b", "ok")]
    assert waits == []


async def test_the_back_off_is_waited_out_if_the_fallback_fails_too(models, make, ask, waits):
    models.play(a=[fails(429, retry_after=30), says()], b=fails())
    assert (await ask(make(a={"retries": 2}))).attempts == [("a", "failed"), ("b", "failed"), ("a", "ok")]
    assert waits[0] >= 29


async def test_the_back_off_is_waited_out_if_the_fallback_cannot_take_the_request(models, make, ask, waits):
    models.play(a=[fails(429, retry_after=30), says()])
    result = await ask(make(a={"retries": 2}, b={"capabilities": {"sampling": False}}), temperature=0)
    assert result.attempts == [("a", "failed"), ("a", "ok")]


async def test_an_alias_has_the_policy_of_its_target(models, abc, ask, waits):
    models.play(real=fails())
    keys = {"target": "real", "retries": 1, "settings": {"seed": 7}}
    routes = {"name": "other", "alias": "a"}, {"name": "route", "fallback": ["other", "b"]}
    await ask(abc(*routes, a=keys).get("route"))
    assert models.asked == ["real", "real", "b"]
    assert models.vendor.requests[0].json["seed"] == 7


async def test_a_member_may_come_from_a_prefix(vendor, boot, ask):
    models = Models(vendor)
    models.play(one=fails())
    registry = boot([models.entry("acme/*", target=None), {"name": "route", "fallback": ["acme/one", "acme/two"]}])
    assert (await ask(registry.get("route"))).attempts == [("acme/one", "failed"), ("acme/two", "ok")]


def test_a_loop_is_a_boot_error_that_shows_the_chain(abc):
    routes = {"name": "x", "fallback": ["a", "y"]}, {"name": "y", "balance": ["b", "z"]}, {"name": "z", "alias": "x"}
    with pytest.raises(mb.CatalogError, match="x -> y -> z -> x"):
        abc(*routes)


class Live(mb.BaseLlm):
    def __init__(self, model, error=None):
        super().__init__(model)
        self.error = error
        self.opened = 0

    async def complete(self, request, call):
        raise NotImplementedError

    @asynccontextmanager
    async def open_live(self, config):
        self.opened += 1
        if self.error:
            raise self.error
        yield SimpleNamespace(model=self.model)


@pytest.mark.parametrize(
    "wrap",
    [
        mb.FallbackLlm,
        mb.BalanceLlm,
        lambda members: mb.HedgeLlm(members, 0),
        lambda members: mb.RouterLlm(members, lambda request: "second"),
        lambda members: mb.RetryLlm(mb.LimitedLlm(mb.FallbackLlm(members), mb.Limits(concurrency=1))),
    ],
)
async def test_connect_goes_to_the_primary_and_never_fails_over(wrap):
    first, second = Live("first"), Live("second")
    route = wrap([first, second])
    async with route.connect() as live:
        assert live.model == "first"
    first.error = mb.ServerError("down")
    with pytest.raises(mb.ServerError):
        await route.connect().__aenter__()
    assert (first.opened, second.opened) == (2, 0)


@pytest.mark.parametrize(
    ("build", "complaint"),
    [
        (lambda llm: mb.FallbackLlm([]), "one or more models"),
        (lambda llm: mb.FallbackLlm(llm), "one or more models"),
        (lambda llm: mb.FallbackLlm([llm, "backup"]), "not their names"),
        (lambda llm: mb.RetryLlm(llm, -1), "retries is a number"),
        (lambda llm: mb.RetryLlm(llm, "2"), "retries is a number"),
        (lambda llm: mb.RetryLlm(llm, float("inf")), "retries is a number"),
        (lambda llm: mb.BalanceLlm({}), "one or more models"),
        (lambda llm: mb.HedgeLlm([llm], float("nan")), "after is a number"),
        (lambda llm: mb.BalanceLlm({llm: -1}), "a weight is a number"),
        (lambda llm: mb.BalanceLlm({llm: 0}), "no member has a weight"),
        (lambda llm: mb.RouterLlm([llm, llm], str), "the same name"),
        (lambda llm: mb.RouterLlm([llm], "a"), "is a function"),
        (lambda llm: mb.Limits(concurrency=0), "concurrency is a whole number"),
        (lambda llm: mb.LimitedLlm(llm, {"concurrency": 1}), "given as Limits"),
    ],
)
def test_bad_arguments_are_explained(build, complaint):
    with pytest.raises(mb.UsageError, match=complaint):
        build(Live("a"))
