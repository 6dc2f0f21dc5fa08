"""Refuses what has no translation, including fields that a later google-genai adds."""

from collections.abc import Set

from pydantic import BaseModel

from modelbay._values import InvalidRequestError


def allow_only(value: BaseModel, known: Set[str], where: str) -> None:
    """Raise `InvalidRequestError` if `value` sets a field that is not `known`. `where` names it in the message."""
    if not value.model_fields_set <= known:
        for name in sorted(value.model_fields_set - known):
            if getattr(value, name) not in (None, []):
                raise untranslatable(f"`{where}.{name}`")


def untranslatable(what: str) -> InvalidRequestError:
    return InvalidRequestError(
        f"ADK's {what} has no equivalent in modelbay, so nothing was sent. "
        "Remove it; a vendor's own request fields can go in the catalog entry's `settings.extra`"
    )
