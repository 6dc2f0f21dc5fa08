"""The base of the immutable values in the vocabulary."""

from typing import Any, Self, TypeVar

import msgspec

from ._errors import InvalidRequestError

Json = dict[str, Any]
T = TypeVar("T")

_encode = msgspec.json.Encoder().encode


def decode(data: str | bytes, kind: type[T], what: str) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InvalidRequestError(f"cannot load {what} from this JSON: {error}") from None


def encode(document: object, what: str = "the request") -> bytes:
    """JSON, with `bytes` as base64."""
    try:
        return _encode(document)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidRequestError(f"{what} cannot be written as JSON: {error}") from None


def snapshot(data: object, what: str) -> Json:
    """A deep copy, which later changes to the caller's dict do not reach, in the form that JSON gives back."""
    if not isinstance(data, dict):
        raise InvalidRequestError(f"{what} must be a dict, not {type(data).__name__}")
    return decode(encode(data, what), dict, what)


class Value(msgspec.Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True, forbid_unknown_fields=True):
    """Immutable, comparable, and the same after a trip through JSON."""

    def to_json(self) -> str:
        data = encode(self, "this value")
        # Nothing checks the types of most fields until they are loaded, which is too late to find a wrong one.
        decode(data, type(self), "this value back")
        return data.decode()

    @classmethod
    def from_json(cls, data: str | bytes) -> Self:
        return decode(data, cls, cls.__name__)

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return msgspec.structs.replace(self, **changes)
