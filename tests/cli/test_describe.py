"""`models`, `explain` and `diff`."""

import pytest

CATALOG = """
providers:
  openai:
    opts: {api_key: "env:ABSENT_KEY"}
  local:
models:
  - {name: fast, provider: local, target: small, owner: support, retires: 2999-01-01}
  - {name: "openai/*", provider: openai, opts: {base_url: "${ABSENT_URL}"}}
  - {name: safe, fallback: [fast, openai/gpt-x]}
  - {name: default, alias: safe}
  - {name: "{tenant}/x", tenants: [acme], provider: openai, target: y, opts: {api_key: "file:/run/{tenant}"}}
"""


@pytest.fixture(autouse=True)
def catalog(write):
    write(CATALOG)


def test_models(run):
    assert run("models").out.splitlines() == [
        "NAME      VIA       TARGET              OWNER    RETIRES",
        "fast      local     small               support  2999-01-01",
        "openai/*  openai    *                   -        -",
        "safe      fallback  fast, openai/gpt-x  -        -",
        "default   alias     safe                -        -",
        "acme/x    openai    y                   -        -",
    ]
    assert run("models", "--json").json[3]["models"] == ["local:small", "openai:gpt-x"]


def test_the_environment_picks_the_file(run, write, monkeypatch):
    write("- {name: other, provider: not-installed, target: t}", "catalog-prod.yaml")
    assert "other" in run("models", "--env", "prod").out
    monkeypatch.setenv("MODELBAY_ENV", "prod")
    assert "other" in run("models").out
    assert "other" not in run("models", "--catalog", "catalog.yaml").out


def test_explain_shows_the_route_without_secrets_or_variables(run):
    assert run("explain", "default").out.replace(" 0.1.0", "").splitlines() == [
        "default: alias (line 10)",
        "└── safe: fallback (line 9)",
        "    ├── fast: local:small, from modelbay-vllm (line 7)",
        "    │     owner: support",
        "    │     retires: 2999-01-01",
        "    └── openai/gpt-x: openai:gpt-x, from modelbay-openai (openai/*, line 8)",
        "          opts.api_key: env:ABSENT_KEY",
        "          opts.base_url: ${ABSENT_URL}",
    ]
    assert run("explain", "acme/x", "--json").json["keys"] == {"opts.api_key": "file:/run/acme"}
    assert run("explain", "openai/*").status == 0


def test_explain_shows_the_shares_of_a_pool(run, write):
    write(CATALOG + "  - {name: pool, balance: {fast: 3, safe: 1}}")
    assert "balance.fast: 3" in run("explain", "pool").out


def test_explain_suggests_a_name(run):
    assert run("explain", "fsat") == (1, "", "modelbay: unknown model 'fsat'. Did you mean 'fast'?\n")


def test_names_from_unset_variables_are_no_crash(run, write):
    write("[{name: a, alias: '${ABSENT}'}, {name: b, provider: '${ABSENT}', target: '${ABSENT}'}]")
    for command in (
        ["models"],
        ["explain", "a"],
        ["explain", "b"],
        ["diff", "catalog.yaml", "catalog.yaml"],
        ["schema"],
    ):
        assert run(*command).status == 0


def test_diff_shows_what_changes_and_what_follows_from_it(run, write):
    changed = CATALOG.replace("small", "large").replace("ABSENT_KEY", "NEW_KEY", 1)
    write(changed + "  - {name: new, alias: fast}", "b.yaml")
    result = run("diff", "catalog.yaml", "b.yaml")
    assert result.status == 0
    assert "~ fast\n    target: small -> large\n" in result.out
    assert "~ openai/*\n    opts.api_key: env:ABSENT_KEY -> env:NEW_KEY\n" in result.out
    assert "~ default\n    reaches: local:small, openai:gpt-x -> local:large, openai:gpt-x\n" in result.out
    assert "+ new\n" in result.out and "acme/x" not in result.out
    assert run("diff", "b.yaml", "b.yaml") == (0, "No differences.\n", "")


@pytest.mark.parametrize(
    ("old", "new", "missing"),
    [("a", "b", ["a"]), ("v/a", "v/*", []), ("v/a*", "v/*", []), ("v/*", "v/a*", ["v/*"]), ("v/*", "v/a", ["v/*"])],
)
def test_diff_fails_if_a_name_is_lost(run, write, old, new, missing):
    for file, name in (("a.yaml", old), ("b.yaml", new)):
        write([{"name": name, "provider": "local", "target": None if "*" in name else "t"}], file)
    result = run("diff", "a.yaml", "b.yaml", "--json")
    assert (result.status, result.json["missing"]) == (len(missing), missing)


@pytest.mark.parametrize("other_options", [{}, {"base_url": "${ABSENT_URL}"}])
@pytest.mark.parametrize(
    "keys",
    [
        {"opts": {"api_key": "literal:canary"}},
        {"opts": {"api_key": "canary"}},
        {"opts": {"api_key": "${SET}"}},
        {"opts": {"api_key": "${SET:-canary}"}},
        {"opts": {"api_key": "${ABSENT:-literal:canary}"}},
        {"opts": {"api_key": "canary-${SET}"}},
        {"opts": {"api_key": "canary:${SET}"}},
        {"opts": {"headers": {"Authorization": "Bearer ${SET}", "X-Plain": "${SET}", "X-Other": "literal:canary"}}},
        {"opts": {"proxy": "http://user:canary@127.0.0.1:9"}},
        {"opts": {"proxy": "http://user:canary@${SET}"}},
        {"settings": {"extra": {"local": {"deep": [{"token": "${SET}"}, ["${SET}"]]}}}},
    ],
    ids=str,
)
def test_no_secret_is_printed(run, write, monkeypatch, keys, other_options):
    monkeypatch.setenv("SET", "canary")
    opts = keys.get("opts", {}) | other_options
    write([{"name": "fast", "provider": "local", "target": "t", **keys, "opts": opts}], "b.yaml")
    for command in (["models", "--catalog"], ["explain", "fast", "--catalog"], ["diff", "catalog.yaml"]):
        for form in ([], ["--json"]):
            result = run(*command, "b.yaml", *form)
            assert "canary" not in result.out + result.err


def test_a_reference_with_a_variable_shows_as_written(run, write, monkeypatch):
    monkeypatch.setenv("FOLDER", "/run")
    opts = {"api_key": "file:${FOLDER}/key", "base_url": "${ABSENT:-http://127.0.0.1:9}"}
    write([{"name": "m", "provider": "local", "target": "t", "opts": opts}])
    assert list(run("explain", "m", "--json").json["keys"].values()) == list(opts.values())


def test_diff_compares_numbers_as_they_are_spelt(run, write):
    for name, number in (("a", "4.1"), ("b", "4.10")):
        write(f"- {{name: m, provider: local, target: {number}, settings: {{stop: [{number}]}}}}", name)
    assert run("diff", "a", "b").out == "~ m\n    target: 4.1 -> 4.10\n    settings.stop: [4.1] -> [4.10]\n"


def test_diff_points_at_a_lost_name_in_a_base(run, write):
    write("\n\n- {name: lost, provider: local, target: t}", "base.yaml")
    write("extends: base.yaml", "a.yaml")
    assert "base.yaml:3: catalog.yaml lacks 'lost'" in run("diff", "a.yaml", "catalog.yaml").err


def test_diff_notices_a_changed_literal(run, write):
    for name in "ab":
        write([{"name": "m", "provider": "local", "target": "t", "opts": {"api_key": f"literal:{name}"}}], name)
    assert run("diff", "a", "b").out == "~ m\n    opts.api_key: literal:*** (its hidden text changed)\n"
