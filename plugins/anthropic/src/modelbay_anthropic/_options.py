"""The provider's options."""

from importlib.util import find_spec
from typing import Annotated, Any, Self

from pydantic import Field, ModelWrapValidatorHandler, ValidationInfo, WithJsonSchema, model_validator

from modelbay import Secret
from modelbay.wire import HttpOptions

#: The version that dropped `temperature`, `top_p` and `top_k`.
CURRENT_VERSION = "2026-10-21"
_VERTEX_KEYS = ("project", "location", "credentials", "access_token")
#: Listed here for editors and suggestions. `VertexOptions` has the real types, which need another distribution.
_ForVertex = Annotated[Any, WithJsonSchema({"type": ["string", "null"]})]


class AnthropicOptions(HttpOptions):
    """Validating options that name a Google project or credential gives a `VertexOptions`."""

    api_key: Secret | None = Field(default=None, description="An Anthropic API key.")
    api_version: str = Field(
        default=CURRENT_VERSION,
        pattern=r"^(vertex-)?[0-9]{4}-[0-9]{2}-[0-9]{2}$",
        description="The version of the API. If unset, a request with sampling settings goes under an older one.",
    )
    project: _ForVertex = Field(default=None, description="For Vertex AI: the project's id or number.")
    location: _ForVertex = Field(default=None, description="For Vertex AI: global (the default), us, eu or a region.")
    credentials: _ForVertex = Field(
        default=None, description="For Vertex AI: a secret that holds a credentials file, or `adc`."
    )
    access_token: _ForVertex = Field(default=None, description="For Vertex AI: an OAuth token, kept fresh elsewhere.")

    @model_validator(mode="after")
    def _check_key(self) -> Self:
        if not (self.project or self.api_key or (self.base_url and self.headers)):
            raise ValueError(
                "set `api_key`, such as env:ANTHROPIC_API_KEY. For Vertex AI, set `project` and `credentials`; "
                "for a gateway that adds the key, `base_url` and `headers`"
            )
        return self

    @model_validator(mode="wrap")
    @classmethod
    def _choose_host(cls, given: Any, validate: ModelWrapValidatorHandler[Self], info: ValidationInfo) -> Any:
        if cls is not AnthropicOptions or not isinstance(given, dict):
            return validate(given)
        if all(given.get(key) is None for key in _VERTEX_KEYS):
            return validate(given)
        if given.get("api_key") is not None:
            raise ValueError("Claude on Vertex AI takes no `api_key`; remove it, or set it to null if it is inherited")
        if find_spec("modelbay_vertex") is None:
            raise ValueError("Claude on Vertex AI needs modelbay-vertex; install it, or modelbay-anthropic[vertex]")
        from ._vertex import VertexOptions

        return VertexOptions.model_validate(given, context=info.context)
