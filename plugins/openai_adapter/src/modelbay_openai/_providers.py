"""The three providers: where each is, how it is paid, and which API it speaks."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from typing import Any

from modelbay import BaseLlm, Capabilities, LiveConfig, LiveSession, LlmRequest, Message, ProviderFactory, hookimpl
from modelbay.wire import Json, path_segment, required

from ._chat import ChatLlm
from ._chat_shape import OpenAiChatShape
from ._llm import FamilyLlm
from ._models import Caching, caching_of, capabilities_of
from ._options import AzureOptions, CompatibleOptions, FamilyOptions, OpenAiOptions
from ._responses import ResponsesLlm


class _Family(FamilyLlm):
    options: FamilyOptions

    def realtime_url(self) -> str:
        return self.endpoint("realtime")

    def open_live(self, config: LiveConfig) -> AbstractAsyncContextManager[LiveSession]:
        from ._realtime import open_session

        url = f"{self.realtime_url()}?model={path_segment(self.model)}"
        return open_session(self, url, config, self.options.transcription_model)


class _FirstParty(_Family):
    first_party = True

    @property
    def base_model(self) -> str:
        return self.model

    @cached_property
    def caching(self) -> Caching | None:
        return caching_of(self.base_model)

    def known_capabilities(self) -> Capabilities:
        return capabilities_of(self.base_model)


class _OpenAi(_FirstParty):
    options: OpenAiOptions

    def auth_headers(self) -> Mapping[str, str]:
        scope = {"openai-organization": self.options.organization, "openai-project": self.options.project}
        return {**super().auth_headers(), **{name: value for name, value in scope.items() if value}}

    async def probe(self) -> str:
        required(await self.fetch("GET", self.endpoint(f"models/{path_segment(self.model, ':')}")), "id", str)
        return "the key may use the model"


class _Azure(_FirstParty):
    options: AzureOptions

    @property
    def base_model(self) -> str:
        return self.options.base_model or self.model

    @property
    def _root(self) -> str:
        """What comes before the version. `base_url` may stop at the host, at `/openai` or at `/v1`."""
        url = self.options.base_url
        return url.removesuffix("/v1") if url.endswith(("/v1", "/openai")) else f"{url}/openai"

    def realtime_url(self) -> str:
        # The dated versions speak the beta protocol.
        return f"{self._root}/v1/realtime"

    def endpoint(self, path: str) -> str:
        version, root = self.options.api_version, self._root
        if version in ("v1", "preview"):
            return f"{root}/v1/{path}" + ("?api-version=preview" if version == "preview" else "")
        if path == ChatLlm.path:
            root += f"/deployments/{path_segment(self.model)}"
        return f"{root}/{path}?api-version={version}"

    def auth_headers(self) -> Mapping[str, str]:
        return super().auth_headers() if self.options.auth == "bearer" else {"api-key": self.options.api_key.reveal()}

    async def probe(self) -> str:
        required(await self.fetch("GET", self.endpoint("models")), "data", list)
        return "the resource accepts the key; Azure does not list deployments"


class _FamilyChat(_Family, ChatLlm):
    def body(self, request: LlmRequest, streaming: bool) -> Json:
        body = super().body(request, streaming)
        if self.options.store is not None:
            body["store"] = self.options.store
        return body


class OpenAiChatLlm(_OpenAi, _FamilyChat):
    shapes = (OpenAiChatShape,)


class AzureChatLlm(_Azure, _FamilyChat):
    shapes = (OpenAiChatShape,)


class CompatibleChatLlm(_FamilyChat):
    options: CompatibleOptions

    def reasoning_fields(self, received_as: str | None) -> Sequence[str]:
        field = self.options.reasoning_field
        return super().reasoning_fields({"as-received": received_as, "omit": None}.get(field, field))

    def cache_mark(self, request: LlmRequest, message: Message) -> Json | None:
        if not self.options.cache_control:
            return None
        return {"cache_control": {"type": "ephemeral"} | ({"ttl": "1h"} if request.cache == "long" else {})}


class OpenAiResponsesLlm(_OpenAi, ResponsesLlm):
    options: OpenAiOptions


class AzureResponsesLlm(_Azure, ResponsesLlm):
    options: AzureOptions


class CompatibleResponsesLlm(_Family, ResponsesLlm):
    options: CompatibleOptions


_PROVIDERS: dict[str, tuple[type[FamilyOptions], type[_Family], type[_Family]]] = {
    "openai": (OpenAiOptions, OpenAiChatLlm, OpenAiResponsesLlm),
    "azure": (AzureOptions, AzureChatLlm, AzureResponsesLlm),
    "openai-compatible": (CompatibleOptions, CompatibleChatLlm, CompatibleResponsesLlm),
}


@hookimpl
def modelbay_provider_factory(provider: str) -> ProviderFactory[Any]:
    model_of_options, chat, responses = _PROVIDERS[provider]

    def build(model: str, options: FamilyOptions) -> BaseLlm:
        return (chat if options.api == "chat" else responses)(model, options)

    return ProviderFactory(model_of_options, build, require_usage=provider != "openai-compatible")
