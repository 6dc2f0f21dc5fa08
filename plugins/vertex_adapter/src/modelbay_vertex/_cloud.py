"""Projects, locations and credentials: what every publisher's models on Vertex AI have in common."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Annotated, Literal, Self, TypeVar

from pydantic import AfterValidator, Field, PlainSerializer, PlainValidator, ValidationInfo, model_validator

from modelbay import Secret
from modelbay.secrets import SecretResolver
from modelbay.wire import Auth, HttpLlm, HttpOptions

from ._tokens import CredentialsFile, TokenSource

_MULTI_REGIONS = ("us", "eu")


def written_as(pattern: str, examples: str) -> AfterValidator:
    """A check for an option that becomes part of a URL."""

    def check(value: str) -> str:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(f"this goes into a URL; write {examples}")
        return value

    return AfterValidator(check)


def vertex_host(location: str) -> str:
    """The host that serves a region, a multi-region or `global`."""
    if location == "global":
        return "aiplatform.googleapis.com"
    if location in _MULTI_REGIONS:
        return f"aiplatform.{location}.rep.googleapis.com"
    return f"{location}-aiplatform.googleapis.com"


def read_credentials(value: object, info: ValidationInfo) -> CredentialsFile | Literal["adc"]:
    """A pydantic validator of the option `credentials`.

    Args:
        value: `adc`, or a reference to a secret that holds a credentials file.
        info: pydantic's, whose context has the catalog's secrets.

    Returns:
        `adc`, or the file, which has been parsed unless the check is offline.

    Raises:
        ValueError: The secret cannot be read, or holds no Google credentials.
    """
    offline = SecretResolver.of(info.context).offline
    if value == "adc":
        # The rest of the chain may need the network, but the file that it starts with can be checked now.
        if not offline and (path := os.environ.get("GOOGLE_APPLICATION_CREDENTIALS")):
            read_credentials(f"file:{os.path.abspath(path)}", info)
        return "adc"
    file = CredentialsFile.validate(value, info.context)
    if not offline:
        file.tokens.load()
    return file


_Project = Annotated[str, written_as(r"([a-z0-9][a-z0-9.-]*:)?[a-z0-9][a-z0-9-]*", "a project's id or number")]
_Location = Annotated[str, written_as(r"global|us|eu|[a-z]+(-[a-z]+)+\d+", "global, us, eu or a region: us-central1")]
_Credentials = Annotated[
    CredentialsFile | Literal["adc"], PlainValidator(read_credentials, json_schema_input_type=str), PlainSerializer(str)
]


class GoogleCloudOptions(HttpOptions):
    """Where on Vertex AI a model runs, and as whom."""

    project: _Project | None = Field(default=None, description="The project's id or number.")
    location: _Location = Field(default="global", description="global, a multi-region (us, eu) or a region.")
    credentials: _Credentials | None = Field(
        default=None, description="A secret that holds a credentials file, or `adc` for Google's default chain."
    )
    access_token: Secret | None = Field(default=None, description="An OAuth token that something else keeps fresh.")
    api_key: Secret | None = Field(default=None, description="An API key. Without `project`, for express mode.")

    @model_validator(mode="after")
    def _check_access(self) -> Self:
        given = [name for name in ("credentials", "access_token", "api_key") if getattr(self, name)]
        if len(given) > 1:
            raise ValueError(f"{' and '.join(given)} exclude each other; keep one")
        if not (given or (self.base_url and self.headers)):
            raise ValueError(
                "set `credentials` (file:/path/key.json, or adc for Google's default chain), `access_token` or "
                "`api_key`. For a gateway that adds them, set `base_url` and `headers`"
            )
        if self.project is None and not (self.api_key and self.location == "global"):
            raise ValueError("set `project`; only express mode, with `api_key` and no `location`, goes without")
        return self

    @property
    def root_url(self) -> str:
        """What comes before the API version in a URL."""
        return self.base_url or f"https://{vertex_host(self.location)}"

    @property
    def parent(self) -> str:
        """What comes before `publishers/` in a model's resource name. It is empty in express mode."""
        return f"projects/{self.project}/locations/{self.location}/" if self.project else ""

    @cached_property
    def tokens(self) -> TokenSource | None:
        """Where access tokens come from, or `None` without `credentials`."""
        if isinstance(self.credentials, CredentialsFile):
            return self.credentials.tokens
        return TokenSource(None) if self.credentials else None


OptionsT = TypeVar("OptionsT", bound=GoogleCloudOptions)


class GoogleCloudCredentials(Auth):
    """The `Auth` for a request to Vertex AI.

    Args:
        options: They hold an API key, an access token or credentials.
        proxy_for: Gives the proxy for a token server's URL, as `HttpLlm.proxy_for` does.
    """

    def __init__(self, options: GoogleCloudOptions, proxy_for: Callable[[str], str | None]) -> None:
        self._options = options
        self._proxy_for = proxy_for
        self._tokens = options.tokens

    def headers(self) -> Mapping[str, str]:
        if token := self._options.access_token:
            return {"authorization": f"Bearer {token.reveal()}"}
        return key_header(self._options.api_key)

    async def sign(self, method: str, url: str, headers: dict[str, str], body: bytes | None) -> dict[str, str]:
        if self._tokens is None:
            return headers
        return await self._tokens.headers(self._options.ca_bundle, self._proxy_for) | headers

    def refused(self, sent_at: float) -> None:
        if self._tokens:
            self._tokens.refused(sent_at)

    def values_to_redact(self) -> Iterable[str]:
        return self._tokens.values_to_redact() if self._tokens else ()


class GoogleCloudAuth(HttpLlm[OptionsT]):
    """An adapter whose `auth` comes from `GoogleCloudOptions`."""

    def __init__(self, model: str, options: OptionsT) -> None:
        super().__init__(model, options)
        self.auth = GoogleCloudCredentials(options, self.proxy_for)


def key_header(key: Secret | None) -> dict[str, str]:
    return {"x-goog-api-key": key.reveal()} if key else {}
