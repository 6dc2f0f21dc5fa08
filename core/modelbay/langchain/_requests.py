"""LangChain's messages and tools as chat-completions dicts, which the core reads."""

from base64 import b64encode
from collections.abc import Iterable
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ChatMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.utils.function_calling import convert_to_openai_tool

from modelbay._values import (
    CodeExecution,
    InvalidRequestError,
    Json,
    Message,
    Text,
    Tool,
    WebSearch,
    cached,
    convert,
    encode,
)

_MEDIA = ("image", "audio", "video", "file", "text-plain")
_VENDOR_TOOL: Any = WebSearch | CodeExecution


def prompt_of(messages: Iterable[BaseMessage]) -> list[Message | Json]:
    return [_plain(message) or _chat(message) for message in messages]


def _plain(message: BaseMessage) -> Message | None:
    """Most of a long history is bare text, which has nothing to convert."""
    if not (isinstance(message.content, str) and message.content) or message.additional_kwargs:
        return None
    if type(message) is HumanMessage and not message.name:
        return Message("user", (Text(message.content),))
    if type(message) is AIMessage and not (message.tool_calls or message.invalid_tool_calls):
        return Message("assistant", (Text(message.content),))
    return None


def _chat(message: BaseMessage) -> Json:
    if isinstance(message, HumanMessage):
        return {"role": "user", "content": _content(message), "name": message.name}
    if isinstance(message, AIMessage):
        return _assistant(message)
    if isinstance(message, SystemMessage):
        return {"role": "system", "content": _content(message)}
    if isinstance(message, ToolMessage):
        chat = {"role": "tool", "content": _content(message), "tool_call_id": message.tool_call_id}
        return chat | {"modelbay": {"version": 1, "is_error": message.status == "error"}}
    if isinstance(message, ChatMessage):
        return {"role": message.role, "content": _content(message), "name": message.name}
    raise InvalidRequestError(f"a {type(message).__name__} cannot be sent; use a system, human, AI or tool message")


def _content(message: BaseMessage) -> str | list[Json]:
    if isinstance(message.content, str):
        return message.content
    return [part for block in message.content_blocks for part in _parts(block)]


def _assistant(message: AIMessage) -> Json:
    content: str | list[Json]
    if isinstance(message.content, str):
        content = message.content
    else:
        # Reasoning and vendor-run tools go back from under the key `modelbay`, which says whose they are.
        said = [block for block in message.content_blocks if block["type"] in ("text", "refusal", *_MEDIA)]
        content = [part for block in said for part in _parts(block)]
    calls = [
        {"id": call["id"], "function": {"name": call["name"], "arguments": call["args"]}}
        for call in (*message.tool_calls, *message.invalid_tool_calls)
    ]
    kept = message.additional_kwargs.get("modelbay")
    return {"role": "assistant", "content": content, "tool_calls": calls, "modelbay": kept}


def _parts(block: Any) -> list[Json]:
    """One of LangChain's standard content blocks."""
    kind = block["type"]
    fields = {**(block.get("extras") or {}), **block}
    parts: list[Json]
    if kind in ("text", "refusal"):
        parts = [{"type": "text", "text": block.get(kind)}]
    elif kind in _MEDIA:
        parts = [{"type": "text", "text": block["context"]}] if block.get("context") else []
        parts.append(_media(fields))
    else:
        named = block["value"].get("type") if kind == "non_standard" else kind
        raise InvalidRequestError(f"a content block of type {named!r:.80} cannot be sent; use text or media")
    parts[-1]["cache_control"] = fields.get("cache_control")
    return parts


def _media(block: Json) -> Json:
    mime_type = block.get("mime_type")
    source = block.get("url")
    if block.get("text") is not None:
        source = f"data:text/plain;base64,{b64encode(block['text'].encode(errors='replace')).decode()}"
    elif block.get("base64"):
        source = f"data:{mime_type or ''};base64,{block['base64']}"
    if source and block["type"] == "image" and not mime_type:
        return {"type": "image_url", "image_url": source}
    filename = block.get("filename") or block.get("title")
    return {"type": "file", "file": {"file_data": source, "format": mime_type, "filename": filename}}


def declared(tool: Any, strict: bool | None) -> Json:
    """A tool as JSON, which is how LangChain's tracers and caches want to see it."""
    if isinstance(tool, WebSearch | CodeExecution):
        return tool.to_dict()
    if _is_vendor_tool(tool):
        return dict(tool)
    return convert_to_openai_tool(tool.to_chat() if isinstance(tool, Tool) else tool, strict=strict)


def tools_of(tools: Iterable[Any]) -> list[Any]:
    return [_read_tool(tool) if isinstance(tool, dict) else tool for tool in tools]


def _read_tool(tool: Json) -> Any:
    if _is_vendor_tool(tool):
        problem = "a tool that the vendor runs is {'type': 'web_search'} or {'type': 'code_execution'}"
        return convert(tool, _VENDOR_TOOL, problem)
    # An agent offers the same tools at every turn.
    encoded = encode(tool, "a tool")
    return cached(None, ("chat tool", encoded), lambda: Tool.of(tool), len(encoded))


def _is_vendor_tool(tool: object) -> bool:
    # A function's bare JSON Schema has the type `object`.
    return isinstance(tool, dict) and tool.get("type") not in (None, "function", "object")


def tool_choice_of(choice: Any) -> Any:
    if choice is True or choice == "any":
        return "required"
    return choice or None
