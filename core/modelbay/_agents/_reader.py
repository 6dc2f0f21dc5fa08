"""Follows agent files to one another, wherever ADK would, and imports nothing."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from modelbay._catalog import Checker, List, Map, read_yaml
from modelbay._values import CatalogError, Problem, suggestion

from ._spec import LLM_KEYS, AgentSpec, read_spec, text_at

MAX_DEPTH = 50
_SUFFIXES = (".yaml", ".yml")
_ROOT_FILE = "root_agent.yaml"
#: A file in a folder that has one of these is taken for an agent's.
_TELLING_KEYS = {"agent_class", "instruction", "static_instruction", "model", "model_code", "sub_agents"}
_UNREADABLE = object()


class Reader:
    """Reads each file once, however many agents refer to it."""

    def __init__(self, problems: list[Problem], warnings: list[Problem]) -> None:
        self._problems = problems
        self._warnings = warnings
        self._documents: dict[str, Any] = {}
        self._specs: dict[str, AgentSpec | None] = {}
        self._referred_to: set[AgentSpec] = set()
        #: The files being read, outermost first, by their real paths.
        self._chain: dict[str, Path] = {}
        self._depth = 0

    def roots(self, path: Path) -> list[AgentSpec]:
        """The agent in a file, or those in a folder that no other refers to."""
        files = list(self._agent_files(path)) if path.is_dir() else [path]
        if not files:
            self._problems.append(Problem("the folder has no agent files", f"Add a {_ROOT_FILE}.", str(path)))
        specs = dict.fromkeys([self._file(file) for file in files])
        return [spec for spec in specs if spec and spec not in self._referred_to]

    def _agent_files(self, top: Path) -> Iterator[Path]:
        for folder, below, names in os.walk(top):
            below[:] = sorted(name for name in below if not name.startswith("."))
            for name in sorted(names, key=lambda name: (name != _ROOT_FILE, name)):
                if name.startswith(".") or not name.lower().endswith(_SUFFIXES):
                    continue
                path = Path(folder, name)
                document = self._document(path)
                keys = document.keys() if isinstance(document, Map) else set()
                if name == _ROOT_FILE or document is _UNREADABLE or keys & _TELLING_KEYS:
                    yield path
                elif "name" in keys:
                    fix = "If it is an agent, give it an `instruction`."
                    self._warnings.append(Problem("the file does not look like an agent's", fix, str(path)))

    def _document(self, path: Path) -> Any:
        real = os.path.realpath(path)
        if real not in self._documents:
            try:
                self._documents[real] = read_yaml(path, self._problems)
            except CatalogError as error:
                self._problems.append(error.problems[-1])
                self._documents[real] = _UNREADABLE
        return self._documents[real]

    def _file(self, path: Path) -> AgentSpec | None:
        real = os.path.realpath(path)
        if real not in self._specs:
            checker, document = Checker(str(path), self._problems), self._document(path)
            self._chain[real] = path
            self._specs[real] = self._agent(document, checker) if isinstance(document, Map) else None
            del self._chain[real]
            if not (isinstance(document, Map) or document is _UNREADABLE):
                checker.report(1, "the file holds no agent", "Write a mapping with `name`, `instruction` and `model`.")
        return self._specs[real]

    def _agent(self, node: Map, checker: Checker) -> AgentSpec:
        spec = read_spec(node, checker)
        if self._depth == MAX_DEPTH:
            checker.report(node.line, f"agents are nested over {MAX_DEPTH} levels deep", "Flatten the tree.")
            return spec
        self._depth += 1
        sub_agents = [self._reference(item, line, checker) for item, line in _items(node, "sub_agents", checker)]
        tools = [
            self._reference(arguments["agent"], arguments.lines["agent"], checker)
            for tool, _ in _items(node, "tools", checker)
            if (arguments := _agent_tool_arguments(tool))
        ]
        nodes: dict[object, AgentSpec | None] = {}
        for edge, line in _items(node, "edges", checker):
            self._nodes(edge, line, checker, nodes)
        self._depth -= 1
        spec.children += [("sub-agent", child) for child in sub_agents if child]
        spec.children += [("tool", child) for child in tools if child]
        spec.children += [("node", child) for child in dict.fromkeys(nodes.values()) if child]
        return spec

    def _nodes(self, item: object, line: int, checker: Checker, found: dict[object, AgentSpec | None]) -> None:
        """Add the nodes in an edge, a chain, a fan-out or a routing map to `found`."""
        if isinstance(item, str):
            # Any other word is START, or the name of a node that stands elsewhere.
            if item.endswith(_SUFFIXES):
                found[item] = self._reference(item, line, checker)
            elif "." in item:
                found[item] = _code(item, line, checker)
        elif isinstance(item, Map) and (
            "config_path" in item or (len(item) == 1 and isinstance(item.get("code"), str))
        ):
            found[id(item)] = self._reference(item, line, checker)
        elif isinstance(item, Map) and _is_inline_node(item):
            # As in ADK, a name that an earlier edge defined means that node.
            name = item.get("name")
            if id(item) not in found and not any(spec and spec.name == name for spec in found.values()):
                found[id(item)] = self._agent(item, checker)
        elif isinstance(item, Map | List):
            for key, below in item.lines.items():
                if not (key == "route" and "from_node" in item):
                    self._nodes(item[key], below, checker, found)

    def _reference(self, item: object, line: int, checker: Checker) -> AgentSpec | None:
        if isinstance(item, str):
            return self._follow(item, line, checker)
        keys = ("config_path", "code")
        given = [key for key in keys if item.get(key)] if isinstance(item, Map) else []
        if not isinstance(item, Map) or len(given) != 1:
            fix = "Write `config_path: FILE.yaml`, or `code: package.module.agent`."
            checker.report(line, "this is no reference to an agent", fix)
            return None
        for key in item:
            if key not in keys:
                checker.unknown_key(item.lines[key], key, keys, "a reference to an agent")
        follow = _code if given == ["code"] else self._follow
        return follow(text_at(item, given[0], checker), item.lines[given[0]], checker)

    def _follow(self, reference: str, line: int, checker: Checker) -> AgentSpec | None:
        folder = Path(checker.file).parent
        path = folder / reference
        real = os.path.realpath(path) if reference.isprintable() else ""
        if real and (os.path.isabs(reference) or not Path(real).is_relative_to(folder.resolve())):
            fix = "Keep the file in this one's folder or below it, and give its path from here."
            checker.report(line, f"{reference!r} is absolute or leads out of the folder, which ADK refuses", fix)
        elif not os.path.isfile(real):
            others = (other.relative_to(folder).as_posix() for other in folder.rglob("*.y*ml"))
            fix = suggestion(reference, others) or "Give its path from this file's folder."
            checker.report(line, f"there is no agent file {reference[:200]!r}", fix)
        elif real in self._chain:
            loop = [*list(self._chain.values())[list(self._chain).index(real) :], path]
            checker.report(line, f"a loop: {' -> '.join(file.name for file in loop)}", "Remove one link.")
        elif spec := self._file(path):
            self._referred_to.add(spec)
            return spec
        return None


def _items(node: Map, key: str, checker: Checker) -> list[tuple[Any, int]]:
    items = node.get(key)
    if isinstance(items, List):
        return [(item, items.lines[index]) for index, item in enumerate(items)]
    if items is not None:
        checker.report(node.lines[key], f"`{key}` must be a list", "Start each item with `- `.")
    return []


def _agent_tool_arguments(tool: object) -> Map | None:
    """The `args` of an `AgentTool`, or of a subclass, which is known by its reference to an agent."""
    if not isinstance(tool, Map):
        return None
    arguments = tool.get("args")
    if isinstance(arguments, Map) and "agent" in arguments:
        agent = arguments["agent"]
        if str(tool.get("name")).endswith("AgentTool") or (isinstance(agent, Map) and "config_path" in agent):
            return arguments
    return None


def _is_inline_node(item: Map) -> bool:
    """Whether `item` defines a node. Otherwise it maps routes to nodes, and one route may be called `name`."""
    if item.keys() & {"agent_class", "func_code"}:
        return True
    return "name" in item and (item.keys() <= set(LLM_KEYS) or bool(item.keys() & _TELLING_KEYS))


def _code(path: str, line: int, checker: Checker) -> AgentSpec:
    return AgentSpec(path, "code", checker.file, line, unchecked=path)
