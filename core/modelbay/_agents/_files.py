"""From agent files to a checked tree, in which each agent knows where its model comes from."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

from modelbay._calls import BaseLlm
from modelbay._catalog import catalog_error
from modelbay._values import CatalogError, Problem, UsageError

from ._agent import AgentTree, LlmAgent, Models
from ._reader import MAX_DEPTH, Reader
from ._spec import REPORTED, AgentSpec, Relation

MAX_AGENTS = 10_000


class PlacedAgent(NamedTuple):
    """An agent at one place in the tree. A file that two agents refer to is placed twice.

    Attributes:
        source: The agent whose model it uses: itself, an ancestor, or none.
    """

    spec: AgentSpec
    relation: Relation | None
    source: AgentSpec | None
    children: list[PlacedAgent]


class AgentFiles:
    """The agents in a file or a folder, checked against the names in `models`. No code is imported.

    Attributes:
        problems: What is wrong. Call `build` only if this is empty.
        warnings: What could not be checked.
    """

    def __init__(self, path: str | os.PathLike[str], models: Models) -> None:
        self.problems: list[Problem] = []
        self.warnings: list[Problem] = []
        self._models = models
        self._checked: set[AgentSpec] = set()
        self._count = 0
        self.roots = [
            self._place(spec, None, None, 0) for spec in Reader(self.problems, self.warnings).roots(Path(path))
        ]

    @property
    def model_names(self) -> set[str]:
        return {spec.model for spec in self._checked if spec.model}

    def build(self) -> AgentTree:
        """The agents that use a model, each resolved unless its model is code. Workflows are left to the host."""
        detached: list[LlmAgent] = []
        roots = [agent for placed in self.roots for agent in self._build(placed, detached)]
        if self.problems:
            raise catalog_error(self.problems)
        return AgentTree([*roots, *detached])

    def _place(self, spec: AgentSpec, relation: Relation | None, above: AgentSpec | None, depth: int) -> PlacedAgent:
        source = spec if spec.model or spec.model_code else above
        if spec.is_llm and source is None:
            why = f"as a {relation} it inherits none" if relation in ("tool", "node") else "no ancestor has one"
            cause = f"the agent {spec.name!r} has no model, and {why}"
            self.problems.append(Problem(cause, "Add `model:` with a name from the catalog.", spec.file, spec.line))
        if spec not in self._checked:
            self._checked.add(spec)
            self._check(spec)
        placed = PlacedAgent(spec, relation, source if spec.is_llm else None, [])
        self._count += 1
        if self._count > MAX_AGENTS or depth > MAX_DEPTH:
            cause = f"the tree has over {MAX_AGENTS:,} agents or {MAX_DEPTH} levels"
            raise catalog_error([*self.problems, Problem(cause, "Split it.", spec.file, spec.line)])
        for how, child in spec.children:
            placed.children.append(self._place(child, how, source if how == "sub-agent" else None, depth + 1))
        return placed

    def _check(self, spec: AgentSpec) -> None:
        if spec.model not in ("", REPORTED) and spec.model not in self._models:
            cause = f"the agent {spec.name!r} uses the model {spec.model[:200]!r}, which is not in the catalog"
            self.problems.append(Problem(cause, self._models.hint(spec.model), spec.file, spec.model_line))
        if spec.unchecked:
            cause = f"{spec.unchecked} is code, so the catalog has no say in any model that it uses"
            self.warnings.append(Problem(cause, "", spec.file, spec.model_line or spec.line))

    def _build(self, placed: PlacedAgent, detached: list[LlmAgent]) -> Iterator[LlmAgent]:
        """Yield the agent at `placed` or, for a workflow, the agents below it.

        Agents that are tools or nodes inherit no model and get no parent, so they go to `detached`.
        """
        spec = placed.spec
        below: list[LlmAgent] = []
        for child in placed.children:
            built = list(self._build(child, detached))
            (below if child.relation == "sub-agent" else detached).extend(built)
        if not spec.is_llm:
            yield from below
            return
        agent = LlmAgent(
            spec.name,
            spec.instruction,
            model=partial(_imported_model, spec) if spec.model_code else spec.model or None,
            sub_agents=below,
            description=spec.description,
            settings=spec.settings,
            registry=self._models,
        )
        if spec.model:
            try:
                agent.resolve()
            except CatalogError as error:
                self.problems += error.problems
        yield agent


def load_agents(path: str | os.PathLike[str], registry: Models) -> AgentTree:
    """Read an agent file or a folder of them, and resolve every agent. `load(agents=...)` does this at boot.

    Args:
        path: An agent's YAML file, or a folder that is searched for them.
        registry: Has the models that the agents name.

    Returns:
        The agents that use a model. Workflow agents are left out.

    Raises:
        CatalogError: With every problem found.
    """
    files = AgentFiles(path, registry)
    if files.problems:
        raise catalog_error(files.problems)
    return files.build()


def _imported_model(spec: AgentSpec) -> BaseLlm:
    # As in ADK, a leading dot stands for the package that the file is in.
    path = spec.model_code
    if path.startswith("."):
        path = Path(spec.file).absolute().parent.name + path
    place = f"{spec.file}:{spec.model_line}"
    try:
        model = resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"{place}: cannot import {path}: {error}") from error
    if not isinstance(model, BaseLlm):
        raise UsageError(f"{place}: {path} is no modelbay model, so only its host can run {spec.name!r}")
    return model
