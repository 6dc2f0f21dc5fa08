"""The providers. Each is a host, on which an entry's `api` option picks one of the two APIs."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from pydantic import Field, create_model

from modelbay import BaseLlm, ProviderFactory, Secret, hookimpl
from modelbay.wire import HttpUrl

from ._chat import ChatLlm
from ._hosts import AzureHost, FamilyHost, Host, OllamaHost, OpenAiHost
from ._options import AzureOptions, CompatibleOptions, FamilyOptions, OpenAiOptions

_MakeHost = Callable[[str, Any], Host]


class _Vendor(NamedTuple):
    """A compatible server with a name of its own. How it differs from the protocol is in profiles.toml."""

    base_url: str | None
    needs_key: bool = True
    host: _MakeHost = FamilyHost


_PROVIDERS: dict[str, tuple[type[FamilyOptions], _MakeHost]] = {
    "openai": (OpenAiOptions, OpenAiHost),
    "azure": (AzureOptions, AzureHost),
    "openai-compatible": (CompatibleOptions, FamilyHost),
}
_VENDORS = {
    "cerebras": _Vendor("https://api.cerebras.ai/v1"),
    "databricks": _Vendor(None),
    "deepseek": _Vendor("https://api.deepseek.com"),
    "fireworks": _Vendor("https://api.fireworks.ai/inference/v1"),
    "groq": _Vendor("https://api.groq.com/openai/v1"),
    "mistral": _Vendor("https://api.mistral.ai/v1"),
    "moonshot": _Vendor("https://api.moonshot.ai/v1"),
    "ollama": _Vendor("http://127.0.0.1:11434/v1", needs_key=False, host=OllamaHost),
    "openrouter": _Vendor("https://openrouter.ai/api/v1"),
    "perplexity": _Vendor("https://api.perplexity.ai"),
    "together": _Vendor("https://api.together.xyz/v1"),
    "xai": _Vendor("https://api.x.ai/v1"),
    "zai": _Vendor("https://api.z.ai/api/paas/v4"),
}


@hookimpl
def modelbay_provider_factory(provider: str) -> ProviderFactory[Any]:
    options_model, host = _PROVIDERS.get(provider) or (_vendor_options(provider), _VENDORS[provider].host)

    def build(model: str, options: FamilyOptions) -> BaseLlm:
        if options.api == "chat":
            return ChatLlm(model, options, host(model, options))
        from ._responses import ResponsesLlm

        return ResponsesLlm(model, options, host(model, options))

    return ProviderFactory(options_model, build, require_usage=provider != "openai-compatible")


@cache
def _vendor_options(provider: str) -> type[FamilyOptions]:
    vendor = _VENDORS[provider]
    fields: dict[str, Any] = {}
    if vendor.base_url:
        fields["base_url"] = HttpUrl, Field(default=vendor.base_url, description="The API's root.")
    if vendor.needs_key:
        fields["api_key"] = Secret, Field(description="The vendor's API key.")
    return create_model(f"{provider.title()}Options", __base__=CompatibleOptions, **fields)
