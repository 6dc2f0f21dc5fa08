import datetime
import json
import logging
import random

import pytest

import modelbay
from modelbay._catalog import read_yaml
from modelbay._registry import Boot
from support import acme


def options(registry, name="fast"):
    return registry.get(name).primary.options


@pytest.mark.parametrize(
    "text", ["off", "no", "2024-10-21", "1.10", "1:30", "012345670123", "true", "1e3", "0x1F", "7", ".5"]
)
def test_unquoted_text_is_kept_as_written(boot_acme, text):
    registry = boot_acme(
        f"- name: {text}\n  provider: acme\n  target: {text}\n  opts:\n    api_version: {text}\n"
        f"    headers:\n      x-v: {text}\n- name: b\n  fallback:\n  - {text}\n"
    )
    assert (
        registry.get("b").model == options(registry, text).api_version == options(registry, text).headers["x-v"] == text
    )


def test_numbers_and_booleans_come_from_any_spelling(boot_acme, monkeypatch):
    monkeypatch.setenv("FLAG", "false")
    monkeypatch.setenv("SECONDS", "2.5")
    registry = boot_acme(
        """
        - name: fast
          provider: acme
          target: m
          require_usage: ${FLAG}
          allow_empty: yes
          timeout: ${SECONDS}
          settings: {temperature: 1e-3, extra: {acme: {min_p: .10, fast: true, mode: off, flag: "${FLAG}"}}}
          opts: {ratio: 1e-3, verbose: "${FLAG}"}
        """
    )
    policy = registry.get("fast").policy
    assert (policy.require_usage, policy.allow_empty, policy.timeout.total) == (False, True, 2.5)
    assert json.loads(policy.settings.to_json()) == {
        "temperature": 0.001,
        "extra": {"acme": {"min_p": 0.1, "fast": True, "mode": "off", "flag": "false"}},
    }
    assert (options(registry).ratio, options(registry).verbose) == (0.001, False)


def test_variables_are_expanded_after_parsing(boot_acme, monkeypatch):
    monkeypatch.setenv("TRICK", "a, provider: other}")
    monkeypatch.setenv("EMPTY", "")
    registry = boot_acme(
        "- {name: fast, provider: acme, target: '${TRICK}|${EMPTY:-x}|${MODELBAY_TEST_UNSET:-}|$${A}'}"
    )
    assert registry.get("fast").model == "a, provider: other}|x||${A}"


def test_a_merged_anchor_may_be_overridden(boot_acme):
    registry = boot_acme(
        "x-base: &base {provider: acme, target: 1.10}\nproviders: [acme]\n"
        "models:\n- {<<: *base, name: a}\n- {target: two, <<: *base, name: b}\n"
    )
    assert (registry.get("a").model, registry.get("b").model) == ("1.10", "two")


def test_entry_options_go_over_the_providers(boot_acme):
    registry = boot_acme(
        """
        providers: {acme: {opts: {api_key: "literal:k", ratio: 2, headers: {x-a: one}}}}
        models:
          - {name: fast, provider: acme, target: m, opts: {ratio: 3, headers: {x-b: two}}}
          - {name: open, provider: acme, target: m, opts: {api_key: null}}
        """
    )
    assert (options(registry).ratio, options(registry).headers) == (3, {"x-a": "one", "x-b": "two"})
    assert (options(registry).api_key.reveal(), options(registry, "open").api_key) == ("k", None)


def test_each_tenant_has_its_own_key_and_shares_the_connection(boot_acme, vendor, tmp_path):
    for tenant in ("north", "south"):
        (tmp_path / tenant).write_text(f"key-of-{tenant}\n")
    vendor.play(acme.answer())
    registry = boot_acme(
        f"""
        providers: {{acme: {{opts: {{base_url: "{vendor.url}", api_key: "file:{{tenant}}"}}}}}}
        models:
          - {{name: "{{tenant}}/fast", tenants: [north, south], provider: acme, target: m}}
          - {{name: "{{tenant}}/default", tenants: [north, south], alias: "{{tenant}}/fast"}}
        """
    )
    tenants = [registry.get(name).generate("Hi").attempts[0].tenant for name in ("north/fast", "south/default")]
    assert tenants == ["north", "south"]
    assert [request.headers["x-acme-key"] for request in vendor.requests] == ["key-of-north", "key-of-south"]
    assert vendor.open_connections == 1


def test_an_alias_has_its_targets_policy_and_the_vendor_gets_the_real_name(boot_acme, vendor, caplog):
    vendor.play(acme.answer("a private answer"))
    registry = boot_acme([acme.entry(vendor, settings={"max_tokens": 7}), {"name": "default", "alias": "fast"}])
    with caplog.at_level(logging.DEBUG):
        response = registry.get("default").generate("a private prompt")
    assert (vendor.requests[0].json["model"], vendor.requests[0].json["limit"]) == ("acme-1", 7)
    assert (registry.get("default").model, response.name, response.model) == ("acme-1", "default", "acme-1")
    assert "name='default' provider=acme model='acme-1'" in caplog.text
    assert "private" not in caplog.text and acme.KEY not in caplog.text


def test_a_model_that_nobody_has_heard_of_has_unknown_price_and_capabilities(acme_llm):
    llm = acme_llm()
    assert (llm.policy.price, llm.capabilities) == (None, modelbay.Capabilities())


@pytest.mark.parametrize(
    ("arguments", "environment", "chosen"),
    [
        ({"path": "given.yaml", "env": "prod"}, {"MODELBAY_CATALOG": "named.yaml"}, "given"),
        ({"env": "prod"}, {"MODELBAY_CATALOG": "named.yaml"}, "catalog-prod"),
        ({}, {"MODELBAY_CATALOG": "named.yaml", "MODELBAY_ENV": "prod"}, "named"),
        ({}, {"MODELBAY_ENV": "prod"}, "catalog-prod"),
        ({}, {}, "catalog"),
    ],
)
def test_which_file_is_read(tmp_path, monkeypatch, arguments, environment, chosen):
    monkeypatch.chdir(tmp_path)
    for variable in ("MODELBAY_CATALOG", "MODELBAY_ENV"):
        monkeypatch.setenv(variable, environment.get(variable, ""))
    for stem in ("given", "named", "catalog-prod", "catalog"):
        (tmp_path / f"{stem}.yaml").write_text(f"- {{name: {stem}, provider: acme, target: m}}")
    assert list(modelbay.ModelCatalog.from_file(**arguments).names) == [chosen]


def test_offline_needs_no_secret_or_variable_but_finds_mistakes(tmp_path):
    path = tmp_path / "catalog.yaml"
    entry = "- {name: a, provider: acme, target: '${T_UNSET}', retries: '${R_UNSET}', "
    entry += "opts: {api_key: %s, %s: '${U_UNSET}'}}"
    path.write_text(entry % ("'${K_UNSET}'", "base_url"))
    boot = Boot(path, offline=True, plugins={"acme": acme})
    assert (boot.problems, len(boot.warnings)) == ([], 3)
    path.write_text(entry % ("sk-pasted", "base_uri"))
    assert len(Boot(path, offline=True, plugins={"acme": acme}).problems) == 2


@pytest.mark.parametrize(("days", "said"), [(400, None), (10, "retires on"), (-1, "retired on")])
def test_a_retirement_warns_and_never_stops_a_boot(boot_acme, caplog, days, said):
    date = datetime.date.today() + datetime.timedelta(days)
    registry = boot_acme(f"- {{name: old, provider: acme, target: m, retires: {date}}}\n- {{name: a, fallback: [old]}}")
    assert registry.get("a").model == "m"
    assert [f"'old' {said} {date}" in message for message in caplog.messages] == ([True] if said else [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    path = tmp_path / "catalog.yaml"
    path.write_text("---\n- name: a  \n\n  provider: acme\n  target: m\n  owner: Zoë\n", encoding, newline=newline)
    (entry,) = modelbay.ModelCatalog.from_file(path).entries
    assert (entry.name, entry.owner, entry.line_of("owner")) == ("a", "Zoë", 6)


def test_another_encoding_is_named_as_the_cause(tmp_path):
    path = tmp_path / "catalog.yaml"
    path.write_text("- name: a\n  owner: Zoë Ray\n", "cp1252")
    with pytest.raises(modelbay.CatalogError, match=r":2: .* Save the file as UTF-8"):
        modelbay.ModelCatalog.from_file(path)


def random_json(rng, depth=0):
    kind = rng.randrange(7 if depth < 4 else 5)
    if kind == 5:
        return [random_json(rng, depth + 1) for _ in range(rng.randrange(4))]
    if kind == 6:
        return {f"k{rng.randrange(99)}": random_json(rng, depth + 1) for _ in range(rng.randrange(4))}
    text = "".join(rng.choices("a1 :#-é*&[{'\"\\\n", k=rng.randrange(6)))
    return [None, rng.random() < 0.5, rng.randrange(-999, 999), rng.uniform(-1, 1) * 10 ** rng.randrange(-9, 9), text][
        kind
    ]


def test_any_json_reads_as_itself(tmp_path):
    rng = random.Random(1)
    for _ in range(200):
        data = [random_json(rng)]
        (tmp_path / "a.yaml").write_text(json.dumps(data, indent=rng.choice([None, 2]), ensure_ascii=False), "utf-8")
        assert read_yaml(tmp_path / "a.yaml", []) == data
