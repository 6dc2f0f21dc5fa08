"""Writes the requests of the Responses API."""

import re
from collections.abc import Sequence

from modelbay import Call, CapabilityError, LlmRequest, Media, Message, Opaque, Reasoning, Text, ToolCall, ToolResult
from modelbay.wire import Json, ResponseShape, encode, required, translate_settings

from ._grounding import add_vendor_tools, put
from ._llm import FamilyLlm, file_name, result_text
from ._responses_shape import ResponsesShape

_SETTING_NAMES = {
    "max_tokens": "max_output_tokens",
    "temperature": "temperature",
    "top_p": "top_p",
    "logprobs": "top_logprobs",
    "reasoning_effort": None,
    "parallel_tool_calls": None,
    "stop": None,
}
_CHAT_SETTINGS = ("stop", "seed", "presence_penalty", "frequency_penalty")
#: The fields of a request that the endpoint for counting its tokens takes.
_COUNTED_FIELDS = frozenset(
    {"model", "input", "instructions", "tools", "tool_choice", "parallel_tool_calls", "text", "reasoning"}
    | {"conversation", "previous_response_id", "personality", "truncation"}
)
_BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}


class ResponsesLlm(FamilyLlm):
    """The Responses API, without state on the server: each request carries the whole conversation."""

    api = "responses"
    path = "responses"
    shapes: Sequence[type[ResponseShape]] = (ResponsesShape,)
    valid_call_id = re.compile(r"[A-Za-z0-9_-]{1,64}")

    def body(self, request: LlmRequest, streaming: bool) -> Json:
        for name in _CHAT_SETTINGS:
            if getattr(request, name) not in (None, ()):
                raise CapabilityError(f"the Responses API has no `{name}`; leave it out, or set the option `api: chat`")
        request = self.with_schema_instruction(request)
        body = {
            "model": self.model,
            "input": self._input(request.messages),
            "store": bool(self.host.store),
            **translate_settings(request, _SETTING_NAMES),
            **self._reasoning(request),
            **self.cache_fields(request),
        }
        if request.tools:
            # Left unsaid, `strict` would be the vendor's choice.
            body["tools"] = [
                {"type": "function", "strict": False, **fields} for fields in self.functions(request.tools)
            ]
            if request.tool_choice:
                forced = request.forced_tool
                body["tool_choice"] = {"type": "function", "name": forced} if forced else request.tool_choice
        if request.vendor_tools:
            add_vendor_tools(body, request.vendor_tools, self.tool_forms)
        if request.logprobs is not None:
            put(body, "include", ["message.output_text.logprobs"])
        if request.parallel_tool_calls is not None:
            body["parallel_tool_calls"] = request.parallel_tool_calls
        if request.output is not None and self.enforces_schemas:
            body["text"] = {"format": {"type": "json_schema", **self.json_schema(request.output)}}
        if request.cache == "long" and self.profile.caching == "breakpoints":
            body["prompt_cache_options"] = {"ttl": "12h"}
        if streaming:
            body["stream"] = True
        return body

    @property
    def enforces_schemas(self) -> bool:
        # The servers that have only JSON mode on Chat Completions take a schema here.
        return self.profile.output_mode != "prompt"

    async def count_input_tokens(self, request: LlmRequest, call: Call) -> int:
        body = {key: value for key, value in self.whole_body(request, call).items() if key in _COUNTED_FIELDS}
        return required(await self.count_at(self.host.url("responses/input_tokens"), body, call), "input_tokens", int)

    def takes_back(self, reasoning: Reasoning) -> bool:
        """Reasoning goes back if it has its content, or if the server has stored it and can look up its id."""
        item = reasoning.state.data if reasoning.state else {}
        return "id" in item and (self.host.store or "encrypted_content" in item or "content" in item)

    def _reasoning(self, request: LlmRequest) -> Json:
        self.check_effort(request.reasoning_effort)
        reasons = self.capabilities.reasoning
        if reasons is False:
            return {}
        asked = {"effort": request.reasoning_effort, "summary": self.host.reasoning_summary}
        fields: Json = {}
        if reasoning := {name: value for name, value in asked.items() if value}:
            fields["reasoning"] = reasoning
        # Some servers send encrypted reasoning only on request, and refuse that for a model that does not reason.
        if (reasons or reasoning) and request.reasoning_effort != "none":
            fields["include"] = ["reasoning.encrypted_content"]
        return fields

    def _input(self, messages: Sequence[Message]) -> list[Json]:
        items: list[Json] = []
        marks = self.profile.caching == "breakpoints"
        for message in messages:
            parts, marked = message.parts, marks and message.cache
            if message.plain_text is not None and not marked:
                items.append({"role": message.role, "content": message.plain_text})
            elif message.role == "assistant":
                items += self._assistant(message)
            elif message.role == "tool":
                results = [part for part in parts if isinstance(part, ToolResult)]
                items += [self._result(result, marked and result is results[-1]) for result in results]
            else:
                content = self._content([part for part in parts if isinstance(part, Text | Media)], marked)
                items.append({"role": message.role, "content": content})
        return items

    def _result(self, result: ToolResult, marked: bool) -> Json:
        text = result_text(result)
        output = self._content([Text(text), *result.media], marked) if result.media or marked else text
        return {"type": "function_call_output", "call_id": result.call_id, "output": output}

    def _content(self, parts: list[Text | Media], marked: bool) -> list[Json]:
        content = [
            _media(part) if isinstance(part, Media) else {"type": "input_text", "text": part.text} for part in parts
        ]
        if marked and content:
            content[-1] |= _BREAKPOINT
        return content

    def _assistant(self, message: Message) -> list[Json]:
        items: list[Json] = []
        # The vendor refuses an item's id without the reasoning that led to it, and the reverse.
        after_reasoning = False
        for part in message.parts:
            assert not isinstance(part, ToolResult)
            state = part.state.data if part.state else {}
            if isinstance(part, Reasoning):
                items.append({"type": "reasoning", **state})
                after_reasoning = True
            elif isinstance(part, Opaque):
                # The vendor is reported to refuse an image's `action`, although it sends one.
                is_image = state.get("type") == "image_generation_call"
                items.append({key: value for key, value in state.items() if not (is_image and key == "action")})
            elif isinstance(part, Media):
                if part.state is None:  # The model's own image goes back in the item that made it.
                    raise CapabilityError(
                        "the Responses API takes no media in an assistant turn; send it as the user's"
                    )
            else:
                kept = {key: value for key, value in state.items() if key != "id" or after_reasoning}
                items.append(function_call(part) | kept if isinstance(part, ToolCall) else _message(part.text, kept))
        while items and items[-1].get("type") == "reasoning":
            items.pop()
        return items


def function_call(call: ToolCall) -> Json:
    arguments = encode(call.arguments).decode()
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}


def _message(text: str, state: Json) -> Json:
    if "id" not in state:
        return {"role": "assistant", "content": text, **state}
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "role": "assistant", "status": "completed", "content": content, **state}


def _media(media: Media) -> Json:
    url, kind = media.as_url(), media.kind
    inline = url.startswith("data:")
    if kind == "image":
        return {"type": "input_image", "image_url": url, "detail": "auto"}
    if kind == "audio":
        if not inline:
            raise CapabilityError("the Responses API fetches no audio from a URL; pass its bytes")
        return {"type": "input_audio", "audio_url": url}
    if inline:
        return {"type": "input_file", "filename": file_name(media), "file_data": url}
    return {"type": "input_file", "file_url": url}
