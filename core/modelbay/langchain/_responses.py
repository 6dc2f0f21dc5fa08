"""Answers as LangChain's messages.

A message's `content` is its text, so any other provider's model can read it. Signatures, sources and the steps of
vendor-run tools are under `additional_kwargs["modelbay"]`, as `to_chat` writes them, and show in `content_blocks`.
"""

from base64 import b64encode
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, UsageMetadata
from langchain_core.messages.block_translators import register_translator
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

from modelbay import to_chat
from modelbay._values import (
    Citation,
    FinishReason,
    Json,
    LlmResponse,
    Media,
    Message,
    ReasoningDelta,
    StreamEvent,
    Text,
    TextDelta,
    TokenLogprob,
    Usage,
    VendorStep,
    convert,
)

PROVIDER = "modelbay"
_FINISH_REASONS = {
    FinishReason.STOP: "stop",
    FinishReason.MAX_TOKENS: "length",
    FinishReason.TOOL_CALLS: "tool_call",
    FinishReason.SAFETY: "content_filter",
    FinishReason.OTHER: "other",
}


def result_of(response: LlmResponse, **metadata: Any) -> ChatResult:
    fields = _fields(response, metadata)
    if response.reasoning:
        fields["additional_kwargs"]["reasoning_content"] = response.reasoning
    return ChatResult(generations=[ChatGeneration(message=AIMessage(response.text, **fields))])


def chunks_of(event: StreamEvent) -> list[ChatGenerationChunk]:
    """Tool calls come whole, in the last chunk: LangChain would complete and run the fragments of a cut-off call."""
    if type(event) is TextDelta:
        return [ChatGenerationChunk(message=AIMessageChunk(content=event.text, id=None))]
    if type(event) is ReasoningDelta:
        reasoning = {"reasoning_content": event.text}
        return [ChatGenerationChunk(message=AIMessageChunk(content="", id=None, additional_kwargs=reasoning))]
    return [last_chunk(event)] if isinstance(event, LlmResponse) else []


def last_chunk(response: LlmResponse, **metadata: Any) -> ChatGenerationChunk:
    return ChatGenerationChunk(message=AIMessageChunk(content="", chunk_position="last", **_fields(response, metadata)))


def _fields(response: LlmResponse, more_metadata: Json) -> Json:
    """All of a message but its text and reasoning."""
    metadata = {
        "model_provider": PROVIDER,
        "model_name": response.model,
        "catalog_name": response.name,
        "finish_reason": response.finish_reason.value,
        "normalized_finish_reason": _FINISH_REASONS[response.finish_reason],
        "raw_finish_reason": response.raw_finish_reason,
        "cost": response.cost,
        "request_id": response.request_id,
        **more_metadata,
    }
    if response.logprobs:
        metadata["logprobs"] = {"content": [_logprob(token) for token in response.logprobs]}
    return {
        "id": None,  # LangChain then names it after the run
        "tool_calls": [{"id": call.id, "name": call.name, "args": call.arguments} for call in response.tool_calls],
        "additional_kwargs": _kept(response.message),
        "usage_metadata": _usage(response.usage),
        "response_metadata": metadata,
    }


def _kept(message: Message) -> Json:
    if message.parts == (Text(message.text),) and not message.citations:
        return {}
    (chat,) = to_chat([message])
    return {"modelbay": chat["modelbay"]} if "modelbay" in chat else {}


def _logprob(token: TokenLogprob) -> Json:
    top = [{"token": other.token, "logprob": other.logprob} for other in token.top]
    return {"token": token.token, "logprob": token.logprob, "top_logprobs": top}


def _usage(usage: Usage | None) -> UsageMetadata | None:
    if usage is None or usage.input_tokens is None or usage.output_tokens is None:
        return None
    return {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        "input_token_details": _known(cache_read=usage.cached_tokens, cache_creation=usage.cache_write_tokens),
        "output_token_details": _known(reasoning=usage.reasoning_tokens),
    }


def _known(**fields: Any) -> Any:
    return {name: value for name, value in fields.items() if value is not None}


def _content_blocks(message: AIMessage) -> list[Any]:
    """The standard blocks of a whole message, or of a stream's last chunk."""
    if not isinstance(message.content, str):
        raise NotImplementedError  # LangChain then reads the blocks that the content already has
    kept = message.additional_kwargs.get("modelbay", {})
    stored = {"role": "assistant", "parts": kept.get("parts", ()), "citations": kept.get("citations", ())}
    original = convert(stored, Message, "additional_kwargs['modelbay'] is damaged")
    blocks: list[Json] = []
    if message.additional_kwargs.get("reasoning_content"):
        blocks.append({"type": "reasoning", "reasoning": message.additional_kwargs["reasoning_content"]})
    # The text comes before the steps, so that in a stream the citations join the text that came earlier.
    if original.citations:
        annotations = [_citation(citation) for citation in original.citations]
        blocks.append({"type": "text", "text": message.content, "annotations": annotations})
    elif message.content:
        blocks.append({"type": "text", "text": message.content})
    for number, part in enumerate(original.parts):
        if isinstance(part, VendorStep):
            blocks += _step(part, f"step_{number}")
        elif isinstance(part, Media):
            blocks.append(_media(part, f"media_{number}"))
    if message.response_metadata.get("finish_reason") == FinishReason.SAFETY:
        blocks.append({"type": "refusal", "refusal": ""})
    return [*blocks, *map(dict, message.tool_calls)]


def _citation(citation: Citation) -> Any:
    return _known(
        type="citation",
        url=citation.url,
        title=citation.title,
        start_index=citation.start,
        end_index=citation.end,
        cited_text=citation.quote,
        extras=_known(document=citation.document, page=citation.page) or None,
    )


def _step(step: VendorStep, step_id: str) -> list[Json]:
    result: Json = {"tool_call_id": step_id, "status": "error" if step.is_error else "success", "output": step.output}
    if step.sources:
        result["extras"] = {"sources": [_citation(source) for source in step.sources]}
    return [
        {"type": "server_tool_call", "id": step_id, "name": step.tool, "args": step.input},
        {"type": "server_tool_result", **result},
    ]


def _media(media: Media, block_id: str) -> Any:
    kind = "file" if media.kind == "pdf" else media.kind
    data = None if media.data is None else b64encode(media.data).decode()
    return _known(type=kind, id=block_id, mime_type=media.mime_type, url=media.url, base64=data)


register_translator(PROVIDER, _content_blocks, _content_blocks)
