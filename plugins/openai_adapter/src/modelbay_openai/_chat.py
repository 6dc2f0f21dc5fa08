"""Writes the requests of Chat Completions."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import ClassVar

from modelbay import CapabilityError, LlmRequest, Media, Message, Opaque, Reasoning, Text, ToolCall, ToolResult
from modelbay.wire import Json, ResponseShape, encode, split_system, translate_settings

from ._chat_shape import SIGNATURE_FIELDS, ChatShape
from ._grounding import add_vendor_tools, put
from ._hosts import CHAT_PATH
from ._llm import FamilyLlm, file_name, result_text

_AUDIO_FORMATS = {"wav": "wav", "x-wav": "wav", "wave": "wav", "mpeg": "mp3", "mp3": "mp3"}


class ChatLlm(FamilyLlm):
    """Chat Completions on any compatible server. Subclass it for a server that has more to offer.

    Args:
        model: The server's name for the model.
        options: The entry's validated `opts`.
        host: The URLs and credentials. By default, `base_url` with `api_key` as a bearer token.
    """

    api = "chat"
    path = CHAT_PATH
    shapes: Sequence[type[ResponseShape]] = (ChatShape,)
    #: The settings that the server takes, and its names for them. The profile adds to these, and names `max_tokens`.
    setting_names: ClassVar[Mapping[str, str]] = {
        name: name
        for name in (
            *("temperature", "top_p", "seed", "presence_penalty", "frequency_penalty", "stop"),
            *("reasoning_effort", "parallel_tool_calls"),
        )
    }

    @cached_property
    def valid_call_id(self) -> re.Pattern[str]:  # type: ignore[override]
        return re.compile(r"[A-Za-z0-9]{9}" if self.profile.short_call_ids else self.profile.call_ids)

    @cached_property
    def _names(self) -> dict[str, str | None]:
        profile = self.profile
        return {**self.setting_names, "max_tokens": profile.max_tokens_field, "logprobs": None, **profile.setting_names}

    def body(self, request: LlmRequest, streaming: bool) -> Json:
        request = self.with_schema_instruction(request)
        body = {"model": self.model, "messages": self._messages(request), **self._settings(request)}
        if request.tools:
            body["tools"] = [{"type": "function", "function": function} for function in self.functions(request.tools)]
            if forced := request.forced_tool:
                body["tool_choice"] = {"type": "function", "function": {"name": forced}}
            elif request.tool_choice:
                body["tool_choice"] = request.tool_choice
        if request.vendor_tools:
            add_vendor_tools(body, request.vendor_tools, self.tool_forms)
        if request.output is not None and self.enforces_schemas:
            body["response_format"] = {"type": "json_schema", "json_schema": self.json_schema(request.output)}
        elif request.output is not None and self.profile.output_mode == "json_object" and "tools" not in body:
            # JSON mode would leave the model no way to call a tool.
            body["response_format"] = {"type": "json_object"}
        if streaming:
            body["stream"] = True
            if self.profile.stream_usage:
                body["stream_options"] = {"include_usage": True}
        if self.host.store is not None:
            body["store"] = self.host.store
        return body | self.cache_fields(request)

    def _settings(self, request: LlmRequest) -> Json:
        self.check_effort(request.reasoning_effort)
        profile = self.profile
        turns_reasoning_off = request.reasoning_effort == "none" and (
            bool(profile.reasoning_off) or self.capabilities.reasoning is False
        )
        # A setting whose name is `None` is not sent.
        names = self._names
        if request.stop == ():
            names = names | {"stop": None}
        if request.parallel_tool_calls is not None and not request.tools:  # which the vendor would refuse
            names = names | {"parallel_tool_calls": None}
        if turns_reasoning_off:
            names = names | {"reasoning_effort": None}
        fields: Json = {}
        for path, value in translate_settings(request, names).items():
            put(fields, path, value)
        if turns_reasoning_off:
            fields |= profile.reasoning_off
        if request.logprobs is not None:
            fields["logprobs"] = max(request.logprobs, 1) if profile.logprobs_as_count else True
            if request.logprobs and not profile.logprobs_as_count:
                fields["top_logprobs"] = request.logprobs
        return fields

    def reasoning_fields(self, received_as: str | None) -> Sequence[str]:
        """The fields of an assistant message in which its reasoning is sent back. With none, it is left out.

        Args:
            received_as: The field that the reasoning came in, if that is known.
        """
        stated = self.profile.reasoning_field
        field = received_as if stated == "as-received" else stated
        return () if field is None or field == "omit" else (field,)

    def cache_mark(self, request: LlmRequest, message: Message) -> Json | None:
        """The fields that make the prompt up to `message` cacheable, or `None`. They go on its last content part."""
        if self.profile.cache_control:
            return {"cache_control": {"type": "ephemeral"} | ({"ttl": "1h"} if request.cache == "long" else {})}
        if message.cache and self.profile.caching == "breakpoints":
            return {"prompt_cache_breakpoint": {"mode": "explicit"}}
        return None

    def media_part(self, media: Media) -> Json:
        """An image, sound, video or document as a content part.

        Raises:
            CapabilityError: The server does not take this format, or does not fetch it from a URL.
        """
        kind, profile = media.kind, self.profile
        if kind == "audio" and media.data is not None:
            subtype = media.mime_type.partition("/")[2].partition(";")[0]
            form = _AUDIO_FORMATS.get(subtype, subtype)
            if profile.audio_formats and form not in profile.audio_formats:
                taken = " or ".join(profile.audio_formats).upper()
                raise CapabilityError(f"Chat Completions takes audio as {taken}, not as {media.mime_type}")
            return {"type": "input_audio", "input_audio": {"data": media.data, "format": form}}
        is_remote = media.url and not media.url.startswith("data:")
        if is_remote and kind not in ("image", "video") and not profile.fetches_files:
            raise CapabilityError(f"Chat Completions fetches no {media.mime_type} from a URL; pass its bytes")
        if kind in ("image", "audio", "video"):
            return {"type": f"{kind}_url", f"{kind}_url": {"url": media.as_url()}}
        if profile.file_part == "document_url":
            return {"type": "document_url", "document_url": media.as_url()}
        return {"type": "file", "file": {"filename": file_name(media), "file_data": media.as_url()}}

    def _messages(self, request: LlmRequest) -> list[Json]:
        messages = request.messages
        starts_with_two = len(messages) > 1 and messages[0].role == messages[1].role == "system"
        if starts_with_two and self.profile.joins_system_messages:
            # Many chat templates refuse a second system message.
            leading, rest = split_system(messages)
            text = "\n\n".join([message.text for message in leading])
            messages = (Message.system(text, cache=any(message.cache for message in leading)), *rest)
        written: list[Json] = []
        for message in messages:
            if message.plain_text is not None:
                written.append({"role": message.role, "content": message.plain_text})
            elif message.role == "assistant":
                written.append(self._assistant(message))
            elif message.role == "tool":
                written += self._results(message)
            else:
                written.append({"role": message.role, "content": self._content(message)})
            if message.cache:
                _add_cache_mark(written[-1], self.cache_mark(request, message))
        if request.cache and not messages[-1].cache:
            _add_cache_mark(written[-1], self.cache_mark(request, messages[-1]))
        return _with_turns_after_results(written) if self.profile.assistant_after_results else written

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
            elif type(part) is Opaque:
                written |= {key: value for key, value in part.state.data.items() if key in SIGNATURE_FIELDS}
            elif type(part) is Media:
                if part.state is None:
                    raise CapabilityError("Chat Completions takes no media in an assistant turn; send it as the user's")
                if part.kind == "image":  # The model's own speech goes back as its transcript.
                    written.setdefault("images", []).append(self.media_part(part))
        if thoughts:
            self._add_reasoning(written, thoughts)
        elif "tool_calls" in written and self.profile.reasoning_with_calls:
            written |= dict.fromkeys(self.reasoning_fields(None), "")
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
                written[field] = [_thought_part(text, state), *said]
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


def _thought_part(text: str, state: Json) -> Json:
    """Reasoning that came as a part of `content`, in Databricks' form or in Mistral's."""
    signature = {"signature": state["signature"]} if "signature" in state else {}
    if state.get("part") == "reasoning":
        return {"type": "reasoning", "summary": [{"type": "summary_text", "text": text, **signature}]}
    return {"type": "thinking", "thinking": [{"type": "text", "text": text}], **signature}


def _with_turns_after_results(messages: list[Json]) -> list[Json]:
    """For a server that refuses a user's message straight after a tool's."""
    written: list[Json] = []
    for message in messages:
        if written and (written[-1]["role"], message["role"]) == ("tool", "user"):
            written.append({"role": "assistant", "content": "OK"})
        written.append(message)
    return written


def _add_cache_mark(written: Json, mark: Json | None) -> None:
    content = written["content"]
    if mark and content:
        *earlier, last = [{"type": "text", "text": content}] if isinstance(content, str) else content
        written["content"] = [*earlier, last | mark]
