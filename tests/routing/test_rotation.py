"""After a 401 the secret is read again, once."""

import asyncio
import threading

import pytest

import modelbay as mb
from support.routes import fails, says, until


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
    return [
        request.headers["authorization"].removeprefix("Bearer ")
        for request in models.vendor.requests
        if "authorization" in request.headers
    ]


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
async def test_a_key_that_is_still_wrong_is_not_retried_and_falls_back(models, route, key, ask, change, sent):
    change(key)
    assert [attempt.error_type for attempt in (await ask(route)).response.attempts] == ["AuthenticationError", None]
    assert keys_sent(models) == sent


async def test_the_error_says_when_the_key_could_not_be_read_again(route, key, ask):
    key.unlink()
    assert "Reading file:key again failed: No such file" in (await ask(route)).response.attempts[0].error


async def test_a_store_that_hangs_is_asked_once_and_holds_up_no_other_model(models, boot):
    release, rereads = threading.Event(), []

    class Hanging(mb.SecretStore):
        scheme = "hang"

        def read(self, locator):
            return "old-key"

        def reread(self, locator):
            rereads.append(locator)
            release.wait(60)
            return "old-key"

    class Plugin:
        @mb.hookimpl
        def modelbay_secret_store(self):
            return Hanging()

    models.play(a=fails(401))
    entries = [models.entry("a", opts={"api_key": "hang:key"}), models.entry("b")]
    catalog = {"providers": ["openai-compatible"], "plugins": ["hang"], "models": entries}
    registry = boot(catalog, plugins={"hang": Plugin()})
    refused = [asyncio.create_task(registry.get("a").agenerate("Hello")) for _ in range(40)]
    await until(lambda: len(models.asked) == 40)
    assert (await registry.get("b").agenerate("Hello")).text == await asyncio.to_thread(str, "b")
    assert rereads == ["key"]
    release.set()
    assert {type(error) for error in await asyncio.gather(*refused, return_exceptions=True)} == {mb.AuthenticationError}
