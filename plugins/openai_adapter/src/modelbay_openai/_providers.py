"""The providers. Each is a host, on which an entry's `api` option picks one of the two APIs."""

from collections.abc import Callable
from typing import Any

from modelbay import BaseLlm, ProviderFactory, hookimpl

from ._chat import ChatLlm
from ._hosts import AzureHost, CompatibleHost, Host, OpenAiHost
from ._options import AzureOptions, CompatibleOptions, FamilyOptions, OpenAiOptions
from ._responses import ResponsesLlm

_PROVIDERS: dict[str, tuple[type[FamilyOptions], Callable[[str, Any], Host]]] = {
    "openai": (OpenAiOptions, OpenAiHost),
    "azure": (AzureOptions, AzureHost),
    "openai-compatible": (CompatibleOptions, CompatibleHost),
}


@hookimpl
def modelbay_provider_factory(provider: str) -> ProviderFactory[Any]:
    options_model, host = _PROVIDERS[provider]

    def build(model: str, options: FamilyOptions) -> BaseLlm:
        api = ChatLlm if options.api == "chat" else ResponsesLlm
        return api(model, options, host(model, options))

    return ProviderFactory(options_model, build, require_usage=provider != "openai-compatible")
