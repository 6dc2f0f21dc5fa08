"""Structured output: the schema that is asked for, and the check of what came back."""

from __future__ import annotations

import re
from collections.abc import Hashable
from functools import cached_property, lru_cache
from typing import Any, Self

import msgspec
from msgspec.structs import force_setattr

from ._errors import InvalidOutputError, InvalidRequestError
from ._text import printable
from ._value import Json, Value, encode, snapshot


class OutputSchema(Value, frozen=True, dict=True):
    """The JSON Schema that the reply must fit.

    One made from a pydantic model gives instances of it. Only the schema is saved as JSON,
    so after a load it gives plain values.
    """

    schema: Json
    name: str = "output"
    strict: bool | None = None

    def __post_init__(self) -> None:
        force_setattr(self, "schema", snapshot(self.schema, "an output schema"))

    def replace(self, **changes: Any) -> Self:
        copy = Value.replace(self, **changes)
        if "schema" not in changes:
            copy.__dict__.update(self.__dict__)  # so that it still gives instances of its model
        return copy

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
        if adapter := self.__dict__.get("adapter"):
            from pydantic import ValidationError

            try:
                return adapter.validate_json(text)
            except ValidationError as error:
                faults = [(fault["loc"], fault["msg"]) for fault in error.errors()]
        else:
            try:
                value = msgspec.json.decode(text)
                faults = [
                    (e.absolute_path, f"breaks the rule {e.validator!r}") for e in self._checker.iter_errors(value)
                ]
            except (msgspec.DecodeError, RecursionError) as error:
                faults = [((), str(error))]
            if not faults:
                return value
        listed = "; ".join(f"{'.'.join(map(str, ('$', *place)))}: {rule}" for place, rule in faults[:5])
        raise InvalidOutputError(printable(f"the reply does not fit the schema {self.name!r}: {listed}"))

    @cached_property
    def _checker(self) -> Any:
        from jsonschema import Draft202012Validator, SchemaError, validators
        from referencing import Registry

        checker = validators.validator_for(self.schema, default=Draft202012Validator)
        try:
            checker.check_schema(self.schema)
        except SchemaError as error:
            raise InvalidRequestError(
                f"`output` is no valid JSON Schema at {error.json_path}: {error.message}"
            ) from None
        _check_references(self.schema)
        # An empty registry keeps jsonschema from fetching anything.
        return checker(self.schema, registry=Registry())

    def check(self) -> None:
        """Refuse a broken schema before any tokens are spent on it."""
        if "adapter" not in self.__dict__:
            self._checker  # noqa: B018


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
    from pydantic import PydanticUserError, TypeAdapter

    try:
        adapter = TypeAdapter(wanted)
        schema = adapter.json_schema()
    except PydanticUserError as error:
        raise InvalidRequestError(f"`output` is a pydantic model or a JSON Schema: {error.message}") from None
    output = OutputSchema(schema, re.sub(r"[^\w-]", "_", getattr(wanted, "__name__", "output"), flags=re.ASCII)[:64])
    output.__dict__["adapter"] = adapter
    return output
