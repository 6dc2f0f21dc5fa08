"""Gemini and Gemma on Vertex AI and the Gemini API, and Google Cloud access for other adapters."""

from typing import Any

from modelbay import ProviderFactory, hookimpl

from ._cloud import GoogleCloudAuth, GoogleCloudCredentials, GoogleCloudOptions, read_credentials, vertex_host
from ._llm import GeminiLlm, GeminiOptions, VertexLlm, VertexOptions
from ._tokens import TokenSource

__all__ = [
    "GeminiLlm",
    "GeminiOptions",
    "GoogleCloudAuth",
    "GoogleCloudCredentials",
    "GoogleCloudOptions",
    "TokenSource",
    "VertexLlm",
    "VertexOptions",
    "modelbay_provider_factory",
    "read_credentials",
    "vertex_host",
]


@hookimpl
def modelbay_provider_factory(provider: str) -> ProviderFactory[Any]:
    if provider == "gemini":
        return ProviderFactory(GeminiOptions, GeminiLlm)
    return ProviderFactory(VertexOptions, VertexLlm)
