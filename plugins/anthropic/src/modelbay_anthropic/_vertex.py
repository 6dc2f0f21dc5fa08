"""Claude on Vertex AI. Imported only by entries that use it, since it needs modelbay-vertex."""

from collections.abc import Mapping

from modelbay import LlmRequest
from modelbay.wire import Json, required
from modelbay_vertex import GoogleCloudAuth, GoogleCloudOptions

from ._llm import AnthropicLlm
from ._options import AnthropicOptions


class VertexOptions(GoogleCloudOptions, AnthropicOptions):
    pass


class AnthropicVertexLlm(GoogleCloudAuth[VertexOptions], AnthropicLlm):
    options: VertexOptions
    sampling_version = "vertex-2023-10-16"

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

    async def probe(self) -> str | None:
        messages = [{"role": "user", "content": "Hello"}]
        body = {"model": self.model, "anthropic_version": self.options.api_version, "messages": messages}
        required(await self.fetch("POST", self._url_of("count-tokens", "rawPredict"), body), "input_tokens", int)
        return "the model counted tokens"

    def _url_of(self, segment: str, method: str) -> str:
        return f"{self.options.root_url}/v1/{self.options.parent}publishers/anthropic/models/{segment}:{method}"
