"""What the catalog says under `plugins.vault.opts`."""

from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from modelbay import LocalPath, Options, Secret
from modelbay.wire import HttpUrl

_Path = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_./-]*$")]


class AppRole(Options):
    role_id: str = Field(description="The role's id.")
    secret_id: Secret | None = Field(default=None, description="Its secret id, unless the role needs none.")
    mount: _Path = Field(default="approle", description="Where the auth method is mounted.")


class Kubernetes(Options):
    role: str = Field(description="The Vault role to log in as.")
    jwt: Secret = Field(
        default="file:/var/run/secrets/kubernetes.io/serviceaccount/token",
        validate_default=True,
        description="The service account's token.",
    )
    mount: _Path = Field(default="kubernetes", description="Where the auth method is mounted.")


class VaultOptions(Options):
    """Where Vault is, and one way to log in."""

    url: HttpUrl = Field(description="The server's address, such as https://vault.example.com:8200.")
    token: Secret | None = Field(default=None, description="A Vault token.")
    approle: AppRole | None = Field(default=None, description="Log in with AppRole.")
    kubernetes: Kubernetes | None = Field(default=None, description="Log in with a Kubernetes service account.")
    namespace: _Path | None = Field(default=None, description="The namespace of the login and the secrets.")
    mounts: dict[_Path, Annotated[int, Field(ge=1, le=2)]] = Field(
        default={}, description="The KV version of each mount that is version 1, or has a slash in its path."
    )
    ca_bundle: LocalPath | None = Field(
        default=None, description="A PEM file of the only certificate authorities to trust."
    )
    proxy: HttpUrl | None = Field(default=None, description="An HTTP proxy's URL.")
    timeout: float = Field(default=10, gt=0, le=3600, description="Seconds to wait for a connection or a reply.")

    @model_validator(mode="after")
    def _has_one_login(self) -> Self:
        if sum(way is not None for way in (self.token, self.approle, self.kubernetes)) != 1:
            raise ValueError(
                "give exactly one of `token`, `approle` and `kubernetes`. "
                "VAULT_TOKEN is used only if you write token: env:VAULT_TOKEN"
            )
        return self

    @property
    def credential(self) -> Secret | None:
        """The secret that the chosen way to log in uses. An AppRole may have none."""
        if self.approle:
            return self.approle.secret_id
        return self.kubernetes.jwt if self.kubernetes else self.token
