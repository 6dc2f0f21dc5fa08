"""The JSON Schema that the engine holds the model to, for structured output and forced tool calls."""

import re
from typing import Any

from modelbay import LlmRequest, Tool
from modelbay.wire import Json, SchemaPath, cached_rewrite, encode, follow_ref, map_subschemas, move_refs

_HOLDERS_OF_SCHEMAS = {"properties", "$defs", "definitions", "items", "prefixItems", "additionalProperties"}
_OTHER_SOURCES_OF_KEYS = {"anyOf", "oneOf", "$ref", "patternProperties", "minProperties"}
_ENFORCED_FORMATS = ("date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "time", "uuid")
_LOOKAROUND = re.compile(r"\\[bB]|\(\?<?[=!]")


def grammar_for(request: LlmRequest) -> str | None:
    """The schema for the answer, if it has one.

    The engine has no `tool_choice`. A call is forced by a schema of its JSON, which the engine then reads as a call.
    """
    if request.tool_choice == "required" or request.forced_tool:
        choices = [_call_schema(tool) for tool in request.tools if request.forced_tool in (None, tool.name)]
    elif request.output is None:
        return None
    elif request.tools and request.tool_choice != "none":
        choices = [(_enforceable(request.output.schema), ""), *map(_call_schema, request.tools)]
    else:
        return encode(_closed(_enforceable(request.output.schema))).decode()
    moved = [_moved(_closed(schema), f"#/anyOf/{index}{path}") for index, (schema, path) in enumerate(choices)]
    return encode({"anyOf": moved}).decode()


def _call_schema(tool: Tool) -> tuple[Json, str]:
    """The schema of a call to `tool`, and the place in it of the tool's own."""
    arguments = tool.parameters if tool.strict else _enforceable(tool.parameters)
    properties = {"name": {"const": tool.name}, "arguments": arguments}
    schema = {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}
    return schema, "/properties/arguments"


def _moved(schema: Json, place: str) -> Json:
    """`schema` with its references corrected, now that it lies at `place` in a larger one."""
    return move_refs(schema, lambda reference: place + reference[1:] if reference.startswith("#") else reference)


@cached_rewrite
def _enforceable(root: Json) -> Json:
    """Without the rules that pydantic writes and the engine refuses. The answer is still validated against them."""

    def visit(schema: Any, path: SchemaPath) -> Any:
        if not isinstance(schema, dict):
            return schema
        schema = map_subschemas(schema, path, visit)
        schema.pop("uniqueItems", None)
        if schema.get("format") not in _ENFORCED_FORMATS:
            schema.pop("format", None)
        if _LOOKAROUND.search(schema.get("pattern", "")):
            del schema["pattern"]
        names = schema.pop("propertyNames", None)
        if isinstance(names, dict) and "$ref" in names:
            names = follow_ref(root, names["$ref"])
        if isinstance(names, dict) and "enum" in names and "properties" not in schema:
            schema["properties"] = dict.fromkeys(map(str, names["enum"]), schema.get("additionalProperties", True))
            schema["additionalProperties"] = False
        return schema

    enforceable: Json = visit(root, SchemaPath())
    return enforceable


@cached_rewrite
def _closed(root: Json) -> Json:
    """Allows only the listed properties, unless the schema says otherwise: a small model invents more without end."""

    def visit(schema: Any, path: SchemaPath) -> Any:
        if not isinstance(schema, dict):
            return schema
        listed = schema.get("properties")
        if listed is None:
            return map_subschemas(schema, path, visit, _HOLDERS_OF_SCHEMAS | {"anyOf", "oneOf"})
        schema = map_subschemas(schema, path, visit, _HOLDERS_OF_SCHEMAS)
        if _OTHER_SOURCES_OF_KEYS.isdisjoint(schema) and {*schema.get("required", ())} <= {*listed}:
            schema.setdefault("additionalProperties", False)
        return schema

    # The parts of an allOf share one object, so closing any of them would shut out the others' keys.
    closed: Json = root if b'"allOf"' in encode(root) else visit(root, SchemaPath())
    return closed
