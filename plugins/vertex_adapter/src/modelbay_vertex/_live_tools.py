"""Tools for live sessions, which ignore `parametersJsonSchema` and read only the OpenAPI subset in `parameters`."""

from typing import Any

from modelbay import CapabilityError, Tool
from modelbay.wire import Json, follow_ref

_KEPT = (
    *("description", "required", "pattern", "minimum", "maximum"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
)
#: That subset has no references, and writing them out can multiply a schema's size.
_MAX_SCHEMAS = 10_000
_MAX_DEPTH = 50


def live_declaration(tool: Tool) -> Json:
    declaration: Json = {"name": tool.name, "parameters": _OpenApiWriter(tool).write(tool.parameters, 0)}
    if tool.description:
        declaration["description"] = tool.description
    return declaration


class _OpenApiWriter:
    def __init__(self, tool: Tool) -> None:
        self._tool = tool
        self._count = 0

    def write(self, node: Any, depth: int) -> Json:
        self._count += 1
        if depth > _MAX_DEPTH or self._count > _MAX_SCHEMAS:
            raise self._refusal("they are recursive, or too large with their references written out")
        if not isinstance(node, dict):
            return {}
        if "$ref" in node or "allOf" in node:
            return self.write(self._merged(node), depth + 1)
        schema = {key: node[key] for key in _KEPT if key in node}
        if "properties" in node:
            schema["properties"] = {name: self.write(child, depth + 1) for name, child in node["properties"].items()}
        if node.get("type") == "array" or "items" in node:
            items = node.get("prefixItems") or node.get("items")
            schema["items"] = self.write({"anyOf": items} if isinstance(items, list) else items, depth + 1)
        return self._types(node, depth) | schema | _choices(node)

    def _merged(self, node: Json) -> Json:
        """`node` with its reference, or its `allOf` of one, written out."""
        rest = dict(node)
        members = [follow_ref(self._tool.parameters, rest.pop("$ref"))] if "$ref" in rest else rest.pop("allOf")
        if len(members) != 1 or not isinstance(members[0], dict):
            raise self._refusal("they have an allOf of several, or a reference to nothing")
        return members[0] | rest

    def _types(self, node: Json, depth: int) -> Json:
        kinds = node.get("type")
        members = node.get("anyOf") or node.get("oneOf") or []
        if isinstance(kinds, list):
            members = [{"type": kind} for kind in kinds]
        elif kinds and not members:
            return {"type": kinds.upper()}
        written = [self.write(member, depth + 1) for member in members]
        others = [member for member in written if member.get("type") != "NULL"]
        nullable = {"nullable": True} if len(others) < len(written) else {}
        if len(others) > 1:
            return {"anyOf": others} | nullable
        return (others[0] if others else {}) | nullable

    def _refusal(self, why: str) -> CapabilityError:
        return CapabilityError(f"a live session cannot take the parameters of tool {self._tool.name!r}: {why}")


def _choices(node: Json) -> Json:
    """An `enum` there holds only strings, so other choices are described."""
    choices = [node["const"]] if "const" in node else node.get("enum")
    if not choices:
        return {}
    if all(isinstance(choice, str) for choice in choices):
        return {"type": "STRING", "enum": choices}
    return {"description": f"{node.get('description', '')} One of {choices}.".strip()}
