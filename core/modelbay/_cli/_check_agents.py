"""For `modelbay check --agents`: finds agents whose requests, as ADK would send them, their models cannot take."""

from collections.abc import Iterable, Iterator
from importlib.util import find_spec

from modelbay._agents import PlacedAgent
from modelbay._registry import Boot, LlmRegistry
from modelbay._values import Problem

#: An agent without these keys sends only text. It needs no check, which saves the seconds that importing ADK takes.
_SHAPE_REQUESTS = ("generate_content_config", "tools", "output_schema")


def rehearse_agents(roots: Iterable[PlacedAgent], registry: LlmRegistry, boot: Boot) -> None:
    """Try each agent's tools and settings on its model without calling it. Problems and warnings go to `boot`."""
    pairs = [(placed.spec, placed.source.model) for placed in _walk(roots) if placed.source and placed.source.model]
    for spec, name in dict.fromkeys(pairs):
        llm = registry.get(name)
        has_tools = any(adapter.capabilities.tools is not False for adapter in llm.as_member().adapters)
        if spec.node.get("sub_agents") and not has_tools:
            # Only a warning, since a program may choose among the sub-agents itself.
            cause = f"ADK hands over through a tool, and {name!r}, the model of {spec.name!r}, has no tools"
            boot.warnings.append(Problem(cause, "Under ADK, use another model.", spec.file, spec.line))
        if not any(map(spec.node.get, _SHAPE_REQUESTS)):
            continue
        if not (find_spec("google") and find_spec("google.adk")):
            cause = f"the settings and tools of {spec.name!r} were not tried on its model"
            boot.warnings.append(Problem(cause, "That needs modelbay's `adk` extra.", spec.file, spec.line))
            continue
        from modelbay.adk import refusal

        reason = refusal(spec.node, llm)
        if reason:
            cause = f"the agent {spec.name!r} cannot run on {name!r}: {reason}"
            boot.problems.append(Problem(cause, "", spec.file, spec.line))


def _walk(agents: Iterable[PlacedAgent]) -> Iterator[PlacedAgent]:
    for placed in agents:
        yield placed
        yield from _walk(placed.children)
