"""`extends`, providers' defaults, keys on routes, catalogs as data, and overrides."""

import datetime
import subprocess
import sys
from pathlib import Path

import pytest

import modelbay
from modelbay import CatalogError, Price, Settings, Timeouts
from modelbay.testing import Answer, FakeLlm, isolated_registry
from support import acme

BASE = """\
providers:
  acme:
    opts: {api_version: one, verbose: true}
    timeout: 30
    owner: base
    price: {input: 1, output: 2, cached: 0.5}
    settings: {temperature: 0, max_tokens: 9}
models:
  - {name: fast, provider: acme, target: small, retries: 7}
  - {name: "{tenant}/m", tenants: [a, b], provider: acme, target: shared}
  - {name: default, alias: fast}
"""


@pytest.fixture
def base(tmp_path):
    def write(text=BASE, name="base.yaml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    return write


def test_entries_are_replaced_whole_and_providers_merge(base, boot_acme):
    base()
    registry = boot_acme("""
        extends: base.yaml
        providers: {acme: {opts: {api_version: two}, timeout: {idle: 5}, owner: null}}
        models:
          - {name: fast, provider: acme, target: large, price: {input: 3, output: 4}, settings: {temperature: null}}
          - {name: b/m, provider: acme, target: own}
    """)
    fast = registry.get("default").primary
    assert (fast.model, fast.options.api_version, fast.options.verbose) == ("large", "two", True)
    assert (fast.policy.price, fast.policy.settings) == (Price(3, 4), Settings(max_tokens=9))
    assert (fast.policy.timeout, fast.policy.owner) == (Timeouts(total=30, idle=5), None)
    assert registry.catalog.find("fast").retries == 2
    assert [registry.get(name).model for name in ("a/m", "b/m")] == ["shared", "own"]


def test_what_is_replaced_needs_no_provider_or_variable(base, boot_acme, problems):
    base("- {name: a, provider: absent, target: '${T_UNSET}'}\n- {name: b, provider: acme, target: m}")
    assert boot_acme("extends: base.yaml\nmodels: [{name: a, provider: acme, target: x}]").get("a").model == "x"
    (problem,) = problems("extends: base.yaml\nmodels: [{name: a, provider: other, target: x}]")
    assert "not permitted" in problem.cause


def test_a_name_that_nearly_replaces_a_bases_is_an_error(base, problems):
    base()
    (problem,) = problems("extends: base.yaml\nmodels: [{name: Fast, provider: acme, target: x}]")
    assert "looks like the base's 'fast'" in problem.cause


def test_problems_name_their_own_file_and_line(base, problems):
    base(BASE.replace("verbose", "verbos").replace("retries: 7", "retries: x").replace("timeout: 30", "timeout: y"))
    found = problems("extends: base.yaml\nproviders: {acme: {opts: {ratio: z}}}\nmodels: [{name: c, alias: nothing}]")
    places = {(Path(problem.file).name, problem.line) for problem in found}
    assert places == {("base.yaml", 3), ("base.yaml", 4), ("base.yaml", 9), ("catalog.yaml", 2), ("catalog.yaml", 3)}
    assert len(found) == 5


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("extends: catalog.yaml", "a loop"),
        ("extends: ./base.yaml", "a loop"),
        ("extends: bsae.yaml", "'base.yaml'"),
        ("extends: [a.yaml]", "one catalog"),
        ("extends:", "one catalog"),
        ("extends: ${B_UNSET}", "B_UNSET is not set"),
        ("", "holds no catalog"),
        ("providers: [acme]", "no list of models"),
    ],
)
def test_a_wrong_base_is_an_error(base, problems, text, words):
    base(text)
    (problem,) = problems("extends: base.yaml")
    assert words in str(problem)


def test_paths_are_relative_to_the_file_that_they_stand_in(base, boot, tmp_path):
    class Options(modelbay.Options):
        key: modelbay.Secret
        one: modelbay.LocalPath
        two: modelbay.LocalPath

    class Provider:
        @modelbay.hookimpl
        def modelbay_provider_factory(self):
            return modelbay.ProviderFactory(Options, self.build)

        def build(self, target, options):
            self.options = options
            return FakeLlm()

    base("right", "shared/a.key")
    base("wrong", "a.key")
    base("providers: {p: {opts: {key: 'file:{tenant}.key', one: '${ONE_UNSET:-x}'}}}", "shared/base.yaml")
    entry = {"name": "{tenant}", "tenants": ["a"], "provider": "p", "target": "m", "opts": {"two": "y"}}
    boot({"extends": "shared/base.yaml", "models": [entry]}, plugins={"p": (provider := Provider())})
    options = provider.options
    assert (options.key.reveal(), options.one, options.two) == ("right", tmp_path / "shared/x", tmp_path / "y")


def test_explain_says_where_each_value_came_from(base, tmp_path):
    base("providers:\n  local: {timeout: 9}\nmodels:\n  - {name: m, provider: local, target: t}")
    base("extends: base.yaml\nproviders: {local: {retries: 1}}", "catalog.yaml")
    shown = subprocess.check_output([sys.executable, "-m", "modelbay", "explain", "m"], cwd=tmp_path, text=True)
    assert "(base.yaml:4)" in shown and "timeout: 9  (base.yaml:2)" in shown and "retries: 1  (catalog.yaml:2)" in shown


def test_a_routes_settings_lie_between_the_callers_and_the_members(ask):
    fake = FakeLlm("Hi")
    catalog = """
    - {name: m, provider: fake, target: m, settings: {temperature: 1, seed: 1, top_k: 1}}
    - {name: triage, alias: m, settings: {temperature: 0, seed: 2}, timeout: 60}
    - {name: hasty, fallback: [m], timeout: 0.05}
    """
    with isolated_registry(catalog, fakes={"m": fake}) as registry:
        ask(registry.get("triage"), seed=3)
        assert (fake.requests[0].temperature, fake.requests[0].seed, fake.requests[0].top_k) == (0, 3, 1)
        fake.play(Answer("Late", delay=60))
        with pytest.raises(modelbay.CallError, match=r"CallTimeoutError|0.05"):
            ask(registry.get("hasty"))


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("{name: a, alias: m, settings: {seed: 1}}", "cannot use its `settings` with 'm'"),
        ("{name: 'p/*', provider: acme, settings: {seed: 1}}", "'p/*' cannot use its `settings`"),
        ("{name: 'p/*', provider: acme, profile: {colour: red}}", "`profile` of 'p/*'"),
        ("{name: a, provider: acme, target: m, profile: {colour: red}}", "`profile` of 'a'"),
        ("{name: a, alias: m, timeout: {idle: 5}}", "only be a total"),
        ("{name: a, alias: m, settings: {extra: {amce: {x: 1}}}}", "'amce'"),
    ],
)
def test_settings_and_profiles_are_checked_at_boot(problems, entry, words):
    (problem,) = problems(f"- {{name: m, provider: acme, target: m}}\n- {entry}")
    assert words in problem.cause and problem.line == 2


def test_an_offline_check_tries_settings_and_warns_of_a_retiring_target(tmp_path):
    soon = datetime.date.today() + datetime.timedelta(days=9)
    (tmp_path / "catalog.yaml").write_text(f"""\
providers: {{openai: {{opts: {{api_key: "env:K_UNSET"}}}}}}
models:
- {{name: a, provider: openai, target: m, profile: {{retires: {soon}}}}}
- {{name: b, provider: openai, target: m, capabilities: {{sampling: false}}, settings: {{temperature: 0}}}}
""")
    command = [sys.executable, "-m", "modelbay", "check", "--offline"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert f"catalog.yaml:3: 'm', the target of 'a', retires on {soon}" in done.stderr
    assert done.returncode == 1 and "1 problem" in done.stderr and "4: 'b' cannot use its `settings`" in done.stderr


def test_a_misspelt_scope_of_extra_is_refused_and_a_stranger_is_logged(acme_llm, vendor, caplog):
    vendor.play(acme.answer())
    llm = acme_llm()
    with pytest.raises(modelbay.InvalidRequestError, match="Did you mean 'acme'"):
        llm.generate("Hi", extra={"amce": {"x": 1}})
    llm.generate("Hi", extra={"acme": {"x": 1}, "fast": {"y": 2}, "openai": {"z": 3}, "fast2": {"z": 3}})
    assert "'fast2'" in caplog.text and "openai" not in caplog.text
    assert [request.json.keys() & {"x", "y", "z"} for request in vendor.requests] == [{"x", "y"}]


def test_a_catalog_can_be_data(vendor):
    vendor.play(acme.answer())
    data = [acme.entry(vendor, {"api_key": modelbay.Secret.of("from-a-database"), "api_version": 2}, target=7)]
    with modelbay.load(data, plugins={"acme": acme}) as registry:
        registry.get("fast").generate("Hi")
        assert (registry.get("fast").model, registry.get("fast").primary.options.api_version) == ("7", "2")
    assert vendor.requests[0].headers["x-acme-key"] == "from-a-database"


def looped():
    data = []
    data.append(data)
    return data


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ([{"name": "a", "provider": "acme", "target": "m", "retries": "x"}], "<data>[0].retries: `retries`"),
        ([{"name": object()}], "<data>[0].name: a catalog cannot hold"),
        ({1: 2}, "a key is not text"),
        ([], "no list of models"),
        (looped(), "contain itself"),
    ],
)
def test_a_problem_in_data_gives_its_path(data, words):
    with pytest.raises(CatalogError) as caught:
        modelbay.load(data, plugins={"acme": acme})
    assert words in str(caught.value)


def test_a_host_gets_an_options_schema_with_secrets_marked():
    with modelbay.load({"providers": ["acme"], "models": []}, plugins={"acme": acme}) as registry:
        fields = registry.options_schema("acme")["properties"]
        assert fields["api_key"]["writeOnly"] and "writeOnly" not in fields["api_version"]
        with pytest.raises(modelbay.UsageError, match="not permitted"):
            registry.options_schema("openai")


def test_an_override_needs_no_secret_variable_or_provider(boot):
    catalog = """
    providers: {absent: {opts: {url: "${U_UNSET}"}}, openai: {opts: {api_key: "env:K_UNSET"}}}
    models:
      - {name: fast, provider: absent, target: "${T_UNSET}", owner: sales, settings: {seed: 4}}
      - {name: "openai/*", provider: openai}
      - {name: top, fallback: [fast, openai/x]}
    """
    fake, meter = FakeLlm("Hi"), modelbay.Meter()
    registry = boot(catalog, override={"fast": fake, "openai/*": fake}, observers=[meter])
    registry.reload()
    assert [registry.get(name).generate("Hi").name for name in ("top", "openai/y")] == ["top", "openai/y"]
    assert [request.seed for request in fake.requests] == [4, None] and "sales" in meter.by("owner")
    with pytest.raises(CatalogError, match=r"cannot override 'fsat'.*'fast'"):
        boot(catalog, override={"fsat": fake})


def test_a_route_or_one_name_of_a_prefix_can_be_overridden(boot_acme):
    catalog = "[{name: 'p/*', provider: acme}, {name: top, fallback: [p/a, p/b]}, {name: other, alias: p/c}]"
    route = modelbay.FallbackLlm([FakeLlm("Route")])
    registry = boot_acme(catalog, override={"top": route, "p/c": FakeLlm("One")})
    assert [registry.get(name).generate("Hi").text for name in ("top", "other")] == ["Route", "One"]
    assert (registry.get("p/a").model, route.name) == ("a", "fake")
