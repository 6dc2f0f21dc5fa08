"""Reads a Messages reply, whole or as events."""

from collections.abc import Mapping
from typing import Any

from modelbay import CallError, FinishReason, Usage
from modelbay.wire import (
    Block,
    Json,
    Place,
    Renames,
    Reply,
    ResponseShape,
    ToolBlock,
    drift,
    encode,
    holds,
    optional,
    parse_json,
    required,
)

from ._errors import classify
from ._grounding import CONTAINER, TOOL_STEPS, citation
from ._profile import PROFILES, ClaudeProfile

_TOTALS = ("input_tokens", "output_tokens")
_CACHE_COUNTS = ("cache_read_input_tokens", "cache_creation_input_tokens")
_USAGE_HOLDER = Place("", {"usage"}, {"usage": holds(*_TOTALS)})
_TEXT = Place("content[].", {"type", "text", "citations"}, {"citations": holds("cited_text")})
_THINKING_KEYS = frozenset({"type", "thinking", "signature"})
_CALL_KEYS = frozenset({"type", "id", "name", "input", "caller", "toolset_name"})
_ANSWER_KEYS = frozenset({"text", "thinking", "partial_json", "citation"})


class _Step:
    """A block that is only kept for the vendor, and the fragments of its `input`."""

    __slots__ = ("block", "fragments")

    def __init__(self, block: Json) -> None:
        self.block = block
        self.fragments: list[str] = []


_Target = Block | ToolBlock | _Step


class MessagesShape(ResponseShape):
    """The reply under API versions 2023-06-01 and 2026-10-21, which differ only in what they accept."""

    name = "anthropic-messages"
    version = "2023-06-01"
    sentinel = b"[DONE]"  # some proxies send it in place of `message_stop`

    def __init__(self, reply: Reply, options: Any) -> None:
        super().__init__(reply, options)
        # Another host's adapter may have no profile of this kind.
        self._profile = reply.profile if isinstance(reply.profile, ClaudeProfile) else PROFILES.lookup("")
        self._renames = Renames()
        self._started = False
        self._container: object = None
        self._counts: Json = {}
        #: The reply, or the last event, that should hold the usage.
        self._counts_holder: Json = {}
        self._open: dict[int, _Target] = {}
        self._last: _Target | None = None
        #: Streamed calls and steps, each with the `input` that it began with.
        self._inputs: list[tuple[ToolBlock | _Step, object]] = []
        self._texts: list[Block] = []
        #: Blocks and deltas of unknown types, each with the block whose answer it may hold (`None`: the reply's).
        self._unknown: list[tuple[_Target | None, str, Json]] = []

    def read(self, document: Json) -> None:
        self._read_message(document, required(document, "content", list))
        self._add_counts(document)
        self._stop(required(document, "stop_reason", str))
        self._conclude()

    def feed(self, event: str, document: Json) -> None:
        kind = document.get("type") or event
        if kind == "content_block_delta":
            delta = document.get("delta")
            if type(delta) is dict and delta.get("type") == "text_delta" and type(text := delta.get("text")) is str:
                self.reply.text(text)
            else:
                self._delta(self._target(document), required(document, "delta", dict, kind))
        elif kind == "content_block_start":
            block = required(document, "content_block", dict, kind)
            self._open[required(document, "index", int, kind)] = self._last = self._block(block, whole=False)
        elif kind == "content_block_stop":
            target = self._target(document)
            if document.get("incomplete") is True and not isinstance(target, Block):
                self._withdraw(target, document)
        elif kind == "message_start":
            self._start(required(document, "message", dict, kind))
        elif kind == "message_delta":
            self._add_counts(document)
            ending = required(document, "delta", dict, kind)
            self._container = ending.get("container") or self._container
            if reason := optional(ending, "stop_reason", str, "delta"):
                self._stop(reason)
        elif kind == "message_stop":
            self.ended = True
        elif kind == "error":
            raise drift("error", "is missing", document)
        elif "delta" in document and "index" in document:
            self._unknown_delta(self._target(document), required(document, "delta", dict))

    def close(self) -> None:
        super().close()
        for target, initial in self._inputs:
            has_fragments = any(target.fragments)
            if isinstance(target, ToolBlock):
                if initial and not has_fragments:
                    self.reply.arguments(target, encode(initial).decode())
            elif has_fragments and self.reply.finish_reason not in (FinishReason.MAX_TOKENS, FinishReason.SAFETY):
                target.block["input"] = parse_json("".join(target.fragments))
        self._conclude()

    @classmethod
    def error(cls, status: int, document: Any, headers: Mapping[str, str]) -> CallError | None:
        error = classify(status, document)
        return error and PROFILES.lookup("").classify(error)

    def _withdraw(self, target: ToolBlock | _Step, event: Json) -> None:
        """Drop a block that the vendor marked `incomplete`: its input is cut off, and must not be parsed or run."""
        if target is not self._last:
            raise drift("incomplete", "names a block that is not the last", event)
        del self._open[event["index"]]
        self._inputs.pop()
        self.reply.discard_last()

    def _start(self, message: Json) -> None:
        if self._started:
            raise drift("message_start", "came twice", None)
        self._started = True
        self._read_message(message, optional(message, "content", list, "message") or [])
        # A turn that resumes a server's tool arrives whole in this event. Otherwise its output count is a stand-in.
        if reason := optional(message, "stop_reason", str, "message"):
            self._stop(reason)
        self._add_counts(message, with_output=reason is not None)

    def _read_message(self, message: Json, content: list[Json]) -> None:
        if type(message.get("model")) is str:
            self.reply.model = message["model"]
        self._container = message.get("container")
        for block in content:
            self._block(block, whole=True)

    def _block(self, block: Json, *, whole: bool) -> _Target:
        reply = self.reply
        reply.end_block()
        kind = required(block, "type", str, "content[]")
        if kind == "text":
            text = reply.text(required(block, "text", str, "content[]"))
            self._renames.watch(block, _TEXT)
            if citations := block.get("citations"):
                text.state = {"citations": list(citations)}
            self._texts.append(text)
            return text
        if kind == "tool_use":
            return self._call(block, whole)
        if kind == "thinking":
            thinking = reply.reasoning(required(block, "thinking", str, "content[]"))
            if signature := optional(block, "signature", str, "content[]", _THINKING_KEYS):
                thinking.state = {"signature": signature}
            return thinking
        if kind == "redacted_thinking":
            redacted = reply.reasoning("")
            redacted.state = {"data": required(block, "data", str, "content[]")}
            return redacted
        if not kind.endswith(TOOL_STEPS):
            if not _ANSWER_KEYS.isdisjoint(block) or ("name" in block and "input" in block):
                raise drift("content[]", "is of an unknown type, and looks like part of the answer", block)
            self._unknown.append((None, "content[]", block))
        step = _Step(dict(block))
        reply.opaque(step.block)
        self._inputs.append((step, None))
        return step

    def _call(self, block: Json, whole: bool) -> ToolBlock:
        call_id, name = required(block, "id", str, "content[]"), required(block, "name", str, "content[]")
        if whole:
            call = self.reply.tool_call(call_id, name, required(block, "input", dict, "content[]"))
        else:
            call = self.reply.tool_call(call_id, name)
            self._inputs.append((call, optional(block, "input", dict, "content[]", _CALL_KEYS)))
        state = {key: block[key] for key in ("caller", "toolset_name") if block.get(key)}
        caller = state.get("caller")
        if isinstance(caller, dict) and caller.get("type") == "direct":  # the default, which need not be sent back
            del state["caller"]
        call.state = state or None
        return call

    def _target(self, event: Json) -> _Target:
        target = self._open.get(required(event, "index", int))
        if target is None:
            raise drift("index", "names a block that never started", event)
        return target

    def _delta(self, target: _Target, delta: Json) -> None:
        kind = delta.get("type")
        if kind == "input_json_delta" and not isinstance(target, Block):
            fragment = required(delta, "partial_json", str, "delta")
            if isinstance(target, ToolBlock):
                self.reply.arguments(target, fragment)
            else:
                target.fragments.append(fragment)
        elif kind == "thinking_delta":
            self.reply.reasoning(required(delta, "thinking", str, "delta"))
        elif kind == "signature_delta" and isinstance(target, Block):
            if signature := required(delta, "signature", str, "delta"):
                target.state = {"signature": (target.state["signature"] if target.state else "") + signature}
        elif kind == "citations_delta" and isinstance(target, Block):
            target.state = target.state or {"citations": []}
            target.state["citations"].append(required(delta, "citation", dict, "delta"))
        elif kind == "text_delta":
            required(delta, "text", str, "delta")  # raises, since `feed` has taken the deltas that are sound
        else:
            self._unknown_delta(target, delta)

    def _unknown_delta(self, target: _Target, delta: Json) -> None:
        if not _ANSWER_KEYS.isdisjoint(delta):
            raise drift("delta", "is of an unknown type, and looks like part of the answer", delta)
        if isinstance(target, _Step):
            target.block.update({key: value for key, value in delta.items() if key != "type"})
        else:
            self._unknown.append((target, "delta", delta))

    def _add_counts(self, holder: Json, *, with_output: bool = True) -> None:
        """Counts are running totals: a later number replaces an earlier one, and a null does not."""
        counts, self._counts_holder = self._counts, holder
        for key, value in (optional(holder, "usage", dict) or {}).items():
            if value is not None and (with_output or key != "output_tokens"):
                counts[key] = value
        if counts:
            usage = _usage(counts)
            # The totals leave out what the same model spent on compacting the history.
            for iteration in optional(counts, "iterations", list, "usage") or ():
                if iteration.get("type") == "compaction":
                    usage = Usage.sum_of([usage, _usage(iteration)]) or usage
            self.reply.usage = usage

    def _stop(self, reason: str) -> None:
        self.reply.finish(reason, self._profile.finish_reasons.get(reason))

    def _conclude(self) -> None:
        reply = self.reply
        self._profile.check_finish(reply)
        for text in self._texts:
            if text.state:
                reply.citations += [citation(cited, text) for cited in text.state["citations"]]
        if self._inputs and isinstance(self._container, dict) and self._container.get("id"):
            reply.opaque({"type": CONTAINER, "id": self._container["id"]})
        self._check_counts()
        self._renames.check(answered=False)
        if self._unknown and reply.finish_reason in (FinishReason.STOP, FinishReason.TOOL_CALLS):
            answered = bool(reply.tool_calls) or any(text.fragments for text in self._texts)
            for target, path, node in self._unknown:
                if not (answered if target is None else _has_content(target)):
                    raise drift(path, "is of an unknown type, and may hold the answer that is missing", node)

    def _check_counts(self) -> None:
        counts = self._counts
        if self.reply.finish_reason is FinishReason.SAFETY:
            # A refusal may come without counts. Calling that drift would send the refused prompt to a fallback.
            self._renames.watch(self._counts_holder, _USAGE_HOLDER)
            for key in _TOTALS:
                optional(counts, key, int, "usage", {*_TOTALS, *_CACHE_COUNTS})
            self.reply.require_usage = False
        if counts and self.reply.require_usage:
            for key in _TOTALS:
                required(counts, key, int, "usage")
        for key in _CACHE_COUNTS:
            if key not in counts:
                for other, value in counts.items():
                    if "cache" in other and other not in _CACHE_COUNTS and type(value) is int and value:
                        raise drift(f"usage.{key}", f"is missing, and {other[:40]!r} may replace it", counts)


def _usage(counts: Json) -> Usage:
    fresh = optional(counts, "input_tokens", int, "usage")
    read, written = (optional(counts, key, int, "usage") for key in _CACHE_COUNTS)
    return Usage(
        input_tokens=None if fresh is None else fresh + (read or 0) + (written or 0),
        output_tokens=optional(counts, "output_tokens", int, "usage"),
        cached_tokens=read,
        reasoning_tokens=_detail(counts, "output_tokens_details", "thinking_tokens"),
        cache_write_tokens=written,
        long_cache_write_tokens=_detail(counts, "cache_creation", "ephemeral_1h_input_tokens"),
        searches=_detail(counts, "server_tool_use", "web_search_requests"),
    )


def _detail(counts: Json, group: str, key: str) -> int | None:
    details = optional(counts, group, dict, "usage")
    return optional(details, key, int, f"usage.{group}") if details else None


def _has_content(target: _Target) -> bool:
    return any(target.fragments) or (isinstance(target, Block) and "signature" in (target.state or ()))
