"""Chat Completions."""

import os
import time
from collections.abc import Sequence
from typing import Any, Literal

from modelbay import Delta, FinishReason, LlmResponse, Media, Usage, WebSearch
from modelbay.wire import Json, encode

from ._bodies import Fields, parse
from ._clients import Client
from ._errors import ApiError, unsupported
from ._generation import Generation, GenerationFields, logprob_fields, make_request, runs

#: The API has no word for `other`, and `stop` would pass it off as a normal end.
_FINISH_WORDS = {FinishReason.MAX_TOKENS: "length", FinishReason.SAFETY: "content_filter"}


class _StreamOptions(Fields):
    include_usage: bool = False
    include_obfuscation: bool = False


class _ChatFields(GenerationFields, kw_only=True):
    messages: list[Json]
    stream_options: _StreamOptions | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    top_k: int | None = None
    seed: int | None = None
    stop: str | list[str] | None = None
    presence_penalty: float = 0
    frequency_penalty: float = 0
    response_format: Json | None = None
    reasoning_effort: str | None = None
    logprobs: bool = False
    web_search_options: Fields | None = None
    n: Literal[1] = 1
    modalities: list[Literal["text"]] = []


class Chat(Generation):
    fields: _ChatFields
    format_param = "response_format"

    def __init__(self, body: bytes, client: Client) -> None:
        self.fields = fields = parse(body, _ChatFields)
        self._client = client
        self._id = f"chatcmpl-{os.urandom(12).hex()}"
        self._created = int(time.time())
        self._has_begun = False
        for index, tool in enumerate(fields.tools):
            if tool.get("type") != "function":
                raise unsupported(f"tools[{index}].type", "a tool is a `function`")
        for message in fields.messages:
            if message.get("role") == "assistant":
                message.pop("images", None)  # as this gateway wrote them; no model takes its own back in this form
        self.response_format = _output(fields.response_format)
        self.request = make_request(
            fields,
            client.sealer.from_chat(fields.messages),
            [*fields.tools, *([] if fields.web_search_options is None else [WebSearch()])],
            tool_choice=fields.tool_choice,
            max_tokens=fields.max_tokens if fields.max_completion_tokens is None else fields.max_completion_tokens,
            top_k=fields.top_k,
            seed=fields.seed,
            stop=fields.stop or None,
            presence_penalty=fields.presence_penalty or None,
            frequency_penalty=fields.frequency_penalty or None,
            reasoning_effort=fields.reasoning_effort,
            logprobs=(fields.top_logprobs or 0) if fields.logprobs or fields.top_logprobs else None,
        )

    def whole(self, response: LlmResponse) -> Json:
        choice = {"index": 0, "message": self._message(response), **_ending(response)}
        return self._envelope("chat.completion", [choice]) | {"usage": _usage(response.usage)}

    def events(self, deltas: Sequence[Delta]) -> bytes:
        return b"".join(
            [
                self._chunk({"reasoning_content" if is_reasoning else "content": text})
                for is_reasoning, text in runs(deltas)
            ]
        )

    def last_events(self, response: LlmResponse) -> bytes:
        message = self._message(response)
        rest: Json = {key: message[key] for key in ("annotations", "images") if key in message}
        if "tool_calls" in message:
            rest["tool_calls"] = [{"index": index, **call} for index, call in enumerate(message["tool_calls"])]
        events = [self._chunk(rest)] if rest or not self._has_begun else []
        events.append(self._chunk({}, **_ending(response)))
        if self.fields.stream_options and self.fields.stream_options.include_usage:
            events.append(_event(self._envelope("chat.completion.chunk", []) | {"usage": _usage(response.usage)}))
        return b"".join(events) + b"data: [DONE]\n\n"

    def error_events(self, error: ApiError) -> bytes:
        return _event({"error": error.fields()})

    def _message(self, response: LlmResponse) -> Json:
        message = self._client.sealer.to_chat(response.message)
        media = [part for part in response.message.parts if type(part) is Media]
        if media:
            message["images"] = [{"type": "image_url", "image_url": {"url": each.as_url()}} for each in media]
        return message

    def _chunk(self, delta: Json, **ending: Any) -> bytes:
        if not self._has_begun:
            self._has_begun = True
            delta = {"role": "assistant", **delta}
        choice = {"index": 0, "delta": delta, "finish_reason": None, **ending}
        return _event(self._envelope("chat.completion.chunk", [choice]))

    def _envelope(self, kind: str, choices: list[Json]) -> Json:
        return {
            "id": self._id,
            "object": kind,
            "created": self._created,
            "model": self.fields.model,
            "choices": choices,
        }


def _output(response_format: Json | None) -> Json | None:
    if response_format is None or response_format == {"type": "text"}:
        return None
    if response_format.get("type") not in ("json_object", "json_schema"):
        raise unsupported("response_format.type", "it is text, json_object or json_schema")
    return response_format


def _ending(response: LlmResponse) -> Json:
    reason = response.finish_reason
    logprobs = {"content": list(map(logprob_fields, response.logprobs)), "refusal": None} if response.logprobs else None
    return {"finish_reason": _FINISH_WORDS.get(reason, reason.value), "logprobs": logprobs}


def _usage(usage: Usage | None) -> Json | None:
    if usage is None or usage.total_tokens is None:
        return None
    fields: Json = {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
    }
    if usage.cached_tokens is not None:
        fields["prompt_tokens_details"] = {"cached_tokens": usage.cached_tokens}
    if usage.reasoning_tokens is not None:
        fields["completion_tokens_details"] = {"reasoning_tokens": usage.reasoning_tokens}
    return fields


def _event(document: Json) -> bytes:
    return b"data: " + encode(document) + b"\n\n"
