"""`modelbay check`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from modelbay._agents import PlacedAgent
from modelbay._catalog import ModelCatalog, catalog_error, catalog_path
from modelbay._registry import Adapters, Boot, LlmRegistry, NamesOnly, ProbeResult, Recipe, start
from modelbay._values import CatalogError, Problem

from ._check_agents import rehearse_agents
from ._models import real_models
from ._output import Branch, counted, note, show, show_json, show_table, show_tree

_READY = {True: "ready", False: "FAILED", None: "unknown"}


def check(
    path: Path | None,
    env: str | None,
    agents: Path | None,
    *,
    offline: bool,
    probe_timeout: float | None,
    as_json: bool,
) -> None:
    """Boot, check the agents, probe if there is a `probe_timeout`, and print the findings.

    Raises:
        CatalogError: With every problem, after the findings are printed.
        SystemExit: A probe found a model that is not ready.
    """
    warnings: list[Problem] = []
    problems: Sequence[Problem] = ()
    trees: list[dict[str, Any]] = []
    probes: list[ProbeResult] = []
    try:
        recipe = Recipe(catalog_path(path, env), agents)
        registry, boot = (LlmRegistry(), Boot(recipe.source, offline=True)) if offline else start(recipe)
        with boot if offline else registry:
            warnings = boot.warnings
            if offline:
                Adapters(boot).check_offline()
            files = recipe.agent_files(NamesOnly(boot.catalog.names, registry), boot)
            if files:
                trees = [_agent(boot.catalog, placed) for placed in files.roots]
            if not (boot.problems or offline):
                if files:
                    files.build()
                    rehearse_agents(files.roots, registry, boot)
                if probe_timeout is not None:
                    probes = registry.probe(timeout=probe_timeout)
            if boot.problems or boot.retired:
                raise catalog_error([*boot.problems, *boot.retired])
    except CatalogError as error:
        problems = error.problems
    unready = [probe.name for probe in probes if probe.ready is False]

    if as_json:
        show_json(
            {
                "ok": not (problems or unready),
                "problems": [problem._asdict() for problem in problems],
                "warnings": [warning._asdict() for warning in warnings],
                "agents": trees,
                "probes": [asdict(probe) for probe in probes],
            }
        )
    else:
        _show_findings(trees, probes, warnings)
    if problems:
        raise CatalogError(problems)
    if unready:
        note(f"not ready: {', '.join(unready)}")
        raise SystemExit(1)
    if not as_json:
        catalog = boot.catalog
        counts = f"{counted(len(catalog.entries), 'name')}, {counted(len(catalog.providers), 'provider')}"
        show(f"{catalog.path} is ok: {counts}{'; no secret was read' if offline else ''}.")


def _show_findings(trees: list[dict[str, Any]], probes: list[ProbeResult], warnings: list[Problem]) -> None:
    for tree in trees:
        show_tree(_branch(tree))
    if probes:
        rows = [(p.name, f"{p.provider}:{p.model}", _READY[p.ready], f"{p.seconds:.2f}", p.detail) for p in probes]
        show_table(("NAME", "MODEL", "STATE", "SECONDS", "DETAIL"), rows, numbers={"SECONDS"})
    for warning in warnings:
        note(f"warning: {warning}")


def _agent(catalog: ModelCatalog, placed: PlacedAgent) -> dict[str, Any]:
    spec, source = placed.spec, placed.source
    return {
        "name": spec.name,
        "kind": spec.kind,
        "relation": placed.relation,
        "file": spec.file,
        "line": spec.line,
        "model": (source.model or None) if source else None,
        "model_code": (source.model_code or None) if source else None,
        "inherited_from": source.name if source and source is not spec else None,
        "models": real_models(catalog, source.model) if source else [],
        "children": [_agent(catalog, child) for child in placed.children],
    }


def _branch(agent: dict[str, Any]) -> Branch:
    remarks = [word for word in (agent["kind"], agent["relation"]) if word not in ("LlmAgent", "sub-agent", None)]
    label = agent["name"] + (f" [{', '.join(remarks)}]" if remarks else "")
    if agent["model"]:
        label += f": {agent['model']} -> {', '.join(agent['models']) or '?'}"
    elif agent["model_code"]:
        label += f": the code {agent['model_code']}"
    if agent["inherited_from"]:
        label += f" (inherited from {agent['inherited_from']})"
    return Branch(label, (), [_branch(child) for child in agent["children"]])
