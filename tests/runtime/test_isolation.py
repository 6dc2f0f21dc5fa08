"""One call's trouble stays its own: closing, stale connections, slow checks and secrets in errors."""

import asyncio
import copy
import pickle
import threading
import time
import traceback

import pydantic
import pytest

import modelbay as mb
from modelbay.testing import Canned, FakeLlm, isolated_registry
from support.routes import STALL, Models, fails, says, until

KEY = "sk-canary-0123456789"


@pytest.fixture
def models(vendor):
    return Models(vendor)


@pytest.mark.parametrize("from_another_thread", [False, True])
async def test_closing_ends_calls_that_are_sent_queued_or_backing_off(models, boot, from_another_thread):
    models.play(busy=STALL, throttled=fails(429, retry_after=100))
    registry = boot([models.entry("busy", limits={"concurrency": 1}), models.entry("throttled", retries=2)])
    calls = [asyncio.create_task(registry.get(name).agenerate("Hi")) for name in ["throttled", *["busy"] * 4]]
    await until(lambda: len(models.asked) == 2 and registry.health()[1].in_flight == 0)
    await (asyncio.to_thread(registry.close) if from_another_thread else registry.aclose())
    assert {type(error) for error in await asyncio.gather(*calls, return_exceptions=True)} == {mb.UsageError}
    assert len(models.asked) == 2


async def test_a_slot_that_closing_frees_starts_no_queued_call(models, boot, monkeypatch):
    models.play(busy=STALL)
    registry = boot([models.entry("busy", limits={"concurrency": 5})])
    calls = [asyncio.create_task(registry.get("busy").agenerate("Hi")) for _ in range(15)]
    await until(lambda: len(models.asked) == 5)
    loop = asyncio.get_running_loop()
    post = loop.call_soon_threadsafe

    def post_and_dawdle(*args, **options):
        handle = post(*args, **options)
        if threading.current_thread() is not threading.main_thread():
            time.sleep(0.02)  # the closing thread loses its core, and the loop runs on
        return handle

    monkeypatch.setattr(loop, "call_soon_threadsafe", post_and_dawdle)
    await asyncio.to_thread(registry.close)
    assert {type(error) for error in await asyncio.gather(*calls, return_exceptions=True)} == {mb.UsageError}
    assert len(models.asked) == 5


async def test_closing_starts_no_other_member_deep_in_a_route(models, boot, caplog):
    """A cancellation takes one round of the loop for each level, and so arrives after the connection has closed."""
    models.play(first=[says(), STALL])
    routes = [{"name": "level0", "fallback": ["first", "spare"]}]
    routes += [{"name": f"level{depth}", "fallback": [f"level{depth - 1}", "spare"]} for depth in range(1, 12)]
    registry = boot([models.entry("first"), models.entry("spare"), *routes])
    await registry.get("first").agenerate("Hi")
    call = asyncio.create_task(registry.get("level11").agenerate("Hi", timeout=60))
    await until(lambda: len(models.asked) == 2)
    await registry.aclose()
    with pytest.raises(mb.UsageError, match="closed"):
        await call
    assert models.asked == ["first", "first"]
    assert "falls back" not in caplog.text


@pytest.mark.parametrize("end", ["reset", "cut"])
async def test_a_stale_pooled_connection_costs_no_call(models, boot, end):
    llm = boot([models.entry("a")]).get("a")
    await llm.agenerate("Hi")
    models.play(a=[Canned(end=end), says()])
    assert [attempt.outcome for attempt in (await llm.agenerate("Hi")).attempts] == ["ok"]


async def test_a_new_connection_that_breaks_is_not_sent_again(models, boot):
    models.play(a=Canned(end="reset"))
    with pytest.raises(mb.ConnectionFailedError):
        await boot([models.entry("a")]).get("a").agenerate("Hi")
    assert models.asked == ["a"]


async def test_a_slow_check_of_the_output_holds_up_nobody_and_keeps_the_timeout():
    release = threading.Event()

    class Slow(pydantic.BaseModel):
        @pydantic.model_validator(mode="after")
        def wait(self):
            release.wait(60)
            return self

    llm = FakeLlm("{}")
    checked = asyncio.create_task(llm.agenerate("Hi", output=Slow, timeout=0.2))
    assert (await llm.agenerate("Hi")).text == "{}"
    with pytest.raises(mb.CallTimeoutError):
        await checked
    release.set()
    assert type((await llm.agenerate("Hi", output=Slow)).value) is Slow


class City(pydantic.BaseModel):
    name: str


@pytest.mark.parametrize("trip", [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_value_and_its_type_survive_copies(trip):
    request = trip(mb.LlmRequest([mb.Message.user("Hi")], output=City))
    response = FakeLlm('{"name": "Oslo"}').generate(request)
    assert trip(response).value == response.replace(name="other").value == City(name="Oslo")
    assert mb.LlmResponse.from_json(response.to_json()) == response


def everything_in(error):
    return "".join(traceback.TracebackException.from_exception(error, capture_locals=True).format())


@pytest.mark.parametrize("kind", [mb.AuthenticationError, RuntimeError])
def test_an_adapter_without_http_leaks_no_secret_in_its_errors_or_frames(kind, monkeypatch):
    class SdkOptions(mb.Options):
        api_key: mb.Secret

    class Sdk(mb.BaseLlm):
        def __init__(self, model, options):
            super().__init__(model)
            self.options = options

        async def complete(self, request, call):
            key = self.options.api_key.reveal()
            raise kind(f"bad key {key}") from ValueError(key)

    class Plugin:
        @mb.hookimpl
        def modelbay_provider_factory(self):
            return mb.ProviderFactory(SdkOptions, Sdk)

    monkeypatch.setenv("SDK_KEY", KEY)
    entry = {"name": "m", "provider": "sdk", "target": "m", "opts": {"api_key": "env:SDK_KEY"}}
    with isolated_registry([entry], plugins={"sdk": Plugin()}) as registry, pytest.raises(kind) as caught:
        registry.get("m").generate("Hi")
    assert "bad key ***" in str(caught.value)
    assert KEY not in everything_in(caught.value)
    assert kind is mb.AuthenticationError or "in complete" in caught.value.__notes__[0]


def test_a_model_of_the_programs_own_is_named_and_metered(models, boot):
    meter, mine = mb.Meter(list_prices=False), FakeLlm("Hi")

    def register(registry):
        registry.register("mine", lambda name: mine)
        registry.register("again", lambda name: mine)

    registry = boot([models.entry("a")], observers=[meter], register=register)
    assert [registry.get(name).generate("Hi").name for name in ("mine", "again")] == ["mine", "again"]
    assert {name: totals.calls for name, totals in meter.by("name").items()} == {"mine": 1, "again": 1}
