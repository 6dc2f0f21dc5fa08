"""The replies of the Responses API, whole and streamed."""

import os
import time
from base64 import b64encode
from collections.abc import Sequence
from typing import Any

from modelbay import Delta, FinishReason, LlmResponse, Media, Part, Usage, VendorStep
from modelbay.wire import Json, encode

from ._bodies import parse
from ._clients import Client
from ._errors import ApiError
from ._generation import Generation, logprob_fields, runs
from ._responses_request import ResponsesFields, read_request, response_format_of

_INCOMPLETE = {
    FinishReason.MAX_TOKENS: "max_output_tokens",
    FinishReason.SAFETY: "content_filter",
    FinishReason.OTHER: "other",
}


class Responses(Generation):
    """A reply has at most one reasoning item and one message. In a stream, both stay open until the end."""

    fields: ResponsesFields
    format_param = "text.format"

    def __init__(self, body: bytes, client: Client) -> None:
        self.fields = parse(body, ResponsesFields)
        self.request = read_request(self.fields, client)
        self.response_format = response_format_of(self.fields)
        self._client = client
        self._key = os.urandom(12).hex()
        self._created = int(time.time())
        self._sequence = 0
        self._written: list[bytes] = []
        #: The place in `output` of each item that the stream has announced, by its id.
        self._announced: dict[str, int] = {}

    def whole(self, response: LlmResponse) -> Json:
        return self._ended(response, self._items(response))

    def events(self, deltas: Sequence[Delta]) -> bytes:
        for is_reasoning, text in runs(deltas):
            if is_reasoning:
                place = self._announce(self._reasoning(""))
                self._write("response.reasoning_summary_text.delta", **place, summary_index=0, delta=text)
            else:
                place = self._announce(self._message({"type": "output_text", "text": "", "annotations": []}))
                self._write("response.output_text.delta", **place, content_index=0, delta=text, logprobs=[])
        return self._take_written()

    def last_events(self, response: LlmResponse) -> bytes:
        items = self._items(response)
        for item in items:
            self._finish(item, self._announce(item))
        ended = self._ended(response, sorted(items, key=lambda item: self._announced[item["id"]]))
        self._write(f"response.{ended['status']}", response=ended)
        return self._take_written()

    def error_events(self, error: ApiError) -> bytes:
        fields = error.fields()
        # OpenAI's clients raise only for an event with the key `error`.
        self._write("error", code=fields["code"], message=fields["message"], param=fields["param"], error=fields)
        failure = {"code": "server_error", "message": fields["message"]}
        self._write("response.failed", response=self._envelope("failed", []) | {"error": failure})
        return self._take_written()

    def _items(self, response: LlmResponse) -> list[Json]:
        chat = self._client.sealer.to_chat(response.message)
        items = [self._reasoning(response.reasoning)] if response.reasoning else []
        for index, part in enumerate(response.message.parts):
            item = _part_item(part)
            if item is not None:
                items.append({"id": f"item_{self._key}{index}", **item})
        if response.text:
            text = {
                "type": "output_text",
                "text": response.text,
                "annotations": [{"type": each["type"], **each["url_citation"]} for each in chat.get("annotations", ())],
                "logprobs": list(map(logprob_fields, response.logprobs)),
            }
            items.append(self._message(text))
        for index, call in enumerate(chat.get("tool_calls", ())):
            ids = {"id": f"fc_{self._key}{index}", "call_id": call["id"]}
            items.append({"type": "function_call", **ids, **call["function"], "status": "completed"})
        return items

    def _reasoning(self, text: str) -> Json:
        return {"type": "reasoning", "id": f"rs_{self._key}", "summary": [{"type": "summary_text", "text": text}]}

    def _message(self, text: Json) -> Json:
        return {
            "type": "message",
            "id": f"msg_{self._key}",
            "role": "assistant",
            "status": "completed",
            "content": [text],
        }

    def _announce(self, item: Json) -> Json:
        """Write the events that open `item`, unless that is done. Returns the fields that point an event at it."""
        is_new = item["id"] not in self._announced
        index = self._announced.setdefault(item["id"], len(self._announced))
        place = {"item_id": item["id"], "output_index": index}
        if not is_new:
            return place
        empty: dict[str, Json] = {
            "message": {"content": []},
            "reasoning": {"summary": []},
            "function_call": {"arguments": ""},
        }
        opened = item | empty.get(item["type"], {}) | {"status": "in_progress"}
        self._write("response.output_item.added", output_index=index, item=opened)
        if item["type"] == "message":
            part = {"type": "output_text", "text": "", "annotations": []}
            self._write("response.content_part.added", **place, content_index=0, part=part)
        elif item["type"] == "reasoning":
            part = {"type": "summary_text", "text": ""}
            self._write("response.reasoning_summary_part.added", **place, summary_index=0, part=part)
        return place

    def _finish(self, item: Json, place: Json) -> None:
        if item["type"] == "message":
            [part] = item["content"]
            self._write(
                "response.output_text.done", **place, content_index=0, text=part["text"], logprobs=part["logprobs"]
            )
            self._write("response.content_part.done", **place, content_index=0, part=part)
        elif item["type"] == "reasoning":
            [part] = item["summary"]
            self._write("response.reasoning_summary_text.done", **place, summary_index=0, text=part["text"])
            self._write("response.reasoning_summary_part.done", **place, summary_index=0, part=part)
        elif item["type"] == "function_call":
            self._write("response.function_call_arguments.delta", **place, delta=item["arguments"])
            self._write(
                "response.function_call_arguments.done", **place, name=item["name"], arguments=item["arguments"]
            )
        self._write("response.output_item.done", output_index=place["output_index"], item=item)

    def _write(self, kind: str, **fields: Any) -> None:
        if self._sequence == 0 and kind != "response.created":
            self._write("response.created", response=self._envelope("in_progress", []))
            self._write("response.in_progress", response=self._envelope("in_progress", []))
        event = encode({"type": kind, "sequence_number": self._sequence, **fields})
        self._written.append(b"event: %b\ndata: %b\n\n" % (kind.encode(), event))
        self._sequence += 1

    def _take_written(self) -> bytes:
        written, self._written = self._written, []
        return b"".join(written)

    def _ended(self, response: LlmResponse, items: list[Json]) -> Json:
        reason = _INCOMPLETE.get(response.finish_reason)
        envelope = self._envelope("incomplete" if reason else "completed", items)
        return envelope | {"incomplete_details": reason and {"reason": reason}, "usage": _usage(response.usage)}

    def _envelope(self, status: str, items: list[Json]) -> Json:
        fields = self.fields
        return {
            "id": f"resp_{self._key}",
            "object": "response",
            "created_at": self._created,
            "model": fields.model,
            "status": status,
            "output": items,
            "error": None,
            "instructions": fields.instructions,
            "metadata": fields.metadata,
            "parallel_tool_calls": fields.parallel_tool_calls is not False,
            "store": False,
            "tool_choice": fields.tool_choice or "auto",
            "tools": fields.tools,
        }


def _part_item(part: Part) -> Json | None:
    if type(part) is VendorStep:
        return _step_item(part)
    return _media_item(part) if type(part) is Media else None


def _step_item(step: VendorStep) -> Json | None:
    status = "failed" if step.is_error else "completed"
    if step.tool == "web_search":
        sources = [{"type": "url", "url": source.url} for source in step.sources if source.url]
        action = {"type": "search", "query": str(step.input.get("query", "")), "sources": sources}
        return {"type": "web_search_call", "status": status, "action": action}
    if step.tool == "code_execution":
        work = {"code": step.input.get("code"), "container_id": "", "outputs": [{"type": "logs", "logs": step.output}]}
        return {"type": "code_interpreter_call", "status": status, **work}
    return None


def _media_item(media: Media) -> Json:
    result = media.url if media.data is None else b64encode(media.data).decode()
    return {"type": "image_generation_call", "status": "completed", "result": result}


def _usage(usage: Usage | None) -> Json | None:
    if usage is None or usage.total_tokens is None:
        return None
    # The API requires these details, and has no way to say that one is unknown.
    cache = {"cached_tokens": usage.cached_tokens or 0, "cache_write_tokens": usage.cache_write_tokens or 0}
    return {
        "input_tokens": usage.input_tokens,
        "input_tokens_details": cache,
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens or 0},
        "total_tokens": usage.total_tokens,
    }
