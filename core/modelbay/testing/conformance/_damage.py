"""Derives changed and damaged replies from a recorded one."""

from collections.abc import Callable, Container, Iterator
from itertools import pairwise
from typing import Any

from modelbay._values import Json

from .._documents import Change, event_ends
from .._recording import Recording

_MOST_PIECES = 40
NONSENSE = "unheard_of"
#: The keys that usually say what kind of content an object is.
KIND_KEYS = ("type", "kind")


def each_object(recording: Recording, change: Callable[[Json], Json]) -> Change:
    """Applies `change` to every object of a document but a tool's arguments, whose keys are the model's own."""
    arguments = [call.arguments for call in recording.expected.tool_calls]

    def walk(node: Any) -> Any:
        if isinstance(node, list):
            return [walk(item) for item in node]
        if not isinstance(node, dict) or node in arguments:
            return node
        return change({key: walk(value) for key, value in node.items()})

    return walk


def noting_keys(recording: Recording, keys: set[str]) -> Change:
    def note(node: Json) -> Json:
        keys.update(node)
        return node

    return each_object(recording, note)


def renaming(recording: Recording, key: str) -> Change:
    return each_object(recording, lambda node: {f"{k}_v2" if k == key else k: value for k, value in node.items()})


def replacing(recording: Recording, word: str, keys: Container[str] | None = None) -> Change:
    """Puts `NONSENSE` wherever `word` is the value of a key, or of one of `keys`."""

    def replace(node: Json) -> Json:
        return {k: NONSENSE if value == word and (keys is None or k in keys) else value for k, value in node.items()}

    return each_object(recording, replace)


def noting_kinds(recording: Recording, kinds: set[str]) -> Change:
    def note(node: Json) -> Json:
        kinds.update(node[key] for key in KIND_KEYS if isinstance(node.get(key), str))
        return node

    return each_object(recording, note)


def additions(recording: Recording) -> Iterator[tuple[str, Change]]:
    def at_the_top(document: Any) -> Any:
        return {"served_by": {"zone": "b", "hops": 2}, **document} if isinstance(document, dict) else document

    yield "a new object at the top", at_the_top
    # Deeper down, a new key with a value may be a new kind of content, which an adapter is right to refuse.
    yield "a new null in every object", each_object(recording, lambda node: node and {"trace_hint": None, **node})


def cuts(body: bytes) -> list[int]:
    """Offsets at, around and between the ends of events."""
    ends = [0, *event_ends(body), len(body)]
    near = {offset for start, end in pairwise(ends) for offset in (start, start + 1, (start + end) // 2, end - 1)}
    return sorted(offset for offset in near if 0 <= offset < len(body))


def halves(body: bytes) -> list[bytes]:
    return [body[: len(body) // 2], body[len(body) // 2 :]]


def pieces(body: bytes) -> list[bytes]:
    """The body split where parsers go wrong: inside characters and line endings, and then anywhere."""
    inside_characters = [at for at, byte in enumerate(body) if byte & 0xC0 == 0x80]
    inside_line_ends = [at for at in range(1, len(body)) if body[at - 1] in b"\r\n" and body[at] == ord("\n")]
    offsets = {0, len(body)}
    for kind in (inside_characters, inside_line_ends, range(1, len(body))):
        offsets.update(kind[:: 1 + 3 * len(kind) // _MOST_PIECES])
    return [body[start:end] for start, end in pairwise(sorted(offsets))]
