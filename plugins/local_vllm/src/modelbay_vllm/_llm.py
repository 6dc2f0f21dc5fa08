"""The `local` provider."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from pydantic import Field, JsonValue

from modelbay import Capabilities, LlmRequest, Media
from modelbay.wire import HttpUrl, Json
from modelbay_openai import ChatLlm, ServerOptions

from ._shapes import CurrentShape, EarlierShape

_BODY_OPTIONS = ("min_p", "repetition_penalty", "min_tokens", "priority", "cache_salt", "chat_template_kwargs")


class VllmOptions(ServerOptions):
    """vLLM ignores a field that it does not know, so the usual ones are checked here, at boot."""

    base_url: HttpUrl = Field(default="http://127.0.0.1:8000/v1", description="The API's root, `/v1` included.")
    min_p: float | None = Field(default=None, ge=0, le=1, description="Drop tokens this unlikely beside the best.")
    repetition_penalty: float | None = Field(
        default=None, gt=0, allow_inf_nan=False, description="Above 1, discourages repeated tokens."
    )
    min_tokens: int | None = Field(default=None, ge=0, description="The fewest tokens to generate.")
    priority: int | None = Field(default=None, description="Lower goes first, on a server that schedules by priority.")
    cache_salt: str | None = Field(default=None, min_length=1, description="Keeps this entry's prefix cache apart.")
    chat_template_kwargs: dict[str, JsonValue] | None = Field(
        default=None, description="Variables for the chat template, such as `enable_thinking`."
    )


class VllmLlm(ChatLlm):
    options: VllmOptions
    shapes = (CurrentShape, EarlierShape)
    rewrites_schemas = False
    setting_names: ClassVar[Mapping[str, str]] = {
        **ChatLlm.setting_names,
        "top_k": "top_k",
        "reasoning_budget": "thinking_token_budget",
    }

    def known_capabilities(self) -> Capabilities:
        return Capabilities(pdf=False, live=False)

    def body(self, request: LlmRequest, streaming: bool) -> Json:
        stated = {name: value for name in _BODY_OPTIONS if (value := getattr(self.options, name)) is not None}
        return super().body(request, streaming) | stated

    def reasoning_fields(self, received_as: str | None) -> Sequence[str]:
        # Which of the two a release reads cannot be told from which it writes.
        return ("reasoning", "reasoning_content")

    def media_part(self, media: Media) -> Json:
        if media.kind == "audio" and media.mime_type not in ("audio/wav", "audio/mpeg"):
            return {"type": "audio_url", "audio_url": {"url": media.as_url()}}
        return super().media_part(media)
