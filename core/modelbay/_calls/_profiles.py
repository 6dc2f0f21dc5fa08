"""The one table format for facts about models, and its lookup."""

import os
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from typing import Any, Generic, TypeVar

import msgspec

from modelbay._values import Json, Profile, merged, suggestion

ProfileT = TypeVar("ProfileT", bound=Profile, covariant=True)

#: The keys of a row that say where it holds and how it is known. Every other key is a field of the profile.
_ABOUT_THE_ROW = ("models", "except_models", "providers", "source")


class ProfileTable(Generic[ProfileT]):
    """Reads a TOML file of `[[rows]]`. Every row that matches a model applies, and a later one wins.

        [[rows]]
        models = ["acme-2*"]        # shell patterns, in lower case; without it, every model
        except_models = ["*-mini"]
        providers = ["acme"]        # without it, every provider that uses the table
        source = "acme-sdk 4.1, models.py"
        capabilities = {image = true}

    Mappings merge key by key, and `errors` add up, with later rules first.

    Args:
        kind: `Profile`, or a subclass with the provider's own fields.
    """

    def __init__(self, kind: type[ProfileT], path: str | os.PathLike[str] | None = None) -> None:
        self.kind = kind
        self._path = path
        self._facts = lru_cache(maxsize=1024)(self._facts_of)

    @cached_property
    def rows(self) -> list[Json]:
        """The file's rows, which are read on first use."""
        if self._path is None:
            return []
        import tomli  # the standard library's parser, but compiled, and so three times as fast

        with open(self._path, "rb") as file:
            rows: list[Json] = tomli.load(file)["rows"]
        if not all(row.get("source") for row in rows):
            raise ValueError(f"a row of {os.path.basename(self._path)} has no `source`")
        return rows

    def lookup(self, model: str, provider: str = "", overrides: Mapping[str, Any] | None = None) -> ProfileT:
        """The profile of `model`, with an entry's `overrides` on top.

        Raises:
            ValueError: The overrides have an unknown key or a wrong value.
        """
        facts, profile = self._facts(model.lower(), provider)
        if not overrides:
            return profile
        fields = self.kind.__struct_fields__
        for key in overrides:
            if key not in fields:
                hint = suggestion(key, fields) or f"It has: {', '.join(fields)}"
                raise ValueError(f"this provider's profile has no {key!r}. {hint}")
        return self._convert(_on_top(facts, dict(overrides)))

    def _facts_of(self, model: str, provider: str) -> tuple[Json, ProfileT]:
        facts: Json = {}
        for row in self.rows:
            if (
                provider in row.get("providers", (provider,))
                and ("models" not in row or any(_matches(model, pattern) for pattern in row["models"]))
                and not any(_matches(model, pattern) for pattern in row.get("except_models", ()))
            ):
                facts = _on_top(facts, {key: value for key, value in row.items() if key not in _ABOUT_THE_ROW})
        return facts, self._convert(facts)

    def _convert(self, facts: Json) -> ProfileT:
        try:
            return msgspec.convert(facts, self.kind)
        except msgspec.ValidationError as error:
            raise ValueError(str(error).replace("`$.", "`")) from None


def _matches(model: str, pattern: str) -> bool:
    """`fnmatch` compiles each pattern, which would slow every boot, so its plain pieces are looked for first."""
    pieces = pattern.partition("[")[0].replace("?", "*").split("*")
    return all(piece in model for piece in pieces) and fnmatchcase(model, pattern)


def _on_top(facts: Json, more: Json) -> Json:
    result = merged(facts, more)
    if isinstance(more.get("errors"), list | tuple):
        result["errors"] = [*more["errors"], *facts.get("errors", ())]
    return result
