import datetime

import pytest

from modelbay.testing import Canned
from support.openai_replies import entry

NEEDS_SECRETS = """
- name: fast
  provider: openai
  target: gpt-x
  opts: {api_key: "env:ABSENT_KEY", base_url: "${ABSENT_URL}"}
"""


def test_a_good_catalog_passes_and_calls_no_vendor(run, write, vendor):
    write([entry(vendor.url)])
    assert run("check") == (0, "catalog.yaml is ok: 1 name, 1 provider.\n", "")
    assert vendor.requests == []


def test_only_offline_goes_without_secrets_and_variables(run, write):
    write(NEEDS_SECRETS)
    online, offline = run("check"), run("check", "--offline")
    assert (online.status, online.out) == (1, "") and "ABSENT_KEY" in online.err and "ABSENT_URL" in online.err
    assert offline.status == 0 and "warning: catalog.yaml:5: the variable ABSENT_URL" in offline.err


def test_offline_lists_every_mistake(run, write):
    write(NEEDS_SECRETS.replace("api_key", "api_kye") + "- {name: b, alias: fsat}\n")
    result = run("check", "--offline", "--json")
    assert (result.status, result.json["ok"]) == (1, False)
    assert [(problem["line"], problem["fix"]) for problem in result.json["problems"]] == [
        (5, "Did you mean 'api_key'?"),
        (6, "Did you mean 'fast'?"),
    ]


def test_json_also_when_the_file_cannot_be_read(run):
    assert run("check", "--json").json["problems"][0]["cause"] == "there is no such catalog"


@pytest.mark.parametrize("mode", [[], ["--offline"]])
@pytest.mark.parametrize(("days", "status", "word"), [(-2, 1, "retired on"), (5, 0, "retires on")])
def test_retirement_of_a_fallback_member(run, write, vendor, mode, days, status, word):
    date = datetime.date.today() + datetime.timedelta(days)
    spare = entry(vendor.url, keys={"name": "spare", "retires": str(date)})
    write([entry(vendor.url), spare, {"name": "safe", "fallback": ["m", "spare"]}])
    result = run("check", *mode)
    assert result.status == status and f"'spare' {word} {date}" in result.err


def test_probe_fails_on_a_model_that_is_not_served(run, write, vendor):
    vendor.play(Canned.json({"data": [{"id": "here"}]}))
    models = [entry(vendor.url, "openai-compatible", target, {"name": target}) for target in ("here", "gone")]
    write(models)
    result = run("check", "--probe")
    assert [line.split()[2] for line in result.out.splitlines()] == ["STATE", "ready", "FAILED"]
    assert result.status == 1 and "not ready: gone" in result.err
    write(models[:1])
    assert run("check", "--probe", "--json").json["probes"][0]["ready"] is True
    assert {request.method for request in vendor.requests} == {"GET"}
    assert run("check", "--probe", "--offline").status == 2


@pytest.mark.parametrize("mode", [[], ["--offline"]])
def test_agents_show_as_a_tree_with_their_real_models(run, write, vendor, mode):
    write([entry(vendor.url), entry(vendor.url, keys={"name": "openai/*", "target": None})])
    tool = "{name: AgentTool, args: {agent: {config_path: tool.yaml}}}"
    write(f"{{name: top, model: m, sub_agents: [steps.yaml], tools: [{tool}]}}", "agents/root_agent.yaml")
    write("{name: steps, agent_class: LoopAgent, sub_agents: [leaf.yaml, {code: own.agent}]}", "agents/steps.yaml")
    write("{name: leaf, instruction: Help}", "agents/leaf.yaml")
    write("{name: tool, model: openai/gpt-x}", "agents/tool.yaml")
    write("raise RuntimeError", "own.py")
    result = run("check", "--agents", "agents", *mode)
    assert result.out.splitlines()[:-1] == [
        "top: m -> openai:some-model",
        "├── steps [LoopAgent]",
        "│   ├── leaf: m -> openai:some-model (inherited from top)",
        "│   └── own.agent [code]",
        "└── tool [tool]: openai/gpt-x -> openai:gpt-x",
    ]
    assert result.status == 0 and "steps.yaml:1: own.agent is code" in result.err


def test_what_a_run_of_an_agent_would_refuse_is_reported(run, write, vendor):
    write([entry(vendor.url, keys={"capabilities": {"tools": False}})])
    write("{name: top, model: m, sub_agents: [leaf.yaml]}", "agents/root_agent.yaml")
    write("{name: leaf, instruction: Help, generate_content_config: {max_output_tokens: 99}}", "agents/leaf.yaml")
    result = run("check", "--agents", "agents")
    assert result.status == 0 and "ADK hands over through a tool" in result.err
    write("{name: leaf, instruction: Help, generate_content_config: {cached_content: c}}", "agents/leaf.yaml")
    result = run("check", "--agents", "agents")
    assert result.status == 1 and "leaf.yaml:1: the agent 'leaf' cannot run on 'm'" in result.err
    assert "cached_content" in result.err and not vendor.requests


def test_an_agents_unknown_model_fails_beside_the_catalogs_problems(run, write):
    write(NEEDS_SECRETS + "- {name: loop, alias: loop}\n")
    write("name: top\nmodel: fsat\nsub_agents: [other.yaml]\n", "agents/root_agent.yaml")
    write("name: other\nmodel: loop\n", "agents/other.yaml")
    result = run("check", "--offline", "--agents", "agents")
    assert result.status == 1 and "catalog.yaml:6: a loop" in result.err
    assert "root_agent.yaml:2: the agent 'top' uses the model 'fsat'" in result.err
