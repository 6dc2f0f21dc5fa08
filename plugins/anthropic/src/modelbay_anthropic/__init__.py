"""Claude, direct and on Vertex AI. The rest of the exports are for adapters that reach Claude on other hosts."""

from modelbay import ProviderFactory, hookimpl

from ._claude import Claude
from ._llm import AnthropicLlm
from ._options import AnthropicOptions
from ._output import OutputPlan
from ._profile import ClaudeProfile, ClaudeTable
from ._schema import closed_schema, tool_schema
from ._shape import MessagesShape
from ._turns import NO_OUTPUT, TurnWriter

__all__ = [
    "NO_OUTPUT",
    "AnthropicLlm",
    "AnthropicOptions",
    "Claude",
    "ClaudeProfile",
    "ClaudeTable",
    "MessagesShape",
    "OutputPlan",
    "TurnWriter",
    "closed_schema",
    "tool_schema",
]


@hookimpl
def modelbay_provider_factory(provider: str) -> ProviderFactory[AnthropicOptions]:
    return ProviderFactory(AnthropicOptions, _build)


def _build(model: str, options: AnthropicOptions) -> AnthropicLlm:
    if options.cloud is None:
        return AnthropicLlm(model, options)
    from ._vertex import AnthropicVertexLlm

    return AnthropicVertexLlm(model, options, options.cloud)
