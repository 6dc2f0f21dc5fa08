"""Claude at Anthropic's own API, or behind a gateway that speaks it."""

import re
from collections.abc import Awaitable, Mapping
from functools import cached_property

from modelbay import (
    Call,
    CapabilityError,
    LlmRequest,
    LlmResponse,
    Media,
    ModelNotFoundError,
    Reasoning,
    Settings,
)
from modelbay.wire import HttpLlm, Json, KeyAuth, path_segment, required

from ._claude import Claude
from ._grounding import with_steps
from ._options import CURRENT_VERSION, AnthropicOptions
from ._output import OutputPlan
from ._pauses import is_paused, resumed
from ._profile import PROFILES
from ._request import is_text_document, messages_body
from ._shape import MessagesShape

#: The fields that make up the prompt. The endpoint that counts refuses the others.
_COUNTED = frozenset(
    {"model", "messages", "system", "tools", "tool_choice", "thinking", "output_config", "cache_control", "speed"}
    | {"mcp_servers", "context_management"}
)


class AnthropicLlm(HttpLlm[AnthropicOptions]):
    """A Claude model behind the Messages API. Subclass it for another host of that API.

    Args:
        model: The vendor's name for the model.
        options: The entry's validated `opts`.
    """

    shapes = (MessagesShape,)
    profiles = PROFILES
    valid_tool_name = re.compile(r"[A-Za-z0-9_-]{1,128}")
    valid_call_id = re.compile(r"[A-Za-z0-9_-]{1,64}")
    reserved_fields = HttpLlm.reserved_fields | {"anthropic_version", "messages"}
    #: The last API version that takes sampling settings.
    sampling_version = "2023-06-01"

    def __init__(self, model: str, options: AnthropicOptions) -> None:
        super().__init__(model, options, KeyAuth(options.api_key, "x-api-key", prefix=""))
        self._segment = path_segment(model, safe="@")
        self._base_url = options.base_url or "https://api.anthropic.com"
        self._pinned = "api_version" in options.model_fields_set

    @cached_property
    def _claude(self) -> Claude:
        return Claude.named(self.model, self.profile)

    def url(self, streaming: bool) -> str:
        return f"{self._base_url}/v1/messages"

    def request_headers(self, request: LlmRequest) -> Mapping[str, str] | None:
        version = self._version_for(request)
        return None if version == self.options.api_version else {"anthropic-version": version}

    def auth_headers(self) -> Mapping[str, str]:
        return {"anthropic-version": self.options.api_version, **super().auth_headers()}

    def body(self, request: LlmRequest, streaming: bool) -> Json:
        if self._pinned and _samples(request):
            self._check_version_samples()
        body = messages_body(request, self._claude, self.profile)
        body["model"] = self.model
        if streaming:
            body["stream"] = True
        return body

    def send_request(self, request: LlmRequest, call: Call) -> Awaitable[LlmResponse]:
        if request.output is None:
            return self._whole_turn(request, call)
        return OutputPlan(request, self.profile).send(self._whole_turn, call)

    async def _whole_turn(self, request: LlmRequest, call: Call) -> LlmResponse:
        response = await super().send_request(request, call)
        if is_paused(request, response):
            response = await resumed(request, response, super().send_request, call, self.profile)
        return with_steps(response)

    async def count_input_tokens(self, request: LlmRequest, call: Call) -> int:
        body = self.whole_body(OutputPlan(request, self.profile).request, call)
        counted = {key: value for key, value in body.items() if key in _COUNTED}
        return required(await self._post_count(counted, call), "input_tokens", int)

    def _post_count(self, body: Json, call: Call) -> Awaitable[Json]:
        return self.fetch("POST", f"{self._base_url}/v1/messages/count_tokens", body, call=call)

    def takes_file(self, media: Media) -> bool:
        return is_text_document(media)

    def takes_back(self, reasoning: Reasoning) -> bool:
        # Thinking that was cut off before its signature would be refused.
        return reasoning.state is not None and not reasoning.state.data.keys().isdisjoint(("signature", "data"))

    def _version_for(self, request: LlmRequest) -> str:
        """The entry's API version or, unless that is pinned, the one that takes this request's sampling settings."""
        return self.sampling_version if _samples(request) and not self._pinned else self.options.api_version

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
