"""The `embedded` provider: a small model in this process, on mistral.rs."""

from modelbay import ProviderFactory, hookimpl

from ._llm import EmbeddedLlm
from ._options import EmbeddedOptions

__all__ = ["EmbeddedLlm", "EmbeddedOptions", "modelbay_provider_factory"]


@hookimpl
def modelbay_provider_factory() -> ProviderFactory[EmbeddedOptions]:
    return ProviderFactory(EmbeddedOptions, EmbeddedLlm, starter_target="HuggingFaceTB/SmolLM2-135M-Instruct")
