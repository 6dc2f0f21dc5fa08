"""Reloads, and who closes what."""

import asyncio
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import modelbay
from modelbay import CatalogError, Options, ProviderFactory, hookimpl
from modelbay.testing import Canned, FakeLlm
from support import acme
from support.waiting import eventually


class Closing(modelbay.BaseLlm):
    """Answers with its target, unless it was closed before or during the call."""

    closed = False

    async def complete(self, request, call):
        await asyncio.sleep(0.002)
        while request.messages[0].text == "wait" and not self.plugin.go.is_set():
            self.plugin.waiting.set()
            await asyncio.sleep(0.002)
        assert not self.closed
        return modelbay.LlmResponse(modelbay.Message.assistant(self.model), modelbay.FinishReason.STOP)

    def close(self):
        self.closed = True


class Watcher(modelbay.Observer):
    def __init__(self):
        self.names, self.closed = [], False

    def on_call(self, record):
        self.names.append(record.name)

    def close(self):
        self.closed = True


class Makes:
    def __init__(self):
        self.made, self.go, self.waiting = [], threading.Event(), threading.Event()

    @hookimpl
    def modelbay_provider_factory(self):
        return ProviderFactory(Options, self.build, require_usage=False)

    def build(self, target, options):
        self.made.append(Closing(target))
        self.made[-1].plugin = self
        return self.made[-1]

    def open(self):
        return sorted(llm.model for llm in self.made if not llm.closed)


class Watches:
    class Options(Options):
        level: int = 0

    def __init__(self):
        self.made = []

    @hookimpl
    def modelbay_plugin_options(self):
        return self.Options

    @hookimpl
    def modelbay_observer(self):
        self.made.append(Watcher())
        return self.made[-1]


def catalog(target, *more, level=0, **keys):
    models = [{"name": "m", "provider": "p", "target": target, **keys}, {"name": "p/*", "provider": "p"}, *more]
    return {"providers": ["p"], "plugins": {"watch": {"opts": {"level": level}}}, "models": models}


BROKEN = {"name": "bad", "alias": "missing"}


@pytest.fixture
def plugins():
    return {"p": Makes(), "watch": Watches()}


@pytest.fixture
def registry(plugins):
    with modelbay.load(catalog("old"), plugins=plugins) as registry:
        yield registry


def test_held_models_and_routes_in_code_follow(registry, plugins):
    llm, prefixed = registry.get("m"), registry.get("p/x")
    route = modelbay.FallbackLlm([llm, FakeLlm("spare")])
    registry.reload(catalog("new", {"name": "added", "alias": "m"}, capabilities={"tools": False}))
    assert (llm.model, llm.capabilities.tools, llm.primary.model) == ("new", False, "new")
    assert [each.generate("Hi").text for each in (llm, route, prefixed)] == ["new", "new", "x"]
    assert registry.get("m") is llm and registry.get("p/x") is prefixed and "added" in registry
    assert plugins["p"].open() == ["new", "x"]


def test_a_broken_catalog_changes_nothing(registry, plugins):
    with pytest.raises(CatalogError, match="missing"):
        registry.reload(catalog("new", BROKEN, level=1))
    assert registry.get("m").generate("Hi").text == "old" and plugins["p"].open() == ["old"]
    assert [watcher.closed for watcher in plugins["watch"].made] == [False, True]
    registry.reload()
    assert registry.get("m").model == "old"


def test_a_name_that_is_gone_fails_until_it_is_back(registry):
    registry.reload(catalog("old", {"name": "a", "alias": "m"}))
    llm = registry.get("a")
    registry.reload(catalog("old"))
    with pytest.raises(modelbay.UnknownModelError):
        llm.generate("Hi")
    registry.reload(catalog("new", {"name": "a", "alias": "m"}))
    assert llm.generate("Hi").text == "new"


@pytest.mark.parametrize(("name", "model"), [("m", "old"), ("p/x", "x")])
def test_a_call_in_flight_finishes_before_its_model_is_closed(registry, plugins, name, model):
    with ThreadPoolExecutor() as pool:
        call = pool.submit(registry.get(name).generate, "wait")
        plugins["p"].waiting.wait()
        registry.reload(catalog("new"))
        plugins["p"].go.set()
        assert call.result().text == model
    assert eventually(lambda: plugins["p"].open() == sorted({"new", model} - {"old"}))


def test_plugins_keep_their_services_until_their_options_change(plugins):
    own, callers = FakeLlm("own"), Watcher()
    options = {"register": lambda registry: registry.register("own", lambda name: own), "observers": [callers]}
    with modelbay.load(catalog("old"), plugins=plugins, **options) as registry:
        for level in (0, 1):
            registry.reload(catalog("new", level=level))
            registry.get("m").generate("Hi")
            own.generate("Hi")
        assert [(each.names, each.closed) for each in plugins["watch"].made] == [
            (["m", "own"], True),
            (["m", "own"], False),
        ]
        assert registry.get("own") is own and len(callers.names) == 4 and not callers.closed
        with pytest.raises(CatalogError, match="register"):
            registry.reload(catalog("new", {"name": "own", "alias": "m"}))
    assert callers.closed and plugins["watch"].made[1].closed


def test_limits_carry_over_and_change_only_at_a_swap(registry):
    registry.reload(catalog("old", limits={"requests_per_minute": 1}))
    llm = registry.get("m")
    llm.generate("Hi")
    registry.reload(catalog("new", limits={"requests_per_minute": 1}))
    with pytest.raises(CatalogError):
        registry.reload(catalog("new", BROKEN, limits={"requests_per_minute": 2}))
    with pytest.raises(modelbay.RateLimitError):
        llm.generate("Hi", timeout=10)
    registry.reload(catalog("new", limits={"requests_per_minute": 2}))
    assert llm.generate("Hi", timeout=10).text == "new"


def test_circuits_and_connections_carry_over_and_secrets_are_read_again(boot_acme, vendor, tmp_path):
    (tmp_path / "key").write_text("first-key")
    vendor.play(acme.answer())
    registry = boot_acme([acme.entry(vendor, {"api_key": "file:key"})])
    registry.get("fast").generate("Hi")
    (tmp_path / "key").write_text("second-key")
    registry.reload()
    registry.get("fast").generate("Hi")
    assert (vendor.requests[1].headers["x-acme-key"], vendor.open_connections) == ("second-key", 1)
    vendor.play(Canned.json({"error": "slow down"}, 429, headers={"retry-after": "600"}))
    with pytest.raises(modelbay.RateLimitError):
        registry.get("fast").generate("Hi")
    registry.reload()
    assert [health.circuit for health in registry.health()] == ["open"]


def test_agents_are_reloaded_and_can_stop_a_reload(plugins, tmp_path):
    agent = tmp_path / "root_agent.yaml"
    agent.write_text("name: helper\nmodel: a\ninstruction: Help")
    with modelbay.load(catalog("old", {"name": "a", "alias": "m"}), plugins=plugins, agents=agent) as registry:
        with pytest.raises(CatalogError, match="'helper' uses the model 'a'"):
            registry.reload(catalog("new"))
        assert registry.agents["helper"].generate("Hi").text == "old"
        agent.write_text("name: helper\nmodel: p/x\ninstruction: Help")
        registry.reload(catalog("new"))
        assert registry.agents["helper"].generate("Hi").text == "x"


def test_reloads_under_load_fail_no_call(registry, plugins):
    done, answers = threading.Event(), set()
    held = registry.get("m")

    def from_a_thread(number):
        while not done.is_set():
            answers.add(list(held.stream("Hi"))[-1].text)
            assert registry.get(f"p/{number}").generate("Hi").text == str(number)

    async def from_a_task():
        while not done.is_set():
            answers.add((await registry.get("m").agenerate("Hi")).text)

    async def from_tasks():
        await asyncio.gather(*(from_a_task() for _ in range(20)))

    with ThreadPoolExecutor(5) as pool:
        callers = [pool.submit(asyncio.run, from_tasks()), *(pool.submit(from_a_thread, n) for n in range(4))]
        try:
            for number in range(100):
                if number % 3 == 1:
                    with pytest.raises(CatalogError):
                        registry.reload(catalog("broken", BROKEN))
                else:
                    registry.reload(catalog(f"v{number}", level=number // 10, limits={"concurrency": 8}))
                    assert held.generate("Hi").text == f"v{number}"
        finally:
            done.set()
        for caller in callers:
            caller.result()
    assert len(answers) > 10 and "broken" not in answers
    assert eventually(lambda: plugins["p"].open() == ["0", "1", "2", "3", "v99"])


def test_reloads_leave_nothing_behind(boot_acme, vendor):
    vendor.play(acme.answer())
    registry = boot_acme([acme.entry(vendor, limits={"concurrency": 2}), acme.entry(vendor, name="p/*", target=None)])
    counts = []
    for _ in range(2):
        for _ in range(50):
            registry.reload()
            registry.get("p/x").generate("Hi")
        vendor.requests.clear()
        gc.collect()
        counts.append(len(gc.get_objects()))
    assert counts[1] - counts[0] < 50


def test_a_failed_load_closes_what_it_made_and_only_that(plugins):
    callers = Watcher()
    with pytest.raises(CatalogError):
        modelbay.load(catalog("old", BROKEN), plugins=plugins, observers=[callers])
    assert [llm.closed for llm in plugins["p"].made] == [True]
    assert plugins["watch"].made[0].closed and not callers.closed


def test_an_evicted_model_is_closed_and_its_holder_gets_another(registry, plugins):
    first = registry.get("p/first")
    for number in range(1100):
        registry.get(f"p/{number}")
    assert len(plugins["p"].open()) == 1025 and "first" not in plugins["p"].open()
    assert first.generate("Hi").text == "first"


def test_a_held_model_has_the_profile_and_capabilities_of_its_entry():
    entry = {"name": "m", "provider": "anthropic", "target": "claude-sonnet-5-6", "opts": {"api_key": "literal:k"}}
    catalog = [entry | {"profile": {"max_continuations": 3}}, {"name": "other", "alias": "m"}]
    with modelbay.load(catalog) as registry:
        llm = registry.get("other")
        assert (llm.profile.max_continuations, llm.capabilities.image) == (3, True)
        registry.reload([entry | {"profile": {"max_continuations": 4, "capabilities": {"image": False}}}, catalog[1]])
        assert (llm.profile.max_continuations, llm.capabilities.image) == (4, False)
