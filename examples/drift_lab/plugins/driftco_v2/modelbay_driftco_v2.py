"""The whole repair: one more response shape for `driftco`, with no change to that adapter or to its callers."""

from modelbay import FinishReason, Usage, hookimpl
from modelbay.wire import Json, ResponseShape, required

REASONS = {"end_turn": FinishReason.STOP, "max_tokens": FinishReason.MAX_TOKENS, "content_filter": FinishReason.SAFETY}


class DriftCoV2(ResponseShape):
    name = "driftco"
    version = "v2"

    def read(self, document: Json) -> None:
        for block in required(document, "content", list):
            self.reply.text(required(block, "text", str, "content[]"))
        reason = required(document, "stop_reason", str)
        self.reply.finish(reason, REASONS.get(reason))
        usage = required(document, "usage", dict)
        self.reply.usage = Usage(
            required(usage, "prompt_tokens", int, "usage"), required(usage, "completion_tokens", int, "usage")
        )


@hookimpl
def modelbay_response_shapes(provider: str) -> list[type[ResponseShape]]:
    return [DriftCoV2] if provider == "driftco" else []
