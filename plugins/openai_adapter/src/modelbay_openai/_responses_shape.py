"""Reads the replies of the Responses API."""

from base64 import b64decode
from collections.abc import Mapping
from typing import Any

from modelbay import CallError, FinishReason, InvalidToolCallError, Reply, Usage
from modelbay.wire import Block, Json, ResponseShape, ToolBlock, drift, holds, is_text, optional, required

from ._errors import cut_short, failure, read_error
from ._grounding import add_item_step, read_annotations, read_logprobs
from ._usage import RESPONSES_USAGE, read_usage, waive_usage_for_safety_stop

_TERMINAL_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled")
#: The events that add to an item, and that item's type.
_DELTA_EVENTS = {
    "response.output_text.delta": "message",
    "response.refusal.delta": "message",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.function_call_arguments.delta": "function_call",
}
_REASONING_KEYS = ("id", "summary", "content", "encrypted_content", "signature", "format")
_CALL_KEYS = {"type", "id", "call_id", "name", "arguments", "status", "namespace", "caller"}


class _Item:
    """An output item under way.

    Attributes:
        state: What goes back to the vendor. The reply holds this very dict, which is filled in later.
        part: Which part of the reasoning the last delta was for. A blank line is put between parts.
        whole: Whether its finished form has been read.
        content: The parts of a finished message.
        annotations: Those that a stream has sent for a message. The finished message's own win over them.
        logprobs: The same for its log probabilities.
    """

    __slots__ = ("annotations", "block", "call", "content", "fragments", "kind", "logprobs", "part", "state", "whole")

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.fragments: list[str] = []
        self.state: Json = {}
        self.block: Block | None = None
        self.call: ToolBlock | None = None
        self.part: object = None
        self.whole = False
        self.content: list[Json] = []
        self.annotations: list[Json] = []
        self.logprobs: list[Json] = []


class ResponsesShape(ResponseShape):
    """A stream's deltas are checked against its finished items, and a plain reply is just those items."""

    name = "openai-responses"
    version = "1"
    sentinel = b"[DONE]"

    def __init__(self, reply: Reply, options: Any) -> None:
        super().__init__(reply, options)
        self._items: list[_Item] = []
        self._by_key: dict[object, _Item] = {}
        #: The item that the reply's open block belongs to.
        self._current: _Item | None = None
        self._refused = self._call_cut = self._reasoned = self._concluded = False

    @classmethod
    def error(cls, status: int, document: Any, headers: Mapping[str, str]) -> CallError | None:
        return read_error(status, document, headers)

    def read(self, document: Json) -> None:
        self._conclude(document, required(document, "output", list))

    def feed(self, event: str, document: Json) -> None:
        kind = document.get("type") or event or required(document, "type", str)
        if item_kind := _DELTA_EVENTS.get(kind):
            item = self._by_key.get(document.get("output_index"))
            fragment = document.get("delta")
            if item is None or item.kind != item_kind or type(fragment) is not str:
                item = self._find(document, item_kind)
                fragment = required(document, "delta", str, kind)
            if kind == "response.refusal.delta":
                self._refused = True
            elif item_kind == "reasoning":
                part = kind, document.get("summary_index"), document.get("content_index")
                if item.fragments and part != item.part:
                    fragment = "\n\n" + fragment
                item.part = part
            elif document.get("logprobs"):
                item.logprobs += document["logprobs"]
            self._add(item, fragment)
        elif kind in ("response.output_item.added", "response.output_item.done"):
            stated = required(document, "item", dict, kind)
            item = self._find(document, required(stated, "type", str, "item"), stated)
            if kind == "response.output_item.done":
                self._settle(item, stated)
        elif kind == "response.output_text.annotation.added":
            self._find(document, "message").annotations.append(required(document, "annotation", dict, kind))
        elif kind in _TERMINAL_EVENTS:
            self.ended = True
            response = required(document, "response", dict, kind)
            self._conclude(response, optional(response, "output", list, "response") or [])
        elif kind == "error":
            raise failure(document, "the stream failed")

    def close(self) -> None:
        if not self._concluded:
            if self.options.require_terminal_event:
                raise cut_short()
            self._finish(None, FinishReason.STOP)

    def _find(self, event: Json, kind: str, stated: Json | None = None) -> _Item:
        """The item that an event is about. Some servers name it by its position alone, and some by its id."""
        item_id = stated.get("id") or stated.get("call_id") if stated else event.get("item_id")
        key = event.get("output_index", item_id or kind)
        item = self._by_key.get(key)
        if item is None:
            item = self._by_key[key] = self._open(kind, stated or {})
        elif item.kind != kind:
            raise drift("output_index", f"names an item that is no {kind[:40]}", event)
        return item

    def _open(self, kind: str, stated: Json) -> _Item:
        item = _Item(kind)
        self._items.append(item)
        self._current = None
        if kind == "function_call":
            call_id = required(stated, "call_id", str, "function_call")
            item.call = self.reply.tool_call(call_id, required(stated, "name", str, "function_call"))
        elif kind == "reasoning":
            self._reasoned = True
            self._add(item, "")
        elif kind != "message":
            item.state.update(stated)
            if not kind.endswith("_call"):  # a step is added once it is finished
                self.reply.opaque(item.state)
        return item

    def _add(self, item: _Item, fragment: str) -> None:
        item.fragments.append(fragment)
        if item.call is not None:
            self.reply.arguments(item.call, fragment)
            return
        if item is not self._current:
            self.reply.end_block()
            self._current = item
        block = self.reply.text(fragment) if item.kind == "message" else self.reply.reasoning(fragment)
        if item.block is None:
            item.block = block
            if item.kind == "reasoning":
                item.fragments.clear()
                block.state = item.state

    def _settle(self, item: _Item, stated: Json) -> None:
        """Take in the finished form of an item. A stream has it twice: on its own, and in the terminal event."""
        if item.call is not None:
            self._catch_up(item, optional(stated, "arguments", str, "function_call", _CALL_KEYS) or "", stated)
            self._call_cut |= stated.get("status") == "incomplete"
            item.call.state = self._replay_state(stated, "namespace")
        elif item.kind == "message":
            item.content = required(stated, "content", list, "message")
            self._catch_up(item, "".join(map(self._part_text, item.content)), stated)
            if item.block is not None and item.block.fragments:
                item.block.state = self._replay_state(stated, "phase")
        elif item.kind == "reasoning":
            self._settle_reasoning(item, stated)
        else:
            item.state.update(stated)
            if item.kind.endswith("_call") and not item.whole:
                add_item_step(self.reply, item.state)
            if item.kind == "image_generation_call" and not item.whole and stated.get("result"):
                image = b64decode(required(stated, "result", str, item.kind))
                self.reply.media(f"image/{stated.get('output_format') or 'png'}", data=image, state={})
        item.whole = True

    def _settle_reasoning(self, item: _Item, stated: Json) -> None:
        parts = optional(stated, "summary", list, "reasoning") or optional(stated, "content", list, "reasoning") or []
        text = "\n\n".join([required(part, "text", str, "reasoning.summary[]") for part in parts])
        if text and not item.fragments:
            self._add(item, text)
        if not item.state.get("encrypted_content"):
            item.state.update({"summary": []} | {key: stated[key] for key in _REASONING_KEYS if stated.get(key)})

    def _part_text(self, part: Json) -> str:
        if required(part, "type", str, "message.content[]") == "refusal":
            self._refused = True
            return required(part, "refusal", str, "message.content[]")
        return required(part, "text", str, "message.content[]")

    def _catch_up(self, item: _Item, whole: str, stated: Json) -> None:
        """Add what the finished item's `whole` text has beyond its deltas, which must be the start of it."""
        streamed = "".join(item.fragments)
        if not whole.startswith(streamed):
            raise drift(item.kind, "is not what its deltas spelt out", stated)
        if rest := whole[len(streamed) :]:
            self._add(item, rest)

    def _replay_state(self, stated: Json, key: str) -> Json | None:
        """What the vendor wants back with an item. It looks for the item's id only after reasoning."""
        return {name: stated[name] for name in ((key, "id") if self._reasoned else (key,)) if stated.get(name)} or None

    def _conclude(self, response: Json, output: list[Json]) -> None:
        self._concluded = True
        reply = self.reply
        if is_text(response.get("model")):
            reply.model = response["model"]
        if usage := optional(response, "usage", dict):
            reply.usage = read_usage(usage, RESPONSES_USAGE)
        status = required(response, "status", str)
        if status == "failed":
            reply.finish(status, None)
            raise failure(response.get("error"), "the response failed")
        # Gateways change ids and leave items out, so an item is known by its place among those of its type.
        streamed: dict[str, list[_Item]] = {}
        for item in reversed(self._items):
            streamed.setdefault(item.kind, []).append(item)
        for stated in output:
            kind = required(stated, "type", str, "output[]")
            self._settle(streamed[kind].pop() if streamed.get(kind) else self._open(kind, stated), stated)
        if status == "incomplete":
            if "incomplete_details" not in response and any(map(holds("reason"), response.values())):
                raise drift("incomplete_details", "is missing, and another key has a reason", response)
            details = optional(response, "incomplete_details", dict) or {}
            reason = optional(details, "reason", str, "incomplete_details", {"reason"})
            self._finish(f"{status}:{reason}" if reason else status)
        else:
            self._finish(status)
        waive_usage_for_safety_stop(reply, response)
        self._count_searches(response)

    def _count_searches(self, response: Json) -> None:
        """Where the vendor gives no count, it is that of the steps. Opening a page is no search."""
        actions = [item.state.get("action") or {} for item in self._items if item.kind == "web_search_call"]
        usage = self.reply.usage or Usage()
        if actions and usage.searches is None:
            stated = ((response.get("tool_usage") or {}).get("web_search") or {}).get("num_requests")
            counted = sum(action.get("type", "search") == "search" for action in actions)
            self.reply.usage = usage.replace(searches=stated if stated and type(stated) is int else counted)

    def _add_grounding(self, item: _Item) -> None:
        """Add a message's citations and log probabilities."""
        start = offset = item.block.start if item.block else 0
        citations, logprobs = [], []
        for part in item.content:
            citations += read_annotations(optional(part, "annotations", list, "message.content[]") or [], offset)
            logprobs += optional(part, "logprobs", list, "message.content[]") or []
            offset += len(self._part_text(part))
        self.reply.citations += citations or read_annotations(item.annotations, start)
        self.reply.logprobs += read_logprobs(logprobs or item.logprobs)

    def _finish(self, raw: str | None, otherwise: FinishReason | None = None) -> None:
        for item in self._items:
            if item.kind == "message":
                self._add_grounding(item)
        self.reply.finish(raw, otherwise)
        reason = self.reply.finish_reason
        if self._refused and reason:
            self.reply.finish_reason = FinishReason.SAFETY
        if reason is not FinishReason.STOP:
            return
        if self._call_cut or any(item.call and not (item.whole or item.fragments) for item in self._items):
            raise InvalidToolCallError("the model did not finish a tool call")
        others = [item.state for item in self._items if item.kind not in ("message", "reasoning", "function_call")]
        answered = {state.get("call_id") for state in others if state["type"].endswith("_output")}
        for state in others:
            if (state.get("call_id") and state["call_id"] not in answered) or state["type"].endswith("_request"):
                raise drift("output[]", f"has a {state['type'][:40]!r} for the caller, which is no function", state)
            if state.get("role") == "assistant" and state.get("content"):
                raise drift("output[]", f"has the answer in an unknown {state['type'][:40]!r} item", state)
