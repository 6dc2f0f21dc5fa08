"""The application: an agent flow, a cost meter and a safety handler, each of which acts on every result."""

from typing import Any, NamedTuple

from modelbay import FinishReason, LlmResponse
from modelbay.wire import Json


class Beliefs(NamedTuple):
    """What the three callers made of one call."""

    answer: str
    cut_off: bool
    tokens: int
    flagged: bool


class Callers:
    """Written against one response shape, they know nothing of the vendor."""

    def agent_flow(self, result: LlmResponse) -> tuple[str, bool]:
        return result.text, result.finish_reason is FinishReason.MAX_TOKENS

    def cost_meter(self, result: LlmResponse) -> int:
        return (result.usage and result.usage.total_tokens) or 0

    def safety_handler(self, result: LlmResponse) -> bool:
        return result.finish_reason is FinishReason.SAFETY


class RawCallers:
    """A counter-example: each caller reads the vendor's JSON itself."""

    def agent_flow(self, result: Json) -> tuple[str, bool]:
        return result.get("output_text") or "", result.get("finish") == "length"

    def cost_meter(self, result: Json) -> int:
        usage: dict[str, int] = result.get("usage", {})
        return usage.get("input", 0) + usage.get("output", 0)

    def safety_handler(self, result: Json) -> bool:
        return result.get("finish") == "content_filter"


def hand_over(result: Any, callers: Callers | RawCallers) -> Beliefs:
    return Beliefs(*callers.agent_flow(result), callers.cost_meter(result), callers.safety_handler(result))
