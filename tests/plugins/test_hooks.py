import pytest

import modelbay
from modelbay import hookimpl
from modelbay._registry import Boot
from modelbay.testing import Canned
from support import acme


def with_plugins(vendor, plugins):
    return {"providers": ["acme"], "plugins": plugins, "models": [acme.entry(vendor)]}


class Recorder(modelbay.Observer):
    def __init__(self):
        self.records, self.closed = [], False

    def on_call(self, record):
        self.records.append(record)

    def close(self):
        self.closed = True

    @hookimpl
    def modelbay_observer(self):
        return self


class Misspelt(Recorder):
    @hookimpl
    def modelbay_secret_stores(self): ...


class WrongArgument(Recorder):
    @hookimpl
    def modelbay_secret_store(self, registry): ...


class Unmarked:
    def modelbay_observer(self): ...


class WrongResult:
    @hookimpl
    def modelbay_observer(self):
        return print


class Raising:
    @hookimpl
    def modelbay_observer(self):
        raise OSError("no collector")


class TakesOverEnv(modelbay.SecretStore):
    scheme = "env"

    def read(self, locator): ...

    @hookimpl
    def modelbay_secret_store(self):
        return self


@pytest.mark.parametrize(
    ("plugin", "words"),
    [
        (Misspelt, "did you mean 'modelbay_secret_store'"),
        (WrongArgument, "registry"),
        (Unmarked, "hookimpl"),
        (WrongResult, "one Observer"),
        (Raising, "no collector"),
        (TakesOverEnv, "claimed by modelbay"),
    ],
)
def test_a_faulty_plugin_is_named_and_leaves_no_hook(tmp_path, plugin, words):
    path = tmp_path / "catalog.yaml"
    path.write_text("providers: [acme]\nplugins: [odd]\nmodels: [{name: a, provider: acme, target: m}]")
    boot = Boot(path, plugins={"acme": acme, "odd": plugin()})
    (problem,) = boot.problems
    assert problem.line == 2 and "'odd'" in problem.cause and words in problem.cause
    assert boot.services.observers == []


def test_an_observer_hears_of_each_call_and_one_that_raises_fails_none(boot_acme, vendor, caplog):
    class Clumsy(Recorder):
        def on_call(self, record):
            raise RuntimeError("oops")

    recorder, unpermitted = Recorder(), Recorder()
    vendor.play(acme.stream("Hi"), Canned.json({"error": "no"}, 400))
    plugins = {"clumsy": Clumsy(), "recorder": recorder, "unpermitted": unpermitted}
    with boot_acme(with_plugins(vendor, ["clumsy", "recorder"]), plugins=plugins) as registry:
        assert list(registry.get("fast").stream("Hi"))[-1].text == "Hi"
        with pytest.raises(modelbay.InvalidRequestError):
            registry.get("fast").generate("Hi")
    assert [(r.name, r.model, r.mode, r.outcome, r.error_type, len(r.attempts)) for r in recorder.records] == [
        ("fast", "acme-1", "stream", "ok", None, 1),
        ("fast", "acme-1", "generate", "failed", "InvalidRequestError", 1),
    ]
    assert recorder.closed and not unpermitted.records and "Clumsy failed" in caplog.text


def test_a_plugins_options_are_validated_by_its_own_model(boot_acme, problems, vendor):
    class Tuned:
        class Options(modelbay.Options):
            level: int

        @hookimpl
        def modelbay_plugin_options(self):
            return self.Options

        @hookimpl
        def modelbay_observer(self, options):
            self.level = options.level

    plugin = Tuned()
    boot_acme(with_plugins(vendor, {"tuned": {"opts": {"level": 3}}}), plugins={"tuned": plugin})
    assert plugin.level == 3
    (problem,) = problems(with_plugins(vendor, [{"tuned": {"opts": {"levle": 3}}}]), plugins={"tuned": plugin})
    assert "'level'" in problem.fix


def test_a_factory_that_fails_is_the_entrys_problem(problems, vendor):
    class Picky:
        @hookimpl
        def modelbay_provider_factory(self):
            def build(target, options):
                raise ValueError(f"{options.api_key.reveal()} may not use {target}")

            return modelbay.ProviderFactory(acme.AcmeOptions, build)

    (problem,) = problems([acme.entry(vendor), {"name": "b", "alias": "fast"}], plugins={"acme": Picky()})
    assert "*** may not use acme-1" in problem.cause
