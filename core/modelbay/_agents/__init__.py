"""Trees of agents that name their models, in code and in ADK's YAML. Orchestration stays with host frameworks."""

from ._agent import AgentTree, LlmAgent, Models
from ._files import AgentFiles, PlacedAgent, load_agents

__all__ = ["AgentFiles", "AgentTree", "LlmAgent", "Models", "PlacedAgent", "load_agents"]
