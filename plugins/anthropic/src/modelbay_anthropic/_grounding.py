"""Citations, and the steps of the tools that Anthropic runs, as typed values."""

from collections import defaultdict
from typing import Any

from modelbay import Citation, LlmResponse, Opaque, VendorStep
from modelbay.wire import Block, Json, optional

#: How the `type` of such a tool's blocks ends. They are no part of the answer.
TOOL_STEPS = ("_tool_use", "_tool_result")
#: The `type` of an opaque part of our own, which holds the id of the reply's sandbox.
CONTAINER = "modelbay_container"


def citation(cited: Json, text: Block) -> Citation:
    """A citation of any kind. It supports the whole block of `text` that it came with."""
    path = "content[].citations[]"
    return Citation(
        url=optional(cited, "url", str, path) or optional(cited, "source", str, path),
        title=optional(cited, "title", str, path) or optional(cited, "document_title", str, path),
        start=text.start,
        end=text.end,
        quote=optional(cited, "cited_text", str, path),
        document=optional(cited, "document_index", int, path),
        page=optional(cited, "start_page_number", int, path),
    )


def with_steps(response: LlmResponse) -> LlmResponse:
    """Make each use of a vendor-run tool a `VendorStep` that also tells its result.

    Uses and results interleave, and must go back in their order, so the result stays an opaque part of its own.
    """
    parts = list(response.message.parts)
    if Opaque not in map(type, parts):
        return response
    by_id: dict[str, int] = {}
    #: For each tool, the positions of the uses that have no result yet.
    waiting: dict[str, dict[int, None]] = defaultdict(dict)
    for position, part in enumerate(parts):
        if type(part) is not Opaque:
            continue
        block = part.state.data
        kind = block["type"]
        if kind.endswith("_tool_use"):
            tool = _tool(_text(block, "name"))
            parts[position] = VendorStep(part.state, tool, _input(block))
            by_id[_text(block, "id")] = position
            waiting[tool][position] = None
        elif kind.endswith("_tool_result"):
            tool = _tool(kind.removesuffix("_tool_result"))
            # Match by id or, where ids have been rewritten, take the tool's oldest use that has no result.
            # If the use was in an earlier message, the result becomes a step of its own.
            used_at = by_id.get(_text(block, "tool_use_id"), next(iter(waiting[tool]), position))
            waiting[tool].pop(used_at, None)
            step = parts[used_at]
            parts[used_at] = _with_result(step if isinstance(step, VendorStep) else VendorStep(part.state, tool), block)
    return response.replace(message=response.message.replace(parts=tuple(parts)))


def _tool(name: str) -> str:
    """Code execution is a shell and an editor, each with a name of its own."""
    return "code_execution" if name.endswith("code_execution") else name


def _input(use: Json) -> Json:
    given = use.get("input")
    if not isinstance(given, dict):
        return {}
    if use.get("name") == "bash_code_execution" and "command" in given:
        return {"code": given["command"]}
    return given


def _with_result(step: VendorStep, result: Json) -> VendorStep:
    content = result.get("content")
    items = content if isinstance(content, list) else [content]
    failed = any(isinstance(item, dict) and (item.get("error_code") or item.get("return_code")) for item in items)
    return step.replace(
        output="".join(map(_output, items)),
        sources=tuple(_source(item) for item in items if _text(item, "url")),
        is_error=failed or result.get("is_error") is True,
    )


def _output(item: Any) -> str:
    if isinstance(item, str):
        return item
    printed = _text(item, "stdout") + _text(item, "stderr")
    return printed or _text(item, "error_message") or _text(item, "error_code") or _text(item, "text", "content")


def _source(item: Any) -> Citation:
    """A search's hit, or a fetched page, whose title is on its document."""
    return Citation(url=item["url"], title=_text(item, "title") or _text(item.get("content"), "title") or None)


def _text(node: Any, *keys: str) -> str:
    """The first text under one of `keys`. Each tool has a form of its own, and new ones must not fail the answer."""
    values = [node.get(key) for key in keys] if isinstance(node, dict) else []
    return next((value for value in values if isinstance(value, str)), "")
