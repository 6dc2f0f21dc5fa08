"""OpenAI's strict mode: rewrites a schema for it, and takes the rewrite back out of the answer."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from modelbay import CapabilityError, InvalidRequestError
from modelbay.wire import MISREAD, Json, encode, follow_ref, inline_root, parse_json

#: The one property of the object that is put round a schema of another type.
WRAPPER = "value"

_UNSUPPORTED = frozenset(
    {"not", "if", "then", "else", "dependentRequired", "dependentSchemas", "dependencies", "$dynamicRef"}
    | {"patternProperties", "propertyNames", "unevaluatedProperties", "minProperties", "maxProperties"}
    | {"prefixItems", "unevaluatedItems", "contains", "uniqueItems"}
)
_FORMATS = (None, "date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_LOOKAROUND = re.compile(r"\(\?<?[=!]")
_DEFINITIONS = ("$defs", "definitions")
_JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", float: "number"}


class NotStrictError(Exception):
    """Strict mode cannot express the schema. The message has the place and the reason."""


class Rewrite(NamedTuple):
    """A schema as it is sent. It is shared between calls: change nothing in it.

    Attributes:
        obstacle: What keeps it from being strict, if anything does.
        source: The schema with an object at its root, before it was made strict.
    """

    schema: Json
    obstacle: str | None
    source: Json
    wrapped: bool

    def strict_schema(self, owner: str) -> Json:
        if self.obstacle:
            raise CapabilityError(f"{owner} cannot be strict: {self.obstacle}. Change the schema, or unset `strict`")
        return self.schema

    def without_added_nulls(self, value: Any) -> Any:
        """`value` without the nulls that stand for optional properties left out."""
        return value if self.obstacle else _restore(value, self.source, self.source)


def rewrite(schema: Json) -> Rewrite:
    try:
        return _rewrite(encode(schema))
    except MISREAD:
        raise InvalidRequestError("a strict schema is no valid JSON Schema, or is nested too deeply") from None


@lru_cache(maxsize=512)
def _rewrite(encoded: bytes) -> Rewrite:
    source = inline_root(parse_json(encoded))
    if wrapped := source.get("type", "object" if "properties" in source else None) != "object":
        source = _wrap(source)
    try:
        return Rewrite(_strict(source, "$", source), None, source, wrapped)
    except NotStrictError as error:
        return Rewrite(source, str(error), source, wrapped)


def _wrap(schema: Json) -> Json:
    def moved(node: Any) -> Any:
        if type(node) is list:
            return [moved(item) for item in node]
        if type(node) is not dict:
            return node
        node = {key: moved(value) for key, value in node.items()}
        target = node.get("$ref")
        if type(target) is str and (steps := target.split("/"))[0] == "#" and not set(steps[1:2]) & set(_DEFINITIONS):
            node["$ref"] = f"#/properties/{WRAPPER}{target[1:]}"
        return node

    inner = moved(schema)
    outer = {key: inner.pop(key) for key in (*_DEFINITIONS, "$schema") if key in inner}
    return {**outer, "type": "object", "properties": {WRAPPER: inner}, "required": [WRAPPER]}


def _strict(node: Any, path: str, root: Json) -> Json:
    _check_expressible(node, path, root)
    # `discriminator` only speeds up a `oneOf`, and a default of null says nothing once the key is required.
    strict = {k: v for k, v in node.items() if k != "discriminator" and (k != "default" or v is not None)}
    if _LOOKAROUND.search(node.get("pattern", "")):  # which the vendor refuses
        strict["description"] = f"{node.get('description', '')}\nMust match: {strict.pop('pattern')}".lstrip()
    for key in _DEFINITIONS:
        if key in node:
            strict[key] = {name: _strict(child, f"{path}.{key}.{name}", root) for name, child in node[key].items()}
    for key in ("anyOf", "oneOf", "allOf"):
        if key in node:
            branches = enumerate(strict.pop(key))
            strict["anyOf"] = [_strict(branch, f"{path}.{key}[{index}]", root) for index, branch in branches]
    if "$ref" in strict and len(strict) > 1:
        # Strict mode allows no keyword beside a reference.
        strict["anyOf"] = [{"$ref": strict.pop("$ref")}]
    if "items" in node:
        strict["items"] = _strict(node["items"], f"{path}.items", root)
    if _is_object(node):
        properties = strict["properties"] = {}
        for name, child in node.get("properties", {}).items():
            properties[name] = _strict(child, f"{path}.properties.{name}", root)
            if _gains_null(name, node, root):
                properties[name] = _nullable(properties[name])
        strict.update(type=node.get("type", "object"), required=list(properties), additionalProperties=False)
    return strict


def _check_expressible(node: Any, path: str, root: Json) -> None:
    if type(node) is not dict:
        raise NotStrictError(f"{path} has no type")
    unions = node.keys() & {"anyOf", "oneOf", "allOf", "$ref"}
    if unsupported := _UNSUPPORTED.intersection(node):
        raise NotStrictError(f"{path} uses {min(unsupported)}")
    if len(unions) > 1 or len(node.get("allOf", ())) > 1 or (unions and (_is_object(node) or node is root)):
        raise NotStrictError(f"{path} combines several schemas")
    if node.get("format") not in _FORMATS:
        raise NotStrictError(f"{path} has the format {node['format']!r}")
    if not (unions or node.keys() & {"type", "properties", "enum", "const"}):
        raise NotStrictError(f"{path} has no type")
    if "array" in _types(node) and "items" not in node:
        raise NotStrictError(f"{path} is a list of anything")
    if "$ref" in node and not follow_ref(root, node["$ref"]):
        raise NotStrictError(f"{path} refers to something outside the schema")
    if _is_object(node):
        others = node.get("additionalProperties", "properties" not in node)
        if others is not False or not node.get("properties", {}).keys() >= set(node.get("required", ())):
            raise NotStrictError(f"{path} is a free-form map")


def _nullable(schema: Json) -> Json:
    notes: Json = {key: schema[key] for key in ("title", "description", "default") if key in schema}
    rest = {key: value for key, value in schema.items() if key not in notes}
    return {**notes, "anyOf": [*(rest["anyOf"] if rest.keys() == {"anyOf"} else [rest]), {"type": "null"}]}


def _gains_null(name: str, owner: Json, root: Json) -> bool:
    """Whether the property is optional, and does not take null as a value of its own."""
    if name in owner.get("required", ()):
        return False
    return not any(_may_be(None, branch) for branch in _branches(owner["properties"][name], root))


def _restore(value: Any, node: Json, root: Json) -> Any:
    if type(value) not in (dict, list):
        return value
    for branch in _branches(node, root):
        if not _may_be(value, branch):
            continue
        if type(value) is list:
            return [_restore(item, branch.get("items", {}), root) for item in value]
        properties = branch.get("properties", {})
        kept = {
            name: item
            for name, item in value.items()
            if item is not None or name not in properties or not _gains_null(name, branch, root)
        }
        # Of a union's objects, the one that was meant has these keys, and their types and constants.
        if properties.keys() >= value.keys() >= set(branch.get("required", ())) and all(
            any(_may_be(item, option) for option in _branches(properties[name], root)) for name, item in kept.items()
        ):
            return {name: _restore(item, properties[name], root) for name, item in kept.items()}
    return value


def _branches(node: Any, root: Json) -> list[Json]:
    """The plain schemas that `node` stands for, once its references and unions are opened."""
    pending, seen, found = [node], set(), []
    while pending:
        node = pending.pop()
        if type(node) is not dict or id(node) in seen:
            continue
        seen.add(id(node))
        if "$ref" in node:
            pending.append(follow_ref(root, node["$ref"]) or {})
        elif union := node.get("anyOf") or node.get("oneOf") or node.get("allOf"):
            pending += reversed(union)
        else:
            found.append(node)
    return found


def _may_be(value: object, node: Json) -> bool:
    """Whether the type, constant and enumeration of `node` allow `value`."""
    if value != node.get("const", value) or value not in node.get("enum", [value]):
        return False
    kind, types = _JSON_TYPES.get(type(value), "null"), _types(node) or ["object"] * ("properties" in node)
    return not types or kind in types or (kind in ("integer", "number") and bool({"integer", "number"} & {*types}))


def _types(node: Json) -> list[str]:
    stated = node.get("type", [])
    return [stated] if type(stated) is str else stated


def _is_object(node: Json) -> bool:
    return "properties" in node or "object" in _types(node)
