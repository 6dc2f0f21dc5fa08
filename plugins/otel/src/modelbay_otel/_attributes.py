"""Records, in the words of the GenAI semantic conventions.

Errors appear by class alone, because a vendor's message may quote the prompt.
"""

from typing import Any

from modelbay import Attempt, CallRecord, FinishReason, Usage

Attributes = dict[str, Any]

_PROVIDERS = {"azure": "azure.ai.openai", "bedrock": "aws.bedrock", "gemini": "gcp.gemini", "vertex": "gcp.vertex_ai"}
_OPERATIONS = {"gemini": "generate_content", "vertex": "generate_content"}
_FINISH_REASONS = {
    FinishReason.MAX_TOKENS: "length",
    FinishReason.SAFETY: "content_filter",
    FinishReason.TOOL_CALLS: "tool_call",
}
#: The conventions' name for each field of `Usage`, as it ends both an attribute and a counter.
TOKENS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cached_tokens": "cache_read.input_tokens",
    "cache_write_tokens": "cache_write.input_tokens",
    "reasoning_tokens": "reasoning.output_tokens",
}


def labels(call: CallRecord, subject: CallRecord | Attempt) -> Attributes:
    """Who asked for what, and which model `subject` (the call, or one of its attempts) went to."""
    return known(
        {
            "gen_ai.operation.name": _OPERATIONS.get(subject.provider, "chat"),
            "gen_ai.provider.name": _PROVIDERS.get(subject.provider, subject.provider or "unknown"),
            "gen_ai.request.model": subject.model,
            "gen_ai.response.model": call.response_model if subject.outcome == "ok" else None,
            "modelbay.name": call.name,
            "modelbay.owner": call.owner,
            "modelbay.tenant": call.tenant,
        }
    )


def ending(subject: CallRecord | Attempt) -> Attributes:
    return known({"modelbay.outcome": subject.outcome, "error.type": subject.error_type})


def of_call(call: CallRecord) -> Attributes:
    reason = call.finish_reason
    details = {
        "gen_ai.request.stream": call.mode != "generate" or None,
        "gen_ai.response.time_to_first_chunk": call.first_output,
        "gen_ai.response.finish_reasons": reason and [_FINISH_REASONS.get(reason, reason.value)],
        "modelbay.mode": call.mode,
        "modelbay.attempts": len(call.attempts),
    }
    return labels(call, call) | ending(call) | known(details) | _tokens("gen_ai", call.usage)


def of_attempt(call: CallRecord, attempt: Attempt, number: int) -> Attributes:
    """It has no operation and no `gen_ai.usage`, or backends would count each call and token twice."""
    attributes = labels(call, attempt) | ending(attempt) | _tokens("modelbay", attempt.usage)
    del attributes["gen_ai.operation.name"]
    return attributes | {"modelbay.entry": attempt.name, "modelbay.attempt": number}


def known(attributes: Attributes) -> Attributes:
    return {key: value for key, value in attributes.items() if value is not None}


def _tokens(namespace: str, usage: Usage | None) -> Attributes:
    if usage is None:
        return {}
    return known({f"{namespace}.usage.{name}": getattr(usage, field) for field, name in TOKENS.items()})
