"""JSON Schemas in the subset that constrained decoding takes."""

import json
from functools import lru_cache
from typing import Any

from modelbay import CapabilityError, InvalidRequestError, Tool
from modelbay.wire import Json, encode, inline_root

_KEPT = frozenset({"type", "required", "enum", "const", "$ref", "title", "description", "default"})
_MEANINGLESS = frozenset({"$schema", "$comment", "additionalProperties"})
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")
_TYPED_BY = frozenset({"type", "enum", "const", "$ref", "anyOf", "oneOf", "allOf", "properties"})


def closed_schema(schema: Json) -> Json:
    """`schema` with every object closed, and the rules that cannot be enforced written into descriptions.

    The result is shared between callers: do not change it.

    Raises:
        CapabilityError: The schema has no closed form.
    """
    try:
        return _closed(encode(schema))
    except RecursionError:
        raise InvalidRequestError("the schema is nested too deeply") from None


def tool_schema(tool: Tool) -> Json:
    """The tool's parameters with the `type` that the vendor insists on, and closed if the tool is strict."""
    schema = inline_root(tool.parameters)
    if "type" not in schema:
        schema = {"type": "object", "properties": {}, **schema}
    return closed_schema(schema) if tool.strict else schema


@lru_cache(maxsize=256)
def _closed(encoded: bytes) -> Json:
    return _close(json.loads(encoded), "$")


def _close(schema: Any, path: str) -> Json:
    if not isinstance(schema, dict) or _TYPED_BY.isdisjoint(schema):
        raise _no_closed_form(path, "allows any value; give it a type")
    closed: Json = {}
    hints: Json = {}
    for key, value in schema.items():
        if key == "default" and "$ref" in schema:
            hints[key] = value
        elif key in _KEPT or (key == "format" and value in _FORMATS) or (key == "minItems" and value in (0, 1)):
            closed[key] = value
        elif key in ("properties", "$defs", "definitions") and isinstance(value, dict):
            closed[key] = {name: _close(child, f"{path}.{key}.{name}") for name, child in value.items()}
        elif key == "items" and "prefixItems" not in schema:
            closed[key] = _close(value, f"{path}.items")
        elif key in ("anyOf", "allOf") or (key == "oneOf" and "anyOf" not in schema):
            closed["allOf" if key == "allOf" else "anyOf"] = _close_each(value, f"{path}.{key}")
        elif key not in _MEANINGLESS:
            hints[key] = value
    if len(closed.get("allOf", ())) > 1:
        raise _no_closed_form(path, "joins schemas with allOf; merge them into one")
    if "prefixItems" in schema:
        closed["items"] = {"anyOf": _close_each(schema["prefixItems"], f"{path}.prefixItems")}
    if _is_object(schema):
        if _is_map(schema):
            raise _no_closed_form(path, "is a map with free keys; list its properties, or use a list of pairs")
        closed.setdefault("type", "object")
        closed.setdefault("properties", {})
        closed["additionalProperties"] = False
    if hints:
        closed["description"] = f"{closed.get('description', '')}\nMust also fit: {encode(hints).decode()}".lstrip()
    return closed


def _close_each(schemas: Any, path: str) -> list[Json]:
    if not isinstance(schemas, list):
        raise InvalidRequestError(f"the schema at {path!r} must be a list")
    return [_close(schema, f"{path}[{index}]") for index, schema in enumerate(schemas)]


def _is_object(schema: Json) -> bool:
    kind = schema.get("type")
    if "properties" in schema:
        return True
    is_object = kind == "object" or (isinstance(kind, list) and "object" in kind)
    return is_object and schema.keys().isdisjoint(("$ref", "anyOf", "oneOf", "allOf"))


def _is_map(schema: Json) -> bool:
    others = schema.get("additionalProperties")
    if "patternProperties" in schema or isinstance(others, dict):
        return True
    return not schema.get("properties") if others else others is None and "properties" not in schema


def _no_closed_form(path: str, problem: str) -> CapabilityError:
    return CapabilityError(f"this model cannot enforce the schema: {path!r} {problem}")
