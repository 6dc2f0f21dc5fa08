"""Helpers for adapters that rewrite a JSON Schema into their vendor's dialect, or ask for it in words."""

from collections.abc import Callable, Container, Sequence
from functools import wraps
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote

from modelbay._values import InvalidRequestError, Json, LlmRequest, Message, Tool, cached, encode

from ._history import split_system
from ._reader import MISREAD, parse_json

T = TypeVar("T")

#: Keywords that hold schemas by name.
_NAMED = frozenset({"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"})
#: Keywords that hold a list of schemas. Before draft 2020, `items` could too.
_LISTED = frozenset({"anyOf", "oneOf", "allOf", "prefixItems"})
_SINGLE = frozenset(
    {"items", "additionalItems", "unevaluatedItems", "contains", "not", "if", "then", "else"}
    | {"additionalProperties", "unevaluatedProperties", "propertyNames"}
)
_DEFINITIONS = ("$defs", "definitions")


class SchemaPath(NamedTuple):
    """A place in a schema. As text it reads `$.properties.tags.anyOf[0]`; `SchemaPath()` is the root."""

    steps: tuple[str | int, ...] = ()

    def child(self, *steps: str | int) -> "SchemaPath":
        """The place that `steps`, each a key or an index, lead to from here."""
        return SchemaPath(self.steps + steps)

    @property
    def pointer(self) -> str:
        """The same place as a `$ref` names it: `#/properties/tags/anyOf/0`."""
        return "/".join(["#", *(str(step).replace("~", "~0").replace("/", "~1") for step in self.steps)])

    def __str__(self) -> str:
        return "$" + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.steps)


def map_subschemas(
    schema: Json, path: SchemaPath, visit: Callable[[Any, SchemaPath], Any], keywords: Container[str] | None = None
) -> Json:
    """A copy of `schema` in which each schema directly inside it is replaced by `visit(child, its_path)`.

    A dialect is a function that calls this with itself as `visit`, and then edits the copy. Data, such as a
    `default` or a property that is named `items`, is never taken for a keyword. References are not followed.

    Args:
        schema: The schema at `path`.
        path: Where it is.
        visit: Also gets `true` and `false`, which are schemas too.
        keywords: Visit only what these hold, and keep the rest as it is.

    Raises:
        InvalidRequestError: A keyword holds the wrong kind of value.
    """
    result = dict(schema)
    for key, value in schema.items():
        if keywords is not None and key not in keywords:
            continue
        if key in _NAMED:
            if not isinstance(value, dict):
                raise _invalid(f"{str(path.child(key))!r} must be an object")
            result[key] = {name: visit(child, path.child(key, name)) for name, child in value.items()}
        elif key in _LISTED or (key == "items" and isinstance(value, list)):
            if not isinstance(value, list):
                raise _invalid(f"{str(path.child(key))!r} must be a list")
            result[key] = [visit(child, path.child(key, index)) for index, child in enumerate(value)]
        elif key in _SINGLE:
            result[key] = visit(value, path.child(key))
    return result


def move_refs(schema: Json, moved: Callable[[str], str]) -> Json:
    """A copy of `schema` in which every `$ref` is replaced by `moved(reference)`."""

    def visit(node: Any, path: SchemaPath) -> Any:
        if not isinstance(node, dict):
            return node
        node = map_subschemas(node, path, visit)
        if isinstance(node.get("$ref"), str):
            node["$ref"] = moved(node["$ref"])
        return node

    result: Json = visit(schema, SchemaPath())
    return result


def cached_rewrite(rewrite: Callable[[Json], T]) -> Callable[[Json], T]:
    """Decorates a function of one schema, so that it runs once for equal schemas. All dialects share one cache.

    The function gets a copy of its own. Its result is shared between calls: change nothing in it.
    A schema that is malformed or nested too deeply becomes an `InvalidRequestError`.
    """

    @wraps(rewrite)
    def run(schema: Json) -> T:
        encoded = encode(schema)
        try:
            result: T = cached(None, (rewrite, encoded), lambda: rewrite(parse_json(encoded)), len(encoded))
        except RecursionError:
            raise InvalidRequestError("a schema is nested too deeply") from None
        except MISREAD:
            raise _invalid("a keyword holds the wrong kind of value") from None
        return result

    return run


def cached_declarations(declare: Callable[[Tool], Json]) -> Callable[[Sequence[Tool]], list[Json]]:
    """Turns a function that declares one tool into one that declares a list of them, and runs once for equal lists.

    That is cheaper than a `cached_rewrite` for each tool. The declarations are copies, but what they hold is shared.
    """

    def run(tools: Sequence[Tool]) -> list[Json]:
        encoded = encode(tools)
        # `replace` copies the parameters, which their owner could change later.
        shared = cached(None, (declare, encoded), lambda: [declare(tool.replace()) for tool in tools], len(encoded))
        return list(map(dict.copy, shared))

    return run


def _invalid(problem: str) -> InvalidRequestError:
    return InvalidRequestError(f"this is no valid JSON Schema: {problem[:400]}")


def follow_ref(root: Json, reference: str) -> Json | None:
    """The schema that a `$ref` points at within `root`: `{}` for `true` or `false`, and `None` if there is none."""
    start, *steps = unquote(reference).split("/")
    node: Any = root
    try:
        for step in steps:
            node = node[int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        return None
    if start != "#":
        return None
    return node if isinstance(node, dict) else {}


def inline_root(schema: Json) -> Json:
    """`schema` with a `$ref` at its root replaced by its target. Recursive models have one, and vendors refuse it."""
    reference = schema.get("$ref")
    target = follow_ref(schema, reference) if isinstance(reference, str) else None
    return schema if target is None else target | {key: value for key, value in schema.items() if key != "$ref"}


def wrap_schema(schema: Json, name: str) -> Json:
    """An object whose one required property, `name`, has `schema`, for a vendor that wants an object at the root.

    Definitions stay at the root. A schema that refers to itself becomes a definition too, since some vendors
    refuse a reference to a property.
    """
    outer = {key: schema[key] for key in (*_DEFINITIONS, "$schema", "$id") if key in schema}
    inner = {key: value for key, value in schema.items() if key not in outer}
    definition = "Value"
    while definition in outer.get("$defs", {}):
        definition += "_"

    def moved(reference: str) -> str:
        start, *steps = reference.split("/")
        if start != "#" or (steps and steps[0] in _DEFINITIONS):
            return reference
        return f"#/$defs/{definition}{reference[1:]}"

    if move_refs(schema, moved) != schema:
        outer["$defs"] = {**outer.get("$defs", {}), definition: inner}
        inner = {"$ref": "#"}  # which `moved` points at the new definition
    return move_refs({**outer, "type": "object", "properties": {name: inner}, "required": [name]}, moved)


def schema_instruction(schema: Json) -> str:
    """System text that asks for an answer in `schema`, for a model that cannot be held to one."""
    written = encode(schema).decode()
    return f"Give your final answer as JSON only, with no code fence. It must fit this JSON Schema:\n{written}"


def with_instruction(request: LlmRequest, instruction: str) -> LlmRequest:
    """A copy of `request` with `instruction` as a system message, after the leading ones."""
    leading, rest = split_system(request.messages)
    return request.replace(messages=(*leading, Message.system(instruction), *rest))
