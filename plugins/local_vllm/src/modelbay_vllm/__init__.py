"""vLLM and other model servers that you run, for modelbay."""

from modelbay import ProviderFactory, hookimpl

from ._llm import VllmLlm, VllmOptions

__all__ = ["modelbay_provider_factory"]


@hookimpl
def modelbay_provider_factory(provider: str) -> ProviderFactory[VllmOptions]:
    return ProviderFactory(VllmOptions, VllmLlm)
