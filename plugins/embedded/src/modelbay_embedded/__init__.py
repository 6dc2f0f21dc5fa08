"""The `embedded` provider: a small model in this process, on mistral.rs for chat and ONNX Runtime for embeddings."""

from modelbay import BaseLlm, ProviderFactory, hookimpl

from ._embedder import Embedder, pooling_of
from ._llm import EmbeddedLlm
from ._options import EmbeddedOptions

__all__ = ["EmbeddedLlm", "EmbeddedOptions", "modelbay_provider_factory"]


@hookimpl
def modelbay_provider_factory() -> ProviderFactory[EmbeddedOptions]:
    return ProviderFactory(EmbeddedOptions, _build, starter_target="HuggingFaceTB/SmolLM2-135M-Instruct")


def _build(model: str, options: EmbeddedOptions) -> BaseLlm:
    pooling = pooling_of(model, options)
    return Embedder(model, options, pooling) if pooling else EmbeddedLlm(model, options)
