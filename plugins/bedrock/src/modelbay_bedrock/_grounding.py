"""Citations, and the steps of the tools that Bedrock runs, as typed values."""

from typing import Any

from modelbay import Citation, LlmResponse, Opaque, VendorStep
from modelbay.wire import Block, Json, encode, optional

from ._models import BedrockProfile

#: What Nova sends in place of a search's results.
_WITHHELD = "[HIDDEN]"


def citation(source: Json, text: Block | None) -> Citation:
    """A citation of any kind, which supports the whole block of `text`."""
    path = "citation.location"
    location = optional(source, "location", dict, "citation") or {}
    web, pages = optional(location, "web", dict, path) or {}, optional(location, "documentPage", dict, path) or {}
    in_document = pages or location.get("documentChar") or location.get("documentChunk") or {}
    passages = optional(source, "sourceContent", list, "citation") or ()
    return Citation(
        url=optional(web, "url", str, path) or optional(source, "source", str, "citation"),
        title=optional(source, "title", str, "citation") or optional(web, "domain", str, path),
        start=text.start if text else None,
        end=text.end if text else None,
        quote="".join(passage.get("text") or "" for passage in passages) or None,
        document=optional(in_document, "documentIndex", int, path),
        page=optional(pages, "start", int, path),
    )


def with_steps(response: LlmResponse, profile: BedrockProfile) -> LlmResponse:
    """Make each use of a built-in tool a `VendorStep` that also tells its result, which stays an opaque part."""
    message = response.message
    if Opaque not in map(type, message.parts):
        return response
    blocks = [part.state.data for part in message.parts if type(part) is Opaque]
    results = {
        str(block["toolResult"].get("toolUseId")): block["toolResult"] for block in blocks if "toolResult" in block
    }
    parts = [
        _step(part, results, profile) if type(part) is Opaque and "toolUse" in part.state.data else part
        for part in message.parts
    ]
    return response.replace(message=message.replace(parts=tuple(parts)))


def _step(part: Opaque, results: dict[str, Json], profile: BedrockProfile) -> VendorStep:
    use = part.state.data["toolUse"]
    name = str(use.get("name"))
    tool = {profile.web_search_tool: "web_search", profile.code_execution_tool: "code_execution"}.get(name, name)
    given = use["input"] if isinstance(use.get("input"), dict) else {}
    if tool == "code_execution" and "snippet" in given:
        given = {"code": given["snippet"]}
    result = results.get(str(use.get("toolUseId")), {})
    content = result.get("content")
    outcomes = [_outcome(item) for item in content if isinstance(item, dict)] if isinstance(content, list) else []
    failed = result.get("status") == "error" or any(failed for _, failed in outcomes)
    return VendorStep(part.state, tool, given, "".join(output for output, _ in outcomes), is_error=failed)


def _outcome(item: Json) -> tuple[str, bool]:
    """What one item of a result says, and whether it tells of a failure."""
    ran: Any = item.get("json")
    if isinstance(ran, dict) and "stdOut" in ran:
        return f"{ran['stdOut'] or ''}{ran.get('stdErr') or ''}", bool(ran.get("isError") or ran.get("exitCode"))
    text = item.get("text") if ran is None else encode(ran).decode()
    return (text if isinstance(text, str) and text != _WITHHELD else ""), False
