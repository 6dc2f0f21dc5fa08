"""JSON Schemas in the subset that constrained decoding takes."""

from typing import Any

from modelbay import CapabilityError, Tool
from modelbay.wire import Json, SchemaPath, cached_rewrite, encode, inline_root, map_subschemas

_KEPT = frozenset({"type", "required", "enum", "const", "$ref", "title", "description", "default"})
_ENFORCED = frozenset({"properties", "$defs", "definitions", "items", "prefixItems", "anyOf", "oneOf", "allOf"})
_MEANINGLESS = frozenset({"$schema", "$comment", "additionalProperties"})
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")
_TYPED_BY = frozenset({"type", "enum", "const", "$ref", "anyOf", "oneOf", "allOf", "properties"})


@cached_rewrite
def closed_schema(schema: Json) -> Json:
    """`schema` with every object closed, and the rules that cannot be enforced written into descriptions.

    The result is shared between callers: do not change it.

    Raises:
        CapabilityError: The schema has no closed form.
    """
    return _close(schema, SchemaPath())


def tool_schema(tool: Tool) -> Json:
    """The tool's parameters with the `type` that the vendor insists on, and closed if the tool is strict.

    Raises:
        CapabilityError: The tool is strict, and its parameters have no closed form.
    """
    schema = inline_root(tool.parameters)
    if "type" not in schema:
        schema = {"type": "object", "properties": {}, **schema}
    return closed_schema(schema) if tool.strict else schema


def _close(schema: Any, path: SchemaPath) -> Json:
    if not isinstance(schema, dict) or _TYPED_BY.isdisjoint(schema):
        raise _no_closed_form(path, "allows any value; give it a type")
    is_tuple = "prefixItems" in schema
    walked = map_subschemas(schema, path, _close, _ENFORCED - {"items"} if is_tuple else _ENFORCED)
    closed: Json = {}
    hints: Json = {}
    for key, value in schema.items():
        if key == "default" and "$ref" in schema:
            hints[key] = value
        elif key in _KEPT or (key == "format" and value in _FORMATS) or (key == "minItems" and value in (0, 1)):
            closed[key] = value
        elif key in ("properties", "$defs", "definitions", "anyOf", "allOf") or (key == "items" and not is_tuple):
            closed[key] = walked[key]
        elif key == "oneOf" and "anyOf" not in schema:
            closed["anyOf"] = walked[key]
        elif key not in _MEANINGLESS:
            hints[key] = value
    if len(closed.get("allOf", ())) > 1:
        raise _no_closed_form(path, "joins schemas with allOf; merge them into one")
    if isinstance(closed.get("items"), list):
        raise _no_closed_form(path, "lists its `items`; use `prefixItems`")
    if is_tuple:
        closed["items"] = {"anyOf": walked["prefixItems"]}
    if is_object(schema):
        if _is_map(schema):
            raise _no_closed_form(path, "is a map with free keys; list its properties, or use a list of pairs")
        closed.setdefault("type", "object")
        closed.setdefault("properties", {})
        closed["additionalProperties"] = False
    if hints:
        closed["description"] = f"{closed.get('description', '')}\nMust also fit: {encode(hints).decode()}".lstrip()
    return closed


def is_object(schema: Json) -> bool:
    kind = schema.get("type")
    if "properties" in schema:
        return True
    has_type = kind == "object" or (isinstance(kind, list) and "object" in kind)
    return has_type and schema.keys().isdisjoint(("$ref", "anyOf", "oneOf", "allOf"))


def _is_map(schema: Json) -> bool:
    others = schema.get("additionalProperties")
    if "patternProperties" in schema or isinstance(others, dict):
        return True
    if others:
        return not schema.get("properties")
    return others is None and "properties" not in schema


def _no_closed_form(path: SchemaPath, problem: str) -> CapabilityError:
    return CapabilityError(f"this model cannot enforce the schema: {str(path)!r} {problem}")
