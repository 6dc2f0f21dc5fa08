import random
import sys
from pathlib import Path

import pytest
import yaml

import modelbay
from modelbay import CatalogError, LlmRegistry, UsageError
from modelbay.testing import FakeLlm
from support import acme


@pytest.fixture
def folder(tmp_path):
    """Writes agent files, each named after its keyword, and gives their folder."""

    def folder(**files):
        top = tmp_path / "agents"
        for name, text in files.items():
            (path := top / f"{name}.yaml").parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        top.mkdir(exist_ok=True)
        return top

    return folder


@pytest.fixture
def registry():
    with LlmRegistry() as registry:
        for name in ("fast", "smart", "4.10"):
            registry.register(name, lambda name: FakeLlm("Paris", model=name))
        yield registry


@pytest.fixture
def models(folder, registry):
    return lambda **files: {agent.name: agent.llm.model for agent in modelbay.load_agents(folder(**files), registry)}


@pytest.fixture
def faults(models):
    def faults(**files):
        with pytest.raises(CatalogError) as caught:
            models(**files)
        return [f"{Path(p.file).name}:{p.line}: {p.cause}. {p.fix}" for p in caught.value.problems]

    return faults


def test_one_call_boots_the_catalog_the_programs_names_and_the_agents(boot_acme, vendor, folder):
    vendor.play(acme.answer())
    agents = folder(
        root_agent="{name: top, model: fast, sub_agents: [{config_path: heir.yaml}, own.yaml]}",
        heir="{name: heir, instruction: Be brief}",
        own="{name: own, model: mine}",
    )
    mine = FakeLlm()
    registry = boot_acme([acme.entry(vendor)], agents=agents, register=lambda r: r.register("mine", lambda _: mine))
    assert vendor.requests == []
    assert [agent.llm for agent in registry.agents] == [registry.get("fast"), registry.get("fast"), mine]
    assert registry.agents["heir"].generate("Hi").text == "Paris"
    assert b"Be brief" in vendor.requests[0].body


def test_one_error_lists_the_problems_of_catalog_and_agents(problems, vendor, folder):
    agents = folder(root_agent="name: top\nmodel: fsat\nsub_agents:\n  - gone.yaml\n")
    found = problems([acme.entry(vendor, {"api_key": "env:ABSENT_KEY"})], agents=agents)
    assert [Path(problem.file).name for problem in found] == ["catalog.yaml", "root_agent.yaml", "root_agent.yaml"]
    assert [(problem.line, problem.fix) for problem in found[1:2]] == [(2, "Did you mean 'fast'?")]


def test_a_model_is_inherited_through_a_workflow_agent(models):
    assert models(
        a="{name: a, model: smart, sub_agents: [steps.yaml]}",
        steps="{name: steps, agent_class: google.adk.agents.SequentialAgent, sub_agents: [deep/b.yaml]}",
        **{"deep/b": "{name: b, model: '', sub_agents: [c.yaml]}", "deep/c": "{name: c, model: 4.10}"},
    ) == {"a": "smart", "b": "smart", "c": "4.10"}


def test_a_shared_file_inherits_from_each_parent(folder, registry):
    files = {name: f"{{name: {name}, model: {name}, sub_agents: [shared.yaml]}}" for name in ("fast", "smart")}
    tree = modelbay.load_agents(folder(**files, shared="{name: shared, instruction: Help}"), registry)
    assert [root.find("shared").llm.model for root in tree.roots] == ["fast", "smart"]


def test_an_agent_that_is_a_tool_inherits_nothing(faults, models):
    top = "{name: top, model: fast, tools: [search, {name: AgentTool, args: {agent: {config_path: tool.yaml}}}]}"
    [fault] = faults(top=top, tool="{name: tool, instruction: Help}")
    assert fault.startswith("tool.yaml:1: the agent 'tool' has no model, and as a tool it inherits none")
    assert models(tool="{name: tool, model: smart}") == {"top": "fast", "tool": "smart"}


WORKFLOW = """
agent_class: Workflow
name: flow
edges:
  - [START, first.yaml, {name: inline, instruction: Help, model: MODEL}, my.module.function]
  - [inline, [{config_path: first.yaml}, {name: fanned, model: MODEL}]]
  - [fanned, {name: first, other: {name: routed, model: MODEL}}]
  - {from_node: {name: routed}, to_node: {agent_class: LlmAgent, name: last, model: MODEL}, route: a.yaml}
  - [last, {agent_class: FunctionNode, name: done, func_code: my.done}, {code: my.agent}]
"""


def test_every_place_in_a_workflows_edges_is_checked(faults, models):
    found = faults(flow=WORKFLOW.replace("MODEL", "gone"), first="{name: first, model: smart}")
    assert [fault.split(": ")[0] for fault in found] == [f"flow.yaml:{line}" for line in (5, 6, 7, 8)]
    assert list(models(flow=WORKFLOW.replace("MODEL", "fast"))) == ["first", "inline", "fanned", "routed", "last"]


@pytest.mark.parametrize("key", ["model_code: {name: own_models.llm}", "model: {name: own_models.llm}"])
def test_a_model_in_code_is_imported_only_on_first_use(boot_acme, vendor, folder, monkeypatch, caplog, key):
    agents = folder(top=f"{{name: top, {key}, sub_agents: [heir.yaml]}}", heir="{name: heir, instruction: Help}")
    (agents / "own_models.py").write_text("from modelbay.testing import FakeLlm\nllm = FakeLlm('Mine')")
    monkeypatch.syspath_prepend(agents)
    tree = boot_acme([acme.entry(vendor)], agents=agents).agents
    assert "own_models" not in sys.modules and "own_models.llm is code" in caplog.text
    assert tree["heir"].generate("Hi").text == "Mine"
    del sys.modules["own_models"]


@pytest.mark.parametrize(("path", "message"), [("absent.llm", "cannot import"), ("math.pi", "no modelbay model")])
def test_code_that_is_no_model_says_so(models, path, message):
    with pytest.raises(UsageError, match=f"a.yaml:1: .*{message}"):
        models(a=f"{{name: a, model_code: {{name: {path}}}}}")


def test_a_class_of_ones_own_keeps_its_keys_but_its_model_is_checked(faults):
    found = faults(a="{agent_class: my.Agent, name: a, colour: red, model: gone}", b="{agent_class: my.Agent, name: b}")
    assert len(found) == 1 and "'gone'" in found[0]


def test_sampling_settings_and_the_static_instruction_are_sent(folder, registry):
    config = "{temperature: 0.5, maxOutputTokens: 9, stop_sequences: [END], safety_settings: []}"
    text = f"{{name: a, model: fast, static_instruction: One, instruction: Two, generate_content_config: {config}}}"
    modelbay.load_agents(folder(a=text) / "a.yaml", registry)["a"].generate("Hi")
    [sent] = registry.get("fast").requests
    assert (sent.temperature, sent.max_tokens, sent.stop, sent.messages[0].text) == (0.5, 9, ("END",), "One\n\nTwo")


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("name: a\ninstruction: Help", "1: the agent 'a' has no model, and no ancestor has one"),
        ("name: a\nmodle: fast", "2: unknown key 'modle' in this LlmAgent. Did you mean 'model'?"),
        ("model: fast", "1: the agent has no `name`"),
        ("name: a\nmodel: [fast]", "2: `model` must be text"),
        ("name: a\nmodel: fast\nmodel: smart", "3: the key 'model' appears twice"),
        ("name: a\nmodel: fast\nmodel_code: {name: a.b}", "3: the agent has both"),
        ("name: a\nmodel: {name: fast}", "2: `model` is no reference to code"),
        ("name: a\nmodel: fast\ninstruction: {user}", "3: `instruction` must be text"),
        ("name: a\nagent_class: SequentalAgent", "2: there is no agent class 'SequentalAgent'. Did you mean 'Seq"),
        ("name: a\nagent_class: LoopAgent\nmodel: fast", "3: unknown key 'model' in this LoopAgent"),
        ("name: a\nmodel: fast\nsub_agents: b.yaml", "3: `sub_agents` must be a list"),
        ("name: a\nmodel: fast\nsub_agents: [{name: b}]", "3: this is no reference to an agent"),
        ("name: a\nmodel: fast\nsub_agents: [helper.yml]", "3: there is no agent file 'helper.yml'. Did you mean"),
        ('name: a\nmodel: fast\nsub_agents: ["b\\0"]', "3: there is no agent file"),
        ("name: a\nmodel: fast\nsub_agents: [../b.yaml]", "3: '../b.yaml' is absolute or leads out"),
        ("name: a\nmodel: fast\nsub_agents: [root_agent.yaml]", "3: a loop: root_agent.yaml -> root_agent.yaml"),
        ("name: a\nmodel: fast\ngenerate_content_config:\n  temperature: hot", "4: `generate_content_config.temp"),
        ("name: a\nmodel: fast\ngenerate_content_config:\n  maxOuputTokens: 9", "4: unknown key 'maxOuputTokens' in"),
        ("name: a\n  model: fast", "2: the file is not valid YAML"),
        ("", "1: the file holds no agent"),
    ],
)
def test_a_mistake_is_one_problem_with_its_line(faults, text, fault):
    [found] = faults(root_agent=text, helper="{name: helper, model: fast}")
    assert found.startswith(f"root_agent.yaml:{fault}")


def test_a_loop_that_no_root_leads_to(faults):
    files = {a: f"{{name: {a}, model: fast, sub_agents: [{b}.yaml]}}" for a, b in ("ab", "bc", "ca")}
    assert faults(**files) == ["c.yaml:1: a loop: a.yaml -> b.yaml -> c.yaml -> a.yaml. Remove one link."]


@pytest.mark.parametrize(("levels", "width"), [(30, 2), (400, 1)])
def test_a_tree_that_explodes_is_refused(faults, levels, width):
    below = {n: ", ".join([f"a{n + 1}.yaml"] * width * (n < levels)) for n in range(levels + 1)}
    found = faults(**{f"a{n}": f"{{name: a, model: fast, sub_agents: [{below[n]}]}}" for n in below})
    assert any("50 levels" in fault for fault in found)


def test_other_yaml_in_the_folder_is_passed_over(faults, models):
    assert "the folder has no agent files" in faults(catalog="- {name: fast, provider: x}", full="models: []")[0]
    assert models(a="{name: a, model: fast}", **{".hidden/b": "{name: b, model: gone}"}) == {"a": "fast"}


def test_a_path_that_does_not_exist(tmp_path, registry):
    with pytest.raises(CatalogError, match="absent: the file cannot be read"):
        modelbay.load_agents(tmp_path / "absent", registry)


def test_any_structure_gives_agents_or_problems(folder, registry):
    chance = random.Random(7)
    keys = ["name", "model", "model_code", "agent_class", "sub_agents", "tools", "args", "agent", "edges"]
    keys += ["config_path", "code", "from_node", "instruction", "generate_content_config", "top_k"]
    leaves = [None, 1, True, "", ".", "fast", "a.yaml", "b.yaml", "my.code", "AgentTool", "Workflow"]

    def value(depth):
        kind = chance.randrange(3 if depth else 1)
        if kind == 1:
            return [value(depth - 1) for _ in range(chance.randrange(3))]
        return {key: value(depth - 1) for key in chance.sample(keys, 3)} if kind else chance.choice(leaves)

    outcomes = set()
    for _ in range(300):
        document = {"name": "a", "model": "fast"} | {key: value(4) for key in chance.sample(keys, 2)}
        try:
            outcomes.add(type(modelbay.load_agents(folder(a=yaml.safe_dump(document), b="name: b"), registry)))
        except CatalogError as error:
            outcomes.add(type(error))
    assert outcomes == {modelbay.AgentTree, CatalogError}


def test_no_setting_of_adks_is_taken_for_a_misspelling(models):
    fields = pytest.importorskip("google.genai.types").GenerateContentConfig.model_fields
    config = dict.fromkeys(key for name, field in fields.items() for key in (name, field.alias))
    assert models(a=yaml.dump({"name": "a", "model": "fast", "generate_content_config": config})) == {"a": "fast"}
