"""Records, in the words of the GenAI semantic conventions.

Errors appear by class alone, because a vendor's message may quote the prompt.
"""

from typing import Any

from modelbay import Attempt, CallRecord, FinishReason, Usage

Attributes = dict[str, Any]

_PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex": "gcp.vertex_ai",
    "xai": "x_ai",
}
#: By the call's mode. The conventions have no names for the last two.
_OPERATIONS = {"embed": "embeddings", "rerank": "rerank", "count_tokens": "count_tokens"}
_GENERATION = {"gemini": "generate_content", "vertex": "generate_content"}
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
            "gen_ai.operation.name": _OPERATIONS.get(call.mode) or _GENERATION.get(subject.provider, "chat"),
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
    """Tags are here and not among the `labels`, where each value would be a time series of its own."""
    reason = call.finish_reason
    request_ids = [attempt.request_id for attempt in call.attempts if attempt.outcome == call.outcome]
    details = {
        "gen_ai.request.stream": call.mode in ("stream", "live") or None,
        "gen_ai.response.time_to_first_chunk": call.first_output,
        "gen_ai.response.finish_reasons": reason and [_FINISH_REASONS.get(reason, reason.value)],
        "modelbay.mode": call.mode,
        "modelbay.attempts": len(call.attempts),
        "modelbay.request_id": request_ids[-1] if request_ids else None,
    }
    tags = {f"modelbay.tag.{name}": value for name, value in call.tags.items()}
    return labels(call, call) | ending(call) | known(details) | tags | _tokens("gen_ai", call.usage)


def of_attempt(call: CallRecord, attempt: Attempt, number: int) -> Attributes:
    """It has no operation and no `gen_ai.usage`, or backends would count each call and token twice."""
    attributes = labels(call, attempt) | ending(attempt) | _tokens("modelbay", attempt.usage)
    del attributes["gen_ai.operation.name"]
    details = {
        "modelbay.entry": attempt.name,
        "modelbay.attempt": number,
        "modelbay.request_id": attempt.request_id,
        "modelbay.usage.cost": attempt.cost,
        "http.response.status_code": attempt.status,
    }
    return attributes | known(details)


def known(attributes: Attributes) -> Attributes:
    return {key: value for key, value in attributes.items() if value is not None}


def _tokens(namespace: str, usage: Usage | None) -> Attributes:
    if usage is None:
        return {}
    return known({f"{namespace}.usage.{name}": getattr(usage, field) for field, name in TOKENS.items()})
