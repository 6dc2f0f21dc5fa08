"""The `local` provider."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from pydantic import Field, JsonValue

from modelbay import Call, Capabilities, CapabilityError, DriftError, Embeddings, EmbedRequest, LlmRequest, Media
from modelbay.wire import HttpUrl, Json, required
from modelbay_openai import ChatLlm, ServerOptions

from ._shapes import CurrentShape, EarlierShape

_BODY_OPTIONS = ("min_p", "repetition_penalty", "min_tokens", "priority", "cache_salt", "chat_template_kwargs")
#: The fields of a request that shape its prompt.
_PROMPT_FIELDS = frozenset(
    {"model", "messages", "tools", "tool_choice", "reasoning_effort", "chat_template", "chat_template_kwargs"}
    | {"add_generation_prompt", "continue_final_message", "add_special_tokens"}
)
#: In a dense vector of this many dimensions or more, hardly any number is zero.
_DENSE_DIMENSIONS = 64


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
        body = super().body(request, streaming)
        for name in _BODY_OPTIONS:
            value = getattr(self.options, name)
            if value is not None:
                body[name] = value
        return body

    async def embed_batch(self, request: EmbedRequest, call: Call) -> Embeddings:
        result = await super().embed_batch(request, call)
        # With a reranker loaded, llama-server answers 200 with one score and whatever memory follows it.
        if result.dimensions >= _DENSE_DIMENSIONS:
            zeros = sum(abs(number) < 1e-9 for number in result[0])
            if zeros > result.dimensions / 2:
                raise DriftError("the vectors are mostly zeros. Check that the server's model is no reranker")
        return result

    async def count_input_tokens(self, request: LlmRequest, call: Call) -> int:
        body = {key: value for key, value in self.whole_body(request, call).items() if key in _PROMPT_FIELDS}
        tokenize = self.host.native_url("tokenize")
        reply = await self.count_at(tokenize, body, call)
        if type(reply) is not dict or reply.get("tokens") != []:
            return required(reply, "count", int)
        # llama-server tokenizes only text, and finds none in messages.
        if not {"image", "audio", "video", "pdf"}.isdisjoint(request.needs()):
            raise CapabilityError("llama-server cannot count the tokens of media")
        prompt = required(await self.count_at(self.host.native_url("apply-template"), body, call), "prompt", str)
        body = {"model": self.model, "content": prompt, "add_special": True}
        return len(required(await self.count_at(tokenize, body, call), "tokens", list))

    def reasoning_fields(self, received_as: str | None) -> Sequence[str]:
        # A release of vLLM may write one of these and read the other, so both are sent.
        return ("reasoning", "reasoning_content")

    def media_part(self, media: Media) -> Json:
        if media.kind == "audio" and media.mime_type not in ("audio/wav", "audio/mpeg"):
            return {"type": "audio_url", "audio_url": {"url": media.as_url()}}
        return super().media_part(media)
