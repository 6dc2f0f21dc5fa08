"""Messages in the chat-completions dict form, which most of the field reads and writes."""

from __future__ import annotations

import binascii
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from typing import Any, Literal
from urllib.parse import unquote_to_bytes

import msgspec

from ._errors import InvalidRequestError
from ._grounding import Citation
from ._media_types import type_from_bytes, type_from_name
from ._messages import Media, Message, Part, Reasoning, Text, ToolCall, ToolResult
from ._tools import parse_arguments
from ._value import Json, Value, convert, encode

_AUDIO_FORMATS = {"audio/wav": "wav", "audio/mpeg": "mp3"}


class _ContentPart(Value, frozen=True, kw_only=True):
    cache_control: Json | None = None


class _TextPart(_ContentPart, frozen=True, tag="text"):
    text: str


class _RefusalPart(_ContentPart, frozen=True, tag="refusal"):
    refusal: str


class _Link(Value, frozen=True):
    url: str
    detail: str | None = None


class _ImagePart(_ContentPart, frozen=True, tag="image_url"):
    image_url: _Link | str


class _Audio(Value, frozen=True):
    data: str
    format: str


class _AudioPart(_ContentPart, frozen=True, tag="input_audio"):
    input_audio: _Audio


class _File(Value, frozen=True):
    file_data: str | None = None
    file_id: str | None = None
    filename: str | None = None
    format: str | None = None


class _FilePart(_ContentPart, frozen=True, tag="file"):
    file: _File


_AnyPart = _TextPart | _RefusalPart | _ImagePart | _AudioPart | _FilePart


class _Function(Value, frozen=True):
    name: str
    arguments: str | Json | None = None
    parsed_arguments: Any = None  # the openai SDK's helpers add this, `index` and `parsed`


class _Call(Value, frozen=True):
    id: str
    function: _Function
    type: Literal["function"] | None = None
    index: int | None = None


class _Source(Value, frozen=True):
    url: str
    title: str | None = None
    start_index: int | None = None
    end_index: int | None = None


class _Annotation(Value, frozen=True):
    type: Literal["url_citation"]
    url_citation: _Source


class _Kept(Value, frozen=True):
    """What the dict form has no field for."""

    version: Literal[1]
    parts: tuple[Part, ...] = ()
    citations: tuple[Citation, ...] = ()
    cache: bool = False
    is_error: bool = False


class _Chat(Value, frozen=True, kw_only=True, tag_field="role"):
    content: str | list[_AnyPart] | None = None
    name: str | None = None
    cache_control: Json | None = None
    modelbay: _Kept | None = None


class _System(_Chat, frozen=True, tag="system"):
    pass


class _Developer(_Chat, frozen=True, tag="developer"):
    pass


class _User(_Chat, frozen=True, tag="user"):
    pass


class _Tool(_Chat, frozen=True, tag="tool"):
    tool_call_id: str


class _Assistant(_Chat, frozen=True, tag="assistant"):
    tool_calls: list[_Call] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    annotations: list[_Annotation] | None = None
    parsed: Any = None
    audio: None = None
    function_call: None = None


_AnyChat: Any = _System | _Developer | _User | _Tool | _Assistant


def from_chat(messages: Iterable[Any]) -> list[Message]:
    """Read a conversation in the chat-completions form.

    Args:
        messages: Dicts, the openai SDK's message objects, or `Message` objects, which stay as they are.

    Raises:
        InvalidRequestError: A message has an unknown field or a wrong value. The error names it.
    """
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
        raise InvalidRequestError(f"a conversation is a list of messages, not {type(messages).__name__}")
    read = []
    for index, message in enumerate(messages):
        try:
            read.append(message if isinstance(message, Message) else _read_message(message))
        except InvalidRequestError as error:
            raise InvalidRequestError(f"messages[{index}]: {error.message}") from None
    return read


def _read_message(given: object) -> Message:
    if not (isinstance(given, Mapping) or hasattr(given, "model_dump")):
        raise InvalidRequestError(
            f"use Message objects such as Message.user('Hello'), or dicts with a `role`, not {type(given).__name__}"
        )
    chat: _Chat = convert(given, _AnyChat, "this is no chat-completions message")
    kept = chat.modelbay or _Kept(1)
    content = [_TextPart(chat.content)] if isinstance(chat.content, str) else chat.content or []
    cache = kept.cache or bool(chat.cache_control) or any(part.cache_control for part in content)
    parts = [_read_part(part) for part in content]
    if isinstance(chat, _Assistant):
        return _read_assistant(chat, parts, kept).replace(cache=cache)
    if isinstance(chat, _Tool):
        text = "".join(part.text for part in parts if isinstance(part, Text))
        media = tuple(part for part in parts if isinstance(part, Media))
        return Message.tool(ToolResult(chat.tool_call_id, text, kept.is_error, media, chat.name), cache=cache)
    if not parts:
        raise InvalidRequestError("it has no `content`")
    if isinstance(chat, _User):
        # Few vendors have a field for who is speaking, and every model can read a label.
        return Message.user(*([f"{chat.name}: "] if chat.name else []), *parts, cache=cache)
    return Message("system", tuple(parts), cache)


def _read_assistant(chat: _Assistant, content: list[Text | Media], kept: _Kept) -> Message:
    reasoning = chat.reasoning_content or chat.reasoning
    parts: list[Part] = [Reasoning(reasoning)] if reasoning else []
    parts += [part for part in content if part != Text("")]
    if chat.refusal:
        parts.append(Text(chat.refusal))
    parts += [_read_call(call) for call in chat.tool_calls or ()]
    sources = [annotation.url_citation for annotation in chat.annotations or ()]
    citations = [Citation(url=s.url, title=s.title, start=s.start_index, end=s.end_index) for s in sources]
    message = Message("assistant", tuple(parts), citations=tuple(citations))
    original = Message("assistant", kept.parts, citations=kept.citations)
    # Signatures vouch for what the model wrote, so a message that was edited goes on without them.
    return original if kept.parts and _visible(original) == _visible(message) else message


def _visible(message: Message) -> object:
    return message.text, [(call.id, call.name, call.arguments) for call in message.tool_calls]


def _read_call(call: _Call) -> ToolCall:
    arguments = call.function.arguments or {}
    if isinstance(arguments, str):
        try:
            arguments = parse_arguments(arguments)
        except ValueError as error:
            raise InvalidRequestError(f"the arguments of call {call.id[:80]!r} are no JSON object: {error}") from None
    return ToolCall(call.id, call.function.name, arguments)


def _read_part(part: _AnyPart) -> Text | Media:
    if isinstance(part, _TextPart):
        return Text(part.text)
    if isinstance(part, _RefusalPart):
        return Text(part.refusal)
    if isinstance(part, _AudioPart):
        by_format = {name: mime_type for mime_type, name in _AUDIO_FORMATS.items()}
        audio = part.input_audio
        return Media(by_format.get(audio.format, f"audio/{audio.format}"), _decode_base64(audio.data))
    if isinstance(part, _ImagePart):
        url = part.image_url if isinstance(part.image_url, str) else part.image_url.url
        if url.startswith("data:"):
            return _read_data_url(url, None)
        # Many image URLs have no extension. The vendor that fetches one sees its real type.
        named = type_from_name(url.partition("?")[0]) or ""
        return Media(named if named.startswith("image/") else "image/jpeg", url=url)
    return _read_file(part.file)


def _read_file(file: _File) -> Media:
    if file.file_data is None or file.file_id is not None:
        raise InvalidRequestError("a file needs `file_data`; a `file_id` is known to one vendor's account only")
    if file.file_data.startswith("data:"):
        return _read_data_url(file.file_data, file.filename)
    if "://" in file.file_data[:20]:
        mime_type = file.format or type_from_name(file.filename or "")
        return Media.from_url(file.file_data, mime_type).replace(filename=file.filename)
    return Media.from_bytes(_decode_base64(file.file_data), file.format, filename=file.filename)


def _read_data_url(url: str, filename: str | None) -> Media:
    header, comma, payload = url.removeprefix("data:").partition(",")
    if not comma:
        raise InvalidRequestError("a data URL is written data:TYPE;base64,DATA")
    data = _decode_base64(payload) if header.endswith(";base64") else unquote_to_bytes(payload)
    # Much code writes image/jpeg whatever the image is, and some vendors refuse a type that the bytes contradict.
    return Media.from_bytes(data, type_from_bytes(data, header.removesuffix(";base64")), filename=filename)


def _decode_base64(text: str) -> bytes:
    try:
        return b64decode(text.replace("\n", "").replace("\r", ""), validate=True)
    except (binascii.Error, ValueError):
        raise InvalidRequestError("the data of an image, sound or file is not base64") from None


def to_chat(messages: Iterable[Message], *, signatures: bool = True) -> list[Json]:
    """Write a conversation in the chat-completions form. Each tool result becomes a message of its own.

    Args:
        messages: A history, or `[response.message]`.
        signatures: Keep what the form has no field for, such as signatures, the steps of vendor-run tools and
            `is_error`, under the key `modelbay`. Without it, the dicts suit a client that refuses unknown keys.
    """
    written = []
    for message in from_chat(messages):
        for chat, kept in _write_message(message):
            if signatures and kept != _Kept(1):
                chat["modelbay"] = msgspec.json.decode(encode(kept))
            written.append(chat)
    return written


def _write_message(message: Message) -> list[tuple[Json, _Kept]]:
    kept = _Kept(1, cache=message.cache)
    if message.role == "tool":
        results = [part for part in message.parts if isinstance(part, ToolResult)]
        return [(_write_result(result), kept.replace(is_error=result.is_error)) for result in results]
    if message.role != "assistant":
        return [({"role": message.role, "content": _write_content(message.parts)}, kept)]
    chat = _write_assistant(message)
    plain = _read_message(chat)
    if (plain.parts, plain.citations) != (message.parts, message.citations):
        kept = kept.replace(parts=message.parts, citations=message.citations)
    return [(chat, kept)]


def _write_result(result: ToolResult) -> Json:
    content = _write_content((Text(result.content), *result.media))
    return {"role": "tool", "tool_call_id": result.call_id, "content": content}


def _write_assistant(message: Message) -> Json:
    calls = message.tool_calls
    chat: Json = {"role": "assistant", "content": message.text or (None if calls else "")}
    reasoning = "".join(part.text for part in message.parts if isinstance(part, Reasoning))
    if reasoning:
        chat["reasoning_content"] = reasoning
    if calls:
        chat["tool_calls"] = [_write_call(call) for call in calls]
    annotations = [_write_citation(citation, len(message.text)) for citation in message.citations if citation.url]
    if annotations:
        chat["annotations"] = annotations
    return chat


def _write_call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": encode(call.arguments).decode()}
    return {"id": call.id, "type": "function", "function": function}


def _write_citation(citation: Citation, length: int) -> Json:
    # The form requires every field. A source without a span supports the whole text.
    end = length if citation.end is None else citation.end
    source = {"url": citation.url, "title": citation.title or "", "start_index": citation.start or 0, "end_index": end}
    return {"type": "url_citation", "url_citation": source}


def _write_content(parts: tuple[Part, ...]) -> str | list[Json]:
    if len(parts) == 1 and isinstance(parts[0], Text):
        return parts[0].text
    return [_write_part(part) for part in parts if isinstance(part, Text | Media)]


def _write_part(part: Text | Media) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if part.kind == "image":
        return {"type": "image_url", "image_url": {"url": part.as_url()}}
    if part.data is not None and part.mime_type in _AUDIO_FORMATS:
        audio = {"data": b64encode(part.data).decode(), "format": _AUDIO_FORMATS[part.mime_type]}
        return {"type": "input_audio", "input_audio": audio}
    file = {"file_data": part.as_url()}
    if part.filename:
        file["filename"] = part.filename
    if part.url:
        file["format"] = part.mime_type
    return {"type": "file", "file": file}
