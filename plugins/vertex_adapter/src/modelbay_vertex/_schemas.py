"""JSON Schemas, rewritten into the dialect that Gemini honours. References stay references, so nothing grows."""

from graphlib import CycleError, TopologicalSorter
from typing import Any
from urllib.parse import unquote

import msgspec

from modelbay import CapabilityError
from modelbay.wire import Json, SchemaPath, cached_rewrite, encode, follow_ref, map_subschemas

#: A value can do without what these hold, except for the properties that are required.
_OPTIONAL = frozenset({"properties", "patternProperties", "additionalProperties", "$defs", "definitions"})


@cached_rewrite
def parameters_schema(schema: Json) -> msgspec.Raw:
    """Raises a `CapabilityError` that names the place of what Gemini would silently reduce."""
    return msgspec.Raw(encode(_Rewriter(schema).rewrite(schema, SchemaPath())))


@cached_rewrite
def output_schema(schema: Json) -> msgspec.Raw | None:
    """`None` if Gemini cannot follow the schema, as when a required property is recursive."""
    rewriter = _Rewriter(schema)
    try:
        rewritten = rewriter.rewrite(schema, SchemaPath())
        TopologicalSorter(rewriter.needs).prepare()
    except (CapabilityError, CycleError):
        return None
    return msgspec.Raw(encode(rewritten))


class _Rewriter:
    def __init__(self, root: Json) -> None:
        self._root = root
        #: For the schema at each place, the places of those that a value of it cannot do without.
        self.needs: dict[str, list[str]] = {}

    def rewrite(self, node: Any, path: SchemaPath) -> Any:
        if not isinstance(node, dict):
            return node
        needs = self.needs[path.pointer] = []

        def visit(child: Any, place: SchemaPath) -> Any:
            if place.steps[len(path.steps)] not in _OPTIONAL:
                needs.append(place.pointer)
            return self.rewrite(child, place)

        schema = map_subschemas(node, path, visit)
        schema.pop("$schema", None)
        if node is self._root and "definitions" in schema and "$defs" not in schema:
            schema["$defs"] = schema.pop("definitions")
        if isinstance(required := node.get("required"), list):
            needs += [path.child("properties", name).pointer for name in required]
        if isinstance(reference := node.get("$ref"), str) and (reference == "#" or reference.startswith("#/")):
            if follow_ref(self._root, reference) is None:
                raise self._refusal(path, f"{reference!r} points at nothing; define it under $defs")
            needs.append(unquote(reference))
            if "$defs" not in self._root:
                schema["$ref"] = reference.replace("#/definitions/", "#/$defs/", 1)
        return self._in_dialect(schema, path)

    def _in_dialect(self, schema: Json, path: SchemaPath) -> Json:
        if type(schema.get("const")) in (str, int, float):
            schema["enum"] = [schema.pop("const")]
        if isinstance(schema.get("items"), list):
            schema["prefixItems"] = schema.pop("items")
        # A union of one means the same as its member, and may have keywords beside it.
        if "$ref" in schema and not all(key.startswith("$") for key in schema):
            if "anyOf" in schema or "oneOf" in schema:
                raise self._refusal(path, "it allows no union beside a $ref; merge them into one schema")
            schema["anyOf"] = [{"$ref": schema.pop("$ref")}]
        if isinstance(members := schema.get("allOf"), list):
            if len(members) == 1 and "anyOf" not in schema:
                schema["anyOf"] = schema.pop("allOf")
            elif any(isinstance(member, dict) and {"$ref", "type", "properties"} & member.keys() for member in members):
                raise self._refusal(path, "it has no allOf; merge the members into one schema")
        return schema

    def _refusal(self, path: SchemaPath, why: str) -> CapabilityError:
        return CapabilityError(f"at {path.pointer[:300]!r}: {why}")
