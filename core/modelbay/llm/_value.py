"""The base of the immutable values in the vocabulary."""

from typing import Any, Self, TypeVar

import msgspec

from ._errors import InvalidRequestError

Json = dict[str, Any]
T = TypeVar("T")


def decode(data: str | bytes, kind: type[T], what: str) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InvalidRequestError(f"cannot load {what} from this JSON: {error}") from None


class Value(msgspec.Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True, forbid_unknown_fields=True):
    """Immutable, comparable, and the same after a trip through JSON."""

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, data: str | bytes) -> Self:
        return decode(data, cls, cls.__name__)

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return msgspec.structs.replace(self, **changes)
