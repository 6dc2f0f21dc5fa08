"""OpenAI's strict mode: rewrites a schema for it, and takes the rewrite back out of the answer."""

import re
from collections import defaultdict
from typing import Any, NamedTuple

import msgspec

from modelbay import CapabilityError
from modelbay.wire import Json, SchemaPath, cached_rewrite, encode, follow_ref, inline_root, map_subschemas, wrap_schema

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
_UNIONS = ("anyOf", "oneOf", "allOf")
_STRICT_REFERENCE = re.compile(r"#(/(\$defs|definitions)/[^/]+)?")
#: Strict mode's limits on the whole schema.
_MAX_DEPTH = 10
_MAX_PROPERTIES = 5000
_MAX_ENUM_VALUES = 1000
_MAX_CHARACTERS = 120_000
_JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", float: "number"}


class NotStrictError(Exception):
    """Strict mode cannot express the schema. The message has the place and the reason."""


class Rewrite(NamedTuple):
    """A schema as it is sent. It is shared between calls: change nothing in it.

    Attributes:
        obstacle: What keeps it from being strict, if anything does.
        source: The schema with an object at its root, before it was made strict.
        added_nulls: The optional properties that became required and nullable, by the `id` of their object in `source`.
    """

    schema: Json
    obstacle: str | None
    source: Json
    wrapped: bool
    added_nulls: dict[int, set[str]]

    def strict_schema(self, owner: str) -> Json:
        if self.obstacle:
            raise CapabilityError(f"{owner} cannot be strict: {self.obstacle}. Change the schema, or unset `strict`")
        return self.schema

    def without_added_nulls(self, value: Any) -> Any:
        """`value` without the nulls that stand for optional properties left out."""
        return _restore(value, self.source, self) if self.added_nulls else value


@cached_rewrite
def rewrite(schema: Json) -> Rewrite:
    source = inline_root(_with_items(schema, SchemaPath()))
    wrapped = source.get("type", "object" if "properties" in source else None) != "object"
    if wrapped:
        source = wrap_schema(source, WRAPPER)
    walk = _StrictWalk(source)
    try:
        return Rewrite(walk.run(), None, source, wrapped, walk.added_nulls)
    except NotStrictError as error:
        return Rewrite(source, str(error), source, wrapped, {})


@cached_rewrite
def with_items(schema: Json) -> msgspec.Raw:
    """`schema` with `items` on every list, a tuple too. Strict or not, the vendor refuses one without."""
    return msgspec.Raw(encode(_with_items(schema, SchemaPath())))


def _with_items(node: Any, path: SchemaPath) -> Any:
    if type(node) is not dict:
        return node
    node = map_subschemas(node, path, _with_items)
    return {**node, "items": node.get("items", {})} if "array" in _types(node) else node


class _StrictWalk:
    """Makes one schema strict, and adds up what the vendor limits."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._names: list[str] = []
        self._values: list[object] = []
        self._taking_null = _taking_null(root)
        self.added_nulls: dict[int, set[str]] = {}

    def run(self) -> Json:
        strict = self._visit(self._root, SchemaPath())
        if len(self._names) > _MAX_PROPERTIES:
            raise NotStrictError(f"$ has more than {_MAX_PROPERTIES:,} properties")
        if len(self._values) > _MAX_ENUM_VALUES:
            raise NotStrictError(f"$ has more than {_MAX_ENUM_VALUES:,} enum values")
        if sum(len(str(word)) for word in (*self._names, *self._values)) > _MAX_CHARACTERS:
            raise NotStrictError(f"$ has more than {_MAX_CHARACTERS:,} characters in its names and enum values")
        return strict

    def _visit(self, node: Any, path: SchemaPath) -> Json:
        _check_expressible(node, path, self._root)
        strict = map_subschemas(node, path, self._visit, (*_DEFINITIONS, *_UNIONS, "items", "properties"))
        strict.pop("discriminator", None)  # it only speeds up a `oneOf`
        # The vendor refuses a lookaround and is reported to refuse a default, so the model is told in words.
        if _LOOKAROUND.search(node.get("pattern", "")):
            _describe(strict, f"Must match: {strict.pop('pattern')}")
        if strict.pop("default", None) is not None:
            _describe(strict, f"Default: {encode(node['default']).decode()}")
        for key in _UNIONS:
            if key in strict:
                strict["anyOf"] = strict.pop(key)
        self._values += node.get("enum", ())
        if "type" not in node and _literals(node):
            types = list(dict.fromkeys(_JSON_TYPES.get(type(value), "null") for value in _literals(node)))
            strict["type"] = types[0] if len(types) == 1 else types
        if "$ref" in strict and len(strict) > 1:
            # Strict mode allows no keyword beside a reference.
            strict["anyOf"] = [{"$ref": strict.pop("$ref")}]
        if _is_object(node):
            properties = strict.setdefault("properties", {})
            self._names += properties
            for name in properties.keys() - node.get("required", ()):
                if id(node["properties"][name]) not in self._taking_null:
                    properties[name] = _nullable(properties[name])
                    self.added_nulls.setdefault(id(node), set()).add(name)
            strict.update(type=node.get("type", "object"), required=list(properties), additionalProperties=False)
        return strict


def _describe(node: Json, remark: str) -> None:
    node["description"] = f"{node.get('description', '')}\n{remark}".lstrip()


def _literals(node: Json) -> list[Any]:
    return [node["const"]] if "const" in node else list(node.get("enum", ()))


def _check_expressible(node: Any, path: SchemaPath, root: Json) -> None:
    if type(node) is not dict:
        raise NotStrictError(f"{path} has no type")
    unions = node.keys() & {*_UNIONS, "$ref"}
    if unsupported := _UNSUPPORTED.intersection(node):
        raise NotStrictError(f"{path} uses {min(unsupported)}")
    if len(unions) > 1 or len(node.get("allOf", ())) > 1 or (unions and (_is_object(node) or node is root)):
        raise NotStrictError(f"{path} combines several schemas")
    if node.get("format") not in _FORMATS:
        raise NotStrictError(f"{path} has the format {node['format']!r}")
    if not (unions or node.keys() & {"type", "properties", "enum", "const"}):
        raise NotStrictError(f"{path} has no type")
    if "array" in _types(node) and not (node["items"] and type(node["items"]) is dict):
        raise NotStrictError(f"{path} is a list of anything")
    if "$ref" in node and not follow_ref(root, node["$ref"]):
        raise NotStrictError(f"{path} refers to something outside the schema")
    if not _STRICT_REFERENCE.fullmatch(node.get("$ref", "#")):
        raise NotStrictError(f"{path} refers to something that is no definition")
    for value in _literals(node):
        if type(value) in (dict, list) or (type(value) is str and ('"' in value or "\n" in value)):
            raise NotStrictError(f"{path} has a constant that is an object, a list, or text with a quote or line break")
    if _is_object(node):
        if path.steps.count("properties") >= _MAX_DEPTH:
            raise NotStrictError(f"{path} is nested in more than {_MAX_DEPTH} levels of objects")
        others = node.get("additionalProperties", "properties" not in node)
        if others is not False or not node.get("properties", {}).keys() >= set(node.get("required", ())):
            raise NotStrictError(f"{path} is a free-form map")


def _nullable(schema: Json) -> Json:
    notes: Json = {key: schema[key] for key in ("title", "description") if key in schema}
    rest = {key: value for key, value in schema.items() if key not in notes}
    return {**notes, "anyOf": [*(rest["anyOf"] if rest.keys() == {"anyOf"} else [rest]), {"type": "null"}]}


def _taking_null(root: Json) -> set[int]:
    """The `id` of each schema in `root` that allows null, in time linear in its size, however references are shared."""
    offered_by: dict[int, list[int]] = defaultdict(list)
    pending: list[int] = []

    def visit(node: Any, path: SchemaPath) -> None:
        if type(node) is dict:
            options = _options(node, root)
            for option in options:
                offered_by[id(option)].append(id(node))
            if not options and _may_be(None, node):
                pending.append(id(node))
            map_subschemas(node, path, visit)

    visit(root, SchemaPath())
    found: set[int] = set()
    while pending:
        node_id = pending.pop()
        found.add(node_id)
        pending += offered_by.pop(node_id, ())
    return found


def _restore(value: Any, node: Json, rewritten: Rewrite) -> Any:
    if type(value) not in (dict, list):
        return value
    root = rewritten.source
    branches = [branch for branch in _branches(node, root) if _may_be(value, branch)]
    if type(value) is list:
        items = {"anyOf": [branch.get("items", {}) for branch in branches]}
        return [_restore(item, items, rewritten) for item in value]
    for branch in branches:
        properties = branch.get("properties", {})
        added = rewritten.added_nulls.get(id(branch), ())
        kept = {name: item for name, item in value.items() if item is not None or name not in added}
        # Of a union's objects, the one that was meant has these keys, and their types and constants.
        if properties.keys() >= value.keys() >= set(branch.get("required", ())) and all(
            any(_may_be(item, option) for option in _branches(properties[name], root)) for name, item in kept.items()
        ):
            return {name: _restore(item, properties[name], rewritten) for name, item in kept.items()}
    return value


def _branches(node: Any, root: Json) -> list[Json]:
    """The plain schemas that `node` stands for, once its references and unions are opened."""
    pending, seen, found = [node], set(), []
    while pending:
        node = pending.pop()
        if type(node) is not dict or id(node) in seen:
            continue
        seen.add(id(node))
        options = _options(node, root)
        if options:
            pending += reversed(options)
        else:
            found.append(node)
    return found


def _options(node: Json, root: Json) -> list[Any]:
    """The target of a reference, or the members of a union. A plain schema has none."""
    if "$ref" in node:
        return [follow_ref(root, node["$ref"]) or {}]
    return node.get("anyOf") or node.get("oneOf") or node.get("allOf") or []


def _may_be(value: object, node: Json) -> bool:
    """Whether the type, constant and enumeration of `node` allow `value`."""
    if value != node.get("const", value) or value not in node.get("enum", [value]):
        return False
    kind = _JSON_TYPES.get(type(value), "null")
    types = _types(node) or (["object"] if "properties" in node else [])
    if kind in ("integer", "number") and types:
        return "integer" in types or "number" in types
    return not types or kind in types


def _types(node: Json) -> list[str]:
    stated = node.get("type", [])
    return [stated] if type(stated) is str else stated


def _is_object(node: Json) -> bool:
    return "properties" in node or "object" in _types(node)
