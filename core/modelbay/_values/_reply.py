"""Collects an answer as it arrives, and applies the rules that hold for every vendor."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

import msgspec

from ._errors import DriftError, InvalidToolCallError
from ._grounding import Citation, TokenLogprob
from ._messages import Media, Message, Opaque, Part, Reasoning, Text, ToolCall, VendorState, VendorStep
from ._profile import Profile
from ._response import Delta, FinishReason, LlmResponse, ReasoningDelta, TextDelta, ToolCallDelta
from ._tools import parse_arguments
from ._usage import Usage
from ._value import Json

_NORMAL_ENDINGS = (FinishReason.STOP, FinishReason.TOOL_CALLS)
_NO_PROFILE = Profile()


class Block:
    """A run of text or reasoning. Set `state` to what the vendor wants back with it.

    Attributes:
        start: For text, where it begins in the text of the whole answer.
    """

    __slots__ = ("fragments", "kind", "start", "state")

    def __init__(self, kind: type[Text | Reasoning], start: int = 0) -> None:
        self.kind = kind
        self.start = start
        self.fragments: list[str] = []
        self.state: Json | None = None

    @property
    def end(self) -> int:
        """For text, where it ends so far in the text of the whole answer."""
        return self.start + sum(map(len, self.fragments))


class ToolBlock:
    """A tool call under way. Set `state` to what the vendor wants back with it."""

    __slots__ = ("fragments", "id", "index", "name", "state")

    def __init__(self, index: int, call_id: str, name: str) -> None:
        self.index = index
        self.id = call_id
        self.name = name
        self.fragments: list[str] = []
        self.state: Json | None = None


class Reply:
    """The one way from a vendor's pieces to an `LlmResponse`, so streamed and plain answers agree.

    Attributes:
        usage: Set it, or replace it, whenever the vendor reports counts.
        model: Set it if the vendor names the model that answered.
        require_usage: Whether `build` refuses an answer without input and output counts. Clear it for
            a safety stop that plainly has none, since drift would send the blocked prompt on to a fallback.
        profile: The model's profile.
        citations: Add to it, with spans that index the characters of the whole text.
        logprobs: Add one for each token.
    """

    __slots__ = (
        "_blocks",
        "_deltas",
        "_last_text",
        "_open",
        "citations",
        "finish_reason",
        "logprobs",
        "model",
        "origin",
        "profile",
        "raw_finish_reason",
        "require_usage",
        "streaming",
        "tool_calls",
        "usage",
    )

    def __init__(
        self,
        model: str,
        origin: str,
        *,
        streaming: bool = False,
        require_usage: bool = False,
        profile: Profile = _NO_PROFILE,
    ) -> None:
        self.profile = profile
        self.citations: list[Citation] = []
        self.logprobs: list[TokenLogprob] = []
        self._last_text: Block | None = None
        self.model = model
        self.origin = origin
        self.streaming = streaming
        self.require_usage = require_usage
        self.usage: Usage | None = None
        self.finish_reason: FinishReason | None = None
        self.raw_finish_reason: str | None = None
        self.tool_calls: list[ToolBlock] = []
        self._blocks: list[Block | ToolBlock | Media | Opaque] = []
        self._open: Block | None = None
        self._deltas: list[Delta] = []

    def text(self, fragment: str) -> Block:
        """Add answer text to the open block, or to a new one."""
        block = self._open
        if block is None or block.kind is not Text:
            block = self._open_block(Text)
        if fragment:
            block.fragments.append(fragment)
            if self.streaming:
                self._deltas.append(TextDelta(fragment))
        return block

    def reasoning(self, fragment: str) -> Block:
        """Add reasoning to the open block, or to a new one."""
        block = self._open
        if block is None or block.kind is not Reasoning:
            block = self._open_block(Reasoning)
        if fragment:
            block.fragments.append(fragment)
            if self.streaming:
                self._deltas.append(ReasoningDelta(fragment))
        return block

    def _open_block(self, kind: type[Text | Reasoning]) -> Block:
        self._open = block = Block(kind)
        self._blocks.append(block)
        if kind is Text:
            block.start = self._last_text.end if self._last_text else 0
            self._last_text = block
        return block

    def end_block(self) -> None:
        """Make the next text or reasoning a part of its own."""
        self._open = None

    def tool_call(self, call_id: str | None, name: str, arguments: str | Json = "") -> ToolBlock:
        """Start a call, with its arguments or their first fragment. One without an id is given one."""
        block = ToolBlock(len(self.tool_calls), call_id or f"call_{os.urandom(12).hex()}", name)
        self.tool_calls.append(block)
        self._blocks.append(block)
        self._open = None
        self.arguments(block, arguments if isinstance(arguments, str) else msgspec.json.encode(arguments).decode())
        return block

    def arguments(self, block: ToolBlock, fragment: str) -> None:
        """Add a fragment of a call's JSON arguments."""
        if self.streaming and (fragment or not block.fragments):
            self._deltas.append(ToolCallDelta(block.index, block.id, block.name, fragment))
        block.fragments.append(fragment)

    def media(
        self, mime_type: str, *, data: bytes | None = None, url: str | None = None, state: Json | None = None
    ) -> None:
        """Add an image or sound that the model made, as `data` or as a `url`."""
        self._blocks.append(Media(mime_type, data, url, state=self._state(state)))
        self._open = None

    def opaque(self, state: Json) -> None:
        """Keep an item that is no part of the answer, but that the vendor wants back."""
        self._blocks.append(Opaque(VendorState(self.origin, state)))
        self._open = None

    def step(
        self,
        tool: str,
        state: Json,
        *,
        input: Json | None = None,
        output: str = "",
        sources: Iterable[Citation] = (),
        is_error: bool = False,
    ) -> None:
        """Add one use of a vendor-run tool. `state` is the vendor's own item, which it gets back."""
        self._blocks.append(
            VendorStep(VendorState(self.origin, state), tool, input or {}, output, tuple(sources), is_error)
        )
        self._open = None

    def discard_last(self) -> None:
        """Take back the last tool call, step or opaque item, which the vendor has withdrawn. Its deltas stay shown."""
        if isinstance(self._blocks.pop(), ToolBlock):
            self.tool_calls.pop()

    def finish(self, raw: str | None, reason: FinishReason | None = None) -> None:
        """Record the vendor's finish word. It means what the profile says, or else `reason`, or else drift."""
        self.raw_finish_reason = raw
        self.finish_reason = self.profile.finish_reasons.get(raw or "", reason)

    def take_deltas(self) -> list[Delta]:
        """The deltas since the last time, for `Call.emit`."""
        deltas, self._deltas = self._deltas, []
        return deltas

    def partial(self) -> LlmResponse | None:
        """What has arrived, without tool calls."""
        if not (self._blocks or self.usage or self.raw_finish_reason):
            return None
        return self._response(FinishReason.OTHER, with_calls=False)

    def build(self) -> LlmResponse:
        """The whole answer. Only a turn that ended normally keeps its tool calls.

        Raises:
            DriftError: The finish reason is missing or unknown, or required usage is missing.
            InvalidToolCallError: A call has no name, or its arguments are no JSON object.
        """
        reason = self.finish_reason
        if reason is None:
            if self.raw_finish_reason:
                raise _unknown_finish(self.raw_finish_reason)
            raise DriftError("the reply has no finish reason")
        if self.require_usage:
            check_usage(self.usage)
        if reason not in _NORMAL_ENDINGS:
            return self._response(reason, with_calls=False)
        if self.tool_calls:
            reason = FinishReason.TOOL_CALLS
        elif reason is FinishReason.TOOL_CALLS:
            raise DriftError("the finish reason promises tool calls, but the reply has none that can be read")
        return self._response(reason, with_calls=True)

    def _response(self, reason: FinishReason, *, with_calls: bool) -> LlmResponse:
        parts: list[Part] = []
        for block in self._blocks:
            if isinstance(block, Block):
                # Reasoning always names its origin: no other endpoint is to be sent it.
                state = (block.state or {}) if block.kind is Reasoning else block.state
                if block.fragments or block.state:
                    parts.append(block.kind("".join(block.fragments), self._state(state)))
            elif not isinstance(block, ToolBlock):
                parts.append(block)
            elif with_calls:
                parts.append(ToolCall(block.id, block.name, _arguments(block), self._state(block.state)))
        citations: tuple[Citation, ...] = ()
        if self.citations:
            length = self._last_text.end if self._last_text else 0
            citations = tuple(dict.fromkeys(_within(citation, length) for citation in self.citations))
        message = Message("assistant", tuple(parts), False, citations, tuple(self.logprobs))
        return LlmResponse(message, reason, self.raw_finish_reason, self.usage, self.model)

    def _state(self, data: Json | None) -> VendorState | None:
        return None if data is None else VendorState(self.origin, data)


def _unknown_finish(word: str) -> DriftError:
    # A drift error shows no content, so anything that is more than a word stays out of it.
    if not re.fullmatch(r"[A-Za-z][\w.-]{0,63}", word):
        return DriftError("the finish reason is unknown; it is in the error's `partial.raw_finish_reason`")
    return DriftError(
        f"the finish reason {word!r} is unknown. To accept it, give the entry "
        f"`profile: {{finish_reasons: {{{word}: stop}}}}`, or in place of stop: max_tokens, tool_calls, safety or other"
    )


def _within(citation: Citation, length: int) -> Citation:
    """A span that lies outside the text is unknown, and the source stands without it."""
    start, end = citation.start, citation.end
    if start is not None and end is not None and 0 <= start <= end <= length:
        return citation
    return citation.replace(start=None, end=None)


def check_usage(usage: Usage | None) -> None:
    if usage is None or usage.total_tokens is None:
        raise DriftError("the reply has no token usage. If this server never sends it, set `require_usage: false`")


def _arguments(block: ToolBlock) -> Json:
    if not block.name:
        raise InvalidToolCallError("the model made a tool call without a name")
    try:
        return parse_arguments("".join(block.fragments))
    except ValueError as error:
        raise InvalidToolCallError(
            f"the arguments of a call to {block.name[:80]!r} are no JSON object: {error}"
        ) from None
