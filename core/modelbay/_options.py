"""The base of every plugin's options."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo

from modelbay.secrets import SecretResolver


class Options(BaseModel):
    """Frozen, closed to unknown keys, silent about its input in errors, and built only if used."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True, defer_build=True)


def _beside_catalog(path: Path, info: ValidationInfo) -> Path:
    return SecretResolver.of(info.context).folder / os.path.expanduser(path)


#: A path that, if relative, is relative to the catalog file.
LocalPath = Annotated[Path, AfterValidator(_beside_catalog)]
