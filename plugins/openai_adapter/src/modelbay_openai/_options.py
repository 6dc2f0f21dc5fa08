"""The options of the providers."""

from importlib.util import find_spec
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from modelbay import Secret
from modelbay.wire import HttpOptions, HttpUrl

from ._profile import Api, MaxTokensField, ReasoningField

#: The options that, where they are set, win over the profile's field of the same name.
PROFILE_OPTIONS = ("max_tokens_field", "stream_usage", "short_call_ids", "reasoning_field", "cache_control")

_API = "Chat Completions, or the Responses API."
_STORE = "Whether the vendor may keep the exchange. With null, Chat Completions does not mention it."


class ServerOptions(HttpOptions):
    """What every server of these protocols takes. Subclass it for a provider built on `ChatLlm`."""

    base_url: HttpUrl = Field(description="The API's root, `/v1` included.")
    api_key: Secret | None = Field(default=None, description="Sent as a bearer token.")
    max_tokens_field: MaxTokensField | None = Field(
        default=None, description="What Chat Completions calls the output limit."
    )
    stream_usage: bool | None = Field(
        default=None, description="Send `stream_options`, to get the usage of a chat stream."
    )
    short_call_ids: bool | None = Field(
        default=None, description="Send tool-call ids of nine characters, as Mistral's models want."
    )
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
        default="gpt-transcribe", description="Transcribes the user in live sessions that ask for it."
    )


class OpenAiOptions(FamilyOptions):
    base_url: HttpUrl = Field(default="https://api.openai.com/v1", description="The API's root, `/v1` included.")
    api_key: Secret = Field(description="An OpenAI API key.")
    organization: str | None = Field(default=None, pattern=r"^[\w-]+$", description="The organisation to bill.")
    project: str | None = Field(default=None, pattern=r"^[\w-]+$", description="The project to bill.")


class AzureOptions(FamilyOptions):
    base_url: HttpUrl = Field(description="The resource, such as https://NAME.openai.azure.com/openai/v1.")
    api_key: Secret | None = Field(
        default=None, description="The resource's key or, with `auth: bearer`, an Entra token."
    )
    auth: Literal["api-key", "bearer"] = Field(default="api-key", description="How `api_key` is sent.")
    credentials: Literal["default"] | None = Field(
        default=None, description="`default` gets Entra tokens from azure-identity's default chain."
    )
    tenant_id: str | None = Field(default=None, pattern=r"^[A-Za-z0-9][A-Za-z0-9.-]*$", description="The Entra tenant.")
    client_id: str | None = Field(default=None, min_length=1, description="The service principal's application id.")
    client_secret: Secret | None = Field(default=None, description="The service principal's secret.")
    authority: HttpUrl | None = Field(default=None, description="Entra's host, in a cloud other than the public one.")
    scope: str = Field(
        default="https://cognitiveservices.azure.com/.default", min_length=1, description="The scope of Entra tokens."
    )
    api_version: Annotated[str, Field(pattern=r"^(v1|preview|\d{4}-\d\d-\d\d(-preview)?)$")] = Field(
        default="v1", description="`v1`, `preview`, or a dated version such as 2025-04-01-preview."
    )
    base_model: str | None = Field(
        default=None, description="The model behind the deployment, if the deployment has another name."
    )

    @model_validator(mode="after")
    def _check_credentials(self) -> Self:
        if [self.api_key, self.credentials, self.client_secret].count(None) != 2:
            raise ValueError("set one of `api_key`, `client_secret` and `credentials: default` (Entra's default chain)")
        if [self.tenant_id, self.client_id, self.client_secret].count(None) not in (0, 3):
            raise ValueError("`tenant_id`, `client_id` and `client_secret` go together")
        if self.authority and not self.authority.startswith("https://"):
            raise ValueError("`authority` must start with https://")
        if self.api_key is None and not (find_spec("azure") and find_spec("azure.identity")):
            raise ValueError("Entra credentials need azure-identity; install modelbay-openai with its `entra` extra")
        return self


class CompatibleOptions(FamilyOptions):
    api: Api = Field(default="chat", description=_API)
    store: bool | None = Field(default=None, description=_STORE)
    reasoning_field: ReasoningField | None = Field(
        default=None, description="Where Chat Completions puts earlier reasoning in later requests."
    )
    cache_control: bool | None = Field(
        default=None, description="Send cache marks as `cache_control`, which OpenRouter passes on."
    )
