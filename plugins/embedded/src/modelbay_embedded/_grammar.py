"""The JSON Schema that the engine holds the model to, for structured output and forced tool calls."""

from typing import Any

from modelbay import LlmRequest, Tool
from modelbay.wire import Json, encode

_MAPS_OF_SCHEMAS = ("properties", "$defs", "definitions")
_HOLDERS_OF_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf")
_OTHER_SOURCES_OF_KEYS = {"anyOf", "oneOf", "$ref", "patternProperties", "minProperties"}


def grammar_for(request: LlmRequest) -> str | None:
    """The engine cannot force a tool call, but it reads one that is bare JSON."""
    if request.tool_choice == "required" or request.forced_tool:
        choices = [_call_schema(tool) for tool in request.tools if request.forced_tool in (None, tool.name)]
    elif request.output is None:
        return None
    elif request.tools and request.tool_choice != "none":
        choices = [(request.output.schema, ""), *map(_call_schema, request.tools)]
    else:
        return _written(request.output.schema)
    # References start at the top of the document, which is now further up.
    moved = [
        _written(schema).replace('"$ref":"#', f'"$ref":"#/anyOf/{index}{path}')
        for index, (schema, path) in enumerate(choices)
    ]
    return f'{{"anyOf":[{",".join(moved)}]}}'


def _call_schema(tool: Tool) -> tuple[Json, str]:
    """The schema of a call to `tool`, and the place in it of the tool's own."""
    properties = {"name": {"const": tool.name}, "arguments": tool.parameters}
    schema = {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}
    return schema, "/properties/arguments"


def _written(schema: Json) -> str:
    text = encode(schema)
    # The parts of an allOf share one object, so closing any of them would shut out the others' keys.
    return (text if b'"allOf"' in text else encode(_closed(schema))).decode()


def _closed(schema: Any) -> Any:
    """Allows only the listed properties, unless the schema says otherwise: a small model invents more without end."""
    if isinstance(schema, list):
        return [_closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    closed = dict(schema)
    for key, value in schema.items():
        if key in _MAPS_OF_SCHEMAS and isinstance(value, dict):
            closed[key] = {name: _closed(item) for name, item in value.items()}
        elif key in _HOLDERS_OF_SCHEMAS and (key not in _OTHER_SOURCES_OF_KEYS or "properties" not in schema):
            closed[key] = _closed(value)
    listed = schema.get("properties")
    if (
        isinstance(listed, dict)
        and _OTHER_SOURCES_OF_KEYS.isdisjoint(schema)
        and {*schema.get("required", ())} <= {*listed}
    ):
        closed.setdefault("additionalProperties", False)
    return closed
