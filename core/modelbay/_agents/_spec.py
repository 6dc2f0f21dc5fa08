"""What one agent's YAML says about it, apart from the agents below it. The keys are those of ADK 2.17."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, Literal

from modelbay._catalog import Checker, Map
from modelbay._values import Settings, suggestion

#: How an agent hangs below another. Only a sub-agent inherits a model.
Relation = Literal["sub-agent", "tool", "node"]

#: Stands for a value whose mistake is reported already, so that it causes no second problem.
REPORTED = "?"

_COMMON_KEYS = ("agent_class", "name", "description", "sub_agents", "before_agent_callbacks", "after_agent_callbacks")
LLM_KEYS = (
    *_COMMON_KEYS,
    *("model", "model_code", "instruction", "static_instruction", "generate_content_config", "tools"),
    *("input_schema", "output_schema", "output_key", "include_contents"),
    *("disallow_transfer_to_parent", "disallow_transfer_to_peers"),
    *("before_model_callbacks", "after_model_callbacks", "before_tool_callbacks", "after_tool_callbacks"),
)
#: The keys of each of ADK's own classes. `None` allows any key, as ADK does for that class.
_KEYS_BY_CLASS = {
    "LlmAgent": LLM_KEYS,
    "Agent": LLM_KEYS,
    "SequentialAgent": _COMMON_KEYS,
    "ParallelAgent": _COMMON_KEYS,
    "LoopAgent": (*_COMMON_KEYS, "max_iterations"),
    **dict.fromkeys(("Workflow", "FunctionNode", "JoinNode", "Node", "BaseNode", "BaseAgent", "ManagedAgent")),
}
_SETTINGS = {
    **{name: name for name in ("temperature", "top_p", "top_k", "seed", "presence_penalty", "frequency_penalty")},
    "max_output_tokens": "max_tokens",
    "stop_sequences": "stop",
}
_DOTTED = re.compile(r"\w*(\.\w+)+")


@dataclass(eq=False)
class AgentSpec:
    """An agent, a workflow, or a reference to code.

    Attributes:
        kind: The class's name, or `code`.
        is_llm: Whether it is known to need a model.
        model: A name for the registry.
        model_code: The dotted path of a model object.
        unchecked: Code whose choice of model cannot be seen from here.
        node: All that its YAML says.
    """

    name: str
    kind: str
    file: str
    line: int
    is_llm: bool = False
    model: str = ""
    model_code: str = ""
    model_line: int | None = None
    unchecked: str = ""
    instruction: str = ""
    description: str = ""
    settings: Settings | None = None
    children: list[tuple[Relation, AgentSpec]] = field(default_factory=list)
    node: dict[str, Any] = field(default_factory=dict, repr=False)


def read_spec(node: Map, checker: Checker) -> AgentSpec:
    kind = text_at(node, "agent_class", checker) or "LlmAgent"
    if kind.startswith("google.adk.") and kind.rpartition(".")[2] in _KEYS_BY_CLASS:
        kind = kind.rpartition(".")[2]
    if kind not in (*_KEYS_BY_CLASS, REPORTED) and "." not in kind:
        fix = suggestion(kind, _KEYS_BY_CLASS) or "Give a class of your own by its dotted path."
        checker.report(node.lines["agent_class"], f"there is no agent class {kind[:80]!r}", fix)
    keys = _KEYS_BY_CLASS.get(kind)
    unknown = [key for key in node if key not in keys] if keys else []
    for key in unknown:
        checker.unknown_key(node.lines[key], key, keys or (), f"this {kind}")

    spec = AgentSpec(text_at(node, "name", checker), kind, checker.file, node.line, node=node)
    if node.get("name") in (None, "") and keys and not suggestion("name", unknown):
        checker.report(node.line, "the agent has no `name`", "Add one.")
    if keys is LLM_KEYS and suggestion("model", unknown):
        spec.model = REPORTED
    elif "model" not in unknown:
        _read_model(spec, node, checker)
    spec.is_llm = keys is LLM_KEYS or bool(spec.model or spec.model_code)
    spec.unchecked = spec.model_code or (kind if "." in kind and not spec.model else "")
    if spec.is_llm:
        static = node.get("static_instruction")
        instructions = (static if isinstance(static, str) else "", text_at(node, "instruction", checker))
        spec.instruction = "\n\n".join(filter(None, instructions))
        spec.description = text_at(node, "description", checker)
        spec.settings = _settings(node.get("generate_content_config"), checker)
    return spec


def text_at(node: Map, key: str, checker: Checker) -> str:
    """The text at `key`, a number as it was spelt, or nothing."""
    value = node.written.get(key, node.get(key))
    if not isinstance(value, str | None):
        checker.report(node.lines[key], f"`{key}` must be text", "Put quotes round text that has ': ', { or [ in it.")
        return REPORTED
    return value or ""


def _read_model(spec: AgentSpec, node: Map, checker: Checker) -> None:
    keys = [key for key in ("model", "model_code") if node.get(key) not in (None, "")]
    if not keys:
        return
    key = keys[0]
    spec.model_line = node.lines[key]
    if len(keys) > 1:
        checker.report(node.lines["model_code"], "the agent has both `model` and `model_code`", "Keep one.")
    if key == "model" and not isinstance(node[key], Map):
        spec.model = text_at(node, key, checker)
        return
    path = node[key].get("name") if isinstance(node[key], Map) else node[key]
    if isinstance(path, str) and _DOTTED.fullmatch(path):
        spec.model_code = path
    else:
        spec.model = REPORTED
        fix = "Write `model: NAME` for a name from the catalog, or `model_code: {name: package.module.object}`."
        checker.report(node.lines[key], f"`{key}` is no reference to code", fix)


def _settings(config: object, checker: Checker) -> Settings | None:
    """The part of `generate_content_config` that every vendor has. The rest is for the host."""
    if not isinstance(config, Map):
        return None
    shared: Map = Map().at(config.line)
    for key, value in config.items():
        name = re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", key)
        if name in _SETTINGS:
            ours = _SETTINGS[name]
            shared[ours], shared.lines[ours] = value, config.lines[key]
        elif name in _SETTINGS.values() or suggestion(name, _SETTINGS):
            checker.unknown_key(config.lines[key], key, _SETTINGS, "generate_content_config")
    return checker.struct(Settings, shared, "generate_content_config")
