"""Makes the catalog the only source of an agent's model names."""

from dataclasses import dataclass
from typing import Any, Self

from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.models import ModelResolutionContext

from modelbay._registry import LlmRegistry
from modelbay._values import UsageError

from ._model import CatalogModel


@dataclass
class CatalogResolver(AbstractCapability[Any]):
    """Turns catalog names into models: `Agent("fast", capabilities=[CatalogResolver(registry)])`.

    Any other name raises `UnknownModelError`, also one that pydantic-ai's own providers know.

    Args:
        registry: What `modelbay.load` returned. Anything else is a `UsageError`.
    """

    registry: LlmRegistry

    def __post_init__(self) -> None:
        if not isinstance(self.registry, LlmRegistry):
            raise UsageError(f"CatalogResolver takes what modelbay.load gives, not {type(self.registry).__name__}")

    async def resolve_model_id(self, ctx: ModelResolutionContext[Any], *, model_id: str) -> CatalogModel:
        # Never `None`, which would pass the name on to providers that read ambient credentials.
        return CatalogModel(self.registry.get(model_id))

    def for_agent(self, agent: AbstractAgent[Any, Any]) -> Self:
        """Refuse a wrong name when the agent is made, and not at its first run."""
        if isinstance(agent.model, str):
            self.registry.get(agent.model)
        return self

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")  # the first resolver to answer wins

    @classmethod
    def get_serialization_name(cls) -> None:
        return None  # an agent spec cannot hold a registry
