"""What a model can do, and whether that covers a request."""

from __future__ import annotations

from collections.abc import Iterator

from ._messages import Media, ToolResult
from ._request import LlmRequest
from ._value import Value


class Capabilities(Value, frozen=True, kw_only=True):
    """`None` is unknown: such a request is sent, and the vendor decides.

    Attributes:
        sampling: Whether the model honours `temperature`, `top_p` and `top_k`.
    """

    tools: bool | None = None
    image: bool | None = None
    audio: bool | None = None
    video: bool | None = None
    pdf: bool | None = None
    structured_output: bool | None = None
    reasoning: bool | None = None
    sampling: bool | None = None
    live: bool | None = None

    def overridden_by(self, stated: Capabilities) -> Capabilities:
        return self.replace(
            **{name: value for name in self.__struct_fields__ if (value := getattr(stated, name)) is not None}
        )

    def lacking(self, request: LlmRequest) -> list[str]:
        """The capabilities that `request` needs and that are known to be absent."""
        lacking = []
        if self.tools is False and request.tools:
            lacking.append("tools")
        if self.structured_output is False and request.output is not None:
            lacking.append("structured_output")
        if self.reasoning is False and (request.reasoning_budget or request.reasoning_effort not in (None, "none")):
            lacking.append("reasoning")
        if self.sampling is False and (request.temperature, request.top_p, request.top_k) != (None, None, None):
            lacking.append("sampling")
        if False in (self.image, self.audio, self.video, self.pdf):
            for media in _media(request):
                if getattr(self, media.kind, None) is False and media.kind not in lacking:
                    lacking.append(media.kind)
        return lacking


def _media(request: LlmRequest) -> Iterator[Media]:
    for message in request.messages:
        for part in message.parts:
            if type(part) is Media:
                yield part
            elif type(part) is ToolResult:
                yield from part.media
