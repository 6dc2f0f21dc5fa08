"""Reads a Converse reply, whole or as events."""

from base64 import b64decode
from collections.abc import Mapping
from typing import Any

from modelbay import CallError, FinishReason, ServerError, Usage
from modelbay.wire import (
    Block,
    Json,
    Place,
    Renames,
    Reply,
    ResponseShape,
    ToolBlock,
    drift,
    holds,
    optional,
    parse_json,
    required,
)

from ._errors import classify
from ._grounding import citation
from ._models import PROFILES, BedrockProfile

_CONTENT = "output.message.content[]"
_USAGE_HOLDER = Place("", {"usage"}, {"usage": holds("inputTokens", "outputTokens", "totalTokens")})
_CITED = Place(
    "citationsContent.",
    {"content", "citations"},
    {"content": holds("text"), "citations": holds("location", "sourceContent")},
)
_USAGE_KEYS = frozenset({"inputTokens", "outputTokens", "totalTokens", "cacheReadInputTokens", "cacheWriteInputTokens"})
_REASONING_KEYS = frozenset({"text", "signature"})


class ConverseShape(ResponseShape):
    """A block or delta is an object with one key, which names its kind. One of no known kind is drift."""

    name = "bedrock-converse"
    version = "2023-09-30"

    def __init__(self, reply: Reply, options: Any) -> None:
        super().__init__(reply, options)
        self._profile = reply.profile if isinstance(reply.profile, BedrockProfile) else PROFILES.lookup("")
        self._renames = Renames()
        self._last_text: Block | None = None
        #: Each citation, with the block of text that it came in, and the last block before it that had any text.
        self._citations: list[tuple[Json, Block, Block | None]] = []
        self._searches = 0
        self._thinking_tokens: int | None = None
        #: The block that the last delta was for.
        self._index: object = None
        self._calls: dict[int, ToolBlock] = {}
        #: The steps of the vendor's own tools, and images: each one's start, and the pieces that followed.
        self._others: dict[int, tuple[Json, list[Any]]] = {}
        #: The reply, or the event, that should hold the usage.
        self._metadata: Json | None = None

    def read(self, document: Json) -> None:
        message = required(required(document, "output", dict), "message", dict, "output")
        for block in required(message, "content", list, "output.message"):
            self._block(block)
        self._stop(document)
        self._usage(document)
        self._conclude()

    def feed(self, event: str, document: Json) -> None:
        if event == "contentBlockDelta":
            index = document.get("contentBlockIndex")
            if index != self._index:
                self._index = index
                self.reply.end_block()
            delta = document.get("delta")
            text = delta.get("text") if type(delta) is dict else None
            if type(text) is not str:
                self._delta(document, required(document, "delta", dict, event))
            elif text:
                self._last_text = self.reply.text(text)
        elif event == "contentBlockStart":
            self._start(required(document, "contentBlockIndex", int, event), required(document, "start", dict, event))
        elif event == "contentBlockStop":
            self._end_image(document)
        elif event == "messageStop":
            self._stop(document)
            self.ended = self._metadata is not None
        elif event == "metadata":
            self._usage(document)
            self.ended = self.reply.raw_finish_reason is not None
        elif "delta" in document or "start" in document or "stopReason" in document:
            raise drift("an event", "is of an unknown type, and looks like part of the answer", document)

    def close(self) -> None:
        super().close()
        for start, pieces in self._others.values():
            if "image" in start:
                raise drift("image", "never ended", start)
            if "toolResult" in start:
                start["toolResult"]["content"] = [block for piece in pieces for block in piece]
            else:
                whole = any(pieces) and self.reply.finish_reason in (FinishReason.STOP, FinishReason.TOOL_CALLS)
                start["toolUse"]["input"] = parse_json("".join(pieces)) if whole else {}
        self._conclude()

    @classmethod
    def error(cls, status: int, document: Any, headers: Mapping[str, str]) -> CallError | None:
        return classify(status, document, headers)

    def _block(self, block: Json) -> None:
        reply = self.reply
        reply.end_block()
        if (text := optional(block, "text", str, _CONTENT)) is not None:
            self._last_text = reply.text(text)
        elif (use := optional(block, "toolUse", dict, _CONTENT)) is not None:
            if _is_run_by_vendor(use):
                self._opaque({"toolUse": use})
            else:
                self._call(use, required(use, "input", dict, "toolUse"))
        elif (reasoning := optional(block, "reasoningContent", dict, _CONTENT)) is not None:
            redacted = "redactedContent" in reasoning
            self._reasoning(reasoning if redacted else required(reasoning, "reasoningText", dict, "reasoningContent"))
        elif (cited := optional(block, "citationsContent", dict, _CONTENT)) is not None:
            self._renames.watch(cited, _CITED)
            for piece in optional(cited, "content", list, "citationsContent") or ():
                self._last_text = reply.text(required(piece, "text", str, "citationsContent.content[]"))
            for source in optional(cited, "citations", list, "citationsContent") or ():
                self._cite(source)
        elif (result := optional(block, "toolResult", dict, _CONTENT)) is not None:
            reply.opaque({"toolResult": result})
        elif (image := optional(block, "image", dict, _CONTENT)) is not None:
            self._image(image, [image])
        else:
            _check_empty(block, _CONTENT)

    def _cite(self, source: Json) -> None:
        self._citations.append((source, self.reply.text(""), self._last_text))

    def _opaque(self, block: Json) -> None:
        # Bedrock reports no count of searches, and bills each use.
        if "toolUse" in block and block["toolUse"].get("name") == self._profile.web_search_tool:
            self._searches += 1
        self.reply.opaque(block)

    def _call(self, use: Json, arguments: str | Json) -> ToolBlock:
        call_id, name = required(use, "toolUseId", str, "toolUse"), required(use, "name", str, "toolUse")
        return self.reply.tool_call(call_id, name, arguments)

    def _reasoning(self, content: Json) -> None:
        if (redacted := optional(content, "redactedContent", str, "reasoningContent")) is not None:
            self.reply.end_block()
            self.reply.reasoning("").state = {"redactedContent": redacted}
            self.reply.end_block()
            return
        signature = optional(content, "signature", str, "reasoningContent")
        text = optional(content, "text", str, "reasoningContent", None if signature else _REASONING_KEYS)
        block = self.reply.reasoning(text or "")
        if signature:
            block.state = {"signature": (block.state["signature"] if block.state else "") + signature}

    def _image(self, image: Json, pieces: list[Json]) -> None:
        data = bytearray()
        for piece in pieces:
            if piece.get("error"):
                raise ServerError(f"the model failed to make an image: {piece['error'].get('message')}")
            data += b64decode(required(required(piece, "source", dict, "image"), "bytes", str, "image.source"))
        self.reply.media(f"image/{required(image, 'format', str, 'image')}", data=bytes(data))

    def _start(self, index: int, start: Json) -> None:
        use = optional(start, "toolUse", dict, "start")
        if use is not None and not _is_run_by_vendor(use):
            self._calls[index] = self._call(use, "")
        elif kind := next((kind for kind in ("toolUse", "toolResult", "image") if kind in start), None):
            block: Json = {kind: dict(required(start, kind, dict, "start"))}
            self._others[index] = (block, [])
            if kind != "image":
                self._opaque(block)
        else:
            _check_empty(start, "start")

    def _delta(self, event: Json, delta: Json) -> None:
        if (use := optional(delta, "toolUse", dict, "delta")) is not None:
            fragment = required(use, "input", str, "delta.toolUse")
            if call := self._calls.get(required(event, "contentBlockIndex", int)):
                self.reply.arguments(call, fragment)
            else:
                self._pieces(event, "toolUse").append(fragment)
        elif (reasoning := optional(delta, "reasoningContent", dict, "delta")) is not None:
            self._reasoning(reasoning)
        elif "toolResult" in delta:
            self._pieces(event, "toolResult").append(required(delta, "toolResult", list, "delta"))
        elif "image" in delta:
            self._pieces(event, "image").append(required(delta, "image", dict, "delta"))
        elif "citation" in delta:
            self._cite(required(delta, "citation", dict, "delta"))
        else:
            _check_empty(delta, "delta")

    def _pieces(self, event: Json, kind: str) -> list[Any]:
        start, pieces = self._others.get(required(event, "contentBlockIndex", int), ({}, []))
        if kind not in start:
            raise drift(f"delta.{kind}", "belongs to a block that never started", event)
        return pieces

    def _end_image(self, event: Json) -> None:
        index = event.get("contentBlockIndex")
        if index in self._others and "image" in self._others[index][0]:
            start, pieces = self._others.pop(index)
            self._image(start["image"], pieces)

    def _stop(self, holder: Json) -> None:
        reason = required(holder, "stopReason", str)
        self.reply.finish(reason, self._profile.finish_reasons.get(reason))
        passed_on: Any = holder.get("additionalModelResponseFields")
        for key in ("usage", "output_tokens_details", "thinking_tokens"):
            passed_on = passed_on.get(key) if isinstance(passed_on, dict) else None
        self._thinking_tokens = passed_on if type(passed_on) is int else None

    def _usage(self, holder: Json) -> None:
        self._metadata = holder
        counts = optional(holder, "usage", dict)
        if not counts:
            return
        fresh = optional(counts, "inputTokens", int, "usage", _USAGE_KEYS)
        output = optional(counts, "outputTokens", int, "usage", _USAGE_KEYS)
        read = optional(counts, "cacheReadInputTokens", int, "usage")
        written = optional(counts, "cacheWriteInputTokens", int, "usage")
        prompt = None if fresh is None else fresh + (read or 0) + (written or 0)
        usage = self.reply.usage = Usage(
            prompt, output, cached_tokens=read, cache_write_tokens=written, long_cache_write_tokens=_long_writes(counts)
        )
        total, counted = counts.get("totalTokens"), usage.total_tokens
        if None in (read, written) and type(total) is int and counted is not None and total > counted:
            raise drift("usage.totalTokens", "is more than the known counts, so one may have been renamed", counts)

    def _conclude(self) -> None:
        reply = self.reply
        for source, own, earlier in self._citations:
            # Nova's citations have no words of their own: they follow the text that they support.
            reply.citations.append(citation(source, own if own.fragments else earlier))
        if reply.usage and (self._searches or self._thinking_tokens is not None):
            reply.usage = reply.usage.replace(searches=self._searches or None, reasoning_tokens=self._thinking_tokens)
        if reply.finish_reason is FinishReason.SAFETY:
            # A block may come without counts. Calling that drift would send the blocked prompt to a fallback.
            self._renames.watch(self._metadata or {}, _USAGE_HOLDER)
            reply.require_usage = False
        self._renames.check(answered=False)
        self._profile.check_finish(reply)


def _long_writes(counts: Json) -> int | None:
    writes = optional(counts, "cacheDetails", list, "usage")
    if not writes:
        return None
    return sum(
        required(write, "inputTokens", int, "usage.cacheDetails[]") for write in writes if write.get("ttl") == "1h"
    )


def _is_run_by_vendor(use: Json) -> bool:
    """The mark is looked for under any key: if `type` were renamed, the caller would be asked to run the tool."""
    return any(value == "server_tool_use" for key, value in use.items() if key != "name")


def _check_empty(node: Json, path: str) -> None:
    if any(node.values()):
        raise drift(path, "is of no known kind", node)
