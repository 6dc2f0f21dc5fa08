"""Messages and the parts that they are made of."""

from __future__ import annotations

import os
from base64 import b64encode
from collections.abc import Iterable
from typing import Any, Literal, Self

from msgspec.structs import force_setattr

from ._errors import InvalidRequestError
from ._grounding import Citation, TokenLogprob
from ._media_types import type_from_bytes, type_from_name
from ._value import Json, Value, decode, snapshot

Role = Literal["system", "user", "assistant", "tool"]
MediaKind = Literal["image", "audio", "video", "pdf", "file"]

_MEDIA_KINDS: dict[str, MediaKind] = {"image": "image", "audio": "audio", "video": "video"}


class VendorState(Value, frozen=True):
    """A signature or the like, which only the endpoint named by `origin` gets back. Opaque to callers."""

    origin: str
    data: Json


class Text(Value, frozen=True, tag="text"):
    """A run of text. `state` is what its vendor wants back with it, if anything."""

    text: str
    state: VendorState | None = None


class Reasoning(Value, frozen=True, tag="reasoning"):
    """The model's thinking, or a summary of it. The text is empty when the vendor hides it."""

    text: str
    state: VendorState | None = None


class Media(Value, frozen=True, tag="media"):
    """An image, sound, video or document, as bytes or as a URL that the vendor fetches."""

    mime_type: str
    data: bytes | None = None
    url: str | None = None
    filename: str | None = None
    state: VendorState | None = None

    def __post_init__(self) -> None:
        if (self.data is None) == (self.url is None):
            raise InvalidRequestError("Media takes either `data` or `url`")
        if isinstance(self.data, bytearray | memoryview):
            force_setattr(self, "data", bytes(self.data))
        if not isinstance(self.data, bytes | None):
            raise InvalidRequestError("Media's `data` is the raw bytes; use Media.from_file or Media.from_url")
        if "/" not in self.mime_type:
            raise InvalidRequestError(f"{self.mime_type[:80]!r} is no MIME type; write one such as 'image/png'")

    @classmethod
    def from_bytes(cls, data: bytes, mime_type: str | None = None, *, filename: str | None = None) -> Media:
        """Media from its content.

        Args:
            data: The raw bytes, not base64.
            mime_type: Without it, the type is read from the bytes.
            filename: Is sent along where the vendor takes one. It decides the type only if the bytes do not.

        Raises:
            InvalidRequestError: The type cannot be told.
        """
        mime_type = mime_type or type_from_bytes(data, type_from_name(filename or ""))
        if mime_type is None:
            raise InvalidRequestError(f"cannot tell the type of {filename or 'these bytes'!r:.200}; pass `mime_type`")
        return cls(mime_type, data=data, filename=filename)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], mime_type: str | None = None) -> Media:
        """`from_bytes`, with the file's content and name. A file that cannot be read raises `OSError`."""
        with open(path, "rb") as file:
            return cls.from_bytes(file.read(), mime_type, filename=os.path.basename(path))

    @classmethod
    def from_url(cls, url: str, mime_type: str | None = None) -> Media:
        """Media that the vendor is to fetch. Nothing is fetched here.

        Args:
            mime_type: Without it, the type is read from the URL's extension.

        Raises:
            InvalidRequestError: The type cannot be told.
        """
        name = url.partition("?")[0]
        mime_type = mime_type or type_from_name(name)
        if mime_type is None:
            raise InvalidRequestError(f"cannot tell the type of {name[:200]!r} from its name; pass `mime_type`")
        return cls(mime_type, url=url)

    @property
    def kind(self) -> MediaKind:
        """The sort of content that `mime_type` stands for. `file` is any other document."""
        if self.mime_type == "application/pdf":
            return "pdf"
        return _MEDIA_KINDS.get(self.mime_type.partition("/")[0], "file")

    def as_url(self) -> str:
        """The URL, or the bytes as a `data:` URL."""
        return self.url or f"data:{self.mime_type};base64,{b64encode(self.data or b'').decode()}"

    def __repr__(self) -> str:
        return f"Media({self.mime_type!r}, {self.url or f'{len(self.data or ())} bytes'})"


class ToolCall(Value, frozen=True, tag="tool_call"):
    """The model asks for the tool `name` to be run. The `ToolResult` that answers it has its `id`."""

    id: str
    name: str
    arguments: Json
    state: VendorState | None = None

    def __post_init__(self) -> None:
        force_setattr(self, "arguments", snapshot(self.arguments, "a tool call's arguments"))


class ToolResult(Value, frozen=True, tag="tool_result"):
    """The answer to the call with id `call_id`. `name` may be left out where the history has the call."""

    call_id: str
    content: str
    is_error: bool = False
    media: tuple[Media, ...] = ()
    name: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.content, str):
            raise InvalidRequestError("a ToolResult's content is text; ToolResult.of(call, value) writes JSON for you")
        force_setattr(self, "media", tuple(self.media))

    @classmethod
    def of(cls, call: ToolCall, result: object, *, is_error: bool = False, media: Iterable[Media] = ()) -> ToolResult:
        """The result of `call`. Anything but a string is written as JSON, with NaN and infinity as strings."""
        if not isinstance(result, str):
            from pydantic_core import to_json

            try:
                result = to_json(result, inf_nan_mode="strings").decode()
            except ValueError as error:
                raise InvalidRequestError(f"the result of {call.name!r} cannot be written as JSON: {error}") from None
        return cls(call.id, result, is_error, tuple(media), call.name)


class Opaque(Value, frozen=True, tag="opaque"):
    """A vendor's own item, kept so that the vendor gets it back."""

    state: VendorState


class VendorStep(Opaque, frozen=True, tag="vendor_step"):
    """One use of a tool that the vendor ran itself.

    Attributes:
        tool: `web_search`, `code_execution`, or the vendor's name for another.
        input: Such as `{"query": ...}` or `{"code": ...}`.
        output: What the code printed, or the tool's error.
        sources: What a search found.
    """

    tool: str
    input: Json = {}
    output: str = ""
    sources: tuple[Citation, ...] = ()
    is_error: bool = False


Part = Text | Reasoning | Media | ToolCall | ToolResult | Opaque | VendorStep

_PARTS_BY_ROLE: dict[str, tuple[type, ...]] = {
    "system": (Text,),
    "user": (Text, Media),
    "assistant": (Text, Reasoning, ToolCall, Media, Opaque),
    "tool": (ToolResult,),
}


class _PlainText:
    """A slot that is no field, and so is neither saved nor compared."""

    __slots__ = ("plain_text",)
    plain_text: str | None


class Message(Value, _PlainText, frozen=True):
    """One turn.

    Attributes:
        plain_text: Its text, if it is one `Text` without a vendor's state. Most messages are, and each call goes
            through all of them several times, so this is worked out once.
        cache: Marks the end of a prefix worth caching, for vendors that want to be told.
        citations: The sources of a model's answer, with spans of `text`. Like `logprobs`, they are not sent back.
    """

    role: Role
    parts: tuple[Part, ...]
    cache: bool = False
    citations: tuple[Citation, ...] = ()
    logprobs: tuple[TokenLogprob, ...] = ()

    def __post_init__(self) -> None:
        allowed = _PARTS_BY_ROLE.get(self.role)
        if allowed is None:
            raise InvalidRequestError(f"{self.role!r} is no role; use one of {', '.join(_PARTS_BY_ROLE)}")
        if type(self.parts) is not tuple:
            force_setattr(self, "parts", _parts(self.parts if is_several(self.parts) else [self.parts]))
        for part in self.parts:
            if not isinstance(part, allowed):
                kinds = ", ".join(kind.__name__ for kind in allowed)
                raise InvalidRequestError(f"a {self.role} message holds {kinds}, not {type(part).__name__}")
        only = self.parts[0] if len(self.parts) == 1 else None
        force_setattr(self, "plain_text", only.text if type(only) is Text and only.state is None else None)

    def __copy__(self) -> Self:
        return self  # msgspec's own copy would have the fields alone

    @classmethod
    def system(cls, text: str, *, cache: bool = False) -> Message:
        """Instructions for the model. With `cache`, the prompt up to here is worth caching."""
        return cls("system", _parts([text]), cache)

    @classmethod
    def user(cls, *parts: str | Text | Media, cache: bool = False) -> Message:
        """A user's turn, of strings and `Media` in any order."""
        return cls("user", _parts(parts), cache)

    @classmethod
    def assistant(cls, *parts: str | Part, cache: bool = False) -> Message:
        """A model's turn, as for an example. To continue a conversation, append `response.message` instead."""
        return cls("assistant", _parts(parts), cache)

    @classmethod
    def tool(cls, *results: ToolResult, cache: bool = False) -> Message:
        """The answers to the calls of the turn before it."""
        return cls("tool", results, cache)

    @classmethod
    def tool_result(cls, call: ToolCall, result: object, *, is_error: bool = False) -> Message:
        """A tool message that answers one call."""
        return cls("tool", (ToolResult.of(call, result, is_error=is_error),))

    @property
    def text(self) -> str:
        """Its `Text` parts, joined."""
        return self.plain_text or "".join([part.text for part in self.parts if type(part) is Text])

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        """Its `ToolCall` parts, in order."""
        return tuple([part for part in self.parts if type(part) is ToolCall])

    @property
    def characters(self) -> int:
        """The length of all its text, reasoning, tool arguments and tool results."""
        count = 0
        for part in self.parts:
            if isinstance(part, Text | Reasoning):
                count += len(part.text)
            elif isinstance(part, ToolResult):
                count += len(part.content)
            elif isinstance(part, ToolCall):
                count += len(str(part.arguments))
        return count


def is_several(parts: object) -> bool:
    """Whether it is a list or the like, and not a single item such as a string."""
    return isinstance(parts, Iterable) and not isinstance(parts, str)


def _parts(parts: Iterable[Any]) -> tuple[Part, ...]:
    return tuple([Text(part) if isinstance(part, str) else part for part in parts])


class _SavedMessages(Value, frozen=True):
    #: 2 adds citations, log probabilities and the steps of vendor-run tools.
    version: Literal[1, 2]
    messages: list[Message]


def dump_messages(messages: Iterable[Message]) -> str:
    """A conversation as versioned JSON, signatures included, for `load_messages`.

    Raises:
        InvalidRequestError: An item is no `Message`, or holds something that would not load again.
    """
    listed = list(messages)
    # The lowest version that holds it, so that processes of an earlier release can read what they understand.
    return _SavedMessages(2 if any(map(_needs_version_2, listed)) else 1, listed).to_json()


def _needs_version_2(message: Message) -> bool:
    if not isinstance(message, Message):
        raise InvalidRequestError(f"a conversation is a list of Message objects, not of {type(message).__name__}")
    return bool(message.citations or message.logprobs) or VendorStep in map(type, message.parts)


def load_messages(data: str | bytes) -> list[Message]:
    """The conversation that `dump_messages` saved, in this release or an earlier one.

    Raises:
        InvalidRequestError: `data` is no such JSON, or is in a later version of the format.
    """
    return decode(data, _SavedMessages, "saved messages (this release reads versions 1 and 2)").messages
