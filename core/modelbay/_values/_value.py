"""The base of the immutable values in the vocabulary."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import msgspec

from ._errors import InvalidRequestError
from ._text import printable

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
    encoded = encode(data, what)
    if b"null" in encoded and _has_nan(data):  # which the encoder writes as null
        raise InvalidRequestError(f"JSON has no NaN or infinity, so {what} cannot hold one; use None or a string")
    return decode(encoded, dict, what)


def _has_nan(data: object) -> bool:
    pending = [data]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            pending += item.values()
        elif isinstance(item, list | tuple | set | frozenset):
            pending += item
        elif isinstance(item, float) and not math.isfinite(item):
            return True
    return False


def convert(data: object, kind: type[T], problem: str) -> T:
    """`data` as `kind`. It is made of dicts and lists, or of pydantic objects such as those of vendors' SDKs."""
    try:
        return msgspec.convert(msgspec.to_builtins(data, enc_hook=_as_dict), kind)
    except (msgspec.ValidationError, TypeError, RecursionError) as error:
        raise InvalidRequestError(printable(f"{problem}: {error}"[:400])) from None


def _as_dict(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(by_alias=True, exclude_none=True, warnings=False)
    raise TypeError(f"{type(value).__name__} is no JSON value")


class Value(msgspec.Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True, forbid_unknown_fields=True):
    """Immutable, comparable, and the same after a trip through JSON."""

    #: Properties, with their types, that `to_dict` adds for readers who cannot work them out.
    derived_fields: ClassVar[dict[str, Any]] = {}
    unsaved_fields: ClassVar[tuple[str, ...]] = ()

    def to_json(self) -> str:
        """JSON that `from_json` reads back. Fields at their defaults are left out.

        Raises:
            InvalidRequestError: A field holds something that would not load again.
        """
        # Most fields' types are checked only on loading, so load it now, while a wrong one can still be mended.
        loaded = decode(encode(self, "this value"), type(self), "this value back")
        return encode(loaded).decode()

    @classmethod
    def from_json(cls, data: str | bytes) -> Self:
        """The value that `to_json` wrote.

        Raises:
            InvalidRequestError: `data` is not JSON, or has an unknown field or a wrong type.
        """
        return decode(data, cls, cls.__name__)

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return msgspec.structs.replace(self, **changes)

    def to_dict(self) -> Json:
        """Plain JSON data, as pydantic and FastAPI write it."""
        data: Json = msgspec.json.decode(encode(self, "this value"))
        for name in self.unsaved_fields:
            data.pop(name, None)
        return data | {name: getattr(self, name) for name in self.derived_fields}

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from ._pydantic import schema_of

        return schema_of(cls, handler)

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> Any:
        # As a step of a chain, it becomes a named definition instead of being written out in each place.
        return handler({"type": "chain", "steps": [schema["json_schema_input_schema"]]})

    @property
    def __pydantic_serializer__(self) -> Any:
        """What pydantic looks for where no type is declared, as in a route that returns `dict`."""
        from ._pydantic import serializer_of

        return serializer_of(type(self))

    if not TYPE_CHECKING:
        # FastAPI calls `vars` on the result of a route that has no annotation.
        __dict__ = property(lambda self: self.to_dict())
