"""Amazon Bedrock's Converse API."""

from modelbay import ProviderFactory, hookimpl

from ._frames import EventStreamFraming
from ._llm import BedrockLlm
from ._models import BedrockProfile
from ._options import BedrockOptions
from ._shape import ConverseShape

__all__ = ["BedrockLlm", "BedrockOptions", "BedrockProfile", "ConverseShape", "EventStreamFraming"]


@hookimpl
def modelbay_provider_factory(provider: str) -> ProviderFactory[BedrockOptions]:
    return ProviderFactory(BedrockOptions, BedrockLlm)
