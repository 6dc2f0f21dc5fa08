"""Reading a catalog's secret references."""

from typing import TypeVar

from modelbay._catalog import retyped
from modelbay._folders import InheritedText
from modelbay.secrets import Interpolated, Secret, SecretResolver

SecretT = TypeVar("SecretT", bound=Secret)


class CatalogSecrets(SecretResolver):
    """A `file:` reference in a base catalog is relative to that file."""

    def resolve(self, kind: type[SecretT], value: object) -> SecretT:
        is_variable = isinstance(value, Interpolated) and value.variable
        if isinstance(value, InheritedText) and value.startswith("file:") and not is_variable:
            path = value.removeprefix("file:").strip()
            if path and not path.startswith("~"):
                value = retyped(value, f"file:{value.folder / path}")
        return super().resolve(kind, value)
