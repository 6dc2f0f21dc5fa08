"""Reads the replies of Chat Completions."""

from base64 import b64decode
from collections.abc import Mapping
from typing import Any, ClassVar

from modelbay import CallError, Citation, DriftError, FinishReason, Reply
from modelbay.wire import (
    Block,
    Json,
    Place,
    Renames,
    ResponseShape,
    ToolBlock,
    drift,
    encode,
    holds,
    is_text,
    optional,
    required,
)

from ._errors import NO_ENDING_FIX, cut_short, failure, read_error
from ._grounding import add_executed_tool, read_annotations, read_chat_logprobs, read_listed_sources, read_source
from ._usage import CHAT_USAGE, read_usage, waive_usage_for_safety_stop

#: Gemini's signatures on a message, which it wants back.
SIGNATURE_FIELDS = ("extra_content", "thought_signature")
#: The fields that few messages have. One test skips them all.
_RARE_FIELDS = frozenset({"reasoning_details", "executed_tools", "images", "audio", *SIGNATURE_FIELDS})
#: A spoken answer does not name its format.
_AUDIO_TYPES = (
    (b"RIFF", "audio/wav"),
    (b"fLaC", "audio/flac"),
    (b"OggS", "audio/ogg"),
    ((b"ID3", b"\xff\xfb", b"\xff\xf3"), "audio/mpeg"),
    ((b"\xff\xf1", b"\xff\xf9"), "audio/aac"),
)

_holds_text = holds("text", "content")
_holds_message = holds("content", "tool_calls", "refusal")
_ROOT = Place("", {"choices", "usage"}, {"choices": holds("delta", "message")})
_CHOICE_KEYS = {"index", "finish_reason", "logprobs"}
_CHOICE = Place("choices[0].", {"message", *_CHOICE_KEYS}, {"message": _holds_message})
_CHUNK_CHOICE = Place("choices[0].", {"delta", *_CHOICE_KEYS}, {"delta": _holds_message})
_MESSAGE = Place(
    "choices[0].message.",
    {"role", "name", "content", "refusal", "tool_calls", "function_call", "annotations", "audio", "images"}
    | {"reasoning", "reasoning_content", "reasoning_details", "channel", "executed_tools", "padding"}
    | {"thought_signature", "extra_content"},
    {"content": lambda value: is_text(value) or _holds_text(value), "tool_calls": holds("function", "arguments")},
)
_DELTA = _MESSAGE._replace(path="choices[0].delta.")
_CALL = Place("tool_calls[].", {"index", "id", "type", "function"}, {"function": holds("name", "arguments")})
_FUNCTION = Place(
    "tool_calls[].function.",
    {"name", "arguments"},
    {"name": is_text, "arguments": lambda value: type(value) in (str, dict) and bool(value)},
)


class ChatShape(ResponseShape):
    """Chat Completions, with the extensions that compatible servers have in common."""

    name = "openai-chat"
    version = "1"
    sentinel = b"[DONE]"
    #: Where this version has the reasoning. The first that holds any is read.
    reasoning_fields: ClassVar[tuple[str, ...]] = ("reasoning", "reasoning_content")

    def __init__(self, reply: Reply, options: Any) -> None:
        super().__init__(reply, options)
        self._renames = Renames()
        #: Each call under its index, and under its index and id, since a fragment may have either.
        self._calls: dict[object, ToolBlock] = {}
        self._thought: Block | None = None
        #: The one of `reasoning_fields` that this reply uses.
        self._reasoning_field: Any = None
        self._last_document: Json = {}
        self._profile: Any = reply.profile
        self._sources: list[Citation] = []
        self._running_tools: dict[object, Json] = {}
        self._signatures: Json = {}
        self._audio = bytearray()
        self._raw_finish: str | None = None
        self._answered = self._refused = self._in_text = False

    @classmethod
    def error(cls, status: int, document: Any, headers: Mapping[str, str]) -> CallError | None:
        return read_error(status, document, headers)

    def read(self, document: Json) -> None:
        self._read_envelope(document)
        choices = required(document, "choices", list)
        if len(choices) != 1:
            raise drift("choices", f"has {len(choices)} entries instead of one", document)
        choice = choices[0]
        self._read_choice(choice, "message", _CHOICE, _MESSAGE)
        if choice.get("message") is None and self.reply.finish_reason is not FinishReason.SAFETY:
            raise drift("choices[0].message", "is missing", choice)
        self._conclude()

    def feed(self, event: str, document: Json) -> None:
        choices = document.get("choices")
        # Most chunks only add a piece to something under way, and skip the full reading below.
        if type(choices) is list and len(choices) == 1:
            choice = choices[0]
            delta = choice.get("delta")
            says_more = (
                document.get("usage")
                or choice.get("finish_reason")
                or choice.get("index")
                or choice.get("logprobs")
                or "error" in choice
                or "x_groq" in document
                or "citations" in document
                or "search_results" in document
            )
            if not says_more and type(delta) is dict and self._continue(delta):
                return
        self._read_envelope(document)
        if choices is None:
            if document.get("object") == "error" or event == "error":
                raise failure(document, "the stream failed")
            self._renames.watch(document, _ROOT)
        for choice in optional(document, "choices", list) or ():
            self._read_choice(choice, "delta", _CHUNK_CHOICE, _DELTA)

    def close(self) -> None:
        complete = self.ended or (self._raw_finish and self.reply.usage and not self._profile.needs_done)
        if not complete and self.options.require_terminal_event:
            raise cut_short()
        self._conclude()

    def read_reasoning(self, message: Json) -> None:
        """Add the reasoning text of a message or a delta to the reply.

        Raises:
            DriftError: One of `reasoning_fields` holds something other than text.
        """
        for field in self.reasoning_fields:
            if message.get(field):
                state = self._add_reasoning(required(message, field, str, "choices[0].message"))
                state["field"] = self._reasoning_field = field
                return

    def _continue(self, delta: Json) -> bool:
        """Add a delta that is only one more piece of the text, the reasoning or a call, and say whether it was."""
        if len(delta) != 1:
            delta = {key: held for key, held in delta.items() if held is not None and key != "role"}
            if len(delta) != 1:
                return False
        text = delta.get("content")
        if self._in_text and type(text) is str:
            self.reply.text(text)
            return True
        thought = delta.get(self._reasoning_field)
        if thought and type(thought) is str:
            self.reply.reasoning(thought)
            return True
        try:
            (call,) = delta["tool_calls"]
            block, fragment = self._calls[call["index"]], call["function"]["arguments"]
        except (LookupError, TypeError, ValueError):
            return False
        has_other_keys = len(call) != 2 or len(call["function"]) != 1
        if has_other_keys or type(fragment) is not str:
            return False
        self.reply.arguments(block, fragment)
        return True

    def _read_envelope(self, document: Json) -> None:
        """Read what lies outside `choices`."""
        reply = self.reply
        self._last_document = document
        if is_text(document.get("model")):
            reply.model = document["model"]
        usage = optional(document, "usage", dict)
        groq = optional(document, "x_groq", dict)
        if groq and not usage:
            usage = optional(groq, "usage", dict, "x_groq")
        if usage:
            reply.usage = read_usage(usage, CHAT_USAGE, reply.usage)
        if groq and groq.get("error"):
            raise failure(groq["error"], "the stream failed")
        if document.get("citations") or document.get("search_results"):
            self._sources = read_listed_sources(document)  # each chunk has the whole list so far

    def _read_choice(self, choice: Json, key: str, place: Place, inner: Place) -> None:
        if choice.get("index"):
            raise drift("choices", "has more than the one choice that was asked for", choice)
        self._renames.watch(choice, place)
        if message := optional(choice, key, dict, "choices[0]"):
            self._read_message(message, inner)
        if choice.get("logprobs") and type(choice["logprobs"]) is dict:
            self.reply.logprobs += read_chat_logprobs(choice["logprobs"])
        raw = optional(choice, "finish_reason", str, "choices[0]")
        # Gemini adds its own word, as in `content_filter: PROHIBITED_CONTENT`.
        word = (raw or "").partition(":")[0]
        meaning = self._profile.finish_reasons.get(word)
        if choice.get("error") or (meaning is None and word in self._profile.failure_reasons):
            self.reply.finish(raw, None)
            raise failure(choice.get("error"), f"generation ended with the reason {raw!r}", word)
        # A gateway may repeat the ending as `stop`, which must not hide the real one.
        if raw and (self._raw_finish is None or raw != "stop"):
            self._raw_finish = raw
            self.reply.finish(raw, meaning)

    def _read_message(self, message: Json, place: Place) -> None:
        path = place.path[:-1]
        self._renames.watch(message, place)
        self.read_reasoning(message)
        has_rare_fields = not _RARE_FIELDS.isdisjoint(message)
        if has_rare_fields:
            for detail in optional(message, "reasoning_details", list, path) or ():
                self._read_detail(detail, shown=any(map(message.get, self.reasoning_fields)))
            for tool in optional(message, "executed_tools", list, path) or ():
                self._read_executed_tool(tool)
        content = message.get("content")
        if type(content) is list:
            self._read_parts(content, f"{path}.content[]")
        elif text := optional(message, "content", str, path):
            self._add_text(text)
        if refusal := optional(message, "refusal", str, path):
            self._refused = True
            self._add_text(refusal)
        for call in optional(message, "tool_calls", list, path) or ():
            self._read_call(call, whole=place is _MESSAGE)
        if annotations := optional(message, "annotations", list, path):
            self.reply.citations += read_annotations(annotations)
        if has_rare_fields:
            self._read_signatures_and_media(message, path)

    def _read_signatures_and_media(self, message: Json, path: str) -> None:
        for field in SIGNATURE_FIELDS:
            if message.get(field):
                self._signatures[field] = message[field]
        for image in optional(message, "images", list, path) or ():
            self._read_image(required(required(image, "image_url", dict, "images[]"), "url", str, "images[]"))
        if audio := optional(message, "audio", dict, path):
            self._audio += b64decode(optional(audio, "data", str, f"{path}.audio") or "")
            if transcript := optional(audio, "transcript", str, f"{path}.audio"):
                self._add_text(transcript)

    def _read_executed_tool(self, tool: Json) -> None:
        """Read a tool that Groq ran. A stream sends it twice: when it starts, and again with its output."""
        self._running_tools[tool.get("index")] = tool
        if tool.get("output") is not None:
            add_executed_tool(self.reply, self._running_tools.pop(tool.get("index")))

    def _read_parts(self, parts: list[Json], path: str) -> None:
        for part in parts:
            kind = required(part, "type", str, path)
            if kind in ("thinking", "reasoning"):
                self._read_thought(part, kind, path)
            elif kind == "reference":
                numbers = [number for number in required(part, "reference_ids", list, path) if type(number) is int]
                self.reply.citations += [Citation(document=number) for number in numbers]
            elif kind == "tool_reference":
                self.reply.citations.append(read_source(part))
            else:
                self._add_text(required(part, "text", str, path))

    def _read_thought(self, part: Json, kind: str, path: str) -> None:
        """Mistral's `thinking` part, or Databricks' `reasoning` part."""
        state = self._add_reasoning("")
        state.update(field="content", part=kind)
        pieces = required(part, "thinking" if kind == "thinking" else "summary", list, path)
        for piece in pieces:
            if piece.get("type") not in ("reference", "tool_reference", "summary_encrypted_text"):
                self._add_reasoning(required(piece, "text", str, f"{path}.{kind}[]"))
        for holder in (part, *pieces):
            if holder.get("signature"):
                state["signature"] = holder["signature"]

    def _read_image(self, url: str) -> None:
        head, _, data = url.partition(";base64,")
        if data:
            self.reply.media(head.removeprefix("data:"), data=b64decode(data), state={})
        else:
            self.reply.media("image/*", url=url, state={})

    def _add_text(self, text: str) -> None:
        self._answered = self._in_text = True
        self.reply.text(text)

    def _add_reasoning(self, text: str) -> Json:
        """Add reasoning, and return the state of the turn's reasoning, which its first block holds."""
        self._answered = True
        if text or self._thought is None:
            block = self.reply.reasoning(text)
            self._thought = self._thought or block
        if self._thought.state is None:
            self._thought.state = {}
        return self._thought.state

    def _read_detail(self, detail: Json, *, shown: bool) -> None:
        """Keep one of OpenRouter's `reasoning_details`, joining the fragments that a stream makes of it."""
        field = "summary" if "summary" in detail else "text"
        text = optional(detail, field, str, "reasoning_details[]") or ""
        details = self._add_reasoning("" if shown else text).setdefault("details", [])
        last = details[-1] if details else {}
        continues = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if last and continues and not (last.get("signature") or "data" in detail):
            joined = (last.get(field) or "") + text
            last.update({key: value for key, value in detail.items() if value}, **{field: joined})
        else:
            details.append(dict(detail))

    def _read_call(self, call: Json, *, whole: bool) -> None:
        self._answered = True
        self._renames.watch(call, _CALL)
        function = optional(call, "function", dict, "tool_calls[]") or {}
        self._renames.watch(function, _FUNCTION)
        call_id = optional(call, "id", str, "tool_calls[]")
        name = optional(function, "name", str, "tool_calls[].function") or ""
        arguments = function.get("arguments")
        if type(arguments) is dict:
            arguments = encode(arguments).decode()
        else:
            arguments = optional(function, "arguments", str, "tool_calls[].function") or ""
        index = optional(call, "index", int, "tool_calls[]")
        block = None if whole else self._calls.get((index, call_id) if call_id else index)
        if block is None and call_id and not (whole or name):
            # Some servers make up a new id for each fragment.
            block = self._calls.get(index)
        # Without an index or an id, only a name shows that another call begins.
        if block is None or (name and index is None and not call_id):
            block = self._calls[index] = self._calls[index, call_id] = self.reply.tool_call(call_id, name, arguments)
        else:
            block.name = block.name or name
            self.reply.arguments(block, arguments)
        if signature := call.get("extra_content"):
            block.state = {"extra_content": signature}

    def _conclude(self) -> None:
        self._renames.check(answered=self._answered or self.reply.finish_reason is FinishReason.SAFETY)
        if self._audio:
            audio = bytes(self._audio)
            mime_type = next((kind for start, kind in _AUDIO_TYPES if audio.startswith(start)), "audio/pcm;rate=24000")
            self.reply.media(mime_type, data=audio, state={})
        for tool in self._running_tools.values():
            add_executed_tool(self.reply, tool)
        if self._signatures:
            self.reply.opaque(self._signatures)
        self.reply.citations[:0] = self._sources
        raw = self._raw_finish
        if self._refused and raw:
            self.reply.finish_reason = FinishReason.SAFETY
        elif raw is None:
            if self.options.require_terminal_event:
                raise DriftError(f"the reply has no finish reason. {NO_ENDING_FIX}")
            self.reply.finish(None, FinishReason.SAFETY if self._refused else FinishReason.STOP)
        waive_usage_for_safety_stop(self.reply, self._last_document)
