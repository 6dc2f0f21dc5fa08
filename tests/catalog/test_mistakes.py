import pickle

import pytest

import modelbay

GOOD = "{name: fast, provider: acme, target: m}"


def test_five_different_mistakes_are_all_reported_with_their_lines(problems, tmp_path):
    found = problems(
        """\
providers: [acme]
models:
  - name: fast
    provider: acme
    target: ${MODELBAY_TEST_UNSET}
  - name: safe
    fallbaks: [fast]
  - {name: other, provider: rival, target: m}
  - name: keyed
    provider: acme
    target: m
    opts:
      api_key: sk-pasted-0123456789
  - {name: nick, alias: fsat}
"""
    )
    assert [(problem.line, problem.file) for problem in found] == [
        (line, str(tmp_path / "catalog.yaml")) for line in (5, 7, 8, 13, 14)
    ]
    for problem, words in zip(
        found, ["MODELBAY_TEST_UNSET", "'fallback'", "not permitted", "pasted", "'fast'"], strict=True
    ):
        assert words in str(problem)
    assert "sk-pasted" not in repr(found)


@pytest.mark.parametrize(
    ("keys", "nearest"),
    [
        ("timeout: {idel: 3}", "idle"),
        ("settings: {temprature: 1}", "temperature"),
        ("limits: {concurency: 1}", "concurrency"),
        ("capabilities: {tool: false}", "tools"),
        ("price: {input: 1, outptu: 2}", "output"),
        ("opts: {api_kee: 'env:X'}", "api_key"),
        ("opts: {tuning: {dept: 2}}", "depth"),
    ],
)
def test_a_misspelt_key_at_any_depth_gets_the_nearest(problems, keys, nearest):
    (problem,) = problems(f"- name: fast\n  provider: acme\n  target: m\n  {keys}\n")
    assert (problem.line, problem.fix) == (4, f"Did you mean '{nearest}'?")


@pytest.mark.parametrize(
    ("catalog", "words"),
    [
        ("", "no list of models"),
        ("name: fast\nprovider: acme\ntarget: m", "`- name:`"),
        ("- fast", "must be a mapping"),
        ("- {provider: acme, target: m}", "`name` is missing"),
        ("- {name: fast}", "does not say what it is"),
        ("- {name: fast, provider: acme}", "no `target`"),
        ("- {name: fast, provider: acme, target: m, retries: -1}", "`retries` is wrong"),
        ("- {name: fast, provider: acme, target: m, timeout: 30s}", "seconds alone"),
        ("- {name: fast, provider: acme, model: m}", "Write `target`"),
        ("- {name: fast, provider: acme, target: m, base_url: x}", "under `opts`"),
        ("- {name: fast, provider: acme, target: m, temperature: 0}", "under `settings`"),
        ("- {name: fast, provider: acme, target: m, opts: [a]}", "expected a mapping"),
        ("- {name: fast, provider: acme, target: m, retires: 31/01/2030}", "such as 2030-01-31"),
        ("- {name: fast, provider: acme, target: m, settings: {max_tokens: 0}}", "max_tokens"),
        ("- {name: fast, provider: acme, target: m, opts: {base_url: 'localhost:80'}}", "no URL"),
        ("- {name: fast, provider: acme, target: m, opts: {ca_bundle: none.pem}}", "PEM"),
        ("- {name: fast, provider: acme, target: '${A'}", "not well formed"),
        ("- {name: fast, provider: amce, target: m}", "Did you mean 'acme'"),
        ("- {name: fast, provider: 1.5, target: m}", "no provider named '1.5'"),
        ("- {name: fast, alias: ''}", "not in the catalog"),
        ("- {name: 'gemini-.*', provider: acme}", "write 'gemini-*'"),
        ("- {name: '*', provider: acme}", "bare *"),
        ("- {name: 'a*b', provider: acme, target: m}", "before its end"),
        ("- {name: 'a/*', provider: acme, target: m}", "no `target`"),
        ("- {name: 'a*', provider: acme}\n- {name: 'ab*', provider: acme}", "overlap (also on line 1)"),
        ("- {name: 'ab*', provider: acme}\n- {name: 'a*', provider: acme}", "overlap"),
        (f"- {GOOD}\n- {GOOD}", "used twice (also on line 1)"),
        (f"- {GOOD}\n- {{name: b, alias: fast, fallback: [fast]}}", "both"),
        (f"- {GOOD}\n- {{name: b, alias: fast, retries: 3}}", "no effect"),
        (f"- {GOOD}\n- {{name: b, hedge: [fast]}}", "hedge_after"),
        (f"- {GOOD}\n- {{name: b, fallback: []}}", "`fallback` is wrong"),
        ("- {name: a, alias: b}\n- {name: b, alias: a}", "a -> b -> a"),
        (f"- {GOOD}\n- {{name: a, fallback: [fast, b]}}\n- {{name: b, hedge: [a], hedge_after: 1}}", "a -> b -> a"),
        ("- {name: a, alias: b}\n- {name: b, alias: gone}", "a -> b -> gone"),
        ("- {name: 'a/*', provider: acme}\n- {name: b, fallback: [other/m]}", "not in the catalog"),
        ("- {name: '{tenant}/a', provider: acme, target: m}", "`tenants`"),
        ("- {name: a, tenants: [x], provider: acme, target: m}", "{tenant} in the name"),
        ("- {name: '{tenant}/a', tenants: [../x], provider: acme, target: m}", "tenant's name"),
        (f"models: [{GOOD}]", "not permitted"),
        (f"providers: [acme]\nmodels: [{GOOD}]\nplugin: []", "Did you mean 'plugins'"),
        (f"providers: {{acme: {{api_key: 'env:X'}}}}\nmodels: [{GOOD}]", "opts, from"),
        (f"version: 2\nproviders: [acme]\nmodels: [{GOOD}]", "version 1"),
        ("- name:\xa0fast", "no-break space"),
        ("- name: fast\n  provider: acme\n  target: \u201cm\u201d", "curly quotes"),
        (f"```yaml\n- {GOOD}\n```", "Markdown"),
        ("- name: fast\n\tprovider: acme", "not tabs"),
        ("- {name: fast, provider: acme, target: !env X}", "${NAME}"),
        ("- {name: fast, provider: acme, target: m, opts: !include {a: b}}", "YAML tag"),
        (f"- {GOOD}\n- {{name: b, balance: {{'${{A}}': 1}}}}", "Only values"),
        (f"providers: [acme, {{acme: {{opts: {{ratio: 2}}}}}}]\nmodels: [{GOOD}]", "listed twice"),
        ("- {name: fast, provider: acme, target: m, opts: {headers: {x-a: '{tenant}'}}}", "no `tenants`"),
        ("- {name: fast, provider: acme, target: m, opts: {base url: x}}", "Did you mean 'base_url'"),
        ("- {name: fast, provider: acme, target: m, opts: {base_url: 'http://a..b'}}", "no URL"),
        ("- {name: fast, provider: acme, target: m, settings: {extra: {amce: {a: 1}}}}", "under 'acme'"),
        ("- {name: fast, provider: acme, target: m, settings: {extra: {acme: {model: a}}}}", "may not set"),
        ("- {name: fast, provider: acme, target: m, settings: {seed: 1}}", "no `seed` setting"),
        ("- {name: a, provider: acme, target: m, settings: {temperature: 1}, capabilities: {sampling: no}}", "lacks"),
        (f"- {GOOD}\n---\n- {GOOD}", "more than one"),
    ],
)
def test_one_mistake_is_one_problem_with_a_line(problems, catalog, words):
    (problem,) = problems(catalog)
    assert words in str(problem)
    assert problem.line


def test_a_repeated_key_names_both_lines(problems):
    (problem,) = problems("- name: fast\n  target: a\n  provider: acme\n  target: b\n")
    assert "lines 2 and 4" in problem.cause


def test_an_unused_providers_options_are_checked_for_keys_only(problems):
    from support import acme

    catalog = (
        f"providers:\n  acme:\n  spare: {{opts: {{api_key: 'env:MODELBAY_TEST_UNSET', ratoi: 1}}}}\nmodels: [{GOOD}]"
    )
    (problem,) = problems(catalog, plugins={"spare": acme})
    assert "'ratio'" in problem.fix


def test_a_missing_file_suggests_the_one_beside_it(tmp_path):
    (tmp_path / "catalog.yml").write_text("[]")
    with pytest.raises(modelbay.CatalogError, match=r"Did you mean 'catalog\.yml'") as caught:
        modelbay.load(tmp_path / "catalog.yaml")
    assert pickle.loads(pickle.dumps(caught.value)).problems == caught.value.problems


def test_a_file_past_ten_megabytes_is_refused(problems):
    assert "10 MB" in problems(f"- {GOOD}\n" + "#" * 10_000_000)[0].cause


@pytest.mark.parametrize(
    "link", ["[{0},{0},{0},{0},{0},{0},{0},{0}]", "{{<<: [{0},{0},{0},{0}], k: [{0},{0},{0},{0}]}}"]
)
def test_a_file_that_explodes_through_aliases_is_refused(problems, link):
    levels = [f"x-{n}: &a{n} " + link.format(f"*a{n - 1}") for n in range(1, 20)]
    assert "aliases" in problems("\n".join(["x-0: &a0 {a: b}", *levels]))[0].cause


def test_deep_nesting_is_refused_also_through_aliases(problems):
    assert "nest" in problems("[" * 1_000_000)[0].cause
    assert (
        "nested" in problems("x-0: &a0 []\n" + "".join(f"x-{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 999)))[0].cause
    )
    assert "anchor" in problems("- &a [*a]")[0].cause


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("link", ["alias: n{0}", "fallback: [n{0}, n{0}]"])
def test_endless_routes_are_refused(problems, link, order):
    entries = [
        "- {name: n0, provider: acme, target: m}",
        *(f"- {{name: n{n + 1}, {link.format(n)}}}" for n in range(2000)),
    ]
    assert "Flatten" in problems("\n".join(entries[::order]))[0].fix


def test_a_file_that_explodes_through_tenants_is_refused(problems):
    tenants, settings = [f"t{n}" for n in range(3000)], {"stop": ["a"] * 3000}
    entry = {"name": "{tenant}/a", "tenants": tenants, "provider": "acme", "target": "m", "settings": settings}
    assert "through tenants" in problems([entry])[0].cause


def test_only_the_first_of_many_unknown_names_are_searched_for(problems):
    found = problems([{"name": f"model-{n}", "alias": f"modle-{n}"} for n in range(100)])
    assert (len(found), sum("Did you mean" in problem.fix for problem in found)) == (100, 10)


def test_a_path_that_no_file_could_have_is_a_problem():
    with pytest.raises(modelbay.CatalogError, match="no such catalog"):
        modelbay.load("x" * 300 + "/catalog.yaml")
