"""The body of a Messages request."""

from modelbay import (
    CapabilityError,
    InvalidRequestError,
    LlmRequest,
    Media,
    Opaque,
    Part,
    Reasoning,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    WebSearch,
)
from modelbay.wire import Json, translate_settings

from ._claude import Claude
from ._grounding import CONTAINER
from ._profile import ClaudeProfile
from ._schema import closed_schema, tool_schema
from ._turns import NO_OUTPUT, TurnWriter

_SETTINGS = {
    "temperature": "temperature",
    "top_p": "top_p",
    "top_k": "top_k",
    "stop": "stop_sequences",
    "max_tokens": None,
    "reasoning_effort": None,
    "reasoning_budget": None,
    "parallel_tool_calls": None,
    "citations": None,
}
_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_UNCACHEABLE = ("thinking", "redacted_thinking")


def messages_body(request: LlmRequest, claude: Claude, profile: ClaudeProfile) -> Json:
    """Everything but the fields that depend on the host."""
    claude.check_sampling(request)
    body = translate_settings(request, _SETTINGS)
    body["max_tokens"] = claude.max_tokens(request)
    writer = _Writer(request)
    system, body["messages"] = writer.write()
    if writer.has_media and any(Media in map(type, m.parts) for m in request.messages if m.role == "assistant"):
        raise CapabilityError("this API takes no media in an assistant message; move it to a user message")
    if system:
        body["system"] = system
    if container := _open_container(request):
        body["container"] = container
    thinking, effort = claude.thinking(request)
    if thinking:
        body["thinking"] = thinking
    if effort:
        body["output_config"] = {"effort": effort}
    if output := request.output:
        schema = output.schema if output.strict is False else closed_schema(output.schema)
        body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": schema}
    if request.tools or request.vendor_tools:
        body["tools"] = [_tool(tool) for tool in request.tools]
        for tool in request.vendor_tools:
            if isinstance(tool, WebSearch):
                body["tools"].append(_web_search(tool, profile))
            else:
                body["tools"].append({"type": profile.code_execution_tool, "name": "code_execution"})
        if request.tool_choice or request.parallel_tool_calls is False:
            body["tool_choice"] = claude.tool_choice(request, thinking)
    return body


def _tool(tool: Tool) -> Json:
    declared: Json = {"name": tool.name, "input_schema": tool_schema(tool)}
    if tool.description:
        declared["description"] = tool.description
    if tool.strict:
        declared["strict"] = True
    return declared


def _web_search(search: WebSearch, profile: ClaudeProfile) -> Json:
    if search.allowed_domains and search.blocked_domains:
        raise CapabilityError("this API's web search takes `allowed_domains` or `blocked_domains`, not both")
    limits = {name: getattr(search, name) for name in ("max_uses", "allowed_domains", "blocked_domains")}
    return {"type": profile.web_search_tool, "name": "web_search"} | {key: held for key, held in limits.items() if held}


class _Writer(TurnWriter):
    has_media = False

    def add(self, part: Part, blocks: list[Json]) -> None:
        if type(part) is Text:
            block: Json = {"type": "text", "text": part.text}
            blocks.append(block if part.state is None else part.state.data | block)
        elif type(part) is ToolCall:
            block = {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
            blocks.append(block if part.state is None else part.state.data | block)
        elif type(part) is ToolResult:
            blocks.append(_result(part, self.request.citations))
        elif type(part) is Reasoning:
            blocks.append(_thinking(part))
        elif type(part) is Media:
            self.has_media = True
            blocks.append(_media(part, self.request.citations))
        elif isinstance(part, Opaque) and part.state.data.get("type") != CONTAINER:
            blocks.append(dict(part.state.data))

    def mark_cache(self, blocks: list[Json], end: int) -> None:
        for block in reversed(blocks[:end]):
            if block.get("type") not in _UNCACHEABLE:
                block["cache_control"] = {"type": "ephemeral"} | ({"ttl": "1h"} if self.request.cache == "long" else {})
                return


def _open_container(request: LlmRequest) -> str | None:
    """The sandbox of a turn that is still under way. One from an earlier turn may have expired."""
    for message in reversed(request.messages):
        if message.role == "user":
            break
        for part in reversed(message.parts):
            if type(part) is Opaque and part.state.data.get("type") == CONTAINER:
                return part.state.data.get("id")
    return None


def _thinking(part: Reasoning) -> Json:
    state = part.state.data if part.state else {}
    if "data" in state:
        return {"type": "redacted_thinking", "data": state["data"]}
    return {"type": "thinking", "thinking": part.text, "signature": state["signature"]}


def _result(result: ToolResult, cited: bool | None) -> Json:
    block: Json = {"type": "tool_result", "tool_use_id": result.call_id}
    text = "" if result.content.isspace() else result.content
    if result.media:
        block["content"] = [{"type": "text", "text": text}] if text else []
        block["content"] += [_media(media, cited) for media in result.media]
    elif text or result.is_error:
        block["content"] = text or NO_OUTPUT
    if result.is_error:
        block["is_error"] = True
    return block


def _media(media: Media, cited: bool | None) -> Json:
    mime_type = _plain_type(media)
    source: Json
    if mime_type in _IMAGE_TYPES or mime_type == "application/pdf":
        if media.url is None:
            source = {"type": "base64", "media_type": mime_type, "data": media.data}
        elif media.url.lower().startswith(("https://", "http://")):
            source = {"type": "url", "url": media.url}
        else:
            raise CapabilityError("this API fetches only http and https URLs; pass the media's bytes as `data`")
    elif media.data is not None and is_text_document(media):
        try:
            source = {"type": "text", "media_type": "text/plain", "data": media.data.decode()}
        except UnicodeDecodeError:
            raise InvalidRequestError("a text document must be UTF-8") from None
    else:
        raise CapabilityError(
            f"this API takes JPEG, PNG, GIF and WebP images, PDFs, and text files as bytes, not {mime_type[:80]!r}"
        )
    if mime_type in _IMAGE_TYPES:
        return {"type": "image", "source": source}
    document: Json = {"type": "document", "source": source}
    if media.filename:
        document["title"] = media.filename
    if cited:
        document["citations"] = {"enabled": True}
    return document


def is_text_document(media: Media) -> bool:
    mime_type = _plain_type(media)
    return mime_type.startswith("text/") or mime_type in ("application/json", "application/xml", "application/yaml")


def _plain_type(media: Media) -> str:
    return media.mime_type.partition(";")[0].strip().lower()
