import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import modelbay
from modelbay import LlmRegistry, UnknownModelError, UsageError
from modelbay.testing import Canned
from support import acme


def build(name):
    return acme.AcmeLlm(name, acme.AcmeOptions())


def test_a_name_is_built_once_under_many_threads():
    built, barrier = [], threading.Barrier(16)

    def slow(name):
        built.append(name)
        time.sleep(0.05)
        return build(name)

    def get(_):
        barrier.wait()
        return registry.get("fast")

    registry = LlmRegistry()
    registry.register("fast", slow)
    with ThreadPoolExecutor(16) as pool:
        assert len(set(pool.map(get, range(16)))) == 1
    assert built == ["fast"]


def test_a_failure_is_not_cached_and_validate_lists_each():
    broken = {"a", "b"}
    registry = LlmRegistry()
    for name in ("a", "b", "c", "d/*"):
        registry.register(name, lambda name: 1 / 0 if name in broken else build(name))
    with pytest.raises(modelbay.CatalogError) as caught:
        registry.validate()
    assert len(caught.value.problems) == 2
    broken.clear()
    registry.validate()
    assert (registry.get("a").model, registry.names()) == ("a", ["a", "b", "c", "d/*"])


def test_misuse_fails_at_once():
    registry = LlmRegistry()
    registry.register("a", build)
    registry.register("nested", lambda name: registry.get("a"))
    registry.register("nothing", lambda name: None)
    for name in ("a", "gemini-.*", "*"):
        with pytest.raises(UsageError):
            registry.register(name, build)
    registry.get("a")
    with pytest.raises(UsageError, match="already been resolved"):
        registry.register("late", build)
    with pytest.raises(UsageError, match="factory of 'nested'"):
        registry.get("nested")
    with pytest.raises(UsageError, match="not a BaseLlm"):
        registry.get("nothing")


@pytest.fixture
def prefixed(boot_acme, vendor):
    prefixes = [acme.entry(vendor, name=name, target=None) for name in ("acme/*", "gem-*", "pick/gpt-*")]
    return boot_acme([*prefixes, acme.entry(vendor, name="acme/big"), acme.entry(vendor, name="v1.5")])


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("acme/m-1.5", "m-1.5"),
        ("acme/org/m:0", "org/m:0"),
        ("gem-2", "gem-2"),
        ("pick/gpt-4", "gpt-4"),
        ("acme/big", "acme-1"),
    ],
)
def test_prefixes_give_targets_and_an_exact_name_wins(prefixed, name, model):
    assert prefixed.get(name).model == model
    assert prefixed.get(name) is prefixed.get(name)


@pytest.mark.parametrize(
    "name",
    [
        "v1x5",
        "acme/",
        "acme/*",
        "acme/../admin",
        "acme/m?x=1",
        "acme/m#x",
        "acme/%2e%2e",
        "acme/a b",
        "acme//etc",
        "acme/m\n",
        "acme/" + "m" * 600,
    ],
)
def test_other_names_never_resolve(prefixed, name):
    with pytest.raises(UnknownModelError):
        prefixed.get(name)


@pytest.mark.parametrize(
    ("name", "nearest"), [("v15", "v1.5"), ("ACME/BIG", "acme/big"), ("amce/gpt-4.1-mini", "acme/gpt-4.1-mini")]
)
def test_an_unknown_name_suggests_the_nearest(prefixed, name, nearest):
    with pytest.raises(UnknownModelError, match=f"Did you mean '{nearest}'"):
        prefixed.get(name)


def test_a_name_stays_one_segment_of_the_url(prefixed, vendor):
    vendor.play(acme.answer())
    prefixed.get("acme/org/m:0").generate("Hi")
    assert vendor.requests[0].path == "/models/org%2Fm%3A0"


def test_models_made_through_a_prefix_are_bounded(prefixed):
    exact, first = prefixed.get("v1.5"), prefixed.get("acme/m0")
    for number in range(1, 1100):
        prefixed.get(f"acme/m{number}")
    assert prefixed.get("acme/m0") is not first
    assert prefixed.get("v1.5") is exact


def test_boot_calls_no_model_and_two_registries_share_nothing(boot_acme, vendor):
    vendor.play(acme.answer())
    one, two = boot_acme([acme.entry(vendor)]), boot_acme([acme.entry(vendor)])
    assert vendor.requests == []
    one.get("fast").generate("Hi")
    two.get("fast").generate("Hi")
    assert vendor.open_connections == 2


def test_a_program_can_register_names_beside_the_catalogs(boot_acme, vendor):
    registry = boot_acme([acme.entry(vendor)], register=lambda registry: registry.register("own", build))
    assert registry.names() == ["fast", "own"]


def test_probes_run_together_and_say_why(vendor):
    class Probed(acme.AcmeLlm):
        async def probe(self):
            return (await self.fetch("GET", self.url(False)))["state"]

    answers = {"up": Canned.json({"state": "listed"}), "gone": Canned.json({"error": "no such model"}, 404)}
    vendor.play(lambda request: answers.get(request.path.rpartition("/")[2], Canned(end="stall")))
    with LlmRegistry() as registry:
        for name in ("slow", "slower", "up", "gone"):
            registry.register(name, lambda name: Probed(name, acme.AcmeOptions(base_url=vendor.url)))
        registry.register("silent", build)
        results = {result.name: (result.ready, result.detail) for result in registry.probe(timeout=2)}
    assert results == {
        "slow": (False, "no answer within 2 s"),
        "slower": (False, "no answer within 2 s"),
        "up": (True, "listed"),
        "gone": (False, "ModelNotFoundError: HTTP 404: no such model"),
        "silent": (None, "this provider has no probe"),
    }
    assert vendor.requests[-1].at - vendor.requests[0].at < 2


def test_closing_reaches_a_factorys_route_and_goes_on_past_a_failure(vendor):
    vendor.play(acme.answer())
    threads_before, closed = set(threading.enumerate()), []
    registry = LlmRegistry()
    registry.register("a", lambda name: modelbay.RetryLlm(acme.AcmeLlm("m", acme.AcmeOptions(base_url=vendor.url))))
    registry.on_close(lambda: 1 / 0)
    registry.on_close(lambda: closed.append(True))
    registry.get("a").generate("Hi")
    with pytest.raises(ZeroDivisionError):
        registry.close()
    assert closed and set(threading.enumerate()) <= threads_before
