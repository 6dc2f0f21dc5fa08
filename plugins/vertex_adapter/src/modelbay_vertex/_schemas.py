"""JSON Schemas, rewritten into the dialect that Gemini honours. References stay references, so nothing grows."""

from graphlib import CycleError, TopologicalSorter
from typing import Any
from urllib.parse import unquote

from modelbay import CapabilityError
from modelbay.wire import Json, follow_ref, inline_root

_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs")
_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not", "if", "then", "else")


def parameters_schema(schema: Json, tool: str) -> Json:
    """A tool's parameters, which must be an object at the root and not a reference to one."""
    return _Rewriter(schema, f"the parameters of tool {tool!r}").rewrite(inline_root(schema))


def output_schema(schema: Json) -> Json:
    rewriter = _Rewriter(schema, "the output schema")
    rewritten = rewriter.rewrite(schema)
    rewriter.refuse_required_cycles()
    return rewritten


class _Rewriter:
    def __init__(self, root: Json, what: str) -> None:
        self._root = root
        self._what = what
        #: For the schema at each path, the paths of those that a value of it cannot do without.
        self._needs: dict[str, list[str]] = {}

    def rewrite(self, schema: Json) -> Json:
        try:
            rewritten: Json = self._schema(schema, "#")
        except RecursionError:
            raise self._refusal("#", "it is nested too deeply") from None
        return rewritten

    def target(self, reference: str, path: str) -> Json:
        node = follow_ref(self._root, reference)
        if node is None:
            raise self._refusal(path, f"{reference!r} points at nothing; define it under $defs")
        return node

    def refuse_required_cycles(self) -> None:
        try:
            TopologicalSorter(self._needs).prepare()
        except CycleError as error:
            path = max(error.args[1], key=len)
            raise self._refusal(path, "it is recursive; make a property on the way optional (not required)") from None

    def _schema(self, node: Any, path: str) -> Any:
        if isinstance(node, list):
            self._needs[path] = paths = [f"{path}/{index}" for index in range(len(node))]
            return list(map(self._schema, node, paths))
        if not isinstance(node, dict):
            return node
        needs = self._needs[path] = []
        schema: Json = {}
        for written, value in node.items():
            key = "$defs" if written == "definitions" and path == "#" and "$defs" not in node else written
            place = f"{path}/{written}"
            if key in _NAMED_SCHEMAS and isinstance(value, dict):
                schema[key] = {name: self._schema(child, f"{place}/{name}") for name, child in value.items()}
            elif key in _SCHEMAS:
                schema[key] = self._schema(value, place)
                if key != "additionalProperties":
                    needs.append(place)
            elif key != "$schema":
                schema[key] = value
        if isinstance(required := node.get("required"), list):
            needs += [f"{path}/properties/{name}" for name in required]
        if isinstance(reference := node.get("$ref"), str) and (reference == "#" or reference.startswith("#/")):
            self.target(reference, path)
            needs.append(unquote(reference))
            if "$defs" not in self._root:
                schema["$ref"] = reference.replace("#/definitions/", "#/$defs/", 1)
        return self._in_dialect(schema, path)

    def _in_dialect(self, schema: Json, path: str) -> Json:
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

    def _refusal(self, path: str, why: str) -> CapabilityError:
        return CapabilityError(f"Gemini cannot take {self._what} at {path[:300]!r}: {why}")
