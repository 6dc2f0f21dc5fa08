"""The options that every HTTP provider takes."""

import re
import ssl
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticKnownError

from modelbay._options import LocalPath, Options
from modelbay.secrets import Interpolated, Secret, SecretResolver

from ._network import tls_context

PROXY_FORM = "a URL such as http://user:password@host:3128, with the password percent-encoded"
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_CREDENTIAL_HEADER = re.compile(r"auth|key|token|secret|passw|credential|cookie", re.IGNORECASE)


def is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        host, port = (parts.hostname or "").encode("idna"), parts.port
    except ValueError:  # its text quotes the URL, which may have a password
        return False
    return bool(host) and parts.scheme in ("http", "https") and port != 0 and not re.search(r"[\s\\]", url)


def _check_url(url: str) -> str:
    url = url.strip()
    if not is_http_url(url):
        raise ValueError("this is no URL; write one such as https://host/path")
    if "@" in urlsplit(url).netloc or "?" in url or "#" in url:
        raise ValueError("a URL here takes no password, query or fragment; put credentials in a secret")
    return url.rstrip("/")


HttpUrl = Annotated[str, AfterValidator(_check_url)]


def _proxy(value: object, info: ValidationInfo) -> Secret | str:
    is_plain = isinstance(value, str) and value.startswith("http")
    if is_plain and not (isinstance(value, Interpolated) and value.variable):
        return _check_url(str(value))
    secret = Secret.validate(value, info.context)
    resolver = SecretResolver.of(info.context)
    if not (resolver.offline or resolver.stores_missing or is_http_url(secret.reveal())):
        raise ValueError(f"{secret} does not hold {PROXY_FORM}")
    return secret


def _header(value: object) -> object:
    if not isinstance(value, str | Secret):
        raise PydanticKnownError("string_type")
    return value


# Plain validators, since pydantic's own would strip the marks of `Interpolated` and report each branch of the union.
_Proxy = Annotated[Secret | str, PlainValidator(_proxy, json_schema_input_type=str), PlainSerializer(str)]
_Header = Annotated[Secret | str, PlainValidator(_header, json_schema_input_type=str), PlainSerializer(str)]


class HttpOptions(Options):
    """Subclass this to add credentials and a default `base_url`."""

    base_url: HttpUrl | None = Field(
        default=None, description="Where to send requests instead of the vendor's own host."
    )
    headers: dict[str, _Header] = Field(
        default={}, description="Sent with every request. A value may be a secret reference."
    )
    ca_bundle: LocalPath | None = Field(
        default=None, description="A PEM file of the only certificate authorities to trust."
    )
    client_certificate: LocalPath | None = Field(
        default=None, description="A PEM file of the certificate to show the server, with or without its key."
    )
    client_key: LocalPath | None = Field(default=None, description="A PEM file of that certificate's key.")
    client_key_password: Secret | None = Field(default=None, description="The password of that key.")
    proxy: _Proxy | None = Field(
        default=None, description="An HTTP proxy's URL; as a secret reference if it has a password."
    )

    @field_validator("headers")
    @classmethod
    def _resolve_headers(cls, headers: dict[str, Any], info: ValidationInfo) -> dict[str, Secret | str]:
        resolver = SecretResolver.of(info.context)
        return {name: _header_value(name, value, resolver) for name, value in headers.items()}

    @field_validator("ca_bundle")
    @classmethod
    def _check_ca_bundle(cls, path: Path | None, info: ValidationInfo) -> Path | None:
        if path and not SecretResolver.of(info.context).offline:
            try:
                tls_context(path)
            except OSError as error:
                raise ValueError(f"{path} is no readable PEM file of certificates: {error.strerror}") from None
        return path

    @model_validator(mode="after")
    def _check_client_certificate(self, info: ValidationInfo) -> Self:
        resolver = SecretResolver.of(info.context)
        if self.client_certificate is None:
            if self.client_key or self.client_key_password:
                raise ValueError("a client's key goes with a `client_certificate`; add it")
        elif not (resolver.offline or resolver.stores_missing):
            try:
                self.tls_context()
            except OSError as error:
                cause = "" if isinstance(error, ssl.SSLError) else f" ({error.strerror})"
                raise ValueError(
                    f"`client_certificate` cannot be loaded{cause}. It takes a PEM certificate, with its key in "
                    "the same file or in `client_key`, and `client_key_password` if that is encrypted"
                ) from None
        return self

    def tls_context(self) -> ssl.SSLContext | None:
        """What these options say about TLS, or `None` for the system's defaults."""
        if not (self.ca_bundle or self.client_certificate):
            return None
        return tls_context(self.ca_bundle, self.client_certificate, self.client_key, self.client_key_password)


def _header_value(name: str, value: object, resolver: SecretResolver) -> Secret | str:
    if not _HEADER_NAME.fullmatch(name):
        raise ValueError("a header's name has letters, digits and hyphens only")
    try:
        if not isinstance(value, str) or _CREDENTIAL_HEADER.search(name) or resolver.is_reference(value):
            return Secret.validate(value, resolver)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    if not value.isprintable():
        raise ValueError(f"{name}: a header's value is one line of text")
    return str(value)
