"""References within a JSON Schema, for adapters that rewrite one into their vendor's dialect."""

from typing import Any
from urllib.parse import unquote

from modelbay._values import Json


def follow_ref(root: Json, reference: str) -> Json | None:
    """The schema that a `$ref` points at within `root`, or `None` if there is none."""
    start, *steps = unquote(reference).split("/")
    node: Any = root
    try:
        for step in steps:
            node = node[int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        return None
    return None if start != "#" else node if isinstance(node, dict) else {}


def inline_root(schema: Json) -> Json:
    """`schema` with an object at its root where it had a `$ref`, as a recursive model's does and vendors refuse."""
    reference = schema.get("$ref")
    target = follow_ref(schema, reference) if isinstance(reference, str) else None
    return schema if target is None else target | {key: value for key, value in schema.items() if key != "$ref"}
