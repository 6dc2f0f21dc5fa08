"""pydantic-ai's messages as modelbay's."""

from collections.abc import Iterable, Iterator

from pydantic_ai import messages as ai
from pydantic_ai.exceptions import UserError

from modelbay._values import (
    Media,
    Message,
    Opaque,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    VendorState,
    VendorStep,
)

from ._state import saved_in

#: For reasoning from pydantic-ai's own models. No endpoint has this origin, so it is left out with a note.
_FOREIGN = VendorState("another pydantic-ai model", {})


def history_of(messages: Iterable[ai.ModelMessage]) -> list[Message]:
    """The conversation, which has been through `Model.prepare_messages`."""
    history: list[Message] = []
    for message in messages:
        if isinstance(message, ai.ModelResponse):
            parts = tuple([part for part in map(_answer_part, message.parts) if part is not None])
            if parts:
                history.append(Message("assistant", parts))
            continue
        for asked in message.parts:
            if isinstance(asked, ai.UserPromptPart):
                _add_user_prompt(history, asked)
            elif isinstance(asked, ai.ToolReturnPart):
                history.append(Message("tool", (_tool_result(asked),)))
            elif isinstance(asked, ai.SystemPromptPart):
                history.append(Message("system", (Text(asked.content),)))
            else:
                raise UserError(f"a {type(asked).__name__} cannot be sent; pass the history through `prepare_messages`")
    return history


def _add_user_prompt(history: list[Message], prompt: ai.UserPromptPart) -> None:
    if isinstance(prompt.content, str):
        history.append(Message("user", (Text(prompt.content),)))
        return
    for parts, cache in _split_at_cache_points(prompt.content):
        if parts:
            history.append(Message("user", tuple(parts), cache))
        elif cache and history:
            history[-1] = history[-1].replace(cache=True)


def _split_at_cache_points(content: Iterable[ai.UserContent]) -> Iterator[tuple[list[Part], bool]]:
    parts: list[Part] = []
    for item in content:
        if isinstance(item, ai.CachePoint):
            yield parts, True
            parts = []
        elif isinstance(item, str):
            parts.append(Text(item))
        elif isinstance(item, ai.TextContent):
            parts.append(Text(item.content))
        else:
            parts.append(_media(item))
    yield parts, False


def _media(file: ai.MultiModalContent) -> Media:
    if isinstance(file, ai.UploadedFile):
        raise UserError("an UploadedFile belongs to one vendor's account; send a BinaryContent or a URL")
    if file.vendor_metadata:
        raise UserError("a catalog model cannot honour a file's `vendor_metadata`; leave it out")
    if isinstance(file, ai.BinaryContent):
        return Media(file.media_type, data=file.data)
    if file.force_download:
        raise UserError("modelbay fetches no URL, so it cannot honour `force_download`; send a BinaryContent")
    try:
        return Media(file.media_type, url=file.url)
    except ValueError:
        if isinstance(file, ai.ImageUrl):
            return Media("image/jpeg", url=file.url)  # the vendor sees the real type when it fetches
        raise UserError(f"this {type(file).__name__} has no known extension; give it a `media_type`") from None


def _tool_result(result: ai.ToolReturnPart) -> ToolResult:
    is_error = result.outcome in ("failed", "retried")
    if type(result.content) is str:
        return ToolResult(result.tool_call_id, result.content, is_error, (), result.tool_name)
    text = result.model_response_str(wrap_if_error=False)
    return ToolResult(result.tool_call_id, text, is_error, tuple(map(_media, result.files)), result.tool_name)


def _answer_part(part: ai.ModelResponsePart) -> Part | None:
    saved = saved_in(part.provider_details)
    state = saved.state if saved else None
    if isinstance(part, ai.TextPart):
        return Text(part.content, state) if part.content or state else None
    if isinstance(part, ai.ToolCallPart):
        return ToolCall(part.tool_call_id, part.tool_name, part.args_as_dict(), state)
    if isinstance(part, ai.ThinkingPart):
        return Opaque(saved.state) if saved and saved.opaque else Reasoning(part.content, state or _FOREIGN)
    if isinstance(part, ai.FilePart):
        return Media(part.content.media_type, data=part.content.data, state=state)
    if isinstance(part, ai.NativeToolCallPart):
        return VendorStep(state or _FOREIGN, part.tool_name, part.args_as_dict())
    if isinstance(part, ai.NativeToolReturnPart):
        return None  # the state of its call has all that the vendor wants back
    if isinstance(part, ai.CompactionPart) and part.content:
        return Text(part.content)
    raise UserError(f"a catalog model cannot read another model's {type(part).__name__}; remove it from the history")
