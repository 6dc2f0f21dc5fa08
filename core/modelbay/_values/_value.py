"""The base of the immutable values in the vocabulary."""

from typing import Any, Self, TypeVar

import msgspec

from ._errors import InvalidRequestError

Json = dict[str, Any]
T = TypeVar("T")


class Unsaved:
    """Holds a Python object in a field of a value. Copies and pickles keep it; JSON and `==` leave it out."""

    __slots__ = ("held",)

    def __init__(self, held: Any) -> None:
        self.held = held

    def __eq__(self, other: object) -> bool:
        return other is None or isinstance(other, Unsaved)

    def __hash__(self) -> int:
        return hash(None)

    def __repr__(self) -> str:
        return "..."


def _leave_out_unsaved(value: object) -> None:
    if not isinstance(value, Unsaved):
        raise TypeError(f"Encoding objects of type {type(value).__name__} is unsupported")


_encode = msgspec.json.Encoder(enc_hook=_leave_out_unsaved).encode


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
        # Most fields' types are checked only on loading, so load it now, while a wrong one can still be mended.
        loaded = decode(encode(self, "this value"), type(self), "this value back")
        return encode(loaded).decode()

    @classmethod
    def from_json(cls, data: str | bytes) -> Self:
        return decode(data, cls, cls.__name__)

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return msgspec.structs.replace(self, **changes)
