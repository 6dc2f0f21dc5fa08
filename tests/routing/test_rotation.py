"""After a 401 the secret is read again, once."""

import asyncio

import pytest

import modelbay as mb
from support.routes import fails, says


@pytest.fixture
def key(tmp_path):
    (tmp_path / "key").write_text("old-key")
    return tmp_path / "key"


@pytest.fixture
def route(abc, models, key):
    models.play(
        a=lambda request: says()(request) if request.headers["authorization"] == "Bearer new-key" else fails(401)
    )
    own = {"retries": 2, "opts": {"api_key": "file:key"}}
    return abc({"name": "route", "fallback": ["a", "b"]}, a=own).get("route")


def keys_sent(models):
    return [request.headers["authorization"].removeprefix("Bearer ") for request in models.vendor.requests]


async def test_a_rotated_key_needs_no_restart(models, route, key, ask):
    key.write_text("new-key")
    assert [(await ask(route)).attempts for _ in range(2)] == [[("a", "ok")]] * 2
    assert keys_sent(models) == ["old-key", "new-key", "new-key"]


async def test_every_call_in_flight_gets_the_new_key(route, key, ask):
    key.write_text("new-key")
    assert {result.response.text for result in await asyncio.gather(*(ask(route) for _ in range(20)))} == {"a"}


@pytest.mark.parametrize(
    ("change", "sent"),
    [
        (lambda key: None, ["old-key"]),
        (lambda key: key.unlink(), ["old-key"]),
        (lambda key: key.write_text("wrong-key"), ["old-key", "wrong-key"]),
    ],
    ids=["same", "gone", "wrong again"],
)
async def test_a_key_that_is_still_wrong_is_neither_retried_nor_fallen_back_from(models, route, key, ask, change, sent):
    change(key)
    assert type((await ask(route)).error) is mb.AuthenticationError
    assert keys_sent(models) == sent
