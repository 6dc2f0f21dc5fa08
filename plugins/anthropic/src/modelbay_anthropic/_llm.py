"""Claude at Anthropic's own API, or behind a gateway that speaks it."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Self

from modelbay import (
    Call,
    Capabilities,
    CapabilityError,
    LlmRequest,
    LlmResponse,
    ModelNotFoundError,
    Reasoning,
    Settings,
)
from modelbay.wire import HttpLlm, Json, path_segment, required

from ._claude import Claude
from ._options import CURRENT_VERSION, AnthropicOptions
from ._request import messages_body
from ._shape import MessagesShape


class AnthropicLlm(HttpLlm[AnthropicOptions]):
    shapes = (MessagesShape,)
    valid_call_id = re.compile(r"[A-Za-z0-9_-]{1,64}")
    reserved_fields = HttpLlm.reserved_fields | {"anthropic_version", "messages"}
    #: The last version that takes sampling settings.
    sampling_version = "2023-06-01"

    def __init__(self, model: str, options: AnthropicOptions) -> None:
        super().__init__(model, options)
        self._claude = Claude.named(model)
        self._segment = path_segment(model, safe="@")
        self._base_url = options.base_url or "https://api.anthropic.com"
        self._pinned = "api_version" in options.model_fields_set

    def known_capabilities(self) -> Capabilities:
        return self._claude.capabilities()

    def url(self, streaming: bool) -> str:
        return f"{self._base_url}/v1/messages"

    def auth_headers(self) -> Mapping[str, str]:
        key = self.options.api_key
        return {"anthropic-version": self.options.api_version} | ({"x-api-key": key.reveal()} if key else {})

    def body(self, request: LlmRequest, streaming: bool) -> Json:
        if self._pinned and _samples(request):
            self._check_version_samples()
        body = messages_body(request, self._claude)
        body["model"] = self.model
        if streaming:
            body["stream"] = True
        return body

    def takes_back(self, reasoning: Reasoning) -> bool:
        # Thinking that was cut off before its signature would be refused.
        return reasoning.state is not None and not reasoning.state.data.keys().isdisjoint(("signature", "data"))

    async def complete(self, request: LlmRequest, call: Call) -> LlmResponse:
        if not self._pinned and _samples(request):
            return await self._under_sampling_version.complete(request, call)
        return await super().complete(request, call)

    @cached_property
    def _under_sampling_version(self) -> Self:
        options = self.options.model_copy(update={"api_version": self.sampling_version})
        return type(self)(self.model, options).configure(self.policy, runtime=self.runtime)

    def _check_version_samples(self) -> None:
        version, stated = self.options.api_version, self.policy.capabilities
        if version.removeprefix("vertex-") >= CURRENT_VERSION and not (stated and stated.sampling):
            raise CapabilityError(
                f"version {version} of this API refuses `temperature`, `top_p` and `top_k`. "
                "Leave them out, or remove `api_version` from the entry's `opts`"
            )

    async def probe(self) -> str | None:
        info = await self.fetch("GET", f"{self._base_url}/v1/models/{self._segment}")
        required(info, "id", str)
        if info.get("lifecycle") == "retired":
            raise ModelNotFoundError("the vendor lists this model as retired; choose another")
        deprecated = ", as deprecated" if info.get("lifecycle") == "deprecated" else ""
        return f"the vendor lists the model{deprecated}"


def _samples(settings: Settings) -> bool:
    return (settings.temperature, settings.top_p, settings.top_k) != (None, None, None)
