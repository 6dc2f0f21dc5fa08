import asyncio

import pytest

import modelbay as mb
from support.routes import fails


def by_length(request):
    return "a" if len(request.messages[-1].text) < 10 else "sturdy"


async def by_length_later(request):
    await asyncio.sleep(0)
    return by_length(request)


@pytest.fixture
def catalog(abc, monkeypatch):
    monkeypatch.setattr("support.routes.by_length", by_length, raising=False)

    def catalog(choose="support.routes:by_length"):
        sturdy = {"name": "sturdy", "fallback": ["b", "c"]}
        return abc(sturdy, {"name": "route", "router": ["a", "sturdy"], "choose": choose})

    return catalog


@pytest.mark.parametrize("choose", [None, by_length, by_length_later], ids=["catalog", "function", "coroutine"])
async def test_the_function_chooses_and_routes_nest(models, catalog, ask, choose):
    models.play(b=fails())
    registry = catalog()
    router = mb.RouterLlm([registry.get("a"), registry.get("sturdy")], choose) if choose else registry.get("route")
    assert (await ask(router, "Short")).attempts == [("a", "ok")]
    assert (await ask(router, "Rather longer")).attempts == [("b", "failed"), ("c", "ok")]


async def test_the_failure_of_the_chosen_member_is_the_routers(models, catalog, ask):
    models.play(a=fails())
    assert type((await ask(catalog().get("route"), "Short")).error) is mb.ServerError
    assert models.asked == ["a"]


@pytest.mark.parametrize("choice", ["c", None, ["small"]])
def test_a_choice_outside_the_members_is_refused_before_any_request(models, abc, choice):
    registry = abc()
    router = mb.RouterLlm({"small": registry.get("a"), "large": registry.get("b")}, lambda request: choice)
    with pytest.raises(mb.UnknownModelError, match="may choose: small, large"):
        router.generate("Hello")
    assert models.asked == []


async def test_the_callers_timeout_covers_the_choice(abc, ask):
    router = mb.RouterLlm([abc().get("a")], lambda request: asyncio.Event().wait())
    assert (await ask(router, timeout=0.01)).error.phase == "caller"


@pytest.mark.parametrize(
    ("choose", "cause"),
    [("support.routes:absent", "cannot import"), ("support.routes:USAGE", "is no function"), (None, "has no `choose`")],
)
def test_a_wrong_function_fails_the_boot(catalog, choose, cause):
    with pytest.raises(mb.CatalogError, match=cause):
        catalog(choose)
