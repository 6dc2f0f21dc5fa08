"""The options of the three providers."""

from typing import Annotated, Literal

from pydantic import Field

from modelbay import Secret
from modelbay.wire import HttpOptions, HttpUrl

Api = Literal["chat", "responses"]
MaxTokensField = Literal["max_tokens", "max_completion_tokens"]

_API = "Chat Completions, or the Responses API."
_MAX_TOKENS_FIELD = "What Chat Completions calls the output limit."
_STORE = "Whether the vendor may keep the exchange. With null, Chat Completions does not mention it."


class ServerOptions(HttpOptions):
    """What every server of these protocols takes. Subclass it for a provider built on `ChatLlm`."""

    base_url: HttpUrl = Field(description="The API's root, `/v1` included.")
    api_key: Secret | None = Field(default=None, description="Sent as a bearer token.")
    max_tokens_field: MaxTokensField = Field(default="max_tokens", description=_MAX_TOKENS_FIELD)
    stream_usage: bool = Field(default=True, description="Send `stream_options`, to get the usage of a chat stream.")
    short_call_ids: bool = Field(default=False, description="Send tool-call ids of nine characters, as Mistral wants.")
    require_terminal_event: bool = Field(
        default=True, description="False takes a reply with no finish reason or terminal event as complete."
    )


class FamilyOptions(ServerOptions):
    api: Api = Field(default="responses", description=_API)
    store: bool | None = Field(default=False, description=_STORE)
    reasoning_summary: Literal["auto", "concise", "detailed"] | None = Field(
        default=None, description="Ask the Responses API for a summary of the reasoning."
    )
    transcription_model: str = Field(
        default="gpt-4o-mini-transcribe", description="Transcribes the user in live sessions that ask for it."
    )


class OpenAiOptions(FamilyOptions):
    base_url: HttpUrl = Field(default="https://api.openai.com/v1", description="The API's root, `/v1` included.")
    api_key: Secret = Field(description="An OpenAI API key.")
    organization: str | None = Field(default=None, pattern=r"^[\w-]+$", description="The organisation to bill.")
    project: str | None = Field(default=None, pattern=r"^[\w-]+$", description="The project to bill.")
    max_tokens_field: MaxTokensField = Field(default="max_completion_tokens", description=_MAX_TOKENS_FIELD)


class AzureOptions(FamilyOptions):
    base_url: HttpUrl = Field(description="The resource, such as https://NAME.openai.azure.com/openai/v1.")
    api_key: Secret = Field(description="The resource's key or, with `auth: bearer`, an Entra token.")
    auth: Literal["api-key", "bearer"] = Field(default="api-key", description="How `api_key` is sent.")
    api_version: Annotated[str, Field(pattern=r"^(v1|preview|\d{4}-\d\d-\d\d(-preview)?)$")] = Field(
        default="v1", description="`v1`, `preview`, or a dated version such as 2025-04-01-preview."
    )
    base_model: str | None = Field(
        default=None, description="The model behind the deployment, if the deployment has another name."
    )
    max_tokens_field: MaxTokensField = Field(default="max_completion_tokens", description=_MAX_TOKENS_FIELD)


class CompatibleOptions(FamilyOptions):
    api: Api = Field(default="chat", description=_API)
    store: bool | None = Field(default=None, description=_STORE)
    reasoning_field: Literal["as-received", "reasoning", "reasoning_content", "omit"] = Field(
        default="as-received", description="Where Chat Completions puts earlier reasoning in later requests."
    )
    cache_control: bool = Field(
        default=False, description="Send cache marks as `cache_control`, which OpenRouter passes on."
    )
