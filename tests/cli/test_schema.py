from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

ROOT = Path(__file__).parents[2]
FULL = """
version: 1
x-shared: &shared {owner: support}
providers:
  vertex:
    from: modelbay-vertex>=0.1
    opts: {project: "${GCP_PROJECT}", location: global, credentials: "file:/run/secrets/vertex.json"}
  openai:
    opts: {api_key: "${OPENAI_API_KEY}", project: one}
  local:
plugins:
  - otel
  - vault: {opts: {url: "https://vault.example", approle: {role_id: 12, secret_id: "env:SECRET_ID"}}}
models:
  - {<<: *shared, name: fast, provider: vertex, target: gemini-2.5-flash, timeout: {total: 30}, retries: "${N:-1}"}
  - {name: "openai/*", provider: openai, opts: {project: null, headers: {X-Team: a}}, limits: {concurrency: 2}}
  - {name: own, provider: local, target: 3.5, settings: {temperature: 0}, price: {input: 1, output: 2}}
  - {name: default, alias: fast, retires: "2999-01-01"}
  - {name: safe, fallback: [fast, openai/gpt-4.1-mini]}
  - {name: snappy, hedge: [fast, own], hedge_after: 0.4}
  - {name: pool, balance: {fast: 3, own: 1}}
  - {name: "{tenant}/fast", tenants: [acme], provider: openai, target: x, opts: {api_key: "file:/run/{tenant}"}}
"""


@pytest.fixture
def validator(run):
    def validator(*arguments):
        result = run("schema", *arguments)
        assert (result.status, result.err) == (0, "")
        return Draft202012Validator(result.json)

    return validator


@pytest.mark.parametrize(
    "path", [ROOT / "catalog.yaml", *sorted(ROOT.glob("examples/*/catalog*.yaml"))], ids=lambda p: p.name
)
def test_the_projects_catalogs_fit(validator, path):
    assert list(validator("--catalog", path).iter_errors(yaml.safe_load(path.read_text()))) == []


def test_the_full_form_fits_and_each_mistake_does_not(validator, write):
    write(FULL)
    schema = validator()
    schema.check_schema(schema.schema)
    assert list(schema.iter_errors(yaml.safe_load(FULL))) == []
    mistakes = [
        *((key, key.replace(":", "z:")) for key in ("version:", "from:", "location:", "role_id:", "fallback:")),
        *((key, key.replace(":", "z:")) for key in ("total:", "headers:", "temperature:", "concurrency:", "owner:")),
        ("- otel", "- otle"),
        ("provider: local", "provider: anthropic"),
        ('"${OPENAI_API_KEY}"', "sk-pasted"),
        ("hedge_after: 0.4", "hedge_after: soon"),
        ("alias: fast", "alias: fast, fallback: [own]"),
        ("{input: 1, output: 2}", "{output: 1}"),
    ]
    assert [new for old, new in mistakes if schema.is_valid(yaml.safe_load(FULL.replace(old, new)))] == []


def test_every_installed_plugin_has_a_sound_schema(run, write):
    installed = run("providers", "--json").json
    names = {kind: [row["name"] for row in installed if row["kind"] == kind] for kind in ("provider", "plugin")}
    write({"providers": names["provider"], "plugins": names["plugin"], "models": [{"name": "a", "alias": "b"}]})
    result = run("schema")
    Draft202012Validator.check_schema(result.json)
    assert all(f"{row['kind']}.{row['name']}" in result.json["$defs"] for row in installed)
    assert result.status == 0 and "the catalog has problems" in result.err
