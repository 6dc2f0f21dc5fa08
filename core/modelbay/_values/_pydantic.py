"""Lets pydantic, and so FastAPI, read, write and describe values. Their JSON is that of `to_json`."""

from functools import cache
from typing import Annotated, Any, Literal, NotRequired, cast

import msgspec
from pydantic import GetCoreSchemaHandler, TypeAdapter, WithJsonSchema
from pydantic_core import CoreSchema, PydanticSerializationUnexpectedValue, SchemaSerializer, core_schema
from typing_extensions import TypedDict

from ._errors import InvalidRequestError

_Base64 = Annotated[str, WithJsonSchema({"type": "string", "contentEncoding": "base64"})]
_AS_JSON: dict[Any, Any] = {bytes: _Base64, bytes | None: _Base64 | None}


def schema_of(kind: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
    def read(data: Any) -> Any:
        if isinstance(data, kind):
            return data
        if isinstance(data, dict):
            data = {name: item for name, item in data.items() if name not in kind.derived_fields}
        try:
            return msgspec.convert(data, kind)
        except (msgspec.ValidationError, InvalidRequestError, RecursionError) as error:
            raise ValueError(str(error)) from None

    def write(value: Any) -> Any:
        if not isinstance(value, kind):
            raise PydanticSerializationUnexpectedValue(f"expected {kind.__name__}")
        return value.to_dict()

    return core_schema.no_info_plain_validator_function(
        read,
        json_schema_input_schema=handler.generate_schema(_json_form(kind)),
        serialization=core_schema.plain_serializer_function_ser_schema(write),
    )


@cache
def serializer_of(kind: Any) -> SchemaSerializer:
    return TypeAdapter(kind).serializer


@cache
def _json_form(kind: Any) -> Any:
    """A TypedDict with the keys of the value's JSON, from which pydantic writes the JSON Schema."""
    keys: dict[str, Any] = {}
    tag = kind.__struct_config__.tag
    if tag is not None:
        keys[kind.__struct_config__.tag_field] = Literal[tag]
    for field in msgspec.structs.fields(kind):
        if field.name not in kind.unsaved_fields:
            hint = _AS_JSON.get(field.type, field.type)
            if hint == tuple[kind, ...]:  # pydantic cannot describe a recursive type that has hooks
                hint = list[dict[str, Any]]
            keys[field.encode_name] = hint if field.required else NotRequired[hint]
    keys.update({name: NotRequired[hint] for name, hint in kind.derived_fields.items()})
    form = cast(Any, TypedDict)(kind.__name__, keys)
    form.__doc__ = (kind.__doc__ or "").partition("\n")[0]
    return form
