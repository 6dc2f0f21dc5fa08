"""A tool's parameters as one plain object, which is the only root that most vendors take.

The rewrite only loosens a schema and moves no argument, so a call's arguments need no translation back.
"""

from typing import Any, NamedTuple

from modelbay._values import CapabilityError, InvalidRequestError, Json, Tool, encode

from ._schemas import cached_rewrite, follow_ref, move_refs

_UNIONS = frozenset({"anyOf", "oneOf", "allOf", "not", "enum", "const", "if", "then", "else"})
_NOT_PLAIN = _UNIONS | {"$ref"}
_RULES = frozenset({"properties", "required"}) | _UNIONS
#: Where the root's unions are kept if a reference points into them.
_ORIGINAL = "OriginalArguments"


class _Fields(NamedTuple):
    """Each property's possible schemas, by their JSON, and the names that every valid object has."""

    properties: dict[str, dict[bytes, Any]]
    required: list[str]


def fit_parameters(tool: Tool, takes_root_unions: bool) -> Tool:
    """`tool` itself if its root is a plain object already, or else a copy with one."""
    schema = tool.parameters
    if schema.get("type") == "object" and "properties" in schema and _NOT_PLAIN.isdisjoint(schema):
        return tool
    if not _may_be_object(schema):
        raise InvalidRequestError(f"the parameters of tool {tool.name!r} must be an object, with one property for each")
    schema = _as_object(schema)
    if not (takes_root_unions or _NOT_PLAIN.isdisjoint(schema)):
        if tool.strict:
            raise CapabilityError(
                f"the tool {tool.name!r} cannot be strict: $ combines several schemas. "
                "Put them under a property, or unset `strict`"
            )
        schema = _flattened(schema)
    return tool if schema == tool.parameters else tool.replace(parameters=schema)


def _may_be_object(schema: Json) -> bool:
    kind = schema.get("type", "object")
    return kind == "object" or (isinstance(kind, list) and "object" in kind)


@cached_rewrite
def _as_object(root: Json) -> Json:
    schema, seen = root, set()
    # A reference with rules beside it is a union of the two, and is left to `_flattened`.
    while "$ref" in schema and schema["$ref"] not in seen and not any(map(schema.get, _RULES)):
        seen.add(schema["$ref"])
        beside = {key: value for key, value in schema.items() if key != "$ref" and key not in _RULES}
        schema = _target(root, schema["$ref"]) | beside
    return {**schema, "type": "object", "properties": schema.get("properties") or {}}


@cached_rewrite
def _flattened(root: Json) -> Json:
    """One object with the properties of all the alternatives. Its description states the rules that were dropped."""
    fields = _fields(root, root, {})
    flat = {key: value for key, value in root.items() if key not in _NOT_PLAIN}
    flat["properties"] = {name: _any_of(list(options.values())) for name, options in fields.properties.items()}
    if fields.required:
        flat["required"] = fields.required
    dropped = {key: value for key, value in root.items() if key in _NOT_PLAIN}
    flat["description"] = f"{root.get('description', '')}\nMust also fit: {encode(dropped).decode()}".lstrip()

    def moved(reference: str) -> str:
        steps = reference.split("/")
        if steps[0] == "#" and len(steps) > 1 and steps[1] in dropped:
            return f"#/$defs/{_ORIGINAL}{reference[1:]}"
        return reference

    if move_refs(flat, moved) == flat:
        return flat
    flat["$defs"] = {**flat.get("$defs", {}), _ORIGINAL: dropped}
    return move_refs(flat, moved)


def _fields(node: Any, root: Json, known: dict[int, _Fields]) -> _Fields:
    if not isinstance(node, dict):
        return _Fields({}, [])
    if id(node) in known:
        return known[id(node)]
    known[id(node)] = _Fields({}, [])  # what a reference back to this schema finds
    parts = list(node.get("allOf", ()))
    if "$ref" in node:
        parts.append(_target(root, node["$ref"]))
    found = [_fields(part, root, known) for part in parts]
    required = [*node.get("required", ()), *(name for fields in found for name in fields.required)]
    for key in ("anyOf", "oneOf"):
        objects = [branch for branch in node.get(key, ()) if not isinstance(branch, dict) or _may_be_object(branch)]
        branches = [_fields(branch, root, known) for branch in objects]
        if branches:
            required += sorted(set(branches[0].required).intersection(*(branch.required for branch in branches)))
        found += branches
    found += [_fields(node.get(key), root, known) for key in ("then", "else")]

    properties: dict[str, dict[bytes, Any]] = {}
    for fields in found:
        for name, options in fields.properties.items():
            properties.setdefault(name, {}).update(options)
    # What the object says of a property itself holds in every alternative.
    own = {name: {encode(schema): schema} for name, schema in node.get("properties", {}).items()}
    known[id(node)] = _Fields(own | properties | own, list(dict.fromkeys(required)))
    return known[id(node)]


def _any_of(options: list[Any]) -> Any:
    return options[0] if len(options) == 1 else {"anyOf": options}


def _target(root: Json, reference: str) -> Json:
    target = follow_ref(root, reference)
    if target is None:
        raise InvalidRequestError(f"{reference[:200]!r} in a tool's parameters points at nothing; define it in $defs")
    return target
