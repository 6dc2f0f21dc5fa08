"""Reading a vendor's JSON: strict on what carries the answer, tolerant of new metadata."""

from collections.abc import Set
from typing import Any, TypeVar

from modelbay._values import DriftError, Json

T = TypeVar("T")

_JSON_NAMES = {
    dict: "an object",
    list: "a list",
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
}
_LARGEST_EXACT = 2**53


def drift(path: str, problem: str, node: object) -> DriftError:
    """An error that names `path` and the keys of `node`, and none of their values."""
    if not isinstance(node, dict):
        return DriftError(f"{path} {problem}")
    keys = ", ".join(key[:40] for key in list(node)[:30])
    return DriftError(f"{path} {problem} (keys seen: {keys or 'none'})")


def required(node: Json, key: str, kind: type[T], path: str = "") -> T:
    """`node[key]`, which must be a `kind`. `path` says where `node` is in the reply.

    JSON has one kind of number, so `float` also takes `1`, and `int` also takes `1.0`.
    """
    value: Any = node.get(key) if type(node) is dict else None
    if type(value) is kind:
        return value
    is_whole = type(value) is int or (type(value) is float and value.is_integer())
    if kind in (int, float) and is_whole and abs(value) <= _LARGEST_EXACT:
        return kind(value)  # type: ignore[call-arg]
    problem = "is missing" if value is None else f"is not {_JSON_NAMES.get(kind, kind.__name__)}"
    raise drift(f"{path}.{key}" if path else key, problem, node)


def optional(node: Json, key: str, kind: type[T], path: str = "", known: Set[str] | None = None) -> T | None:
    """`node[key]`, or `None` if it is absent or null.

    Pass `known`, every key that the protocol has here, for a field that carries the answer.
    Its absence is then drift if an unknown key holds a non-empty `kind`, and so may have replaced it.
    """
    value = node.get(key)
    if type(value) is kind:
        return value
    if value is not None:
        return required(node, key, kind, path)
    if known is not None and not node.keys() <= known:
        for other, held in node.items():
            if other not in known and type(held) is kind and held:
                raise drift(f"{path}.{key}" if path else key, f"is missing, and {other[:40]!r} may replace it", node)
    return None


def unknown_keys(node: Json, known: Set[str]) -> dict[str, Any]:
    """The keys of `node` that the protocol does not have and that hold something."""
    return {key: value for key, value in node.items() if key not in known and value}
