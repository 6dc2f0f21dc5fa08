"""Writes the requests of Chat Completions."""

import re
from collections.abc import Mapping, Sequence
from typing import ClassVar

from modelbay import CapabilityError, LlmRequest, Media, Message, Reasoning, Text, ToolCall, ToolResult
from modelbay.wire import Json, ResponseShape, encode, split_system, translate_settings

from ._chat_shape import ChatShape, OpenAiChatShape
from ._hosts import CHAT_PATH, Host
from ._llm import FamilyLlm, file_name, result_text
from ._options import ServerOptions

_AUDIO_FORMATS = {"wav": "wav", "x-wav": "wav", "wave": "wav", "mpeg": "mp3", "mp3": "mp3"}
#: The second form is Kimi's, which stops calling tools if its ids come back changed.
_CALL_ID = r"[A-Za-z0-9_-]{1,40}|functions\.[A-Za-z0-9_-]{1,64}:\d+"


class ChatLlm(FamilyLlm):
    """Chat Completions on any compatible server. Subclass it for a server that has more to offer."""

    path = CHAT_PATH
    shapes: Sequence[type[ResponseShape]] = (ChatShape,)
    #: The settings that the server takes, and its names for them. `max_tokens` is named by an option.
    setting_names: ClassVar[Mapping[str, str]] = {
        name: name
        for name in (
            *("temperature", "top_p", "seed", "presence_penalty", "frequency_penalty", "stop"),
            *("reasoning_effort", "parallel_tool_calls"),
        )
    }

    def __init__(self, model: str, options: ServerOptions, host: Host | None = None) -> None:
        super().__init__(model, options, host)
        if self.host.first_party:
            self.shapes = (OpenAiChatShape,)
        self._names = {**self.setting_names, "max_tokens": options.max_tokens_field}
        if options.short_call_ids:
            self.valid_call_id = re.compile(r"[A-Za-z0-9]{9}")
        elif not self.host.first_party:
            self.valid_call_id = re.compile(_CALL_ID)

    def body(self, request: LlmRequest, streaming: bool) -> Json:
        body = {"model": self.model, "messages": self._messages(request), **translate_settings(request, self._names)}
        if request.stop == ():
            del body["stop"]
        if request.reasoning_effort == "none" and self.capabilities.reasoning is False:
            del body["reasoning_effort"]
        if request.tools:
            body["tools"] = [{"type": "function", "function": self.function(tool)} for tool in request.tools]
            if forced := request.forced_tool:
                body["tool_choice"] = {"type": "function", "function": {"name": forced}}
            elif request.tool_choice:
                body["tool_choice"] = request.tool_choice
        else:
            # Without tools it has no meaning, and is refused.
            body.pop("parallel_tool_calls", None)
        if request.output is not None:
            body["response_format"] = {"type": "json_schema", "json_schema": self.json_schema(request.output)}
        if streaming:
            body["stream"] = True
            if self.options.stream_usage:
                body["stream_options"] = {"include_usage": True}
        if self.host.store is not None:
            body["store"] = self.host.store
        return body | self.cache_fields(request)

    def reasoning_fields(self, received_as: str | None) -> Sequence[str]:
        """The fields of an assistant message that take back its reasoning."""
        stated = self.host.reasoning_field
        field = received_as if stated == "as-received" else stated
        return () if field is None or field == "omit" else (field,)

    def cache_mark(self, request: LlmRequest, message: Message) -> Json | None:
        """What to add to the last part of a message that ends a prefix worth caching."""
        if self.host.cache_control:
            return {"cache_control": {"type": "ephemeral"} | ({"ttl": "1h"} if request.cache == "long" else {})}
        if message.cache and self.host.caching == "breakpoints":
            return {"prompt_cache_breakpoint": {"mode": "explicit"}}
        return None

    def media_part(self, media: Media) -> Json:
        """An image, sound, video or document as a content part."""
        kind = media.kind
        if kind == "audio" and media.data is not None:
            subtype = media.mime_type.partition("/")[2].partition(";")[0]
            if self.host.first_party and subtype not in _AUDIO_FORMATS:
                raise CapabilityError(f"Chat Completions takes audio as WAV or MP3, not as {media.mime_type}")
            audio = {"data": media.data, "format": _AUDIO_FORMATS.get(subtype, subtype)}
            return {"type": "input_audio", "input_audio": audio}
        if self.host.first_party and media.url and kind not in ("image", "video") and not media.url.startswith("data:"):
            raise CapabilityError(f"Chat Completions fetches no {media.mime_type} from a URL; pass its bytes")
        if kind in ("image", "audio", "video"):
            return {"type": f"{kind}_url", f"{kind}_url": {"url": media.as_url()}}
        return {"type": "file", "file": {"filename": file_name(media), "file_data": media.as_url()}}

    def _messages(self, request: LlmRequest) -> list[Json]:
        messages = request.messages
        if not self.host.first_party and len(messages) > 1 and messages[1].role == "system" == messages[0].role:
            # Many chat templates refuse a second system message.
            leading, rest = split_system(messages)
            text = "\n\n".join([message.text for message in leading])
            messages = (Message.system(text, cache=any(message.cache for message in leading)), *rest)
        written: list[Json] = []
        for message in messages:
            parts = message.parts
            if len(parts) == 1 and type(part := parts[0]) is Text:
                written.append({"role": message.role, "content": part.text})
            elif message.role == "assistant":
                written.append(self._assistant(message))
            elif message.role == "tool":
                written += self._results(message)
            else:
                written.append({"role": message.role, "content": self._content(message)})
            if message.cache:
                _mark(written[-1], self.cache_mark(request, message))
        if request.cache and not messages[-1].cache:
            _mark(written[-1], self.cache_mark(request, messages[-1]))
        return written

    def _content(self, message: Message) -> list[Json] | str:
        return [
            self.media_part(part) if isinstance(part, Media) else {"type": "text", "text": part.text}
            for part in message.parts
            if isinstance(part, Text | Media)
        ] or ""

    def _assistant(self, message: Message) -> Json:
        written: Json = {"role": "assistant", "content": message.text}
        thoughts = []
        for part in message.parts:
            if type(part) is ToolCall:
                function = {"name": part.name, "arguments": encode(part.arguments).decode()}
                call = {"id": part.id, "type": "function", "function": function}
                written.setdefault("tool_calls", []).append(call | part.state.data if part.state else call)
            elif type(part) is Reasoning:
                thoughts.append(part)
            elif type(part) is Media:
                if part.state is None:
                    raise CapabilityError("Chat Completions takes no media in an assistant turn; send it as the user's")
                if part.kind == "image":  # The model's own speech goes back as its transcript.
                    written.setdefault("images", []).append(self.media_part(part))
        if thoughts:
            self._add_reasoning(written, thoughts)
        if "tool_calls" in written and not written["content"]:
            written["content"] = None
        return written

    def _add_reasoning(self, written: Json, thoughts: list[Reasoning]) -> None:
        state = thoughts[0].state.data if thoughts[0].state else {}
        text = "".join([thought.text for thought in thoughts])
        for field in self.reasoning_fields("reasoning_details" if "details" in state else state.get("field")):
            if field == "reasoning_details":
                written[field] = state["details"]
            elif field == "content":
                said = [{"type": "text", "text": written[field]}] if written[field] else []
                written[field] = [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}, *said]
            else:
                written[field] = text

    def _results(self, message: Message) -> list[Json]:
        written: list[Json] = []
        attached: list[Json] = []
        for result in message.parts:
            assert isinstance(result, ToolResult)
            written.append({"role": "tool", "tool_call_id": result.call_id, "content": result_text(result)})
            if result.media:
                attached.append({"type": "text", "text": f"The result of the call {result.call_id} includes:"})
                attached += map(self.media_part, result.media)
        # A tool message holds text only.
        return [*written, {"role": "user", "content": attached}] if attached else written


def _mark(written: Json, mark: Json | None) -> None:
    if mark and (content := written["content"]):
        *earlier, last = [{"type": "text", "text": content}] if isinstance(content, str) else content
        written["content"] = [*earlier, last | mark]
