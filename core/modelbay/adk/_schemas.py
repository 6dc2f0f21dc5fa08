"""Google's dialect of OpenAPI schemas, as JSON Schema."""

from typing import Any

import msgspec
from google.genai import types

_RENAMED = {"defs": "$defs", "ref": "$ref", "any_of": "anyOf"}
_ONE_SCHEMA = frozenset({"items", "additionalProperties", "not"})
_LISTS_OF_SCHEMAS = frozenset({"anyOf", "oneOf", "allOf", "prefixItems"})
_NAMED_SCHEMAS = frozenset({"properties", "$defs", "definitions"})


def json_schema_of(schema: Any) -> Any:
    """From a `Schema`, or a dict in either dialect. What is already JSON Schema comes back the same."""
    if isinstance(schema, types.Schema):
        schema = schema.model_dump(mode="json", by_alias=True, exclude_none=True)
    if not isinstance(schema, dict):
        return schema
    result: dict[str, Any] = {}
    for written, value in schema.items():
        key: str = _RENAMED.get(written) or written
        if key in _ONE_SCHEMA:
            value = json_schema_of(value)
        elif key in _LISTS_OF_SCHEMAS:
            value = [json_schema_of(member) for member in value]
        elif key in _NAMED_SCHEMAS:
            value = {name: json_schema_of(member) for name, member in value.items()}
        elif written == "ref":
            value = value.replace("#/defs/", "#/$defs/")
        result[key] = value
    return _in_standard_words(result)


def _in_standard_words(schema: dict[str, Any]) -> dict[str, Any]:
    if schema.get("type") == "TYPE_UNSPECIFIED":
        del schema["type"]
    elif isinstance(schema.get("type"), str):
        schema["type"] = schema["type"].lower()
    if schema.get("format") == "enum":
        del schema["format"]
    if "enum" in schema and schema.get("type") in ("integer", "number"):  # Google writes every choice as text
        schema["enum"] = [msgspec.json.decode(c) if isinstance(c, str) else c for c in schema["enum"]]
    if "example" in schema:
        schema["examples"] = [schema.pop("example")]
    order, properties = schema.pop("propertyOrdering", None), schema.get("properties")
    if order and properties:
        schema["properties"] = {name: properties[name] for name in (*order, *properties) if name in properties}
    return {"anyOf": [schema, {"type": "null"}]} if schema.pop("nullable", False) else schema
