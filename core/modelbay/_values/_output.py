"""Structured output: the schema that is asked for, and the check of what came back."""

from __future__ import annotations

import re
from collections.abc import Hashable
from functools import lru_cache
from typing import Any, Self

import msgspec
from msgspec.structs import force_setattr

from ._errors import InvalidOutputError, InvalidRequestError
from ._text import printable
from ._value import Json, Unsaved, Value, encode, snapshot

#: Characters of a reply that are checked in about a millisecond, by jsonschema and by pydantic's own rules.
_QUICK_FOR_SCHEMA = 1000
_QUICK_FOR_TYPE = 200_000


class OutputSchema(Value, frozen=True):
    """The JSON Schema that the reply must fit.

    One made from a pydantic model gives instances of it. Only the schema is saved as JSON,
    so after a load it gives plain values.

    Attributes:
        source: Holds the Python type that it was made from.
    """

    schema: Json
    name: str = "output"
    strict: bool | None = None
    source: Unsaved | None = None

    def __post_init__(self) -> None:
        force_setattr(self, "schema", snapshot(self.schema, "an output schema"))

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed. With a new `schema`, it gives plain values."""
        if "schema" in changes:
            changes.setdefault("source", None)
        return Value.replace(self, **changes)

    @classmethod
    def of(cls, wanted: object) -> OutputSchema:
        """From a JSON Schema, a pydantic model, or any other type that pydantic can validate."""
        if isinstance(wanted, OutputSchema):
            return wanted
        if isinstance(wanted, dict):
            return _from_schema(encode(wanted, "`output`"))
        if not isinstance(wanted, Hashable):
            raise InvalidRequestError("`output` is a pydantic model, a JSON Schema, or a type such as list[City]")
        return _from_type(wanted)

    def parse(self, text: str) -> Any:
        """The validated value. The error names places and rules, never the model's text."""
        if self.source is not None:
            from pydantic import ValidationError

            try:
                return _type_adapter(self.source.held).validate_json(text)
            except ValidationError as error:
                faults = [(fault["loc"], fault["msg"]) for fault in error.errors()]
        else:
            try:
                value = msgspec.json.decode(text)
                errors = _schema_checker(encode(self.schema)).iter_errors(value)
                faults = [(error.absolute_path, f"breaks the rule {error.validator!r}") for error in errors]
            except (msgspec.DecodeError, RecursionError) as error:
                faults = [((), str(error))]
            if not faults:
                return value
        listed = "; ".join(f"{'.'.join(map(str, ('$', *place)))}: {rule}" for place, rule in faults[:5])
        raise InvalidOutputError(printable(f"the reply does not fit the schema {self.name!r}: {listed}"))

    def may_be_slow(self, text: str) -> bool:
        """Whether `parse` might take long enough to hold up the other calls on an event loop."""
        if self.source is None:
            return len(text) > _QUICK_FOR_SCHEMA
        return len(text) > _QUICK_FOR_TYPE or _runs_python(self.source.held)

    def check(self) -> None:
        """Refuse a broken schema before any tokens are spent on it."""
        if self.source is None:
            _schema_checker(encode(self.schema))


@lru_cache(maxsize=256)
def _schema_checker(encoded: bytes) -> Any:
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry

    schema = msgspec.json.decode(encoded)
    checker = validators.validator_for(schema, default=Draft202012Validator)
    try:
        checker.check_schema(schema)
    except SchemaError as error:
        raise InvalidRequestError(f"`output` is no valid JSON Schema at {error.json_path}: {error.message}") from None
    _check_references(schema)
    # An empty registry keeps jsonschema from fetching anything.
    return checker(schema, registry=Registry())


def _check_references(schema: Json) -> None:
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    root = DRAFT202012.create_resource(schema)
    pending = [(root, Registry().resolver_with_root(root))]
    while pending:
        resource, resolver = pending.pop()
        if isinstance(resource.contents, dict) and (reference := resource.contents.get("$ref")):
            try:
                resolver.lookup(reference)
            except Unresolvable:
                raise InvalidRequestError(f"`output` refers to {reference!r}; define it under $defs") from None
        pending += [(child, resolver.in_subresource(child)) for child in resource.subresources()]


@lru_cache(maxsize=256)
def _from_schema(encoded: bytes) -> OutputSchema:
    return OutputSchema(msgspec.json.decode(encoded))


@lru_cache(maxsize=256)
def _from_type(wanted: Any) -> OutputSchema:
    from pydantic import PydanticUserError

    try:
        schema = _type_adapter(wanted).json_schema()
    except PydanticUserError as error:
        raise InvalidRequestError(f"`output` is a pydantic model or a JSON Schema: {error.message}") from None
    name = re.sub(r"[^\w-]", "_", getattr(wanted, "__name__", "output"), flags=re.ASCII)[:64]
    return OutputSchema(schema, name, source=Unsaved(wanted))


@lru_cache(maxsize=256)
def _type_adapter(wanted: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(wanted)


@lru_cache(maxsize=256)
def _runs_python(wanted: Any) -> bool:
    """Whether the type has validators of its own, which may take any time."""
    core_schema = repr(_type_adapter(wanted).core_schema)
    return "'type': 'function-" in core_schema or "'post_init'" in core_schema
