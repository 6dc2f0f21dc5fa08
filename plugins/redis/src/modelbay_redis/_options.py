"""The plugin's `opts`."""

from typing import Annotated, Any

from pydantic import Field, PlainSerializer, PlainValidator, ValidationInfo
from redis.backoff import NoBackoff
from redis.connection import ConnectionPool, parse_url
from redis.retry import Retry

from modelbay import Options, Secret


def connection_settings(url: str) -> dict[str, Any]:
    try:
        settings: dict[str, Any] = parse_url(url)  # type: ignore[no-untyped-call]
        ConnectionPool(**settings).make_connection()  # it does not connect, but it refuses unknown parameters
    except Exception:
        # Not the library's message, which may quote a part of the password.
        raise ValueError("this is no Redis URL; write one such as redis://host:6379/0, or rediss:// for TLS") from None
    if not (settings.get("host") or settings.get("path")):
        raise ValueError("this URL names no host; write one such as redis://host:6379/0")
    return settings


def _url(value: object, info: ValidationInfo) -> Secret | str:
    if isinstance(value, str) and "://" in value and not value.startswith(("literal:", "file:")):
        # A value made from variables is a subclass of str: its password is not in the file, and it may be unset.
        is_written_out = type(value) is str
        has_password = "@" in value or "password=" in value
        if is_written_out and has_password:
            raise ValueError("a URL with a password is a secret: write a reference such as env:NAME or file:/path")
        if not has_password and "${" not in value:
            connection_settings(value)
            return str(value)
    return Secret.validate(value, info.context)


_Url = Annotated[Secret | str, PlainValidator(_url, json_schema_input_type=str), PlainSerializer(str)]


class RedisOptions(Options):
    """Where the server is, and how long to wait for it."""

    url: _Url = Field(description="A redis://, rediss:// or unix:// URL; as a secret reference if it has a password.")
    prefix: str = Field(default="modelbay:", description="Starts every key. Processes with the same one share limits.")
    timeout: float = Field(
        default=0.5, gt=0, le=60, description="Seconds to wait for the store before going on under local limits."
    )


def settings_of(options: RedisOptions, timeout: float) -> dict[str, Any]:
    """The keywords of a connection pool that sends nothing twice."""
    url = options.url.reveal() if isinstance(options.url, Secret) else options.url
    own = {"socket_timeout": timeout, "socket_connect_timeout": timeout, "decode_responses": False}
    return {**connection_settings(url), **own, "retry": Retry(NoBackoff(), 0)}


def address_of(settings: dict[str, Any]) -> str:
    return settings.get("path") or f"{settings['host']}:{settings.get('port', 6379)}"


def without_password(text: str, settings: dict[str, Any]) -> str:
    return text.replace(settings["password"], "***") if settings.get("password") else text
