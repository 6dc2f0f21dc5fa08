"""The base of every plugin's options."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, ValidationInfo, ValidatorFunctionWrapHandler, WrapValidator

from modelbay._folders import InheritedText
from modelbay.secrets import SecretResolver


class Options(BaseModel):
    """Frozen, closed to unknown keys, silent about its input in errors, and built only if used."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True, defer_build=True)


def _beside_catalog(written: object, to_path: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Path:
    folder = written.folder if isinstance(written, InheritedText) else SecretResolver.of(info.context).folder
    return folder / os.path.expanduser(Path(to_path(written)))


#: A path that, if relative, is relative to the catalog file that it stands in.
LocalPath = Annotated[Path, WrapValidator(_beside_catalog)]
