"""The provider's options."""

from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, PlainSerializer, PlainValidator, PrivateAttr, ValidationInfo, model_validator

from modelbay import Secret
from modelbay.wire import HttpOptions

if TYPE_CHECKING:
    from modelbay_vertex import GoogleCloudOptions

#: The version that dropped `temperature`, `top_p` and `top_k`.
CURRENT_VERSION = "2026-10-21"


def _vertex_plugin() -> ModuleType:
    """Imported only for entries that use it, since it is an extra."""
    if find_spec("modelbay_vertex") is None:
        raise ValueError("Claude on Vertex AI needs modelbay-vertex; install it, or modelbay-anthropic[vertex]")
    import modelbay_vertex

    return modelbay_vertex


def _read_credentials(value: object, info: ValidationInfo) -> Any:
    return _vertex_plugin().read_credentials(value, info)


_Credentials = Annotated[
    Secret | str, PlainValidator(_read_credentials, json_schema_input_type=str), PlainSerializer(str)
]


class AnthropicOptions(HttpOptions):
    """The options of the provider `anthropic`. Setting a Google project or credential selects Vertex AI."""

    api_key: Secret | None = Field(default=None, description="An Anthropic API key.")
    api_version: str = Field(
        default=CURRENT_VERSION,
        pattern=r"^(vertex-)?[0-9]{4}-[0-9]{2}-[0-9]{2}$",
        description="The version of the API. If unset, a request with sampling settings goes under an older one.",
    )
    project: str | None = Field(default=None, description="For Vertex AI: the project's id or number.")
    location: str | None = Field(default=None, description="For Vertex AI: global (the default), us, eu or a region.")
    credentials: _Credentials | None = Field(
        default=None, description="For Vertex AI: a secret that holds a credentials file, or `adc`."
    )
    access_token: Secret | None = Field(
        default=None, description="For Vertex AI: an OAuth token, kept fresh elsewhere."
    )
    _cloud: Any = PrivateAttr(default=None)

    @model_validator(mode="after")
    def _check_access(self, info: ValidationInfo) -> Self:
        if (self.project, self.location, self.credentials, self.access_token) != (None, None, None, None):
            if self.api_key:
                raise ValueError(
                    "Claude on Vertex AI takes no `api_key`; remove it, or set it to null if it is inherited"
                )
            given = {name: value for name, value in self if value is not None and name != "api_version"}
            self._cloud = _vertex_plugin().GoogleCloudOptions.model_validate(given, context=info.context)
        elif not (self.api_key or (self.base_url and self.headers)):
            raise ValueError(
                "set `api_key`, such as env:ANTHROPIC_API_KEY. For Vertex AI, set `project` and `credentials`; "
                "for a gateway that adds the key, `base_url` and `headers`"
            )
        return self

    @property
    def cloud(self) -> "GoogleCloudOptions | None":
        """Where on Vertex AI the model runs, and as whom. `None` for any other host."""
        cloud: GoogleCloudOptions | None = self._cloud
        return cloud
