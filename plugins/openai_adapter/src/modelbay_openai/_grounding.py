"""Tools that the vendor runs, sources and log probabilities, for both APIs."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

from modelbay import CapabilityError, Citation, CodeExecution, ProtocolError, Reply, TokenLogprob, WebSearch
from modelbay.wire import Json, drift, is_text, optional, parse_json, required

from ._profile import ToolForm

_TOOL_NAMES = {
    **dict.fromkeys(("search", "browser_search", "browser.search", "web_search"), "web_search"),
    **dict.fromkeys(("python", "code_interpreter"), "code_execution"),
}


def put(body: Json, path: str, value: object) -> None:
    """Set the field at a dotted `path`. A list is added to the one that is there."""
    *parents, key = path.split(".")
    for parent in parents:
        body = body.setdefault(parent, {})
    body[key] = [*body.get(key, ()), *value] if isinstance(value, list) else value


def add_vendor_tools(body: Json, tools: Sequence[WebSearch | CodeExecution], forms: Mapping[str, ToolForm]) -> None:
    for tool in tools:
        form = forms.get(tool.capability)
        if form is None:
            raise CapabilityError(f"no way to ask this server for {tool.capability} is known; see its `vendor_tools`")
        declared = {"tool": deepcopy(form.tool)}
        for name, value in deepcopy(form.body).items():
            put(body, name, value)
        for name in tool.__struct_fields__:
            value = getattr(tool, name)
            if not value:
                continue
            if name not in form.fields:
                raise CapabilityError(f"this server's web search cannot keep to `{name}`; leave it out")
            if isinstance(value, tuple):
                prefix = form.blocked_prefix if name == "blocked_domains" else ""
                value = [prefix + domain for domain in value]
            path = form.fields[name]
            put(declared if path.startswith("tool.") else body, path, value)
        if declared["tool"]:
            put(body, "tools", [declared["tool"]])


def read_annotations(annotations: list[Json], offset: int = 0) -> list[Citation]:
    """The sources among the annotations of a text that starts at `offset` in the whole answer."""
    citations = []
    for annotation in annotations:
        # Chat Completions nests the fields under the type's name.
        fields = optional(annotation, "url_citation", dict, "annotations[]") or annotation
        if annotation.get("type") == "url_citation":
            required(fields, "url", str, "annotations[]")
        citation = read_source(fields)
        start = optional(fields, "start_index", int, "annotations[]")
        end = optional(fields, "end_index", int, "annotations[]")
        if start is not None and end:  # OpenRouter writes 0 for both where it has no span
            citation = citation.replace(start=offset + start, end=offset + end)
        if citation.url or citation.title:
            citations.append(citation)
    return citations


def read_source(source: Json) -> Citation:
    """A page or file that was found or cited."""
    return Citation(
        url=_text(source, "url"),
        title=_text(source, "title", "filename", "name"),
        quote=_text(source, "snippet", "content", "text"),
    )


def read_listed_sources(document: Json) -> list[Citation]:
    """Perplexity's sources, in the order in which the answer numbers them: `[1]` is the first."""
    found = [read_source(result) for result in optional(document, "search_results", list) or ()]
    by_url = {source.url: source for source in found}
    listed = optional(document, "citations", list) or ()
    return [by_url.get(url, Citation(url=url)) if type(url) is str else read_source(url) for url in listed] or found


def read_logprobs(tokens: list[Json]) -> list[TokenLogprob]:
    return [
        TokenLogprob(
            required(token, "token", str, "logprobs[]"),
            _logprob(token.get("logprob")),
            tuple(read_logprobs(optional(token, "top_logprobs", list, "logprobs[]") or [])),
        )
        for token in tokens
    ]


def read_chat_logprobs(logprobs: Json) -> list[TokenLogprob]:
    """Those of the answer, not of the reasoning."""
    if not logprobs.get("token_logprobs"):
        return read_logprobs(logprobs.get("content") or logprobs.get("refusal") or [])
    # Together keeps the form of the old Completions API.
    tokens = required(logprobs, "tokens", list, "logprobs")
    tops = logprobs.get("top_logprobs") or [{}] * len(tokens)
    return [
        TokenLogprob(token, _logprob(logprob), tuple(TokenLogprob(other, _logprob(top[other])) for other in top))
        for token, logprob, top in zip(tokens, logprobs["token_logprobs"], tops, strict=True)
    ]


def add_item_step(reply: Reply, item: Json) -> None:
    """Add a finished `..._call` item of the Responses API."""
    action = item["action"] if type(item.get("action")) is dict else {}
    given = {key: value for key, value in action.items() if key not in ("type", "sources") and value}
    given |= {key: item[key] for key in ("code", "queries", "name", "revised_prompt") if item.get(key)}
    if given.get("queries"):
        given.setdefault("query", given["queries"][0])
    logs = [output["logs"] for output in item.get("outputs") or () if is_text(output.get("logs"))]
    name = item["type"].removesuffix("_call")
    reply.step(
        _TOOL_NAMES.get(name, name),
        item,
        input=given | _arguments(item),
        output="\n".join(logs) or _text(item, "output", "error") or "",
        sources=map(read_source, action.get("sources") or item.get("results") or ()),
        is_error=item.get("status") == "failed" or bool(item.get("error")),
    )


def add_executed_tool(reply: Reply, tool: Json) -> None:
    """Add one of Groq's `executed_tools`."""
    name = required(tool, "type", str, "executed_tools[]")
    found = (tool.get("search_results") or {}).get("results") or tool.get("browser_results") or ()
    reply.step(
        _TOOL_NAMES.get(name, name),
        tool,
        input=_arguments(tool),
        output="" if found else _text(tool, "output") or "",
        sources=map(read_source, found),
    )


def _arguments(call: Json) -> Json:
    """They are a JSON object, as text or not, or else plain text such as code."""
    arguments = call.get("arguments") or {}
    try:
        parsed = parse_json(arguments) if type(arguments) is str else arguments
    except ProtocolError:
        parsed = None
    return parsed if type(parsed) is dict else {"arguments": arguments}


def _text(node: Json, *keys: str) -> str | None:
    return next((node[key] for key in keys if is_text(node.get(key))), None)


def _logprob(value: Any) -> float:
    if type(value) not in (int, float):
        raise drift("logprobs[].logprob", "is no number", None)
    return float(value)
