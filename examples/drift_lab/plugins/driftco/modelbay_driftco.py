"""The provider `driftco`. It knows only v1 of the vendor's replies."""

from modelbay import CapabilityError, FinishReason, LlmRequest, ProviderFactory, Text, Usage, hookimpl
from modelbay.wire import HttpLlm, HttpOptions, HttpUrl, Json, ResponseShape, optional, required, translate_settings

REASONS = {"stop": FinishReason.STOP, "length": FinishReason.MAX_TOKENS, "content_filter": FinishReason.SAFETY}


class DriftCoOptions(HttpOptions):
    base_url: HttpUrl
    api_version: str | None = None


class DriftCoV1(ResponseShape):
    name = "driftco"
    version = "v1"

    def read(self, document: Json) -> None:
        # Only a filtered reply may come without text.
        read_text = optional if document.get("finish") == "content_filter" else required
        self.reply.text(read_text(document, "output_text", str) or "")
        finish = required(document, "finish", str)
        self.reply.finish(finish, REASONS.get(finish))
        usage = required(document, "usage", dict)
        self.reply.usage = Usage(required(usage, "input", int, "usage"), required(usage, "output", int, "usage"))


class DriftCoLlm(HttpLlm[DriftCoOptions]):
    shapes = (DriftCoV1,)

    def url(self, streaming: bool) -> str:
        return f"{self.options.base_url}/generate"

    def auth_headers(self) -> dict[str, str]:
        return {"driftco-version": self.options.api_version} if self.options.api_version else {}

    def body(self, request: LlmRequest, streaming: bool) -> Json:
        parts = [part for message in request.messages for part in message.parts]
        if request.tools or request.output is not None or len(parts) != 1 or not isinstance(parts[0], Text):
            raise CapabilityError("DriftCo takes one piece of text, and nothing else")
        return {"model": self.model, "prompt": parts[0].text, **translate_settings(request, {})}


@hookimpl
def modelbay_provider_factory() -> ProviderFactory[DriftCoOptions]:
    return ProviderFactory(DriftCoOptions, DriftCoLlm)
