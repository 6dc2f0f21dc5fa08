"""The gateway's `opts`."""

from pydantic import Field

from modelbay import LocalPath, Options, Secret


class ClientKey(Options):
    key: Secret = Field(description="What the client sends as its API key.")
    owner: str = Field(min_length=1, description="Who its calls are metered and budgeted under.")
    models: list[str] = Field(description="The names that it may use. One that ends in * covers all that start so.")
    tags: dict[str, str] = Field(default={}, description="Tags for each of its calls. The client cannot change them.")


class GatewayOptions(Options):
    keys: list[ClientKey] = Field(default=[], description="Without any, one is made at each start and printed.")
    sealing_key: Secret | None = Field(
        default=None, description="Encrypts the signatures that clients carry. Without it, one is made at each start."
    )
    usage_log: LocalPath | None = Field(default=None, description="A file to add each call to, for `modelbay usage`.")
    max_body_mb: int = Field(default=32, ge=1, le=128, description="The largest request, in MiB.")
    client_timeout: float = Field(
        default=30, gt=0, le=3600, description="Seconds for a client to send its body, or to take one piece of a reply."
    )
    drain_timeout: float = Field(default=60, ge=0, le=3600, description="Seconds that calls may go on after SIGTERM.")
