"""Claude on Vertex AI. Imported only by entries that use it, since it needs modelbay-vertex."""

from collections.abc import Awaitable, Mapping
from pathlib import Path

from modelbay import Call, LlmRequest, Message
from modelbay.wire import Json
from modelbay_vertex import GoogleCloudCredentials, GoogleCloudOptions

from ._llm import AnthropicLlm
from ._options import AnthropicOptions
from ._profile import MESSAGES_ROWS, ClaudeProfile, ClaudeTable


class AnthropicVertexLlm(AnthropicLlm):
    profiles = ClaudeTable(ClaudeProfile, MESSAGES_ROWS, Path(__file__).with_name("vertex.toml"))
    sampling_version = "vertex-2023-10-16"

    def __init__(self, model: str, options: AnthropicOptions, cloud: GoogleCloudOptions) -> None:
        super().__init__(model, options)
        self.auth = GoogleCloudCredentials(cloud, self.proxy_for)
        self._models_url = f"{cloud.root_url}/v1/{cloud.parent}publishers/anthropic/models"

    def url(self, streaming: bool) -> str:
        return self._url_of(self._segment, "streamRawPredict" if streaming else "rawPredict")

    def auth_headers(self) -> Mapping[str, str]:
        return self.auth.headers()

    def request_headers(self, request: LlmRequest) -> None:
        return None  # the version goes in the body

    def body(self, request: LlmRequest, streaming: bool) -> Json:
        body = super().body(request, streaming)
        del body["model"]
        body["anthropic_version"] = self._version_for(request)
        return body

    def _post_count(self, body: Json, call: Call) -> Awaitable[Json]:
        body = body | {"model": self.model, "anthropic_version": self.options.api_version}
        return self.fetch("POST", self._url_of("count-tokens", "rawPredict"), body, call=call)

    async def probe(self) -> str | None:
        await self.count_input_tokens(LlmRequest([Message.user("Hello")]), Call(self.name))
        return "the model counted tokens"

    def _url_of(self, segment: str, method: str) -> str:
        return f"{self._models_url}/{segment}:{method}"
