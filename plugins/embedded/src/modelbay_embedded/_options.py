"""The provider's options."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from modelbay import LocalPath, Options, Secret

Pooling = Literal["mean", "cls"]


class EmbeddedOptions(Options):
    """Where the model comes from, and how it is run."""

    token: Secret | None = Field(
        default=None, description="A Hugging Face token, for a gated or private model. No other token is ever sent."
    )
    revision: str = Field(
        default="main", pattern=r"^\w+([./-]\w+)*$", description="The branch, tag or commit to download."
    )
    root: LocalPath = Field(
        default=Path(),
        validate_default=True,
        description="What a target that is a folder is relative to. By default, the catalog's folder.",
    )
    chat_template: LocalPath | None = Field(
        default=None, description="A .jinja file to use instead of the model's own chat template."
    )
    pooling: Pooling | None = Field(
        default=None,
        description="Makes the entry an embedding model, whose vector is the mean of all tokens' or the first token's.",
    )
