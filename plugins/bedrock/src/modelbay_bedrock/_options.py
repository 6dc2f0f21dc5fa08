"""The provider's options."""

import re
from typing import Self

from pydantic import Field, field_validator, model_validator

from modelbay import Secret
from modelbay.wire import HttpOptions

_REGION = re.compile(r"[a-z]{2,4}(-[a-z]+){1,2}-[0-9]{1,2}")


class BedrockOptions(HttpOptions):
    """The options of the provider `bedrock`: a region, and one kind of credentials."""

    region: str = Field(description="The AWS region, such as us-east-1.")
    api_key: Secret | None = Field(default=None, description="A Bedrock API key.")
    access_key_id: Secret | None = Field(default=None, description="An AWS access key's id, to sign requests with.")
    secret_access_key: Secret | None = Field(default=None, description="That access key's secret.")
    session_token: Secret | None = Field(default=None, description="The token that goes with temporary AWS keys.")
    default_chain: bool = Field(
        default=False, description="Sign with whatever AWS's default chain finds: variables, files, a role."
    )
    profile: str | None = Field(default=None, description="The AWS profile that the default chain is to use.")
    base_model: str | None = Field(
        default=None, description="The id of the model behind a target that does not name it, such as an opaque ARN."
    )

    @field_validator("region")
    @classmethod
    def _check_region(cls, region: str) -> str:
        if not _REGION.fullmatch(region):
            raise ValueError("this is no AWS region; write one such as us-east-1")
        return region

    @model_validator(mode="after")
    def _check_credentials(self) -> Self:
        has_keys = bool(self.access_key_id or self.secret_access_key or self.session_token)
        ways = bool(self.api_key) + has_keys + self.default_chain
        if ways > 1 or not (ways or (self.base_url and self.headers)):
            raise ValueError(
                "set exactly one of `api_key`, `access_key_id` with `secret_access_key`, and `default_chain: true`. "
                "For a gateway that adds credentials, set `base_url` and `headers`"
            )
        if has_keys and not (self.access_key_id and self.secret_access_key):
            raise ValueError("AWS keys need both `access_key_id` and `secret_access_key`")
        if self.profile is not None and not self.default_chain:
            raise ValueError("`profile` is read by the default chain; add `default_chain: true`")
        return self
